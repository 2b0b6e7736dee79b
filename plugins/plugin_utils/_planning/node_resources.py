"""What each node has left of its allocatable resources, and how the scheduler scores that."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

from .objects import PodRequests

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
        cpu, memory = _assumed(requests)
        self._cpu_load[node] += sign * cpu
        self._memory_load[node] += sign * memory
        self._rank(node)

    def free(self, resource: str, node: int) -> int:
        return self._free[resource][node]

    def has_capacity(self, requests: PodRequests, node: int) -> bool:
        free = self._free
        for resource, amount in requests.amounts:  # noqa: SIM110 (the hottest loop; all() is twice as slow)
            if free[resource][node] < amount:
                return False
        return True

    def scores(self, requests: PodRequests, nodes: Sequence[int]) -> list[int]:
        """Least allocated, plus the balance between CPU and memory."""
        free_cpu, free_memory = self._free["cpu"], self._free["memory"]
        wanted_cpu, wanted_memory = _assumed(requests)
        scores = []
        for node in nodes:
            cpu, memory = self._cpu[node], self._memory[node]
            cpu_left = max(0, cpu - self._cpu_load[node] - wanted_cpu) * 100 // cpu
            memory_left = max(0, memory - self._memory_load[node] - wanted_memory) * 100 // memory
            score = (cpu_left + memory_left) // 2
            if requests.cpu or requests.memory:
                imbalance = (free_cpu[node] - requests.cpu) / cpu - (free_memory[node] - requests.memory) / memory
                score += int(100 - 50 * abs(imbalance))
            scores.append(score)
        return scores

    def _rank(self, node: int) -> None:
        fullness = self._cpu_load[node] / self._cpu[node] + self._memory_load[node] / self._memory[node]
        self.ranks[node] = int(fullness * _FULLNESS_STEPS) * self._count + node


def _assumed(requests: PodRequests) -> tuple[int, int]:
    """For ranking only, a pod without requests counts as 100m and 200Mi."""
    return requests.cpu or 100, requests.memory or 200 * 2**20
