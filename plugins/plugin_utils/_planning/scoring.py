"""The default scheduler's scores for a pod's preferences, with its default weights."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence

from .pod_classes import PodCounter, Preferences

Counts = Mapping[PodCounter, Mapping[Hashable, int]]


def preference_scores(preferences: Preferences, nodes: Sequence[int], counts: Counts) -> list[int]:
    weighted = []
    if preferences.nodes:
        liked = [sum(weight for weight, chosen in preferences.nodes if chosen >> node & 1) for node in nodes]
        weighted.append([2 * score for score in _scaled(liked, 0)])
    if preferences.prefer_no_schedule:
        taints = [sum(tainted >> node & 1 for tainted in preferences.prefer_no_schedule) for node in nodes]
        weighted.append([-3 * score for score in _scaled(taints, 0)])
    if preferences.pods:
        near = [sum(weight * _count(counts, counter, node) for weight, counter in preferences.pods) for node in nodes]
        weighted.append([2 * score for score in _scaled(near, min(near))])
    if preferences.spreads:
        weighted.append([2 * score for score in _spread_scores(preferences, nodes, counts)])
    return [sum(scores) for scores in zip(*weighted, strict=True)] or [0] * len(nodes)


def _spread_scores(preferences: Preferences, nodes: Sequence[int], counts: Counts) -> list[int]:
    crowding = [0.0] * len(nodes)
    for max_skew, counter in preferences.spreads:
        domains = [counter.domains.of_node[node] for node in nodes]
        weight = math.log(len(set(domains)) + 2)
        counted = counts[counter]
        for position, domain in enumerate(domains):
            if domain is not None:
                crowding[position] += counted.get(domain, 0) * weight + max_skew - 1
    rounded = [round(value) for value in crowding]
    most, least = max(rounded), min(rounded)
    return [100 * (most + least - value) // most if most else 100 for value in rounded]


def _count(counts: Counts, counter: PodCounter, node: int) -> int:
    return counts[counter].get(counter.domains.of_node[node], 0)


def _scaled(values: list[int], floor: int) -> list[int]:
    span = max(values) - floor
    return [100 * (value - floor) // span if span else 0 for value in values]
