"""The state of one node's CPU and memory managers, as pods come and go."""

from __future__ import annotations

from collections.abc import Hashable, Iterable

from .. import memory_checkpoint
from ..bitmask import mask_of, members
from ..checkpoint import CpuState
from .allocation import WHOLE_POD, Holding, allocator_for
from .memory import Block, Blocks, MemoryBooks, memory_at_start
from .outcome import Doubt, Outcome, worse
from .pods import Needs
from .rules import Rules

_NOTHING = Outcome()


class Managers:
    """The states must be ones that the kubelet starts with. Their pods hold what they have until they are removed."""

    __slots__ = ("_allocator", "_doubts", "_holdings", "_memory", "_shared", "rules")

    def __init__(
        self,
        rules: Rules,
        cpu_state: CpuState | None = None,
        memory_state: memory_checkpoint.MemoryState | None = None,
    ) -> None:
        self.rules = rules
        self._allocator = allocator_for(rules)
        cpu_state = cpu_state if rules.reserved_cpus is not None else None
        memory_state = memory_state if rules.memory is not None else None
        self._shared = (cpu_state and mask_of(cpu_state.default_cpus)) or self._allocator.policy.picker.online
        if cpu_state:
            self._shared &= ~mask_of(cpu_state.assigned_cpus)
        self._memory = memory_at_start(rules, memory_state)
        self._holdings: dict[Hashable, Holding] = _holdings(cpu_state, memory_state)
        self._doubts: dict[Hashable, Doubt] = {}  # The pods whose holdings are a guess.

    def copy(self) -> Managers:
        twin = object.__new__(Managers)
        twin.rules, twin._allocator = self.rules, self._allocator
        twin._shared, twin._memory = self._shared, self._memory
        twin._holdings, twin._doubts = self._holdings.copy(), self._doubts.copy()
        return twin

    def admit(self, key: Hashable, needs: Needs | None, *, at_start: bool = False) -> Outcome:
        """A pod that holds something already is admitted again, as after a restart of the kubelet.

        A rejected pod gives back what it took. With `at_start` it does not: a starting kubelet cleans up only after
        it has been through all of its pods, so call `remove` for the rejected ones then.
        """
        held = self._holdings.get(key)
        if needs is None:
            return Outcome(None, held.cpus) if held else _NOTHING
        allocator = self._allocator
        for earlier in self._doubts.values():
            # Without this each further pod would spend as long on getting no answer.
            if earlier.gave_up and allocator.takes_part(needs):
                self._doubts[key] = earlier
                return Outcome(doubt=earlier)
        if held is None:
            step = allocator.allocate_new(needs, self._shared, self._memory)
        else:
            step = allocator.allocate(needs, self._shared, self._memory, held)
        outcome, holding, self._shared, self._memory = step
        if any(holding):
            self._holdings[key] = holding
        if (outcome.doubt or self._doubts) and allocator.takes_part(needs):
            doubt = outcome.doubt
            for earlier in self._doubts.values():
                doubt = worse(doubt, earlier)
            outcome = outcome._replace(doubt=doubt)
            self.doubt(key, doubt)
        if outcome.reason and not at_start:
            self.remove(key)
            if outcome.admitted is None:
                self.doubt(key, outcome.doubt)
        return outcome

    def remove(self, key: Hashable) -> None:
        """Does nothing for a pod that holds nothing."""
        self._doubts.pop(key, None)
        if holding := self._holdings.pop(key, None):
            self._shared |= holding.all_cpus
            if holding.memory:
                books = MemoryBooks(self.rules, self._memory, holding.memory)
                books.release()
                self._memory = books.machine

    def doubt(self, key: Hashable, doubt: Doubt | None) -> None:
        """Says that the pod may hold something else than it seems to, which puts later pods in doubt too."""
        if doubt:
            self._doubts[key] = doubt

    @property
    def holders(self) -> list[Hashable]:
        return list(self._holdings)

    def holding(self, key: Hashable) -> Holding:
        return self._holdings.get(key) or Holding()

    @property
    def free_cpus(self) -> frozenset[int]:
        """Neither reserved nor given to a container."""
        return frozenset(members(self._shared & ~self._allocator.policy.reserved))

    def free_memory(self, numa: int) -> dict[str, int]:
        """By resource. Empty unless the memory policy is Static."""
        return next((dict(node.free) for node in self._memory if node.numa == numa), {})

    @property
    def room(self) -> int:
        """The most exclusive CPUs that further pods can get together, under the static policy."""
        return self._allocator.policy.room(self._shared)

    def takes_part(self, needs: Needs | None) -> bool:
        """False if the pod gets nothing exclusive on this node."""
        return needs is not None and self._allocator.takes_part(needs)

    def cpus_wanted(self, needs: Needs | None) -> int:
        """The fewest exclusive CPUs that the pod holds once it is admitted here."""
        return self._allocator.claims(needs).total_cpus if needs else 0

    def misaligned(self, needs: Needs | None) -> bool:
        """Does `full-pcpus-only` reject the pod however empty the node is?"""
        if needs is None:
            return False
        claims, step = self._allocator.claims(needs), self._allocator.policy.step
        return bool(claims.total_cpus % step) if claims.pooled else any(count % step for __, __, count in claims.cpus)


def _holdings(cpus: CpuState | None, memory: memory_checkpoint.MemoryState | None) -> dict[Hashable, Holding]:
    entries, pools = (cpus.entries, cpus.pod_entries) if cpus else ({}, {})
    blocks = dict(memory.entries) if memory else {}
    # The blocks of a pod with a pool of its own only divide that pool.
    blocks.update({uid: {WHOLE_POD: pool} for uid, pool in memory.pod_entries.items()} if memory else {})
    return {
        uid: Holding(
            {name: mask_of(ids) for name, ids in entries.get(uid, {}).items()},
            mask_of(pools.get(uid, ())),
            {name: _blocks(each) for name, each in blocks.get(uid, {}).items()},
        )
        for uid in {**entries, **pools, **blocks}
    }


def _blocks(stored: Iterable[memory_checkpoint.Block]) -> Blocks:
    return tuple(Block(mask_of(block.numa_nodes), block.resource, block.size) for block in stored)
