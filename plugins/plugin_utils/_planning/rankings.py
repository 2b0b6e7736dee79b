"""Which nodes take pods, and which of them is the emptiest, at a cost that hardly grows with the cluster."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field

from .nodesets import Domains, NodeSet, members


@dataclass(eq=False, slots=True)
class Candidates:
    """Stands for a set of nodes. Even hashing the set itself takes longer the more nodes there are."""

    nodes: NodeSet
    narrowed: dict[tuple[Domains, frozenset[Hashable]], Candidates] = field(default_factory=dict)
    open_count: int = 0
    counted_with: NodeSet | None = None
    # Ranks. An entry may be too hopeful, and is corrected when it comes to the top.
    heap: list[int] | None = None
    seen_reopened: int = 0


class Rankings:
    def __init__(self, ranks: list[int], open_nodes: NodeSet) -> None:
        """`ranks` belongs to `NodeResources`, which keeps it up to date."""
        self._ranks = ranks
        self._known: dict[NodeSet, Candidates] = {}
        self.reset(open_nodes)

    def reset(self, open_nodes: NodeSet) -> None:
        """Also needed after pods have left open nodes, which the heaps do not notice."""
        self.open = open_nodes
        self.is_open = bytearray(len(self._ranks))
        for node in members(open_nodes):
            self.is_open[node] = True
        self._reopened: list[int] = []
        for candidates in self._known.values():
            candidates.heap = None

    def close(self, nodes: Iterable[int]) -> None:
        for node in nodes:
            self.open &= ~(1 << node)
            self.is_open[node] = False

    def reopen(self, node: int) -> None:
        self.open |= 1 << node
        self.is_open[node] = True
        self._reopened.append(node)

    def candidates(self, nodes: NodeSet) -> Candidates:
        if nodes not in self._known:
            self._known[nodes] = Candidates(nodes)
        return self._known[nodes]

    def without(self, candidates: Candidates, domains: Domains, excluded: frozenset[Hashable]) -> Candidates:
        found = candidates.narrowed.get((domains, excluded))
        if found is None:
            nodes = candidates.nodes & ~sum(domains.nodes[domain] for domain in excluded)
            found = candidates.narrowed[domains, excluded] = self.candidates(nodes)
        return found

    def open_count(self, candidates: Candidates) -> int:
        if candidates.counted_with is not self.open:
            candidates.open_count, candidates.counted_with = (candidates.nodes & self.open).bit_count(), self.open
        return candidates.open_count

    def emptiest(self, candidates: Candidates, passes_filters: Callable[[int], bool]) -> int | None:
        ranks, heap = self._ranks, self._heap(candidates)
        count, passed, chosen = len(ranks), [], None
        while heap and chosen is None:
            node = heap[0] % count
            if not self.is_open[node]:
                heapq.heappop(heap)
            elif ranks[node] > heap[0]:
                heapq.heapreplace(heap, ranks[node])
            elif passes_filters(node):
                chosen = node
            else:
                passed.append(heapq.heappop(heap))
        for rank in passed:
            heapq.heappush(heap, rank)
        return chosen

    def _heap(self, candidates: Candidates) -> list[int]:
        if candidates.heap is None:
            candidates.heap = sorted(self._ranks[node] for node in members(candidates.nodes & self.open))
        elif candidates.seen_reopened < len(self._reopened):
            for node in self._reopened[candidates.seen_reopened :]:
                if candidates.nodes >> node & 1:
                    heapq.heappush(candidates.heap, self._ranks[node])
        candidates.seen_reopened = len(self._reopened)
        return candidates.heap
