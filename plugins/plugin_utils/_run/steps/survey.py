"""Reading each host once, in the way of the run's operation."""

from __future__ import annotations

import contextlib

from ..._change.diff import diff_of
from ..._common.errors import CpuManagerError
from ..._fleet.context import Context
from ..._fleet.host import Host


def survey(context: Context) -> None:
    # For `delegate_to`, where a blank extra variable would hide the inventory's. Bad variables are reported elsewhere.
    with contextlib.suppress(CpuManagerError):
        if source := context.variables.kubeconfig_host:
            context.result["kubeconfig_host"] = source
    if context.operation.is_playbook and not context.run.targets:
        return  # a platform is reached through its API alone
    task, operation = context.task, context.operation
    host = context.add_host(Host(task.host))
    host.variables = context.variables
    host.addresses = (host.name, str(task.variable("ansible_host") or host.name))
    operation.require_settings(host.variables)
    operation.study(context, host)
    if host.change and host.change.alters_node and task.check_mode and not operation.read_only:
        context.result["changed"] = True
        if task.diff_mode:
            context.result["diff"] = diff_of(host.change)


def require_surveyed(context: Context) -> None:
    if not context.hosts():
        raise CpuManagerError(
            "This host has not been through the preflight role in this run.",
            "Include nodeops.cpu_manager.preflight first, or use the `node` role.",
        )
