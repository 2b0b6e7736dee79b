"""Can the run finish, and in which waves?"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from types import SimpleNamespace

from ..._change import diagnosis
from ..._cluster.pods import pods_on_all
from ..._cluster.waiting import ticking
from ..._common.errors import CpuManagerError
from ..._common.findings import Code, Finding
from ..._fleet.capacity import (
    accept_capacity,
    eviction_blockers,
    live_cluster,
    node_change,
    pinning_of,
    plan_options,
    require_evictable,
    watch_cluster,
)
from ..._fleet.context import Context
from ..._fleet.host import Host
from ..._fleet.host_checks import require_probe_possible
from ..._fleet.locking import adopt_dead_lock, take_lock
from ..._fleet.sections import plan_with_outlook
from ..._node.flavor import UPDATE_OWNER
from ..._node.reading import Reading
from ..._planning import Cluster
from ..._planning.drain_findings import BUDGET_NEVER_ALLOWS, BUDGETS_OVERLAP
from ..gates import announce_plan, is_rolled_by_platform, refuse_controls_of_waves, refuse_on_findings
from ..going_back import choose_changes
from ..labelling import label_converged
from ..matching import match_hosts, platform_of
from ..pace import named_canaries
from ..skipping import block, may_skip, require_any_left
from .survey import show_changes

NOT_SURVEYED = Code("host_not_surveyed", "error", "A targeted host dropped out of the play before it was read.")

_BLOCKING_BUDGETS = (BUDGET_NEVER_ALLOWS.name, BUDGETS_OVERLAP.name)


def plan(context: Context) -> None:
    if not context.halted:
        _plan(context)
    elif context.hosts("surveyed") and _has_kubeconfig(context):
        # A host has refused the run. The plan for the others is made all the same, to be shown.
        told = {error.message for host in context.hosts() for error in host.errors}
        try:
            _plan(context)
        except CpuManagerError as error:
            context.fail(finding for finding in error.findings() if finding.message not in told)


def _has_kubeconfig(context: Context) -> bool:
    source = context.hosts("surveyed")[0].variables.kubeconfig_host
    return not source or context.world.store.load("kubeconfig") is not None


def _plan(context: Context) -> None:
    _settle_hosts(context)
    platform = context.run.platform
    if by_platform := is_rolled_by_platform(context, platform):
        refuse_controls_of_waves(context)
    if context.halted or context.errors:
        if context.operation.is_playbook and not by_platform and context.hosts("planned"):
            _plan_waves(context)
        return

    in_waves = not (platform and platform.plan(context)) and bool(context.hosts("planned"))
    if in_waves:
        take_lock(context, can_stop=True)
        pods = _plan_waves(context)
    else:
        adopt_dead_lock(context)
    require_any_left(context)
    if context.hosts("planned") and not context.errors:
        refuse_on_findings(context)
    if context.errors:
        return

    if in_waves and (capacity := context.run.capacity):
        by_node = {host.node_name: host.name for host in context.hosts("planned")}
        context.update_run(waves=[[by_node[name] for name in wave.nodes] for wave in capacity.waves])
        context.result["changed"] = context.task.check_mode and bool(by_node)
        if context.operation.is_playbook and not context.task.check_mode:
            watch_cluster(context, pods)
    label_converged(context)
    has_news = context.hosts("planned") or (context.hosts("skipped") and not context.operation.is_playbook)
    if has_news and not context.task.check_mode:
        announce_plan(context)


def _settle_hosts(context: Context) -> None:
    """Leaves each host planned, unchanged, skipped or failed."""
    hosts = context.hosts("surveyed")
    if not hosts and not context.hosts("skipped"):
        return
    _require_whole_fleet(context, hosts)
    if context.operation.undoes:
        choose_changes(context, hosts, is_rolled_by_platform(context, platform_of(context, hosts)))
        if context.variables.rollback == "last":
            show_changes(context, hosts)
    match_hosts(context, context.hosts("surveyed"))
    context.update_run(platform=platform_of(context, hosts))


def _plan_waves(context: Context) -> int:
    """Returns the number of pods in the cluster."""
    pending = context.hosts("planned")
    untold = [host for host in pending if all(each.code != UPDATE_OWNER.name for each in host.planned.findings)]
    note_platform_drift(context, [(host, host.planned.after) for host in untold])
    if context.task.whole_play:
        pinned = {host.node_name: pinning_of(host.planned.before) for host in context.hosts("planned", "unchanged")}
        context.world.store.save("pinned", {name: pinning for name, pinning in pinned.items() if pinning})
    skips = may_skip(context) and context.run.drains
    with ticking(context.tick, "planning the waves"):
        if skips:
            _leave_out(context, eviction_blockers(context, pods_on_all(context.api, _to_drain(context))))
        cluster = live_cluster(context)
        findings = _plan_capacity(context, cluster)
        while skips and _leave_out(context, [each for each in findings if each.code in _BLOCKING_BUDGETS]):
            findings = _plan_capacity(context, cluster)

    run = context.run
    for host in context.hosts("planned"):
        if run.capacity and host.node in run.capacity.deferred:
            host.advance("deferred")
    if run.drains:
        require_evictable(context, pods_on_all(context.api, _to_drain(context)))
    pinning = [host.node_name for host in context.hosts("planned") if run.node_changes[host.node_name].pinning]
    require_probe_possible(context, pinning)
    accept_capacity(context, findings)
    return len(cluster.pods)


def _plan_capacity(context: Context, cluster: Cluster) -> tuple[Finding, ...]:
    canaries = named_canaries(context)
    changes = {
        host.node_name: replace(node_change(host.planned), canary=host.name in canaries)
        for host in context.hosts("planned")
    }
    capacity = plan_with_outlook(context, cluster, changes, plan_options(context))
    context.update_run(node_changes=changes, capacity=capacity)
    return capacity.findings


def _to_drain(context: Context) -> list[str]:
    return [host.node_name for host in context.hosts("planned") if host.restarts]


def _leave_out(context: Context, blockers: Sequence[Finding]) -> bool:
    """True if that was any host."""
    blocked = {host: [each for each in blockers if each.node == host.node] for host in context.hosts("planned")}
    for host, findings in blocked.items():
        if findings:
            block(context, host, findings)
    return any(blocked.values())


def _require_whole_fleet(context: Context, hosts: Sequence[Host]) -> None:
    if missing := [name for name in context.run.targets if context.host(name) is None]:
        raise CpuManagerError(
            f"Ansible dropped {', '.join(missing)} from the play.", "Correct the error shown above.", NOT_SURVEYED
        )
    for host in hosts[1:]:
        if differing := host.variables.fleet_differences(hosts[0].variables):
            raise CpuManagerError(
                f"{', '.join(differing)} differs between {hosts[0].name} and {host.name}, but is for the whole run.",
                "Give it one value, or run the groups one after another.",
            )


def note_platform_drift(context: Context, readings: Sequence[tuple[Host, Reading]]) -> None:
    # Every node asks for the same few objects.
    objects = SimpleNamespace(find=cache(context.api.find))
    for host, reading in readings:
        host.note(diagnosis.platform_drift(reading, objects))
