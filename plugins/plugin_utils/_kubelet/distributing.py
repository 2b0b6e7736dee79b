"""How `distribute-cpus-across-numa` shares a request out among NUMA nodes."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

# Enough for every request on 12 NUMA nodes.
MOST_TRIALS = 150_000


class Unforeseeable(Exception):
    """The answer takes too long to work out, or the kubelet never reaches one. The text says which."""


class _Slice(NamedTuple):
    """A Go slice. The kubelet keeps its best candidate as one, while later candidates overwrite the same array."""

    array: list[int]
    length: int

    @property
    def items(self) -> list[int]:
        return self.array[: self.length]

    def appended(self, item: int) -> _Slice:
        array = self.array if self.length < len(self.array) else self.array + [0] * max(self.length, 1)
        array[self.length] = item
        return _Slice(array, self.length + 1)


def distribute(
    room: Sequence[int], count: int, group: int, groups_per_node: int, sockets: Sequence[int] | None, caps_share: bool
) -> list[tuple[int, int]] | None:
    """Steps of (index into `room`, CPUs): equal shares from the fewest nodes, then the rest a group at a time.

    `room` has the free CPUs of each node, in the kubelet's order. `sockets` has a value for each node, if nodes on
    one socket are preferred. None if there is no even way.
    """
    if count % group:
        return None
    search = _Search(room, count, group, sockets)
    for width in range(math.ceil(count // group / groups_per_node), min(count // group, len(room)) + 1):
        if best := search.best(width):
            chosen, givers = best  # pylint: disable=unpacking-non-sequence
            share = search.share(chosen, caps_share)
            left = [size - share if node in chosen and size >= share else size for node, size in enumerate(room)]
            turns = _round_robin(left, givers, count - share * width, group)
            return [(node, share) for node in chosen] + [(node, group) for node in turns]
    return None


class _Search:
    def __init__(self, room: Sequence[int], count: int, group: int, sockets: Sequence[int] | None) -> None:
        self.room = room
        self.count = count
        self.group = group
        self.sockets = sockets
        self.trials = 0

    def share(self, chosen: Sequence[int], capped: bool) -> int:
        even = self.count // len(chosen)
        return min([even, *(self.room[node] for node in chosen if capped)]) // self.group * self.group

    def best(self, width: int) -> tuple[list[int], list[int]] | None:
        """The nodes, and those of them that give the rest, which leave all nodes most alike."""
        best: tuple[_Slice, _Slice] | None = None
        best_score = (True, math.inf)
        for candidate in self._combinations(range(len(self.room)), width):
            if best_score == (self.sockets is None, 0):
                break
            chosen = candidate.items
            if sum(self.room[node] // self.group for node in chosen) * self.group < self.count:
                continue
            share = self.share(chosen, capped=self.sockets is not None)
            if any(self.room[node] < share for node in chosen):
                continue
            imbalance, givers = self._best_givers(chosen, share)
            crosses_sockets = self.sockets is None or len({self.sockets[node] for node in chosen}) > 1
            if (crosses_sockets, imbalance) < best_score:
                best, best_score = (candidate, givers), (crosses_sockets, imbalance)
        return (best[0].items, best[1].items) if best else None

    def _best_givers(self, chosen: Sequence[int], share: int) -> tuple[float, _Slice]:
        left = [size - share if node in chosen else size for node, size in enumerate(self.room)]
        rest = self.count - share * len(chosen)
        if not rest:
            return _imbalance(left), _Slice([], 0)
        able = [node for node in chosen if left[node] >= self.group]
        best = math.inf, _Slice([], 0)
        for width in range(len(able), 0, -1):
            for givers in self._combinations(able, width):
                if sum(left[node] for node in givers.items) >= rest:
                    after = list(left)
                    _round_robin(after, givers.items, rest, self.group)
                    if (imbalance := _imbalance(after)) < best[0]:
                        best = imbalance, givers
        return best

    def _combinations(self, items: Sequence[int], width: int) -> Iterator[_Slice]:
        def walk(so_far: _Slice, start: int) -> Iterator[_Slice]:
            if so_far.length == width:
                self.trials += 1
                if self.trials > MOST_TRIALS:
                    raise Unforeseeable(f"There are more than {MOST_TRIALS} ways to distribute {self.count} CPUs.")
                yield so_far
                return
            for index in range(start, len(items) - (width - so_far.length) + 1):
                yield from walk(so_far.appended(items[index]), index + 1)

        return walk(_Slice([], 0), 0)


def _round_robin(left: list[int], givers: Sequence[int], rest: int, group: int) -> list[int]:
    """The node that gives each group. Lowers `left`."""
    turns = []
    while rest > 0:
        able = [node for node in givers if left[node] >= group][: rest // group]
        if not able:
            raise Unforeseeable("The kubelet's search for an even distribution of these CPUs never ends.")
        for node in able:
            left[node] -= group
        rest -= group * len(able)
        turns += able
    return turns


def _imbalance(left: Sequence[int]) -> int:
    """The standard deviation of what the nodes have left, in thousandths, rounded as the kubelet rounds it."""
    mean = math.floor(sum(left) / len(left) * 1000 + 0.5) / 1000
    return math.floor(math.sqrt(sum((size - mean) ** 2 for size in left) / len(left)) * 1000 + 0.5)
