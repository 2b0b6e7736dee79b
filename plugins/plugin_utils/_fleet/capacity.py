"""A run's hosts and variables in the terms of the capacity planner and the drain."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from .._change.plan import Change
from .._cluster.client import Json
from .._cluster.drain import DrainOptions, drain_blockers
from .._cluster.own_pod import own_pod
from .._common.errors import Refused
from .._common.findings import Code, Finding, errors_in
from .._kubelet.admission import rules_of
from .._kubelet.reservation import reserved_memory_bytes
from .._node.reading import CPU_STATE, Reading
from .._planning import Cluster, WaveCheck, check_wave, read_cluster
from .._planning.interface import NodeChange, Pinning, PlanOptions
from .._planning.planner import TOO_MANY_DOWN
from . import cluster_cache
from .context import Context
from .variables import Variables

NOT_WATCHED = Code(
    "cluster_not_watched", "info", "A large cluster had to be listed again before a wave, which is slow."
)


def pinning_of(reading: Reading) -> Pinning | None:
    if reading.settings.get("cpuManagerPolicy") != "static":
        return None
    # A state that stops the kubelet may hide its reservation.
    if reading.verdict.reserved_cpus is None and reading.without_state().verdict.reserved_cpus is None:
        return None
    return Pinning(rules_of(reading.effective, reading.snapshot.machine))


def node_change(change: Change) -> NodeChange:
    before, after = change.before, change.after
    return NodeChange(
        allocatable_millicores=after.allocatable_millicores,
        allocatable_memory=_allocatable_memory(after) if _reserved_memory(after) != _reserved_memory(before) else None,
        hardware=f"{before.topology.shape}, {before.flavor.name} {before.inputs.version.minor}",
        pinning=pinning_of(after),
        resets_state=after.cpu_state is None
        or after.flavor.removes_at_start(after.snapshot, after.state_path(CPU_STATE)),
    )


def _reserved_memory(reading: Reading) -> int | None:
    return reserved_memory_bytes(reading.effective, reading.snapshot.machine.memory_bytes)


def _allocatable_memory(reading: Reading) -> int | None:
    machine, reserved = reading.snapshot.machine, _reserved_memory(reading)
    if machine.memory_bytes is None or reserved is None:
        return None
    hugepages = sum(size for sizes in machine.hugepages.values() for size in sizes.values())
    return max(0, machine.memory_bytes - reserved - hugepages)


def live_cluster(context: Context) -> Cluster:
    return _with_down(read_cluster(context.api), context.run.known_down)


def watch_cluster(context: Context, pods: int) -> None:
    """For the checks before later waves, if listing the cluster for each would take long."""
    run = context.run
    if run.capacity and len(run.capacity.waves) > 1 and pods >= cluster_cache.LEAST_PODS:
        with suppress(OSError):  # such as a temporary directory whose path is too long for a socket
            context.update_run(cluster_cache=cluster_cache.start(context.api, context.task.controller_pid, pods))


def check_live_wave(
    context: Context, nodes: Sequence[str], changes: Mapping[str, NodeChange], options: PlanOptions
) -> WaveCheck:
    address = context.run.cluster_cache
    question = partial(_check_wave, context.run.known_down, nodes, changes, options)
    if address is not None:
        if check := cluster_cache.ask(address, question):
            return check
        remedy = "Let the account `watch` what it may list, as examples/rbac.yml does. An outage needs nothing done."
        context.note([NOT_WATCHED.finding("The cluster was not watched, so a wave's check listed all of it.", remedy)])
    return question(read_cluster(context.api))


def _check_wave(
    down: Sequence[str], nodes: Sequence[str], changes: Mapping[str, NodeChange], options: PlanOptions, cluster: Cluster
) -> WaveCheck:
    return check_wave(_with_down(cluster, down), nodes, changes, options)


def _with_down(cluster: Cluster, down: Sequence[str]) -> Cluster:
    """A Node stays Ready through a crash loop, so what we have seen on the host counts too."""
    for name in cluster.nodes.keys() & set(down):
        cluster.nodes[name] = replace(cluster.nodes[name], ready=False)
    return cluster


def plan_options(context: Context) -> PlanOptions:
    variables, run = context.variables, context.run
    return PlanOptions(
        max_unavailable=variables.max_unavailable,
        max_nodes=variables.max_nodes,
        max_width=context.task.forks,
        drain=run.drains,
        fleet=[*run.fleet, *run.left_out],
        pinned=context.world.store.load("pinned") or {},
        clear_completed=variables.clear_completed,
        down_at_start=run.capacity.down if run.capacity else (),
    )


def drain_options(variables: Variables) -> DrainOptions:
    return DrainOptions(
        timeout=variables.drain_timeout,
        force=variables.drain_force,
        delete_emptydir_data=variables.delete_emptydir_data,
        grace_period=variables.grace_period,
        skip_wait_for_delete_timeout=variables.skip_wait_for_delete_timeout,
        delete_completed=variables.clear_completed,
    )


def require_evictable(context: Context, pods: Iterable[Json], platform_drains: bool = False) -> None:
    if blockers := eviction_blockers(context, pods, platform_drains):
        raise Refused(blockers)


def eviction_blockers(context: Context, pods: Iterable[Json], platform_drains: bool = False) -> list[Finding]:
    options, own = drain_options(context.variables), own_pod(context.task.environment(), context.api)
    return drain_blockers(pods, options, own, context.api.now(), platform_drains)


def accept_capacity(context: Context, findings: tuple[Finding, ...]) -> None:
    """An error stops the run, unless the user has opted in."""
    errors = errors_in(findings)
    too_many_down = any(error.code == TOO_MANY_DOWN.name for error in errors)
    if errors and (too_many_down or not context.variables.allow_does_not_fit):
        raise Refused(findings)
    context.note(replace(found, severity="warning") if found.severity == "error" else found for found in findings)
