"""On a machine with uneven cores or sockets, the static policy can hand out a CPU that is not free.

From 1.22 the kubelet takes a core or socket for free when it has the machine's average number of free CPUs, rounded
down, and then gives away all of it. Its next start refuses the state that records this.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator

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
PINNED_TWICE = Code(
    "uneven_cores", "warning", "Uneven cores let the kubelet pin two pods to one CPU, and then not restart."
)

# How many more CPUs a remedy may reserve by quantity. Each try is a whole pick.
_MOST_EXTRA_CPUS = 8


def uneven_findings(effective: Effective, machine: Machine, reserved: frozenset[int] | None) -> list[Finding]:
    findings = exposure_findings(effective, machine, reserved)
    if reserved is None or effective.minor < 22:
        return findings
    topology = machine.topology
    if units := [unit for unit, spare in _oversized(topology, reserved, enabled_options(effective)) if spare > 0]:
        smt_off = ", or have this collection turn SMT off" if units[0] in topology.cores else ""
        findings.append(
            PINNED_TWICE.finding(
                f"{_unevenness(topology, units)}, so the kubelet can pin two pods to the same CPU. Once one of them"
                " ends, it refuses its own state file at its next start.",
                f"If CPUs are offline, bring them back with the reboot playbook{smt_off}. Until then, run the audit"
                " playbook before each restart of this kubelet.",
            )
        )
    return findings


def exposure_findings(effective: Effective, machine: Machine, reserved: frozenset[int] | None) -> list[Finding]:
    if reserved is None or effective.minor < 22:
        return []
    topology, options = machine.topology, enabled_options(effective)
    units = _exposed(topology, reserved, options)
    if not units:
        return []
    message = (
        f"{_unevenness(topology, units)}, so the kubelet can hand the reserved CPUs"
        f" {format_cpuset(reserved & frozenset().union(*units))} to a pinned pod."
        " It then refuses its own state file at its next start."
    )
    return [RESERVED_EXPOSED.finding(message, _remedy(effective, machine, reserved, options))]


def _unevenness(topology: Topology, units: list[frozenset[int]]) -> str:
    return "Threads per core are uneven" if units[0] in topology.cores else "CPUs per socket are uneven"


def _oversized(
    topology: Topology, reserved: frozenset[int], options: Collection[str]
) -> Iterator[tuple[frozenset[int], int]]:
    """The cores and sockets that a pod may get whole, each with how many unreserved CPUs it has above the average."""
    sockets = tuple(topology.sockets.values())
    unreserved = len(topology.online - reserved)
    for units in (sockets,) if ACROSS_CORES in options else (topology.cores, sockets):
        average = len(topology.online) // len(units)
        yield from ((unit, len(unit - reserved) - average) for unit in units if average < len(unit) <= unreserved)


def _exposed(topology: Topology, reserved: frozenset[int], options: Collection[str]) -> list[frozenset[int]]:
    """The cores and sockets that can count as free although they hold a reserved CPU."""
    return [unit for unit, spare in _oversized(topology, reserved, options) if spare >= 0 and unit & reserved]


def _remedy(effective: Effective, machine: Machine, reserved: frozenset[int], options: Collection[str]) -> str:
    topology, config = machine.topology, effective.config
    if can_list_cpus(config, effective.minor):
        safe = _widened(topology, reserved, options)
        return f"{set_to({'reservedSystemCPUs': format_cpuset(safe)})} No pod can be given those."
    for count in range(len(reserved) + 1, min(len(reserved) + _MOST_EXTRA_CPUS, len(topology.online) - 1) + 1):
        picked = pick_reserved(machine, count, effective.minor, options)
        if picked and len(picked) == count and not _exposed(topology, picked, options):
            return f"{set_to(reserve_quantity(config, count))} No pod can be given those."
    return "Keep pods with exclusive CPUs off this node."


def _widened(topology: Topology, reserved: frozenset[int], options: Collection[str]) -> frozenset[int]:
    """Adds whole cores, those that are partly reserved first."""
    while units := _exposed(topology, reserved, options):
        for unit in units:
            cores = [core for core in topology.cores if core <= unit and not core <= reserved]
            reserved = reserved.union(*([core for core in cores if core & reserved] or cores[:1]))
    return reserved
