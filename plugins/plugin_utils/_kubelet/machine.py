"""The hardware that a kubelet starts on."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from .topology import Topology


@dataclass(frozen=True)
class Machine:
    """Sizes are in bytes. What is None or empty is not known. `uncore_caches` has each CPU's L3 cache id."""

    topology: Topology
    numa_memory: Mapping[int, int] | None = None
    hugepages: Mapping[int, Mapping[str, int]] = field(default_factory=dict)
    memory_bytes: int | None = None
    uncore_caches: Mapping[int, int] | None = None

    @property
    def numa_ids(self) -> frozenset[int]:
        """With the nodes that have memory and no CPU."""
        return frozenset({*self.topology.numa_nodes, *(self.numa_memory or ())})

    @cached_property
    def caches(self) -> dict[int, frozenset[int]]:
        """The CPUs of each L3 cache. The kubelet takes the socket for one that is unknown or fills a NUMA node."""
        known = self.uncore_caches or {}
        sizes = Counter(known.values())
        members: dict[int, set[int]] = {}
        for cpu in self.topology.cpus:
            is_split = cpu.id in known and sizes[known[cpu.id]] != len(self.topology.numa_nodes[cpu.numa])
            members.setdefault(known[cpu.id] if is_split else cpu.socket, set()).add(cpu.id)
        return {cache: frozenset(cpus) for cache, cpus in members.items()}
