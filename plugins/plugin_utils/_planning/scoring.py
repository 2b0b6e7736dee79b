"""The default scheduler's scores for a pod's preferences, with its default weights.

Few nodes differ in them, so nodes are scored in sets.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence

from .nodesets import NodeSet, Tally
from .pod_classes import PodCounter, Preferences

ByValue = dict[float, NodeSet]


def preference_scores(preferences: Preferences, nodes: NodeSet, tallies: Mapping[PodCounter, Tally]) -> ByValue:
    scores: ByValue = {0: nodes}
    if preferences.spreads:
        scores = _spread_scores(preferences, nodes, tallies)
    if preferences.nodes:
        liked = _summed(nodes, ([(weight, chosen)] for weight, chosen in preferences.nodes))
        scores = _added(scores, _scaled(liked, 0, 2))
    if preferences.prefer_no_schedule:
        taints = _summed(nodes, ([(1, tainted)] for tainted in preferences.prefer_no_schedule))
        scores = _added(scores, _scaled(taints, 0, -3))
    if preferences.pods:
        terms = (
            [(weight * count, those) for count, those in tallies[counter].by_count().items()]
            for weight, counter in preferences.pods
        )
        near = _summed(nodes, terms)
        scores = _added(scores, _scaled(near, min(near), 2))
    return scores


def _spread_scores(preferences: Preferences, nodes: NodeSet, tallies: Mapping[PodCounter, Tally]) -> ByValue:
    crowding: ByValue = {0: nodes}
    for max_skew, counter in preferences.spreads:
        domains = counter.domains
        inside = nodes & domains.all
        present = (
            inside.bit_count() if domains.one_node_each else len([*filter(inside.__and__, domains.nodes.values())])
        )
        weight = math.log(present + (inside != nodes) + 2)
        by_count = tallies[counter].by_count()
        crowding = _added(crowding, [(count * weight + max_skew - 1, those) for count, those in by_count.items()])
    most, least = round(max(crowding)), round(min(crowding))
    scores: ByValue = {}
    for value, those in crowding.items():
        score = 2 * (100 * (most + least - round(value)) // most) if most else 200
        scores[score] = scores.get(score, 0) | those
    return scores


def _added(values: ByValue, more: Sequence[tuple[float, NodeSet]]) -> ByValue:
    """No node is in two sets of `more`. One that is in none keeps its value."""
    sums: ByValue = {}
    for value, rest in values.items():
        for addend, those in more:
            if both := rest & those:
                total = value + addend
                sums[total] = sums.get(total, 0) | both
                if not (rest := rest ^ both):
                    break
        else:
            sums[value] = sums.get(value, 0) | rest
    return sums


def _summed(nodes: NodeSet, terms: Iterable[Sequence[tuple[float, NodeSet]]]) -> ByValue:
    values: ByValue = {0: nodes}
    for term in terms:
        values = _added(values, term)
    return values


def _scaled(values: ByValue, floor: float, weight: int) -> list[tuple[float, NodeSet]]:
    span = max(values) - floor
    return [(weight * (100 * (value - floor) // span), those) for value, those in values.items() if span]
