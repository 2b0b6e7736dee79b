"""Between the plan and the first cordon: what refuses a run that could be made, and what the operator is told."""

from __future__ import annotations

from dataclasses import replace

from .._cluster.objects import timestamp
from .._common.errors import Refused
from .._common.findings import Code, at_least
from .._common.wording import some
from .._fleet.context import Context
from .._fleet.platform import Platform
from .._fleet.variables import PREFIX
from .._report.terminal import render_plan
from .hooks import HOOKS
from .pace import deadline_of
from .reporting import build_report
from .skipping import SKIPPED

CONTROL_REFUSED = Code("control_not_possible", "error", "The platform changes the nodes itself, without this control.")
REFUSED_ON = Code("refused_on_finding", "error", "The plan has a finding of the severity in cpu_manager_refuse_on.")

_NEED_OUR_WAVES = (
    *(f"{hook}_tasks" for hook in HOOKS),
    *("canary", "soak_seconds", "deadline", "skip_blocked", "node_label"),
)


def is_rolled_by_platform(context: Context, platform: Platform | None) -> bool:
    operation = context.operation
    return bool(platform and platform.rolls_nodes and operation.is_playbook and not operation.needs_ssh)


def refuse_controls_of_waves(context: Context) -> None:
    all_variables = [context.variables, *(host.variables for host in context.hosts())]
    refused = [PREFIX + name for name in _NEED_OUR_WAVES if any(getattr(each, name) for each in all_variables)]
    if context.operation.undoes and context.variables.rollback == "original":
        refused.append(f"{PREFIX}rollback=original")
    if refused:
        raise Refused(
            CONTROL_REFUSED.finding(
                f"Here the platform drains and changes the nodes itself, so {name} cannot apply.",
                "Leave it out for this cluster.",
            )
            for name in refused
        )


def refuse_on_findings(context: Context) -> None:
    findings = [*context.records.findings(), *(finding for host in context.hosts() for finding in host.findings)]
    found = at_least(context.variables.refuse_on, findings)
    # To leave a node out is the answer that was given in advance.
    if codes := sorted({finding.code for finding in found} - {SKIPPED.name}):
        message = f"The plan has {some(codes, 10)}, and {PREFIX}refuse_on is {context.variables.refuse_on}."
        context.fail([REFUSED_ON.finding(message, f"Remove their causes, or change {PREFIX}refuse_on.")])


def announce_plan(context: Context) -> None:
    plan = build_report(context.run, context.hosts(), context.records.findings(), check_mode=True)
    plan = replace(plan, findings=at_least("warning", plan.findings))
    if not context.task.whole_play:
        plan = replace(plan, nodes=[], waves=[], capacity_verdict=None)  # a plan for one host says little
    deadline = deadline_of(context)
    lines = [render_plan(plan), "" if deadline is None else f"No wave starts after {timestamp(deadline)}."]
    if text := "\n".join(filter(None, lines)):
        context.task.progress(text)
