"""All that decides what a node does with pods, apart from the pods that it has."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ..._common.errors import CpuManagerError
from ..._common.wording import shown
from ..bitmask import members
from ..cpuset import parse_cpuset
from ..distributing import Unforeseeable
from ..effective import NEWEST_MINOR, Effective
from ..fields import go_boolean
from ..machine import Machine
from ..memory_rules import MEMORY_UNKNOWN
from ..options import UNCORE, enabled_options
from ..picking import NotEnoughCpus, Picker, RandomPick
from ..quantity import parse_quantity
from ..reservation import reserved_millicores
from ..topology import Topology
from .outcome import GATE_NOT_MODELLED, UNFORESEEABLE, Doubt, worse
from .pods import Amounts

# Linux builds for no more CPUs, and the kubelet's masks hold no more NUMA nodes.
MOST_CPUS, MOST_NUMA_NODES = 8192, 64

CLOSEST = "prefer-closest-numa-nodes"

_ABOUT_THE_MANAGERS = re.compile(r"(CPU|Memory|Topology|Resource)Manager|Exclusive(CPU|Memory)|NUMA")
_UNDERSTOOD_GATES = re.compile(
    r"(CPU|Topology)Manager(Policy(Alpha|Beta)?Options)?|MemoryManager|PodLevelResourceManagers"
    # These bear on quotas and resizes, not on admission.
    r"|DisableCPUQuotaWithExclusiveCPUs|InPlacePodVerticalScalingExclusive(CPUs|Memory)"
)


@dataclass(frozen=True)
class Rules:
    """`reserved_cpus` is None unless the CPU policy is static, and `memory` unless the memory policy is Static."""

    topology: Topology
    reserved_cpus: frozenset[int] | None
    minor: int = NEWEST_MINOR
    cpu_options: frozenset[str] = frozenset()  # Those that are on.
    topology_policy: str = "none"
    pod_scope: bool = False
    memory: tuple[tuple[int, Amounts], ...] | None = None  # What each NUMA node can give to pods.
    cpuless_numa_nodes: frozenset[int] = frozenset()
    caches: tuple[frozenset[int], ...] = ()  # The CPUs of each L3 cache; by default those of each socket.
    distances: tuple[tuple[int, ...], ...] = ()  # Between NUMA nodes, if the closest are preferred.
    sidecars_gate: bool = True
    pod_level_gate: bool = True
    pod_level_managers_gate: bool = False
    doubt: Doubt | None = None  # About every pod that the managers take part in.

    @property
    def numa_nodes(self) -> tuple[int, ...]:
        return tuple(sorted({*self.topology.numa_nodes, *self.cpuless_numa_nodes}))

    def picker(self) -> Picker:
        caches = dict(enumerate(self.caches)) or self.topology.sockets
        return Picker(self.topology, caches, self.minor, self.cpu_options)


def rules_of(effective: Effective, machine: Machine, distances: Sequence[Sequence[int]] = ()) -> Rules:
    """For a configuration with which the kubelet starts. Without `distances` all NUMA nodes are equally far apart."""
    _check_size(machine)
    config, minor = effective.config, effective.minor
    gates = config.get("featureGates", {})
    static = config["cpuManagerPolicy"] == "static" and effective.gate("CPUManager")
    static_memory = config["memoryManagerPolicy"] == "Static" and effective.gate("MemoryManager")
    policy = config["topologyManagerPolicy"] if effective.gate("TopologyManager") else "none"
    options = enabled_options(effective) if static else frozenset()
    closest = go_boolean(config.get("topologyManagerPolicyOptions", {}).get(CLOSEST))
    rules = Rules(
        machine.topology,
        None,
        minor,
        options,
        policy,
        pod_scope=policy != "none" and config["topologyManagerScope"] == "pod",
        memory=_allocatable_memory(effective, machine) if static_memory else None,
        cpuless_numa_nodes=machine.numa_ids - set(machine.topology.numa_nodes),
        caches=tuple(cpus for __, cpus in sorted(machine.caches.items())) if UNCORE in options else (),
        distances=tuple(map(tuple, distances)) if closest else (),
        sidecars_gate=effective.gate("SidecarContainers"),
        pod_level_gate=effective.gate("PodLevelResources"),
        pod_level_managers_gate=effective.gate("PodLevelResourceManagers"),
        doubt=_unknown_gate(gates) or (_unknown_memory() if static_memory and not machine.numa_memory else None),
    )
    return _with_reservation(rules, effective) if static else rules


def _check_size(machine: Machine) -> None:
    if len(machine.topology.online) > MOST_CPUS:
        message = f"The machine has {len(machine.topology.online)} CPUs, above the limit of {MOST_CPUS}."
        raise CpuManagerError(message, "List each online CPU once.")
    for numa in machine.numa_ids:
        if not 0 <= numa < MOST_NUMA_NODES:
            message = f"The machine has NUMA node {numa}, and the kubelet knows only 0 to {MOST_NUMA_NODES - 1}."
            raise CpuManagerError(message, "Give the numbers that `lscpu -e` shows, and 0 if it shows none.")


def _unknown_gate(gates: Mapping[str, bool]) -> Doubt | None:
    for name, enabled in gates.items():
        if enabled and _ABOUT_THE_MANAGERS.search(name) and not _UNDERSTOOD_GATES.fullmatch(name):
            message = f"The feature gate {shown(name)} is on, and what it does to pods is not modelled."
            return Doubt(GATE_NOT_MODELLED.finding(message, "Try the pods on one node first."))
    return None


def _unknown_memory() -> Doubt:
    message = "The memory policy is Static, and the memory of each NUMA node is not known."
    return Doubt(MEMORY_UNKNOWN.finding(message, "Give the size of each NUMA node's memory."))


def _allocatable_memory(effective: Effective, machine: Machine) -> tuple[tuple[int, Amounts], ...] | None:
    if not machine.numa_memory:
        return None
    tables = {}
    for numa, size in machine.numa_memory.items():
        pages = machine.hugepages.get(numa, {})
        tables[numa] = {**pages, "memory": size - sum(pages.values())}
    for entry in effective.config.get("reservedMemory", []):
        table = tables.get(entry.get("numaNode") or 0, {})
        for resource, amount in (entry.get("limits") or {}).items():
            # The kubelet's sizes are unsigned, so reserving more than a node has leaves it nearly 2**64 bytes.
            table[resource] = (table.get(resource, 0) - math.ceil(parse_quantity(amount))) % 2**64
    return tuple((numa, tuple(sorted(tables[numa].items()))) for numa in sorted(tables))


def _with_reservation(rules: Rules, effective: Effective) -> Rules:
    if listed := parse_cpuset(effective.config.get("reservedSystemCPUs") or ""):
        return replace(rules, reserved_cpus=listed)
    picker, count = rules.picker(), math.ceil(reserved_millicores(effective.config) / 1000)
    message = "Which CPUs this kubelet reserves on this machine cannot be foretold."
    finding = UNFORESEEABLE.finding(message, "Reserve a list of CPUs in place of a quantity.")
    try:
        picked, doubt = picker.pick(picker.online, count), None
    except RandomPick as pick:
        picked, doubt = pick.guess, Doubt(finding, cpus_only=rules.topology_policy == "none")
    except (Unforeseeable, NotEnoughCpus):
        picked, doubt = 0, Doubt(finding)
    return replace(rules, reserved_cpus=frozenset(members(picked)), doubt=worse(rules.doubt, doubt))
