"""What each node has left of its allocatable resources."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

from .objects import PodRequests
from .scoring import assumed, resource_score

_FULLNESS_STEPS = 2**24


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

    def account(self, requests: PodRequests, node: int, sign: int) -> None:
        free = self._free
        for resource, amount in requests.amounts:
            free[resource][node] -= sign * amount
        cpu, memory = assumed(requests)
        self._cpu_load[node] += sign * cpu
        self._memory_load[node] += sign * memory
        self._rank(node)

    def has_capacity(self, requests: PodRequests, node: int) -> bool:
        free = self._free
        for resource, amount in requests.amounts:  # noqa: SIM110 (the hottest loop; all() is twice as slow)
            if free[resource][node] < amount:
                return False
        return True

    def score(self, requests: PodRequests, node: int) -> int:
        return resource_score(
            requests,
            allocatable=(self._cpu[node], self._memory[node]),
            free=(self._free["cpu"][node], self._free["memory"][node]),
            load=(self._cpu_load[node], self._memory_load[node]),
        )

    def _rank(self, node: int) -> None:
        fullness = self._cpu_load[node] / self._cpu[node] + self._memory_load[node] / self._memory[node]
        self.ranks[node] = int(fullness * _FULLNESS_STEPS) * self._count + node
