"""Checking the request, before any host is contacted."""

from __future__ import annotations

import contextlib
from dataclasses import replace

from ..._common.errors import CpuManagerError
from ..._common.findings import Code
from ..._fleet.context import Context
from ..._fleet.run import Run
from ..._fleet.task import Task
from ..._fleet.variables import PREFIX
from ..operations import OUTSIDE_PLAYBOOKS, PLAYBOOKS
from ..reporting import unfinished_report
from ..targets import resolve_targets
from .report import write_files

JOB_SLICED = Code("job_sliced", "error", "The AWX job is sliced, so several rollouts would each see part of the fleet.")


def is_sliced(task: Task) -> bool:
    """AWX does not tell a job that it is a slice, but it runs slices in a workflow named after their template."""
    workflow = task.variable("awx_workflow_job_name")
    return workflow is not None and workflow == task.variable("awx_job_template_name")


def begin(context: Context) -> None:
    name, task = str(context.options["playbook"]), context.task
    operation = PLAYBOOKS.get(name) or replace(OUTSIDE_PLAYBOOKS, name=name, is_playbook=True)
    context.begin_run(Run(operation, clock_at_start=context.world.clock.monotonic(), first_host=task.host))
    with contextlib.suppress(CpuManagerError):  # the report at the end says why it cannot be written
        write_files(context, unfinished_report(context.run, task.check_mode))
    if name not in PLAYBOOKS:
        raise CpuManagerError(f'"{name}" is not one of our playbooks.', f"Use one of {', '.join(PLAYBOOKS)}.")
    if is_sliced(task):
        raise CpuManagerError(
            "This job is sliced: it runs in a workflow that has the name of its own job template.",
            "Set the job template's slice count to 1. If the workflow is one of yours, rename it.",
            JOB_SLICED,
        )

    context.update_run(variables=context.variables)
    if operation.check_request:
        operation.check_request(context)
    elif not _target_platform(context):
        _target_hosts(context)


def _target_platform(context: Context) -> bool:
    variables, operation = context.variables, context.operation
    for platform in context.world.platforms.values():
        if variable := platform.target_variable(variables):
            if variables.hosts:
                raise CpuManagerError(f"Both {PREFIX}hosts and {variable} are set.", "Keep one.")
            if operation.needs_ssh:
                raise CpuManagerError(
                    f"`{operation.name}` works over SSH, so it cannot take {variable}.",
                    f"Name hosts with {PREFIX}hosts.",
                )
            platform().keep(context)
            return True
    return False


def _target_hosts(context: Context) -> None:
    variables, groups = context.variables, context.task.variable("groups")
    within = set(context.task.variable("ansible_play_hosts_all"))
    context.update_run(targets=resolve_targets(variables.hosts, groups, within))
    if variables.kubeconfig_host and variables.kubeconfig_host not in groups["all"]:
        raise CpuManagerError(
            f'{PREFIX}kubeconfig_host "{variables.kubeconfig_host}" is not a host of the inventory.',
            "Name a control-plane host as the inventory does.",
        )
