"""What only the cluster knows of the audited hosts. An audit does without it if it must."""

from __future__ import annotations

from collections.abc import Sequence

from ..._change import diagnosis
from ..._change.convergence import not_converged, unmet
from ..._cluster.client import concurrently
from ..._cluster.connection import NO_CLUSTER
from ..._cluster.kubelet_api import live_settings
from ..._cluster.lock import LOCK_HELD
from ..._cluster.nodes import NodeIndex, name_of
from ..._cluster.objects import timestamp
from ..._common.errors import CpuManagerError
from ..._common.findings import Finding, Severity
from ..._fleet.context import Context
from ..._fleet.host import Host, SeenNode
from ..._fleet.host_checks import settings_in_files
from ..._fleet.locking import read_lock
from ..._fleet.variables import PREFIX, Variables
from ..._kubelet.settings import configz_differences
from ..matching import node_of, not_ready
from .plan import note_platform_drift


def audit(context: Context) -> None:
    if context.run.platform:
        _require_something_to_compare([context.variables])
        context.run.platform.audit(context, [])
        _note_lock(context)
        return
    hosts = context.hosts("unchanged")
    if not hosts:
        return
    context.update_run(variables=hosts[0].variables)  # the request was read on a host that may be no target
    _require_something_to_compare([host.variables for host in hosts])
    for name in sorted({name for host in hosts if (name := host.latest.flavor.platform)}):
        own = [host for host in hosts if host.latest.flavor.platform == name]
        context.world.platforms[name]().audit(context, own)
    try:
        _compare_with_nodes(context, hosts, NodeIndex(context.api.items("/api/v1/nodes")))
    except CpuManagerError as error:
        severity: Severity = "info" if error.code == NO_CLUSTER else "warning"
        context.note([_not_checked("Nodes were not compared with the cluster.", error, severity)])
        return
    note_platform_drift(context, [(host, host.latest) for host in hosts])
    _note_lock(context)


def _require_something_to_compare(of_hosts: Sequence[Variables]) -> None:
    if any(each.require_converged for each in of_hosts) and not any(each.wanted for each in of_hosts):
        raise CpuManagerError(
            f"{PREFIX}require_converged is set, but no settings are given to compare the nodes with.",
            "Give the settings of your rollout, best in the inventory.",
        )


def _compare_with_nodes(context: Context, hosts: Sequence[Host], index: NodeIndex) -> None:
    for host in hosts:
        try:
            node = node_of(host, index)
        except CpuManagerError as error:
            host.note([error.code.finding(error.message, error.remedy, severity="warning")])
        else:
            host.node, host.seen = name_of(node), SeenNode.of(node)
            host.note(not_ready(node))

    api, running = context.api, [host for host in hosts if host.node and not host.latest.is_down]
    for host, live in zip(running, concurrently(lambda host: live_settings(api, host.node_name), running), strict=True):
        code = diagnosis.RESTART_PENDING
        told = any((finding.code, finding.severity) == (code.name, "warning") for finding in host.findings)
        if live is not None and not told and (drift := configz_differences(settings_in_files(host.latest), live)):
            remedy = "Run `rollout` with the settings that you want, before a restart applies the files unchecked."
            host.note([code.finding(f"The running kubelet differs from its files: {'; '.join(drift)}.", remedy)])
        asked = host.change.requested if host.change and not unmet(host.change) else {}
        if live is not None and (drift := configz_differences(asked, live)):
            host.note([not_converged(f"in the running kubelet {'; '.join(drift)}", host.variables.require_converged)])


def _note_lock(context: Context) -> None:
    try:
        held = read_lock(context)
    except CpuManagerError as error:
        context.note([_not_checked("The rollout's lock was not read.", error, "info")])
        return
    if held is None:
        return
    if held.is_stale(context.api.now()):
        message = f"The run of {held.holder} has died and left its lock."
    else:
        message = f"{held.holder} holds the lock until {timestamp(held.expires_at)}: it is running, or was killed."
    remedy = "Unless it is still running, run its command again: that finishes its nodes and frees the lock."
    context.note([LOCK_HELD.finding(message, remedy, severity="warning")])


def _not_checked(what: str, error: CpuManagerError, severity: Severity) -> Finding:
    return error.code.finding(f"{what} {error.message}", error.remedy, severity=severity)
