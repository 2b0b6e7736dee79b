"""Carries out one step, as a role's task calls it.

In our playbooks a step does not fail its task: Ansible would then skip the release and the report, or carry on with
the next batch. It records the failure and halts the run, and the last task of the playbook fails.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .._common.errors import Refused
from .._fleet.context import Context, World
from .._fleet.task import Task
from .failures import recording_failure
from .operations import OUTSIDE_PLAYBOOKS
from .steps import STEPS
from .trail import write_events

_MOST_ERRORS_NAMED = 5


@dataclass(frozen=True)
class StepResult:
    for_ansible: dict[str, Any]
    error_line: str | None = None  # for a failure that the task's own result does not show


def run_step(name: str, options: Mapping[str, Any], task: Task, world: World) -> StepResult:
    step, context = STEPS[name], Context(task, world, options, OUTSIDE_PLAYBOOKS)
    try:
        with recording_failure(context):
            step.run(context)
        with recording_failure(context):
            write_events(context)
    finally:
        context.save()
    errors = list(dict.fromkeys(context.errors))
    if not errors:
        return StepResult(context.result)
    if step.fails_task == "always" or (step.fails_task == "outside_playbooks" and not context.operation.is_playbook):
        findings = [finding.as_dict() for finding in errors]
        return StepResult({**context.result, "failed": True, "msg": str(Refused(errors)), "findings": findings})
    about = dict.fromkeys(f"{error.node or 'the run'} ({error.code})" for error in errors[:_MOST_ERRORS_NAMED])
    return StepResult(context.result, f"error: {', '.join(about)}; see the report below")
