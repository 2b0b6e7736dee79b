"""Checking the request, before any host is contacted."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..._actions.base import plain
from ..._common.errors import CpuManagerError
from ..._common.findings import Code
from ..step import Step
from ..store import Run
from ..targets import resolve_targets

JOB_SLICED = Code("job_sliced", "error", "The AWX job is sliced, so several rollouts would each see part of the fleet.")

PLAYBOOKS = ("audit", "rollout", "repair", "rollback", "reboot")


def is_sliced(task_vars: Mapping[str, Any]) -> bool:
    """AWX does not tell a job that it is a slice, but it runs slices in a workflow named after their template."""
    workflow = task_vars.get("awx_workflow_job_name")
    return workflow is not None and workflow == task_vars.get("awx_job_template_name")


def begin(step: Step) -> None:
    task_vars = step.action.task_vars
    step.store.clear()
    run = step.run = Run(playbook=step.options["playbook"], first_host=step.action.host)
    if run.playbook not in PLAYBOOKS:
        raise CpuManagerError(f'"{run.playbook}" is not one of our playbooks.', f"Use one of {', '.join(PLAYBOOKS)}.")
    if is_sliced(task_vars):
        raise CpuManagerError(
            "This job is sliced: it runs in a workflow that has the name of its own job template.",
            "Set the job template's slice count to 1. If the workflow is one of yours, rename it.",
            JOB_SLICED,
        )

    variables = run.variables = step.variables
    if variables.pool and variables.hosts:
        raise CpuManagerError("Both cpu_manager_hosts and cpu_manager_pool are set.", "Keep one.")
    if variables.pool and run.playbook in ("repair", "reboot"):
        raise CpuManagerError(
            f"`{run.playbook}` works over SSH, so it cannot take cpu_manager_pool.",
            "Name hosts with cpu_manager_hosts.",
        )
    if variables.pool:
        run.platform = "openshift4"
        return
    groups = plain(task_vars["groups"])
    run.targets = resolve_targets(variables.hosts, groups, set(plain(task_vars["ansible_play_hosts_all"])))
    if variables.kubeconfig_host and variables.kubeconfig_host not in groups["all"]:
        raise CpuManagerError(
            f'cpu_manager_kubeconfig_host "{variables.kubeconfig_host}" is not a host of the inventory.',
            "Name a control-plane host as the inventory does.",
        )
