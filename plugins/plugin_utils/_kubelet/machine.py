"""The hardware that a kubelet starts on."""

from __future__ import annotations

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
        """The CPUs of each L3 cache. Where none is known, the kubelet takes the socket for one."""
        members: dict[int, set[int]] = {}
        for cpu in self.topology.cpus:
            members.setdefault((self.uncore_caches or {}).get(cpu.id, cpu.socket), set()).add(cpu.id)
        return {cache: frozenset(cpus) for cache, cpus in members.items()}
