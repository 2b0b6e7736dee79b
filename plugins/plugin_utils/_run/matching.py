"""Holding surveyed hosts against the cluster: which Node is each, and has it work left?"""

from __future__ import annotations

from collections.abc import Sequence

from .._change import diagnosis
from .._cluster.client import ApiClient, Json, concurrently
from .._cluster.kubelet_api import live_settings
from .._cluster.nodes import NODE_AMBIGUOUS, NodeIndex, is_ready, match_node, name_of
from .._cluster.objects import condition
from .._common.errors import CpuManagerError
from .._common.findings import Code, Finding
from .._fleet.context import Context
from .._fleet.host import Host, SeenNode
from .._fleet.host_checks import settings_in_files
from .._fleet.platform import Platform, resumed
from .._kubelet.flags import last_value
from .._kubelet.settings import configz_differences
from .reboot_request import is_reboot_due
from .resuming import earlier_run, release_instead_of_undoing
from .skipping import block, count_blocked

NODE_NOT_READY = Code("node_not_ready", "warning", "The cluster does not see the Node as Ready.")


def match_hosts(context: Context, hosts: Sequence[Host]) -> None:
    """Gives each host its Node, and moves it on to `planned` or `unchanged`, unless it is blocked."""
    nodes = list(context.api.items("/api/v1/nodes"))
    index = NodeIndex(nodes)
    matched: dict[str, tuple[Host, Json]] = {}
    for host in hosts:
        try:
            node = node_of(host, index)
            if name_of(node) in matched:
                raise CpuManagerError(
                    f"The hosts {matched[name_of(node)][0].name} and {host.name} are both the Node {name_of(node)}.",
                    "Leave one of them out of the target.",
                    NODE_AMBIGUOUS,
                )
            host.node, host.seen = name_of(node), SeenNode.of(node)
            host.earlier = earlier_run(node, host.latest.snapshot.journal)
            if context.operation.undoes and host.variables.rollback != "original":
                release_instead_of_undoing(host)
            matched[host.node] = host, node
        except CpuManagerError as error:
            block(context, host, error.findings())
    context.update_run(drains=context.variables.drain and len(nodes) > 1, fleet=list(matched))

    api, pairs = context.api, list(matched.values())
    if context.operation.reboots:
        restarts = [_is_resumed_on_unread_files(api, host) or is_reboot_due(host, node) for host, node in pairs]
    else:
        restarts = concurrently(lambda pair: needs_restart(api, pair[0]), pairs)
    for (host, node), host.restarts in zip(pairs, restarts, strict=True):
        host.drains = context.run.drains
        _decide(context, host, node)
    count_blocked(context, index)


def node_of(host: Host, index: NodeIndex) -> Json:
    raw = host.latest.snapshot.raw
    names = [last_value(host.latest.inputs.flags, "hostname-override"), *host.addresses, raw["hostname"]]
    return match_node(
        index, [name for name in names if name], raw["boot_id"], raw["machine_id"], host.variables.node_name
    )


def needs_restart(api: ApiClient, host: Host) -> bool:
    change = host.planned
    if change.alters_node or change.before.is_down or change.before.snapshot.journal["interrupted"]:
        return change.restart_required
    if _is_resumed_on_unread_files(api, host):
        return True
    # The files are right. Whether the process has read them, the kubelet knows best.
    live = live_settings(api, host.node_name) if change.requested or change.restart_required else None
    if live is not None:
        return bool(configz_differences(change.requested, live))
    if change.running_unknown:
        remedy = "Allow this account `get` on nodes/proxy, so that the kubelet itself can be asked."
        host.note([diagnosis.unknown_finding(change.before, remedy)])
    return change.restart_required


def _is_resumed_on_unread_files(api: ApiClient, host: Host) -> bool:
    """Without a restart we would vouch for files that were edited after the interrupted run had started the kubelet."""
    live = live_settings(api, host.node_name) if host.earlier else None
    return live is not None and bool(configz_differences(settings_in_files(host.planned.before), live))


def not_ready(node: Json) -> list[Finding]:
    if is_ready(node):
        return []
    told = (condition(node, "Ready").get("message") or "no status was posted").rstrip(".")
    return [NODE_NOT_READY.finding(f"The Node is not Ready: {told}.", f"See `kubectl describe node {name_of(node)}`.")]


def platform_of(context: Context, hosts: Sequence[Host]) -> Platform | None:
    names = sorted({name for host in hosts if (name := host.latest.flavor.platform)})
    if len(names) > 1:
        raise CpuManagerError(
            f"The targeted hosts belong to different platforms: {', '.join(names)}.", "Run them one after another."
        )
    return context.world.platforms[names[0]]() if names else None


def _decide(context: Context, host: Host, node: Json) -> None:
    before = host.planned.before
    interrupted = host.is_resumed
    if before.is_down and not interrupted and not context.operation.undoes:
        remedy = "Run the `repair` playbook first: pods cannot be drained from a kubelet that is down."
        block(context, host, [diagnosis.down_finding(before.own_error, remedy)])
        return
    host.decide(has_work=host.restarts or interrupted)
    host.note([resumed()] if interrupted else not_ready(node))
