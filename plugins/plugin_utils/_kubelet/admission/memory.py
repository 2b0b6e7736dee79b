"""The memory manager's Static policy: its hints, and which NUMA nodes give each container its memory.

NUMA nodes that give memory to one container together form a group, and until it is empty they serve no other group.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from ..bitmask import mask_of, members
from ..memory_checkpoint import MemoryState
from .hints import Affinity, Hints, masks_of_width
from .outcome import NOT_ENOUGH, Rejected
from .pods import Amounts, Kind
from .rules import Rules


class Block(NamedTuple):
    numa_mask: int
    resource: str
    size: int


class NumaMemory(NamedTuple):
    numa: int
    blocks: int
    group: int
    free: Amounts


Blocks = tuple[Block, ...]
MachineMemory = tuple[NumaMemory, ...]


def memory_at_start(rules: Rules, state: MemoryState | None) -> MachineMemory:
    if rules.memory is None or state is None or not state.numa_nodes:
        return tuple(NumaMemory(numa, 0, 1 << numa, sizes) for numa, sizes in rules.memory or ())
    return tuple(
        NumaMemory(
            numa,
            node.assignments,
            mask_of(node.cells),
            tuple(sorted((resource, table.free) for resource, table in node.tables.items())),
        )
        for numa, node in sorted(state.numa_nodes.items())
    )


class MemoryBooks:
    """The memory manager's state while it admits or removes one pod. `assigned` has that pod's blocks."""

    def __init__(self, rules: Rules, machine: MachineMemory, assigned: Mapping[str, Blocks]) -> None:
        self.minor = rules.minor
        self.allocatable = {numa: dict(sizes) for numa, sizes in rules.memory or ()}
        self.blocks = {node.numa: node.blocks for node in machine}
        self.groups = {node.numa: node.group for node in machine}
        self.free = {node.numa: dict(node.free) for node in machine}
        self.assigned = dict(assigned)
        self.reusable: dict[tuple[int, str], int] = {}  # What init containers hold, by NUMA nodes and resource.
        self.init_containers: list[str] = []

    @property
    def machine(self) -> MachineMemory:
        return tuple(
            NumaMemory(numa, self.blocks[numa], self.groups[numa], tuple(free.items()))
            for numa, free in self.free.items()
        )

    def hints(self, names: Iterable[str], wanted: Amounts | None) -> list[Hints]:
        """For these containers together. Where nothing fits, the kubelet gives no hint and fails later."""
        if not wanted:
            return []
        if held := next((self.assigned[name] for name in names if name in self.assigned), None):
            unchanged = sorted((block.resource, block.size) for block in held) == list(wanted)
            return [Hints.only(block.numa_mask) for block in held] if unchanged else []
        hints = self._hints(wanted)
        return [hints] * len(wanted) if hints else []

    def allocate(self, name: str, kind: Kind, wanted: Amounts | None, affinity: Affinity) -> None:
        if name not in self.assigned:
            if wanted is None:
                raise Rejected(NOT_ENOUGH)
            mask = self._place(wanted, affinity)
            blocks = tuple(Block(mask, resource, size) for resource, size in wanted)
            for block in blocks:
                self._book(block, max(block.size - self.reusable.get(block[:2], 0), 0))
                self._take_over(block)
            if blocks:
                self.assigned[name] = blocks
        if self.minor >= 22:
            self._note_reusable(name, kind)

    def release(self) -> None:
        for block in (block for blocks in self.assigned.values() for block in blocks):
            left = block.size
            for numa in members(block.numa_mask):
                self.blocks[numa] -= 1
                if not self.blocks[numa]:
                    self.groups[numa] = 1 << numa
                free = self.free[numa]
                if part := min(left, self.allocatable[numa].get(block.resource, 0) - free.get(block.resource, 0)):
                    free[block.resource] += part
                    left -= part
        self.assigned = {}

    def _hints(self, wanted: Amounts) -> Hints | None:
        nodes = tuple(self.free)

        def is_large_enough(mask: int) -> bool:
            # Up to 1.22 the NUMA nodes of other groups do not count in the search for the fewest that would do.
            return _holds(self.allocatable, mask, wanted) and (self.minor >= 23 or self._is_open(mask))

        def fits(mask: int) -> bool:
            rest = [(resource, size - self.reusable.get((mask, resource), 0)) for resource, size in wanted]
            return self._is_open(mask) and _holds(self.free, mask, rest) and _holds(self.allocatable, mask, wanted)

        # If any set fits, then so does a group or all unused nodes together. That spares trying every set.
        unused = mask_of(numa for numa in nodes if not self.blocks[numa])
        alone = (1 << numa for numa in nodes)
        if not wanted or not any(mask and fits(mask) for mask in (unused, *self.groups.values(), *alone)):
            return None
        widths = range(1, len(nodes) + 1)
        fewest = next(width for width in widths if any(map(is_large_enough, masks_of_width(nodes, width))))
        return Hints(nodes, fits, lambda mask: mask.bit_count() == fewest, range(fewest, fewest + 1))

    def _is_open(self, mask: int) -> bool:
        return all(not self.blocks[numa] or self.groups[numa] == mask for numa in members(mask))

    def _place(self, wanted: Amounts, affinity: Affinity) -> int:
        mask, preferred = affinity
        if mask is None:
            mask, preferred = self._narrowest(wanted, 0, preferred)
        if not _holds(self.free, mask, wanted):
            mask, preferred = self._narrowest(wanted, mask, preferred)
        if self.minor >= 32 and mask.bit_count() > 1 and not self._is_open(mask):
            raise Rejected(NOT_ENOUGH)
        return mask

    def _narrowest(self, wanted: Amounts, around: int, must_be_preferred: bool) -> tuple[int, bool]:
        if hints := self._hints(wanted):
            for mask in hints.fitting():
                # 1.21 overlooked a set whose last node is among those that it must include.
                if mask & around == around and (self.minor >= 22 or mask.bit_length() > around.bit_length()):
                    if must_be_preferred and not hints.prefers(mask):
                        break
                    return mask, hints.prefers(mask)
        raise Rejected(NOT_ENOUGH)

    def _book(self, block: Block, size: int) -> None:
        for numa in members(block.numa_mask):
            self.blocks[numa] += 1
            self.groups[numa] = block.numa_mask
            if part := min(size, self.free[numa].get(block.resource, 0)):
                self.free[numa][block.resource] -= part
                size -= part

    def _take_over(self, block: Block) -> None:
        """Shrinks the blocks of earlier init containers by what this one reuses, so that all add up."""
        left = block.size
        for name in self.init_containers:
            shrunk = []
            for earlier in self.assigned.get(name, ()):
                part = min(left, earlier.size) if earlier[:2] == block[:2] else 0
                shrunk.append(earlier._replace(size=earlier.size - part))
                left -= part
            if shrunk:
                self.assigned[name] = tuple(shrunk)

    def _note_reusable(self, name: str, kind: Kind) -> None:
        if kind == "init":
            self.init_containers.append(name)
        for mask, resource, size in self.assigned.get(name, ()):
            # 1.22 remembers only the last init container.
            before = 0 if kind == "init" and self.minor < 23 else self.reusable.get((mask, resource), 0)
            self.reusable[mask, resource] = max(before, size) if kind == "init" else max(before - size, 0)


def _holds(sizes: Mapping[int, Mapping[str, int]], mask: int, wanted: Sequence[tuple[str, int]]) -> bool:
    tables = [sizes[numa] for numa in members(mask)]
    return all(sum(table.get(resource, 0) for table in tables) % 2**64 >= size for resource, size in wanted)
