"""Is it quiet on a container's CPUs? Idle neighbours are on nearly every node, so only busy ones are findings."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from .._common.findings import Code, Finding
from .._common.wording import some
from .._kubelet.cpuset import format_cpuset, parse_cpuset
from .._node.cpusets import exclusive
from .._node.neighbours import Neighbour, neighbours_on, siblings_of
from .._node.protocol import Neighbours
from .._node.reading import Reading
from .._report.pinning import NeighbourReport, QuotaReport, SiblingReport, Surroundings
from .nodes import NodeView
from .wording import cpu_quantity

BUSY_NEIGHBOUR = Code("busy_neighbour", "warning", "Something busy may run on a container's exclusive CPUs.")
NOT_EXCLUSIVE = Code("cpus_not_exclusive", "warning", "Another container may run on a container's exclusive CPUs.")
CORE_SHARED = Code("core_shared", "info", "A pinned container has only some threads of a core.")
NUMA_SPLIT = Code("numa_split", "info", "A pinned container spans more NUMA nodes than its size needs.")
CACHE_SPLIT = Code("cache_split", "info", "A pinned container spans more L3 caches than its size needs.")
THROTTLED = Code("cpu_throttled", "warning", "The CFS quota has throttled a pinned container.")
ISOLATED = Code("isolcpus_in_use", "warning", "A container has CPUs of isolcpus, where the kernel balances no load.")
NARROWED = Code("affinity_narrowed", "info", "A container's threads keep to a part of its cpuset.")

BUSY_MILLICORES = 250
BUSY_INTERRUPTS = 1000  # a second


def surroundings_of(view: NodeView, reading: Reading, key: str, name: str, cpus: frozenset[int]) -> Surroundings:
    """Of the container `name` of the pod with this key, which is assigned these CPUs."""
    seen, machine = reading.snapshot.raw.get("neighbours"), reading.snapshot.machine
    caches = machine.uncore_caches
    return {
        "numa_nodes": [numa for numa, members in machine.topology.numa_nodes.items() if members & cpus],
        "caches": len({caches.get(cpu) for cpu in cpus}) if caches else None,
        "siblings": _siblings(view, reading, cpus),
        "quota": _quota(seen, key, name) if seen else None,
        "neighbours": list(map(_reported, neighbours_on(_without(seen, key, name), cpus))) if seen else None,
    }


def disturbances(
    view: NodeView, reading: Reading, name: str, cpus: frozenset[int], around: Surroundings
) -> Iterator[Finding]:
    neighbours, listed = around["neighbours"] or [], format_cpuset(cpus)
    if others := [f"{each['name']} (on {each['cpus']})" for each in neighbours if each["kind"] == "container"]:
        yield NOT_EXCLUSIVE.finding(
            f"Other containers may run on CPUs {listed} of {name}: {some(others, 5)}.",
            "The kubelet moves them within its reconcile period, 10 s by default. If they stay, delete their pods.",
        )
    busy = [each for each in neighbours if each["busy"] and each["kind"] != "container"]
    if threads := [f"{each['name']} ({each['millicores']}m)" for each in busy if each["kind"] != "interrupt"]:
        yield BUSY_NEIGHBOUR.finding(
            f"Busy, and free to run on CPUs {listed} of {name}: {some(threads, 5)}.",
            f"Keep the host on the reserved CPUs {format_cpuset(view.rules.reserved_cpus or ())}:"
            " run the `rollout` playbook with cpu_manager_isolate=true.",
        )
    if devices := [f"{each['name']} ({each['per_second']} a second)" for each in busy if each["kind"] == "interrupt"]:
        yield BUSY_NEIGHBOUR.finding(
            f"CPUs {listed} of {name} handle the interrupts of {some(devices, 5)}.",
            "Send them to the reserved CPUs: run the `rollout` playbook with cpu_manager_isolate=true.",
        )
    if (quota := around["quota"]) and quota["throttled_periods"] and quota["millicores"]:
        yield THROTTLED.finding(
            f"A CFS quota of {cpu_quantity(quota['millicores'])} has throttled {name} in"
            f" {quota['throttled_periods']} of {quota['periods']} periods.",
            "From 1.33 the kubelet sets no quota on pinned containers. Before that, turn its cpuCFSQuota off.",
        )
    yield from _misalignments(reading, name, cpus, around)


def kernel_limits(reading: Reading, key: str, name: str, cpus: frozenset[int]) -> Iterator[Finding]:
    """For any container, pinned or not, that has these CPUs."""
    seen = reading.snapshot.raw.get("neighbours")
    if not seen:
        return
    if len(cpus) > 1 and (isolated := parse_cpuset(seen["isolated"]) & cpus):
        yield ISOLATED.finding(
            f"{name} has CPUs {format_cpuset(cpus)}, and isolcpus takes {format_cpuset(isolated)} out of load"
            " balancing. Its threads can pile up on one CPU unless it places them itself.",
            "The kubelet knows nothing of isolcpus. Remove the kernel argument, or give it only the flag managed_irq.",
        )
    own = [parse_cpuset(each["cpus"]) for each in seen["threads"] if _is_own(each, key, name)]
    if own and (used := frozenset().union(*own)) < cpus:
        yield NARROWED.finding(
            f"{name} has CPUs {format_cpuset(cpus)}, and its threads keep to {format_cpuset(used)}.",
            "Unless the program chose that, it has inherited a CPUAffinity of systemd or the runtime: remove that.",
        )


def _misalignments(reading: Reading, name: str, cpus: frozenset[int], around: Surroundings) -> Iterator[Finding]:
    machine = reading.snapshot.machine
    if siblings := around["siblings"]:
        holders = "; ".join(f"{each['cpus']} ({each['holder']})" for each in siblings)
        yield CORE_SHARED.finding(
            f"{name} shares cores with CPUs {holders}.",
            f"Ask for a multiple of {machine.topology.threads_per_core} CPUs, on a node that has full-pcpus-only.",
        )
    numa_nodes = around["numa_nodes"]
    if len(numa_nodes) > _fewest(machine.topology.numa_nodes, len(cpus)):
        yield NUMA_SPLIT.finding(
            f"{name} spans the NUMA nodes {format_cpuset(numa_nodes)}, although fewer could hold its CPUs.",
            "Use a node whose topology policy is restricted or single-numa-node.",
        )
    elif (around["caches"] or 0) > max(_fewest(machine.caches, len(cpus)), len(numa_nodes)):
        yield CACHE_SPLIT.finding(
            f"{name} spans {around['caches']} L3 caches, although fewer could hold its CPUs.",
            "Use a node that has the policy option prefer-align-cpus-by-uncorecache.",
        )


def _fewest(groups: Mapping[int, frozenset[int]], count: int) -> int:
    return -(-count // max(map(len, groups.values())))


def _siblings(view: NodeView, reading: Reading, cpus: frozenset[int]) -> list[SiblingReport]:
    left = siblings_of(reading.topology, cpus)
    holders = [(f"{pin['pod']}/{pin['container']}", parse_cpuset(pin["cpus"])) for pin in exclusive(reading) if left]
    found: list[SiblingReport] = []
    for holder, held in (*holders, ("reserved", view.rules.reserved_cpus or frozenset()), ("shared pool", left)):
        if held & left:
            found.append({"cpus": format_cpuset(held & left), "holder": holder})
            left -= held
    return found


def _is_own(threads: Mapping[str, object], key: str, name: str) -> bool:
    return threads["pod_uid"] == key and str(threads["name"]).endswith(f"/{name}")


def _without(seen: Neighbours, key: str, name: str) -> Neighbours:
    """A process of the pod that no container claims is its pause process, or that of a runtime without log links."""
    own = [each for each in seen["threads"] if each["pod_uid"] == key]
    own = [each for each in own if each["kind"] == "process" or _is_own(each, key, name)]
    return {**seen, "threads": [each for each in seen["threads"] if each not in own]}


def _quota(seen: Neighbours, key: str, name: str) -> QuotaReport | None:
    for each in seen["quotas"]:
        if (each["pod_uid"], each["container"]) == (key, name):
            return {
                "millicores": each["millicores"],
                "periods": each["periods"],
                "throttled_periods": each["throttled_periods"],
            }
    return None


def _reported(each: Neighbour) -> NeighbourReport:
    return {
        "kind": each.kind,
        "name": each.name,
        "count": each.count,
        "cpus": format_cpuset(each.cpus),
        "millicores": each.millicores,
        "per_second": each.per_second,
        "busy": each.millicores >= BUSY_MILLICORES or each.per_second >= BUSY_INTERRUPTS,
    }
