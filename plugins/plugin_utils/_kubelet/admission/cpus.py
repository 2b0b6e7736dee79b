"""The CPU manager's static policy: its hints, its checks, and the CPUs that it gives. Sets of CPUs are bit masks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import accumulate

from ..bitmask import mask_of, union
from ..picking import NotEnoughCpus, RandomPick
from .hints import IMPOSSIBLE, Hints
from .outcome import NOT_ENOUGH, SMT_ALIGNMENT, Rejected
from .pods import Kind
from .rules import Rules

# A container's name, its kind, and the number of exclusive CPUs that it is due.
Claim = tuple[str, Kind, int]


class CpuPolicy:
    """What follows from the rules, worked out once."""

    def __init__(self, rules: Rules) -> None:
        self.minor = rules.minor
        self.picker = rules.picker()
        self.whole_cores = "full-pcpus-only" in rules.cpu_options
        self.by_socket = "align-by-socket" in rules.cpu_options
        self.step = self.picker.threads_per_core if self.whole_cores else 1
        self.reserved = mask_of(rules.reserved_cpus or ())
        self.counts_whole_cores = self.whole_cores and self.minor >= 27
        self.reserved_cores = union(core for core in self.picker.cores if core & self.reserved)
        self.numa_nodes = {numa: mask_of(cpus) for numa, cpus in rules.topology.numa_nodes.items()}

    def room(self, shared: int) -> int:
        return (shared & ~(self.reserved_cores if self.counts_whole_cores else self.reserved)).bit_count()

    def cpus_on(self, numa_mask: int) -> int:
        return union(cpus for numa, cpus in self.numa_nodes.items() if numa_mask >> numa & 1)

    def sockets_of(self, numa_mask: int) -> list[int]:
        cpus = self.cpus_on(numa_mask)
        return [socket for socket in self.picker.sockets if socket & cpus]

    def hints(self, free: int, reusable: int, count: int) -> Hints:
        """A set of NUMA nodes must hold all reusable CPUs. It is preferred if no empty machine would need fewer."""
        if free.bit_count() + reusable.bit_count() < count:
            return IMPOSSIBLE
        sizes = sorted((cpus.bit_count() for cpus in self.numa_nodes.values()), reverse=True)
        fewest = next((width for width, size in enumerate(accumulate(sizes), 1) if size >= count), len(sizes))
        per_socket = len(sizes) // len(self.picker.sockets) if self.by_socket else 0

        def fits(mask: int) -> bool:
            cpus = self.cpus_on(mask)
            return not reusable & ~cpus and reusable.bit_count() + (free & cpus).bit_count() >= count

        def prefers(mask: int) -> bool:
            return mask.bit_count() == fewest or len(self.sockets_of(mask)) == -(fewest // -per_socket)

        widths = range(1, len(sizes) + 1) if per_socket else range(fewest, fewest + 1)
        return Hints(tuple(self.numa_nodes), fits, prefers, widths)


class CpuBooks:
    """The CPU manager's state while it admits one pod. `assigned` starts with the pod's entries in the state file."""

    def __init__(self, policy: CpuPolicy, shared: int, assigned: Mapping[str, int], pod_pool: int) -> None:
        self.policy = policy
        self.shared = shared
        self.assigned = dict(assigned)
        self.pod_pool = pod_pool
        self.reusable = 0  # What init containers hold, and later containers may take over.
        self.guessed = False

    @property
    def free(self) -> int:
        return self.shared & ~self.policy.reserved

    def container_hints(self, name: str, count: int) -> list[Hints]:
        if not count:
            return []
        if (held := self.assigned.get(name)) is not None:
            return [self.policy.hints(held, 0, count) if held.bit_count() == count else IMPOSSIBLE]
        return [self.policy.hints(self.free, self.reusable, count)]

    def pod_hints(self, claims: Sequence[Claim], total: int) -> list[Hints]:
        if not total:
            return []
        if any(name in self.assigned and self.assigned[name].bit_count() != count for name, __, count in claims):
            return [IMPOSSIBLE]
        held = union(self.assigned.get(name, 0) for name, *__ in claims)
        if held.bit_count() == total:
            return [self.policy.hints(held, 0, total)]
        return [self.policy.hints(self.free, held, total)]

    def allocate(self, name: str, kind: Kind, count: int, affinity: int | None) -> None:
        if not count:
            return
        # Up to 1.36 a container that has its CPUs already is still measured against the free cores.
        if name not in self.assigned or self.policy.minor < 37:
            self._check_whole_cores(count)
        if name not in self.assigned:
            self.assigned[name] = self._take(count, affinity)
        cpus = self.assigned[name]
        self.reusable = self.reusable | cpus if kind == "init" else self.reusable & ~cpus

    def allocate_pod(self, claims: Sequence[Claim], total: int, affinity: int | None) -> None:
        """One pool for a pod with pod-level resources. Containers that are due no CPUs share what the others leave."""
        self._check_whole_cores(total)
        self.pod_pool = left = self._take(total, affinity)
        self.assigned = {}
        for name, kind, count in claims:
            if count:
                self.assigned[name] = self._pick(left, count)
                if kind != "init":
                    left &= ~self.assigned[name]

    def _check_whole_cores(self, count: int) -> None:
        policy = self.policy
        if count % policy.step or (policy.counts_whole_cores and count > policy.room(self.shared)):
            raise Rejected(SMT_ALIGNMENT)

    def _take(self, count: int, affinity: int | None) -> int:
        policy, usable, taken = self.policy, self.free | self.reusable, 0
        if affinity is not None:
            near = usable & (union(policy.sockets_of(affinity)) if policy.by_socket else policy.cpus_on(affinity))
            taken = self._pick(near, min(count, near.bit_count()))
        taken |= self._pick(usable & ~taken, count - taken.bit_count())
        self.shared &= ~taken
        return taken

    def _pick(self, free: int, count: int) -> int:
        try:
            return self.policy.picker.pick(free, count)
        except NotEnoughCpus:
            raise Rejected(NOT_ENOUGH) from None
        except RandomPick as pick:
            self.guessed = True
            return pick.guess
