"""On a machine with uneven cores or sockets, the static policy can hand a reserved CPU to a pod.

From 1.22 the kubelet takes a core or socket for free when it has the machine's average number of free CPUs, rounded
down, and then gives away all of it. Its next start refuses the state that records this.
"""

from __future__ import annotations

from collections.abc import Collection

from .._common.findings import Code, Finding
from .cpuset import format_cpuset
from .effective import Effective
from .machine import Machine
from .options import ACROSS_CORES, enabled_options
from .picking import pick_reserved
from .remedies import can_list_cpus, reserve_quantity, set_to
from .topology import Topology

RESERVED_EXPOSED = Code(
    "reserved_cpus_exposed",
    "warning",
    "Uneven cores let the kubelet pin a pod to a reserved CPU, and then not restart.",
)

# How many more CPUs a remedy may reserve by quantity. Each try is a whole pick.
_MOST_EXTRA_CPUS = 8


def exposure_findings(effective: Effective, machine: Machine, reserved: frozenset[int] | None) -> list[Finding]:
    if reserved is None or effective.minor < 22:
        return []
    topology, options = machine.topology, enabled_options(effective)
    units = _exposed(topology, reserved, options)
    if not units:
        return []
    what = "Threads per core" if units[0] in topology.cores else "CPUs per socket"
    message = (
        f"{what} are uneven, so the kubelet can hand the reserved CPUs"
        f" {format_cpuset(reserved & frozenset().union(*units))} to a pinned pod."
        " It then refuses its own state file at its next start."
    )
    return [RESERVED_EXPOSED.finding(message, _remedy(effective, machine, reserved, options))]


def _exposed(topology: Topology, reserved: frozenset[int], options: Collection[str]) -> list[frozenset[int]]:
    """The cores and sockets that can count as free although they hold a reserved CPU."""
    kinds = [tuple(topology.sockets.values())]
    if ACROSS_CORES not in options:
        kinds.insert(0, topology.cores)
    unreserved = len(topology.online - reserved)
    return [
        unit
        for units in kinds
        for unit in units
        if unit & reserved and len(unit - reserved) >= len(topology.online) // len(units) and len(unit) <= unreserved
    ]


def _remedy(effective: Effective, machine: Machine, reserved: frozenset[int], options: Collection[str]) -> str:
    topology, config = machine.topology, effective.config
    if can_list_cpus(config, effective.minor):
        safe = _widened(topology, reserved, options)
        return f"{set_to({'reservedSystemCPUs': format_cpuset(safe)})} With those reserved it cannot happen."
    for count in range(len(reserved) + 1, min(len(reserved) + _MOST_EXTRA_CPUS, len(topology.online) - 1) + 1):
        picked = pick_reserved(machine, count, effective.minor, options)
        if picked and len(picked) == count and not _exposed(topology, picked, options):
            return f"{set_to(reserve_quantity(config, count))} With those reserved it cannot happen."
    return "Keep pods with exclusive CPUs off this node."


def _widened(topology: Topology, reserved: frozenset[int], options: Collection[str]) -> frozenset[int]:
    """Adds whole cores, those that are partly reserved first."""
    while units := _exposed(topology, reserved, options):
        for unit in units:
            cores = [core for core in topology.cores if core <= unit and not core <= reserved]
            reserved = reserved.union(*([core for core in cores if core & reserved] or cores[:1]))
    return reserved
