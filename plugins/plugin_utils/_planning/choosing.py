"""The scheduler's choice among the nodes that a pod's rules allow: a sample of those with room, and the best of that.

It runs for each pod that moves in each simulation. So it works on sets of nodes, and scores a node only anew once that
has changed.
"""

from __future__ import annotations

import random
from bisect import bisect_left
from collections import defaultdict
from functools import cached_property
from itertools import accumulate
from operator import or_

from .node_resources import NodeResources
from .nodesets import NodeSet
from .objects import PodRequests
from .problem import FULLY_SCORED_NODES
from .scoring import ByValue

_SCORE_BITS = 8
_MOST_KEPT_SCORES = 250_000
# Image locality and other small scores are not known here, so near ties may go either way.
_SCORE_NOISE = 2
_BITS_OF = [[bit for bit in range(_SCORE_BITS) if number >> bit & 1] for number in range(2**_SCORE_BITS)]
_HIGHEST_FIRST = range(_SCORE_BITS - 1, -1, -1)


class _Scores:
    """What the nodes' resources score for one size of pod."""

    __slots__ = ("full", "known", "of_node", "with_bit")

    def __init__(self) -> None:
        self.known: NodeSet = 0
        self.full: NodeSet = 0  # Of those.
        self.of_node: dict[int, int] = {}
        self.with_bit: list[NodeSet] = [0] * _SCORE_BITS  # The nodes whose score has that binary digit.

    def highest(self, nodes: NodeSet) -> tuple[int, NodeSet]:
        score, with_bit = 0, self.with_bit
        for bit in _HIGHEST_FIRST:
            if higher := nodes & with_bit[bit]:
                score, nodes = score | 1 << bit, higher
        return score, nodes


class Chooser:
    def __init__(self, resources: NodeResources, chance: random.Random) -> None:
        self._resources, self._chance = resources, chance
        self._scores: dict[PodRequests, _Scores] = {}
        self._known_in: defaultdict[int, list[_Scores]] = defaultdict(list)

    def forget(self, node: int) -> None:
        """Its resources have changed."""
        if node in self._known_in:
            others = ~(1 << node)
            for scores in self._known_in.pop(node):
                scores.known &= others
                scores.full &= others

    def sample(self, requests: PodRequests, nodes: NodeSet) -> NodeSet:
        """Like the scheduler, it goes round one list from a start that moves, until enough nodes have room."""
        scores, start = self._scores_for(requests), self._chance.random()
        while True:
            sample = self._first(nodes & ~scores.full, start)
            if unknown := sample & ~scores.known:
                self._work_out(scores, requests, unknown)
            if not sample & scores.full:
                return sample

    def best(self, requests: PodRequests, preferred: ByValue) -> int:
        """`preferred` has the nodes of a sample, by what the pod's preferences score."""
        scores, totals = self._scores[requests], defaultdict[float, NodeSet](int)
        ceiling, best = scores.highest(sum(preferred.values()))[0], -float("inf")
        # Scores are whole numbers, so only the best and the one below it can win with noise.
        for bonus in sorted(preferred, reverse=True):
            rest = preferred[bonus] if bonus + ceiling >= best - 1 else 0
            while rest:
                score, those = scores.highest(rest)
                totals[bonus + score] |= those
                best = max(best, bonus + score)
                rest = rest ^ those if bonus + score == best else 0
        tied, near, chance = totals[best], totals[best - 1], self._chance.random
        # The highest of n random numbers is like one of them to the power of 1/n.
        if near and _SCORE_NOISE * (chance() ** (1 / near.bit_count()) - chance() ** (1 / tied.bit_count())) > 1:
            tied = near
        for __ in range(int(chance() * tied.bit_count())):
            tied &= tied - 1
        return (tied & -tied).bit_length() - 1

    def _scores_for(self, requests: PodRequests) -> _Scores:
        if requests not in self._scores:
            if len(self._scores) * len(self._resources.ranks) > _MOST_KEPT_SCORES:
                self._scores.clear()
                self._known_in.clear()
            self._scores[requests] = _Scores()
        return self._scores[requests]

    def _work_out(self, scores: _Scores, requests: PodRequests, nodes: NodeSet) -> None:
        resources, with_bit = self._resources, scores.with_bit
        scores.known |= nodes
        while nodes:
            node = nodes.bit_length() - 1
            only = 1 << node
            nodes ^= only
            self._known_in[node].append(scores)
            if resources.has_capacity(requests, node):
                score = resources.score(requests, node)
                for bit in _BITS_OF[score ^ scores.of_node.get(node, 0)]:
                    with_bit[bit] ^= only
                scores.of_node[node] = score
            else:
                scores.full |= only

    def _first(self, nodes: NodeSet, start: float) -> NodeSet:
        if nodes.bit_count() <= FULLY_SCORED_NODES:
            return nodes
        beginnings = self._beginnings
        ahead = nodes & ~beginnings[int(start * len(beginnings))]
        taken, missing = 0, FULLY_SCORED_NODES
        if (count := ahead.bit_count()) < missing:
            taken, ahead, missing = ahead, nodes ^ ahead, missing - count
        end = bisect_left(beginnings, missing, key=lambda beginning: (ahead & beginning).bit_count())
        return taken | ahead & beginnings[end]

    @cached_property
    def _beginnings(self) -> list[NodeSet]:
        """The first node of a random order, the first two, and so on."""
        count = len(self._resources.ranks)
        return list(accumulate((1 << node for node in self._chance.sample(range(count), count)), or_))
