"""An exhaustive search for any placement at all, for the cases that totals do not settle."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from .nodesets import NodeSet, members
from .pod_classes import PodCounter

MOST_ITEMS = 300
MOST_NODES = 100
MOST_STEPS = 400_000  # Nodes looked at; about a second.


class Item(NamedTuple):
    size: tuple[int, ...]
    eligible: NodeSet
    counted_in: tuple[PodCounter, ...] = ()
    conflicts_with: tuple[PodCounter, ...] = ()


class _GaveUp(Exception):
    pass


def can_be_packed(items: Sequence[Item], capacity: dict[int, tuple[int, ...]]) -> bool | None:
    """None if the search is too large to finish."""
    if len(items) > MOST_ITEMS or len(capacity) > MOST_NODES:
        return None
    try:
        return _Search(items, capacity).place(0)
    except _GaveUp:
        return None


class _Search:
    def __init__(self, items: Sequence[Item], capacity: dict[int, tuple[int, ...]]) -> None:
        totals = [max(1, sum(column)) for column in zip(*capacity.values(), strict=True)]
        wanted = [sum(column) for column in zip(*(item.size for item in items), strict=True)]
        # A resource weighs as much as it is scarce, and the pods that are hardest to place go first.
        weights = [(want / total) ** 4 / total for want, total in zip(wanted, totals, strict=False)]

        def hardness(item: Item) -> float:
            weight = sum(amount * each for amount, each in zip(item.size, weights, strict=False))
            return weight / max(1, item.eligible.bit_count())

        avoided = {counter for item in items for counter in item.conflicts_with}
        self._items = [
            item._replace(counted_in=tuple(counter for counter in item.counted_in if counter in avoided))
            for item in sorted(items, key=hardness, reverse=True)
        ]
        self._free = dict(capacity)
        self._held: dict[int, frozenset[PodCounter]] = dict.fromkeys(capacity, frozenset())
        self._counts: Counter[tuple[PodCounter, Hashable]] = Counter()
        self._kinds = self._kinds_of_nodes(avoided)
        self._dead_ends: set[Hashable] = set()
        self._steps = 0
        self._rest = [self._needs(self._items[depth:]) for depth in range(len(items))]

    def place(self, depth: int) -> bool:
        if depth == len(self._items):
            return True
        self._steps += len(self._free)
        if self._steps > MOST_STEPS:
            raise _GaveUp
        states = {node: (self._kinds[node], capacity, self._held[node]) for node, capacity in self._free.items()}
        position = (depth, frozenset(Counter(states.values()).items()))
        if position in self._dead_ends or self._too_little_left(depth):
            return False
        item = self._items[depth]
        # Nodes that are alike in every way need trying only once.
        choices = {states[node]: node for node in members(item.eligible) if self._fits(item, node)}
        for node in sorted(choices.values(), key=self._free.__getitem__):
            capacity, held = self._free[node], self._held[node]
            self._free[node] = tuple(free - amount for free, amount in zip(capacity, item.size, strict=True))
            self._held[node] = held.union(item.counted_in)
            counted = [(counter, counter.domains.of_node[node]) for counter in item.counted_in]
            self._counts.update(counted)
            if self.place(depth + 1):
                return True
            self._counts.subtract(counted)
            self._free[node], self._held[node] = capacity, held
        self._dead_ends.add(position)
        return False

    def _fits(self, item: Item, node: int) -> bool:
        return _holds(self._free[node], item.size) and not any(
            (domain := counter.domains.of_node[node]) is not None and self._counts[counter, domain]
            for counter in item.conflicts_with
        )

    def _too_little_left(self, depth: int) -> bool:
        """Capacity on a node that cannot take even the smallest pod is lost."""
        smallest, total = self._rest[depth]
        usable = [capacity for capacity in self._free.values() if _holds(capacity, smallest)]
        return not usable or not _holds([sum(column) for column in zip(*usable, strict=True)], total)

    def _kinds_of_nodes(self, avoided: set[PodCounter]) -> dict[int, int]:
        sets = list({item.eligible for item in self._items})
        groupings = list({counter.domains for counter in avoided})
        kinds: dict[Hashable, int] = {}

        def traits(node: int) -> Hashable:
            domains = (each.of_node[node] is None if each.one_node_each else each.of_node[node] for each in groupings)
            return *(nodes >> node & 1 for nodes in sets), *domains

        return {node: kinds.setdefault(traits(node), len(kinds)) for node in self._free}

    @staticmethod
    def _needs(items: list[Item]) -> tuple[list[int], list[int]]:
        columns = list(zip(*(item.size for item in items), strict=True))
        return [min(column) for column in columns], [sum(column) for column in columns]


def _holds(capacity: Sequence[int], size: Sequence[int]) -> bool:
    return all(free >= amount for free, amount in zip(capacity, size, strict=True))
