"""Hosts that cannot be changed. They refuse the run, unless `skip_blocked` leaves them out."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from .._cluster.client import Json
from .._cluster.cordon import held_by_us
from .._cluster.nodes import NodeIndex, is_cordoned, is_ready, name_of
from .._common.findings import Code, Finding, errors_in
from .._fleet.context import Context
from .._fleet.host import Host

SKIPPED = Code("node_skipped", "warning", "The node cannot be changed, and cpu_manager_skip_blocked leaves it out.")
TAKES_PODS = Code("dead_node_takes_pods", "warning", "The scheduler may still choose a Node whose kubelet is down.")
NOT_SKIPPABLE = Code("node_not_skippable", "error", "Leaving a blocked node out would hide a failure.")


def may_skip(context: Context) -> bool:
    return context.operation.takes_controls and context.variables.skip_blocked


def block(context: Context, host: Host, findings: Iterable[Finding]) -> None:
    host.obstacles = errors_in(findings)
    if not may_skip(context):
        context.fail_host(host, findings)
    elif host.is_resumed:
        _refuse_unfinished(context, host)
    else:
        if host.stage != "planned":
            host.change = None  # no platform is to count on it
        host.advance("skipped")
        host.findings = [
            SKIPPED.finding(f"Left out for {each.code}: {each.message}", each.remedy) for each in host.obstacles
        ]


def count_blocked(context: Context, index: NodeIndex) -> None:
    """Their Nodes stay part of the fleet, so that those which are down count as unavailable."""
    blocked = [host for host in context.hosts() if host.failed or host.stage == "skipped"]
    nodes = {host: _likely_nodes(host, index) for host in blocked}
    left_out = {name_of(node) for likely in nodes.values() for node in likely}
    fleet = [name for name in context.run.fleet if name not in {host.node for host in blocked}]
    if not all(nodes.values()):  # any Node that is down may be that host's
        down = [node for node in index.by_name.values() if is_cordoned(node) or not is_ready(node)]
        unknown = [node for node in down if name_of(node) not in {*fleet, *left_out}]
        nodes = {host: likely or unknown for host, likely in nodes.items()}
        left_out.update(map(name_of, unknown))
    for host, likely in nodes.items():
        if not host.failed and any(held_by_us(node) for node in likely if name_of(node) not in fleet):
            _refuse_unfinished(context, host)
    dead = [node for host in blocked if host.reading and host.reading.is_down for node in nodes[host]]
    known_down = [name_of(node) for node in dead]
    context.note(_still_takes_pods(name_of(node)) for node in dead if is_ready(node) and not is_cordoned(node))
    context.update_run(fleet=fleet, left_out=sorted(left_out.difference(fleet)), known_down=known_down)


def require_any_left(context: Context) -> None:
    hosts = context.hosts()
    if context.operation.is_playbook and hosts and all(host.stage == "skipped" for host in hosts):
        refuse_after_all(context, hosts, "Every targeted node is blocked, so there is none to go on with.")


def refuse_after_all(context: Context, hosts: Sequence[Host], why: str) -> None:
    for host in hosts:
        host.findings = [finding for finding in host.findings if finding.code != SKIPPED.name]
        context.fail_host(host, [*host.obstacles, NOT_SKIPPABLE.finding(why, "Correct its error, and run again.")])


def _still_takes_pods(node: str) -> Finding:
    message = "The kubelet is down, but its Node is Ready, so pods from other drains may be sent there and never start."
    return TAKES_PODS.finding(message, f"Run `repair` on it, or `kubectl cordon {node}`.", node)


def _refuse_unfinished(context: Context, host: Host) -> None:
    """Otherwise each rerun would step over the node that the last one broke, and break another."""
    refuse_after_all(context, [host], "An earlier run has begun on this node and not finished, so it is not left out.")


def _likely_nodes(host: Host, index: NodeIndex) -> list[Json]:
    """Without a look at the host there is no boot id, so its names must do."""
    if name := host.node or host.variables.node_name:
        return [index.by_name[name]] if name in index.by_name else []
    by_boot_id = index.booted_as(host.reading.snapshot.raw["boot_id"]) if host.reading else []
    return by_boot_id if len(by_boot_id) == 1 else next(iter(index.called(host.addresses)), [])
