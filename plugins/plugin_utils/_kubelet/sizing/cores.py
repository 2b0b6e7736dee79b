"""Which whole cores are kept for the system."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from ..._common.errors import CpuManagerError
from ..._common.findings import Code
from ..._common.wording import counted
from ..cpuset import format_cpuset
from ..fields import RESERVATION_FIELDS, SINCE_MINOR
from ..quantity import millicores
from ..remedies import RESERVED_CGROUP_FIELDS, set_to
from ..topology import Topology
from .draft import NOT_POSSIBLE, OUTRANKED, TOO_SMALL, Draft

SIZED_CPUS = Code("sized_cpus", "info", "The CPUs that were chosen for the node's reservation, and why.")

# Of so many cores, or part of that, a profile reserves one.
CORES_FOR_ONE = 16

_LIST = "reservedSystemCPUs"
_QUANTITIES = tuple(f"{field}.cpu" for field in RESERVATION_FIELDS)
_HOLD = "to hold the CPU that kubeReserved and systemReserved have"

Cores = Sequence[frozenset[int]]


def reserve_on_each_numa_node(draft: Draft, count: int) -> None:
    topology, subject = draft.machine.topology, f"Reserving {counted(count, 'core')} on each NUMA node"
    groups = _cores_by_numa(topology)
    remedy = "Lower cpu_manager_reserved_cores_per_numa for this node, or leave the node out of the playbook's target."
    cpus = _cpus_of([core for cores in groups.values() for core in cores[:count]])
    if obstacle := _obstacle_to_list(draft, cpus):
        raise CpuManagerError(
            f"{subject} needs a list of CPUs, and {obstacle}.",
            f"Give the playbook no cpu_manager_reserved_cores_per_numa for this node. {_instead(draft, cpus)}",
            NOT_POSSIBLE,
        )
    for numa, cores in groups.items():
        if len(cores) < count:
            message = f"{subject} is not possible: NUMA node {numa} has {counted(len(cores), 'core')}."
            raise CpuManagerError(message, remedy, TOO_SMALL)
    _require_rest(topology, cpus, subject, remedy)
    draft.choose(_LIST, format_cpuset(cpus))
    reason = f"the lowest {counted(count, 'core')} of each NUMA node that has CPUs"
    draft.explain(SIZED_CPUS, f"{_LIST} is {format_cpuset(cpus)} on {topology.shape}: {reason}.")


def reserve_for_profile(draft: Draft, profile: str) -> None:
    if draft.given_value(_LIST):
        draft.explain(OUTRANKED, f"The given reservation of CPUs outranks the profile {profile}.")
        return
    if any(_amount(draft.given_value(name)) for name in _QUANTITIES):
        draft.choose(_LIST, None)  # it would take the quantity's place
        draft.explain(OUTRANKED, f"The given quantity of CPU outranks the profile {profile}, so no CPUs are listed.")
        return

    topology, subject = draft.machine.topology, f"The profile {profile}"
    groups = list(_cores_by_numa(topology).values()) if profile == "numa" else [topology.cores]
    cores, reason = _suitable_cores(groups, _by_quantities(draft))
    cpus = _cpus_of(cores)
    remedy = "Leave the node out of the target, or give it a smaller reservation of your own."
    _require_rest(topology, cpus, f"{subject}, {_HOLD}," if reason == _HOLD else subject, remedy)
    obstacle = _obstacle_to_list(draft, cpus)
    may_span = profile == "numa" and (len(groups) > 1 or not draft.knows_layout)
    if not obstacle:
        draft.choose(_LIST, format_cpuset(cpus))
        amount = counted(len(cores), "whole core")
        draft.explain(SIZED_CPUS, f"{_LIST} is {format_cpuset(cpus)} on {topology.shape}: {amount}, {reason}.")
    elif may_span and not draft.is_given(_LIST):
        message = f"{subject} needs a list of CPUs to reserve some on each NUMA node, and {obstacle}."
        raise CpuManagerError(message, _instead(draft, cpus), NOT_POSSIBLE)
    else:
        _top_up(draft, len(cpus))
        if _by_quantities(draft):  # unless both are given as null
            amount = f"{' and '.join(_QUANTITIES)} come to {counted(len(cpus), 'CPU')}"
            draft.explain(SIZED_CPUS, f"{amount}: whole cores, {reason}. The kubelet picks them, since {obstacle}.")


def _suitable_cores(groups: Sequence[Cores], least_millicores: int) -> tuple[Cores, str]:
    """A list takes the place of the quantities that the node has, so it is never smaller than those."""
    counts = [math.ceil(len(cores) / CORES_FOR_ONE) for cores in groups]
    taken = [core for cores, count in zip(groups, counts, strict=True) for core in cores[:count]]
    reason = f"one for every {CORES_FOR_ONE} or fewer{' on each NUMA node' if len(groups) > 1 else ''}"
    # From each group in turn.
    spare = sorted(
        (rank, number, core) for number, cores in enumerate(groups) for rank, core in enumerate(cores[counts[number] :])
    )
    for __, __, core in spare:
        if sum(map(len, taken)) * 1000 >= least_millicores:
            break
        taken.append(core)
        reason = _HOLD
    return taken, reason


def _top_up(draft: Draft, count: int) -> None:
    """The other quantity stays as it is: a cgroup's share may be made from it."""
    if draft.value(_LIST):
        draft.choose(_LIST, None)
    ours, other = reversed(_QUANTITIES) if draft.is_given(_QUANTITIES[0]) else _QUANTITIES
    if missing := count * 1000 - _amount(draft.value(other)):
        draft.choose(ours, f"{missing}m" if missing % 1000 else str(missing // 1000))


def _obstacle_to_list(draft: Draft, cpus: frozenset[int]) -> str | None:
    if draft.is_given(_LIST):
        return f"{_LIST} is given as null"
    if not draft.knows_layout:
        return "the API shows neither a node's CPU numbers nor its NUMA nodes"
    if draft.minor < SINCE_MINOR[_LIST]:
        return f"kubelet 1.{draft.minor} has no {_LIST}"
    for field in RESERVED_CGROUP_FIELDS:
        if draft.value(field):
            return f"a kubelet refuses {_LIST} beside {field}"
    if draft.minor < 22 and max(cpus) >= (online := len(draft.machine.topology.online)):
        return f"kubelet 1.{draft.minor} takes only CPUs below {online} in {_LIST}"
    return None


def _instead(draft: Draft, cpus: frozenset[int]) -> str:
    if not draft.knows_layout:
        return f"Give {_LIST} yourself: `lscpu -e` on a node shows its layout."
    return f"{set_to({'kubeReserved.cpu': str(len(cpus))})} The kubelet then picks the CPUs itself."


def _require_rest(topology: Topology, cpus: frozenset[int], subject: str, remedy: str) -> None:
    if cpus == topology.online:
        message = f"{subject} would take every core of this node ({topology.shape}), and leave none for pods."
        raise CpuManagerError(message, remedy, TOO_SMALL)


def _cores_by_numa(topology: Topology) -> Mapping[int, Cores]:
    return {numa: [core for core in topology.cores if core <= cpus] for numa, cpus in topology.numa_nodes.items()}


def _cpus_of(cores: Cores) -> frozenset[int]:
    return frozenset().union(*cores)


def _by_quantities(draft: Draft) -> int:
    return sum(_amount(draft.value(name)) for name in _QUANTITIES)


def _amount(quantity: str | None) -> int:
    try:
        return max(millicores(quantity), 0)
    except CpuManagerError:
        return 0  # it is not set, or the verdict says what is wrong with it
