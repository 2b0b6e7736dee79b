"""Reading each host once, in the way of the run's operation."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

from ..._change.diff import diff_of
from ..._common.errors import CpuManagerError
from ..._fleet.context import Context
from ..._fleet.host import Host
from ..failures import findings_for
from ..hooks import checked_files
from ..skipping import block, may_skip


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
    if operation.takes_controls:
        hooks = checked_files(host.variables)
        context.records.add_hooks(hooks)
        context.result["hook_files"] = list(hooks.values())
    try:
        operation.study(context, host)
    except CpuManagerError as error:
        if not may_skip(context):
            raise
        block(context, host, findings_for(error))
    # Whether this node is part of the latest rollout, only the plan can tell.
    if not operation.read_only and not (operation.undoes and host.variables.rollback == "last"):
        show_changes(context, [host])


def show_changes(context: Context, hosts: Sequence[Host]) -> None:
    """In check mode."""
    changes = [host.change for host in hosts if host.change and host.change.alters_node]
    if changes and context.task.check_mode:
        context.result["changed"] = True
        if context.task.diff_mode:
            context.result["diff"] = [diff_of(each) for each in changes] if changes[1:] else diff_of(changes[0])


def require_surveyed(context: Context) -> None:
    if not context.hosts():
        raise CpuManagerError(
            "This host has not been through the preflight role in this run.",
            "Include nodeops.cpu_manager.preflight first, or use the `node` role.",
        )
