"""The topology manager: merges what the CPU and memory managers could do into one set of NUMA nodes.

Sets of NUMA nodes are bit masks. The kubelet tries every combination of hints. Its ranking does not depend on their
order, so here the narrow sets are tried first, and the wide ones only if they can still win.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

from ..bitmask import mask_of, members
from ..distributing import Unforeseeable
from .outcome import TOPOLOGY_AFFINITY, Rejected
from .rules import Rules

# Enough for every set of 16 NUMA nodes, and for every pair of sets of 10.
MOST_SETS, MOST_PAIRS = 13_000, 1_100_000


class Affinity(NamedTuple):
    """`mask` is None if the managers are free to choose."""

    mask: int | None = None
    preferred: bool = False


class Hints(NamedTuple):
    """The sets of NUMA nodes that can give one resource. No preferred set has a width outside `preferred_widths`."""

    nodes: tuple[int, ...]
    fits: Callable[[int], bool]
    prefers: Callable[[int], bool]
    preferred_widths: range

    @classmethod
    def only(cls, mask: int) -> Hints:
        width = mask.bit_count()
        return cls(tuple(members(mask)), lambda other: other == mask, lambda __: True, range(width, width + 1))

    def fitting(self) -> Iterator[int]:
        """The narrowest first, and of those the lowest."""
        for width in range(1, len(self.nodes) + 1):
            yield from filter(self.fits, masks_of_width(self.nodes, width))

    def preferred(self, width: int) -> set[int]:
        masks = masks_of_width(self.nodes, width) if width in self.preferred_widths else ()
        return {mask for mask in masks if self.fits(mask) and self.prefers(mask)}


IMPOSSIBLE = Hints((), lambda __: False, lambda __: False, range(0))


@lru_cache(maxsize=256)
def masks_of_width(nodes: tuple[int, ...], width: int) -> tuple[int, ...]:
    if math.comb(len(nodes), width) > MOST_SETS:
        raise Unforeseeable(f"There are more than {MOST_SETS} ways to choose {width} of {len(nodes)} NUMA nodes.")
    return tuple(sorted(map(mask_of, combinations(nodes, width))))


def merge(rules: Rules, offers: Sequence[Hints]) -> Affinity:
    """`offers` has one item for each resource whose manager cares. Raises if the policy rejects the result."""
    everywhere = mask_of(rules.numa_nodes)
    single = rules.topology_policy == "single-numa-node"
    best = _best_preferred(rules, offers, single) if offers else everywhere
    if best:
        return Affinity(None if single and best == everywhere else best, True)
    if rules.topology_policy != "best-effort":
        raise Rejected(TOPOLOGY_AFFINITY)
    return Affinity(_best_of_the_rest(rules, offers) or everywhere, False)


def _best_preferred(rules: Rules, offers: Sequence[Hints], single: bool) -> int | None:
    widths = [1] if single else range(1, len(rules.numa_nodes) + 1)
    if rules.minor < 24:
        # Preferred sets had only to overlap, and the overlap was the result.
        preferred = [{mask for width in widths for mask in offer.preferred(width)} for offer in offers]
        return _best(rules, _overlaps(preferred))
    for width in widths:
        if all(width in offer.preferred_widths for offer in offers) and (
            common := set.intersection(*(offer.preferred(width) for offer in offers))
        ):
            return min(common) if single else _best(rules, common)
    return None


def _best_of_the_rest(rules: Rules, offers: Sequence[Hints]) -> int | None:
    narrowest = [(offer, mask) for offer in offers if (mask := next(offer.fitting(), None))]
    if not narrowest:
        return None
    width = max(mask.bit_count() for __, mask in narrowest)
    if len(narrowest) == 1:
        offer = narrowest[0][0]
        return _best(rules, filter(offer.fits, masks_of_width(offer.nodes, width)))
    overlaps = _overlaps([set(offer.fitting()) for offer, __ in narrowest])
    if rules.minor >= 24:
        # The aim is the width that the most demanding resource needs; else the nearest below it, else above it.
        width = max((mask.bit_count() for mask in overlaps if mask.bit_count() <= width), default=0)
        overlaps = {mask for mask in overlaps if mask.bit_count() >= width}
    return _best(rules, overlaps)


def _overlaps(choices: Sequence[set[int]]) -> set[int]:
    result = choices[0]
    for masks in choices[1:]:
        if len(result) * len(masks) > MOST_PAIRS:
            raise Unforeseeable(f"There are more than {MOST_PAIRS} ways to combine NUMA nodes for CPUs and memory.")
        result = {one & other for one in result for other in masks} - {0}
    return result


def _best(rules: Rules, masks: Iterable[int]) -> int | None:
    def distance(mask: int) -> int:
        places = [place for place, node in enumerate(rules.numa_nodes) if mask >> node & 1] if rules.distances else []
        return sum(rules.distances[one][other] for one in places for other in places)

    return min(masks, key=lambda mask: (mask.bit_count(), distance(mask), mask), default=None)
