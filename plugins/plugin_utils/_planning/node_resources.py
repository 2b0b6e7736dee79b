"""What each node has left of its allocatable resources, and how the scheduler scores that."""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Mapping, Sequence

from .objects import PodRequests

_FULLNESS_STEPS = 2**24
# For ranking only, a pod without requests counts as this much.
_ASSUMED_CPU, _ASSUMED_MEMORY = 100, 200 * 2**20


class NodeResources:
    """One list for each figure. With a record for each node, a large cluster would outgrow the CPU's cache."""

    def __init__(self, allocatable: Sequence[Mapping[str, int]]) -> None:
        self._count = count = len(allocatable)
        self._allocatable: list[Mapping[str, int]] = [{}] * count
        self._free: defaultdict[str, list[int]] = defaultdict(lambda: [0] * count)
        self._cpu, self._memory = [1] * count, [1] * count
        self._cpu_load, self._memory_load = [0] * count, [0] * count
        # A fuller node has a higher rank, and a rank modulo the count of nodes is its node.
        self.ranks = list(range(count))
        for node, amounts in enumerate(allocatable):
            self.resize(node, amounts)

    def resize(self, node: int, allocatable: Mapping[str, int]) -> None:
        for resource, amount in allocatable.items():
            self._free[resource][node] += amount - self._allocatable[node].get(resource, 0)
        self._allocatable[node] = allocatable
        self._cpu[node], self._memory[node] = allocatable.get("cpu") or 1, allocatable.get("memory") or 1
        self._rank(node)

    def account(self, requests: PodRequests, node: int, pods: int) -> None:
        """`pods` is negative for those that leave."""
        free = self._free
        for resource, amount in requests.amounts:
            free[resource][node] -= pods * amount
        self._cpu_load[node] += pods * (requests.cpu or _ASSUMED_CPU)
        self._memory_load[node] += pods * (requests.memory or _ASSUMED_MEMORY)
        self._rank(node)

    def free(self, resource: str, node: int) -> int:
        return self._free[resource][node]

    def has_capacity(self, requests: PodRequests, node: int) -> bool:
        free = self._free
        for resource, amount in requests.amounts:  # noqa: SIM110 (the hottest loop; all() is twice as slow)
            if free[resource][node] < amount:
                return False
        return True

    def score(self, requests: PodRequests, node: int) -> int:
        """Least allocated, plus the balance between CPU and memory. From 0 to 200."""
        cpu, memory = self._cpu[node], self._memory[node]
        cpu_left = cpu - self._cpu_load[node] - (requests.cpu or _ASSUMED_CPU)
        memory_left = memory - self._memory_load[node] - (requests.memory or _ASSUMED_MEMORY)
        score = ((cpu_left > 0 and cpu_left * 100 // cpu) + (memory_left > 0 and memory_left * 100 // memory)) // 2
        if requests.cpu or requests.memory:
            free_cpu, free_memory = self._free["cpu"][node], self._free["memory"][node]
            imbalance = abs((free_cpu - requests.cpu) / cpu - (free_memory - requests.memory) / memory)
            score += imbalance < 2 and int(100 - 50 * imbalance)
        return score

    def copy(self) -> NodeResources:
        other = copy.copy(self)
        for name in ("_allocatable", "_cpu", "_memory", "_cpu_load", "_memory_load", "ranks"):
            setattr(other, name, list(getattr(self, name)))
        other._free = defaultdict(self._free.default_factory, {name: list(free) for name, free in self._free.items()})
        return other

    def _rank(self, node: int) -> None:
        fullness = self._cpu_load[node] / self._cpu[node] + self._memory_load[node] / self._memory[node]
        self.ranks[node] = int(fullness * _FULLNESS_STEPS) * self._count + node
