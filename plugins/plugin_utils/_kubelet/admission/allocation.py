"""One pod's way through the topology, CPU and memory managers, as a pure function of what is free."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache, partial
from typing import NamedTuple

from ..bitmask import union
from ..distributing import Unforeseeable
from .claims import Claims, claims_of
from .cpus import CpuBooks, CpuPolicy
from .hints import IMPOSSIBLE, Affinity, Hints, merge
from .memory import Blocks, MachineMemory, MemoryBooks
from .outcome import DEVICES, EMPTY_POD_POOL, NOT_ENOUGH, UNFORESEEABLE, Doubt, Outcome, Rejected, worse
from .pods import Needs
from .rules import Rules

# The name under which a pod's own pool of memory is booked. No container can have it.
WHOLE_POD = ""
_TRY_IT = "Try the pod on one node first."


class Holding(NamedTuple):
    """A pod's entries in the two state files."""

    cpus: Mapping[str, int] = {}
    pod_pool: int = 0
    memory: Mapping[str, Blocks] = {}

    @property
    def all_cpus(self) -> int:
        return union(self.cpus.values()) | self.pod_pool


class Step(NamedTuple):
    """`holding` is what the pod has taken, even if it was rejected half way."""

    outcome: Outcome
    holding: Holding
    shared: int
    memory: MachineMemory


@lru_cache(maxsize=64)
def allocator_for(rules: Rules) -> Allocator:
    return Allocator(rules)


class Allocator:
    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self.policy = CpuPolicy(rules)
        self.claims = lru_cache(maxsize=4096)(partial(claims_of, rules))
        self.allocate_new = lru_cache(maxsize=16384)(partial(self.allocate, held=Holding()))

    def takes_part(self, needs: Needs) -> bool:
        """Does the pod's fate or placement depend on what other pods hold?"""
        claims = self.claims(needs)
        return bool(claims.total_cpus or (self.rules.memory is not None and claims.cpus))

    def allocate(self, needs: Needs, shared: int, memory: MachineMemory, held: Holding) -> Step:
        rules, claims = self.rules, self.claims(needs)
        cpu_books = CpuBooks(self.policy, shared, held.cpus, held.pod_pool)
        memory_books = MemoryBooks(rules, memory, held.memory)
        reason, doubt = None, worse(self._device_doubt(needs), rules.doubt)
        try:
            if claims.pooled:
                self._allocate_pod(claims, cpu_books, memory_books)
            else:
                self._allocate_containers(claims, cpu_books, memory_books)
        except Rejected as rejection:
            reason = rejection.reason
        except Unforeseeable as error:
            doubt = Doubt(UNFORESEEABLE.finding(str(error), _TRY_IT), gave_up=True)
        if claims.total_cpus:
            doubt = worse(doubt, self._version_doubt(reason, cpu_books.guessed))
        holding = Holding(cpu_books.assigned, cpu_books.pod_pool, memory_books.assigned)
        outcome = Outcome(reason, doubt=doubt) if reason else Outcome(None, holding.cpus, holding.pod_pool, doubt)
        return Step(outcome, holding, cpu_books.shared, memory_books.machine)

    def _allocate_containers(self, claims: Claims, cpus: CpuBooks, memory: MemoryBooks) -> None:
        rules, affinity = self.rules, Affinity()
        has_memory = rules.memory is not None
        if rules.pod_scope:
            names = [name for name, *__ in claims.cpus]
            hints = memory.hints(names, claims.total_memory) if has_memory else []
            affinity = merge(rules, cpus.pod_hints(claims.cpus, claims.total_cpus) + hints)
        for (name, kind, count), sizes in zip(claims.cpus, claims.memory, strict=True):
            if rules.topology_policy != "none" and not rules.pod_scope:
                hints = memory.hints([name], sizes) if has_memory else []
                affinity = merge(rules, cpus.container_hints(name, count) + hints)
            cpus.allocate(name, kind, count, affinity.mask)
            if has_memory and (sizes != () or rules.minor < 36):
                memory.allocate(name, kind, sizes, affinity)

    def _allocate_pod(self, claims: Claims, cpus: CpuBooks, memory: MemoryBooks) -> None:
        if cpus.pod_pool or WHOLE_POD in memory.assigned:
            raise Unforeseeable("What a restart does to a pod with a pool of its own is not modelled.")
        has_memory = self.rules.memory is not None and bool(claims.total_memory)
        hints: list[Hints] = []
        if claims.total_cpus:
            hints += [IMPOSSIBLE] if claims.leaves_no_cpus else cpus.pod_hints(claims.cpus, claims.total_cpus)
        if has_memory and None not in claims.memory:
            hints += [IMPOSSIBLE] if claims.leaves_no_memory else memory.hints([], claims.total_memory)
        affinity = merge(self.rules, hints)
        if claims.total_cpus:
            if claims.leaves_no_cpus:
                raise Rejected(EMPTY_POD_POOL)
            cpus.allocate_pod(claims.cpus, claims.total_cpus, affinity.mask)
        if has_memory:
            if None in claims.memory or claims.leaves_no_memory:
                raise Rejected(EMPTY_POD_POOL)
            memory.allocate(WHOLE_POD, "app", claims.total_memory, affinity)

    def _device_doubt(self, needs: Needs) -> Doubt | None:
        if not needs.devices or self.rules.topology_policy == "none" or len(self.rules.numa_nodes) == 1:
            return None
        message = "The topology manager aligns the pod with its devices, and their NUMA nodes are not known."
        return Doubt(DEVICES.finding(message, _TRY_IT))

    def _version_doubt(self, reason: str | None, guessed: bool) -> Doubt | None:
        counts_decide = self.rules.topology_policy == "none"
        if self.rules.minor < 18:
            message = (
                "Kubelets up to 1.17 pick CPUs as each container starts, in any order."
                " A container that finds too few fails to start, and its pod is not rejected."
            )
            return Doubt(UNFORESEEABLE.finding(message, _TRY_IT), counts_decide and reason != NOT_ENOUGH)
        may_span = self.rules.topology_policy in ("best-effort", "restricted") and len(self.rules.numa_nodes) > 1
        if self.rules.minor < 21 and may_span:
            message = f"How kubelets up to 1.20 choose NUMA nodes under {self.rules.topology_policy} is not modelled."
            return Doubt(UNFORESEEABLE.finding(message, _TRY_IT))
        if guessed:
            message = "Kubelets up to 1.21 choose between these sockets by chance."
            return Doubt(UNFORESEEABLE.finding(message, _TRY_IT), counts_decide)
        return None
