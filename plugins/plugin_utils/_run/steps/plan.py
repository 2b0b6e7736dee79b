"""Can the run finish, and in which waves?"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from types import SimpleNamespace

from ..._change import diagnosis
from ..._cluster.pods import pods_on_all
from ..._cluster.waiting import ticking
from ..._common.errors import CpuManagerError
from ..._common.findings import Code
from ..._fleet.capacity import accept_capacity, node_change, pinning_of, plan_options, require_evictable
from ..._fleet.context import Context
from ..._fleet.host import Host
from ..._fleet.host_checks import require_probe_possible
from ..._fleet.locking import adopt_dead_lock, take_lock
from ..._fleet.sections import plan_with_outlook
from ..._node.reading import Reading
from ..._planning import read_cluster
from ..matching import match_hosts, platform_of

NOT_SURVEYED = Code("host_not_surveyed", "error", "A targeted host dropped out of the play before it was read.")


def plan(context: Context) -> None:
    if context.halted:
        return
    if hosts := context.hosts("surveyed"):
        _require_whole_fleet(context, hosts)
        match_hosts(context, hosts)
        context.update_run(platform=platform_of(context, hosts))
        if context.errors:
            return
    platform = context.run.platform
    if (platform and platform.plan(context)) or not context.hosts("planned"):
        adopt_dead_lock(context)
    else:
        _plan_waves(context, hosts, context.hosts("planned"))


def _plan_waves(context: Context, hosts: Sequence[Host], pending: Sequence[Host]) -> None:
    take_lock(context)
    note_platform_drift(context, [(host, host.planned.after) for host in pending if not host.planned.edit.findings])
    changes = {host.node_name: node_change(host.planned) for host in pending}
    if context.task.whole_play:
        pinned = {host.node_name: pinning_of(host.planned.before) for host in hosts}
        context.world.store.save("pinned", {name: pinning for name, pinning in pinned.items() if pinning})
    with ticking(context.tick, "planning the waves"):
        capacity = plan_with_outlook(context, read_cluster(context.api), changes, plan_options(context))
    context.update_run(node_changes=changes, capacity=capacity)

    by_node = {host.node_name: host for host in pending}
    for name in capacity.deferred:
        by_node.pop(name).advance("deferred")
    if context.run.drains:
        require_evictable(context, pods_on_all(context.api, [name for name, host in by_node.items() if host.restarts]))
    require_probe_possible(context, [name for name in by_node if changes[name].pinning])
    accept_capacity(context, capacity.findings)
    context.update_run(waves=[[by_node[name].name for name in wave.nodes] for wave in capacity.waves])
    context.result["changed"] = context.task.check_mode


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
