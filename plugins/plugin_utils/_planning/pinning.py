"""Exclusive CPUs: what the kubelet checks at admission and the scheduler does not see."""

from __future__ import annotations

from .interface import Pinning
from .objects import PodRequests

NOT_ENOUGH = "UnexpectedAdmissionError"
SMT_ALIGNMENT = "SMTAlignmentError"
TOPOLOGY_AFFINITY = "TopologyAffinityError"


class ExclusivePool:
    """The CPUs that a node can still pin. They are kept by NUMA node where a pod may not span them."""

    def __init__(self, pinning: Pinning) -> None:
        topology = pinning.topology
        self.pinning = pinning
        self.step = topology.threads_per_core if pinning.full_pcpus_only else 1
        usable = topology.online - pinning.reserved_cpus
        if pinning.full_pcpus_only:
            usable = frozenset(cpu for core in topology.cores if core <= usable for cpu in core)
        parts = topology.numa_nodes.values() if pinning.single_numa_node else [topology.online]
        self.free = [len(part & usable) for part in parts]
        self.size = sum(self.free)

    def misaligned(self, requests: PodRequests) -> bool:
        return any(cpus % self.step for cpus in (*requests.exclusive, *requests.exclusive_init))

    def take(self, requests: PodRequests) -> list[int] | str:
        """What the pod took from each part, or the kubelet's reason to reject it."""
        if self.misaligned(requests):
            return SMT_ALIGNMENT
        left = list(self.free)
        for cpus in self._pieces(requests):
            part = next((part for part, free in enumerate(left) if free >= cpus), None)
            if part is None:
                return self._reason()
            left[part] -= cpus
        taken = [before - after for before, after in zip(self.free, left, strict=True)]
        self.free = left
        return taken

    def give_back(self, taken: list[int]) -> None:
        self.free = [free + cpus for free, cpus in zip(self.free, taken, strict=True)]

    def could_ever_take(self, requests: PodRequests) -> bool:
        """False only if no order of arrival would help."""
        pieces = (
            (requests.exclusive_total,) if self.pinning.pod_scope else (*requests.exclusive, *requests.exclusive_init)
        )
        return not self.misaligned(requests) and max(pieces, default=0) <= max(self.free)

    def _pieces(self, requests: PodRequests) -> tuple[int, ...]:
        if self.pinning.pod_scope or len(self.free) == 1 or requests.exclusive_total > sum(requests.exclusive):
            return (requests.exclusive_total,)
        return requests.exclusive

    def _reason(self) -> str:
        if self.pinning.single_numa_node:
            return TOPOLOGY_AFFINITY
        return SMT_ALIGNMENT if self.step > 1 else NOT_ENOUGH
