"""Holding the surveyed hosts against the cluster: which Nodes are they, can it finish, in which waves?"""

from __future__ import annotations

import os
from functools import cache
from typing import Any

from ..._change import diagnosis
from ..._cluster.client import ApiClient, Json, concurrently
from ..._cluster.connection import NO_CLUSTER
from ..._cluster.cordon import held_by_us
from ..._cluster.drain import drain_blockers
from ..._cluster.kubelet_health import live_settings
from ..._cluster.lock import LOCK_HELD, FleetLock, Holder
from ..._cluster.nodes import NODE_AMBIGUOUS, NodeIndex, match_node, name_of
from ..._cluster.own_pod import own_pod
from ..._cluster.pods import pods_on_all
from ..._cluster.waiting import ticking
from ..._common.errors import CpuManagerError, Refused
from ..._common.findings import Code
from ..._fleet.capacity import accept_capacity, drain_options, node_change, pinning_of, plan_options
from ..._kubelet.flags import last_value
from ..._kubelet.settings import configz_differences
from ..._planning import plan_waves, read_cluster
from .. import platforms
from ..reboot_request import is_reboot_due
from ..step import Step
from ..store import Host

NOT_SURVEYED = Code("host_not_surveyed", "error", "A targeted host dropped out of the play before it was read.")
RESUMED = Code("resumed", "info", "An interrupted run had begun on the node; this run finishes it.")


def plan(step: Step) -> None:
    if step.halted:
        return
    hosts = step.hosts("surveyed")
    if hosts:
        _require_whole_fleet(step, hosts)
        pending = match_hosts(step, hosts)
        step.run.platform = platform_of(hosts)
        if step.errors:
            return
    else:
        pending = []
    if platforms.call(step, "plan", pending) or not pending:
        _adopt_dead_lock(step)
        return

    take_lock(step)
    _note_platform_drift(step, pending)
    step.run.node_changes = {host.node_name: node_change(host.planned) for host in pending}
    if step.whole_play:
        pinned = {host.node_name: pinning_of(host.planned.before) for host in hosts}
        step.store.save("pinned", {name: pinning for name, pinning in pinned.items() if pinning})
    with ticking(step.tick, "planning the waves"):
        capacity = step.run.capacity = plan_waves(read_cluster(step.api), step.run.node_changes, plan_options(step))

    by_node = {host.node_name: host for host in pending}
    for name in capacity.deferred:
        by_node.pop(name).stage = "done"
    for host in pending:
        host.status = "planned" if host.node in by_node else "deferred"
    if step.run.drains:
        pods = pods_on_all(step.api, [name for name, host in by_node.items() if host.restarts])
        if blockers := drain_blockers(pods, drain_options(step.variables), own_pod(step.action.environment())):
            raise Refused(blockers)
    accept_capacity(step, capacity.findings)
    step.run.waves = [[by_node[name].name for name in wave.nodes] for wave in capacity.waves]
    step.result["changed"] = step.action.check_mode


def audit(step: Step) -> None:
    """What only the cluster knows. An audit does without it if it must."""
    hosts = [host for host in step.hosts("done") if host.reading]
    if step.run.platform:
        platforms.call(step, "audit")
        return
    if not hosts:
        return
    platforms.compare(step, hosts)
    try:
        index = NodeIndex(step.api.items("/api/v1/nodes"))
    except CpuManagerError as error:
        message = f"Nodes were not compared with the cluster. {error.message}"
        step.note(
            [error.code.finding(message, error.remedy, severity="info" if error.code == NO_CLUSTER else "warning")]
        )
        return
    for host in hosts:
        try:
            host.node = name_of(node_of(host, index))
        except CpuManagerError as error:
            host.findings.append(error.code.finding(error.message, error.remedy, severity="warning"))
    _note_platform_drift(step, hosts)


def match_hosts(step: Step, hosts: list[Host]) -> list[Host]:
    """Gives each host its Node, and returns those that have work left."""
    nodes = list(step.api.items("/api/v1/nodes"))
    index = NodeIndex(nodes)
    step.run.drains = step.variables.drain and len(nodes) > 1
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
            host.node = name_of(node)
            matched[host.node] = host, node
        except CpuManagerError as error:
            step.fail_host(host, error.findings(), "refused")
    step.run.fleet = list(matched)

    api, pairs = step.api, list(matched.values())
    if step.run.playbook == "reboot":
        restarts = [is_reboot_due(host, node) for host, node in pairs]
    else:
        restarts = concurrently(lambda pair: needs_restart(api, pair[0]), pairs)
    for (host, node), host.restarts in zip(matched.values(), restarts, strict=True):
        _classify(step, host, node)
    return [host for host in hosts if host.stage == "planned"]


def take_lock(step: Step) -> None:
    """In someone else's play there is no last task of ours to release it, so only the node's own lock is taken."""
    if step.run.playbook is None or step.run.holder:
        return
    lock = _lock_for(step)
    if not step.action.check_mode:
        lock.acquire(step.variables.take_over_lock)
        step.run.holder, step.lock = lock.holder, lock
    elif (held := lock.current()) and not held.is_stale(step.api.now()):
        message = f"{held.holder.user} on {held.holder.machine} is rolling out now, so this plan may not hold."
        step.note([LOCK_HELD.finding(message, "Plan again when that run has ended.", severity="warning")])


def _adopt_dead_lock(step: Step) -> None:
    """A run that died after its last node leaves only its lock. Ours is released with the report."""
    if step.run.playbook is None or step.run.holder or step.errors or step.action.check_mode:
        return
    held = _lock_for(step).current()
    if held and held.is_stale(step.api.now()):
        take_lock(step)


def _lock_for(step: Step) -> FleetLock:
    return FleetLock(step.api, step.variables.lock_namespace, Holder.for_process(step.run.id, os.getppid()))


def _require_whole_fleet(step: Step, hosts: list[Host]) -> None:
    if missing := [name for name in step.run.targets if step.host(name) is None]:
        raise CpuManagerError(
            f"Ansible dropped {', '.join(missing)} from the play.", "Correct the error shown above.", NOT_SURVEYED
        )
    for host in hosts[1:]:
        if differing := host.variables.fleet_differences(hosts[0].variables):
            raise CpuManagerError(
                f"{', '.join(differing)} differs between {hosts[0].name} and {host.name}, but is for the whole run.",
                "Give it one value, or run the groups one after another.",
            )


def node_of(host: Host, index: NodeIndex) -> Json:
    assert host.reading
    raw = host.reading.snapshot.raw
    names = [last_value(host.reading.inputs.flags, "hostname-override"), *host.addresses, raw["hostname"]]
    return match_node(
        index, [name for name in names if name], raw["boot_id"], raw["machine_id"], host.variables.node_name
    )


def needs_restart(api: ApiClient, host: Host) -> bool:
    change = host.planned
    if not change.restart_required or change.alters_node or change.before.snapshot.journal["interrupted"]:
        return change.restart_required
    # The files are right, and the node alone cannot tell whether the process has read them.
    live = None if change.before.is_down else live_settings(api, host.node_name)
    return live is None or bool(configz_differences(change.requested, live))


def _classify(step: Step, host: Host, node: Json) -> None:
    before = host.planned.before
    interrupted = held_by_us(node) or bool(before.snapshot.journal["interrupted"])
    if before.is_down and not interrupted and step.run.playbook != "rollback":
        remedy = "Run the `repair` playbook first: pods cannot be drained from a kubelet that is down."
        step.fail_host(host, [diagnosis.down_finding(before.own_error, remedy)], "refused")
    elif host.restarts or interrupted:
        host.stage, host.status = "planned", "planned"
        if interrupted:
            host.findings.append(RESUMED.finding("An interrupted run had begun on this node.", "None needed."))
    else:
        host.stage, host.status = "done", "unchanged"


def platform_of(hosts: list[Host]) -> str | None:
    found = {host.planned.before.flavor.platform for host in hosts} - {None}
    if len(found) > 1:
        raise CpuManagerError(
            f"The targeted hosts belong to different platforms: {', '.join(sorted(map(str, found)))}.",
            "Run them one after another.",
        )
    return next(iter(found), None)


class _Remembering:
    """Every node asks for the same few objects."""

    def __init__(self, api: ApiClient) -> None:
        self._api = api
        self.find = cache(api.find)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._api, name)


def _note_platform_drift(step: Step, hosts: list[Host]) -> None:
    api: Any = _Remembering(step.api)
    for host in hosts:
        reading = host.planned.after if step.run.playbook != "audit" else host.reading
        if reading and not (step.run.playbook != "audit" and host.planned.edit.findings):
            host.findings += diagnosis.platform_drift(reading, api)
