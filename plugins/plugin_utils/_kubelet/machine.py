"""The hardware that a kubelet starts on."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from .topology import Topology


@dataclass(frozen=True)
class Machine:
    """Sizes are in bytes. What is None or empty is not known. `uncore_caches` has the CPUs of each L3 cache, by id."""

    topology: Topology
    numa_memory: Mapping[int, int] | None = None
    hugepages: Mapping[int, Mapping[str, int]] = field(default_factory=dict)
    memory_bytes: int | None = None
    uncore_caches: Mapping[int, Iterable[int]] | Iterable[Iterable[int]] | None = None

    @property
    def numa_ids(self) -> frozenset[int]:
        """With the nodes that have memory and no CPU."""
        return frozenset({*self.topology.numa_nodes, *(self.numa_memory or ())})

    @property
    def caches(self) -> dict[int, frozenset[int]]:
        """Without cache information the kubelet takes each socket for one cache."""
        if not self.uncore_caches:
            return self.topology.sockets
        given = self.uncore_caches
        return {
            key: frozenset(cpus) for key, cpus in (given.items() if isinstance(given, Mapping) else enumerate(given))
        }
