"""Sets of nodes as the bits of an integer, which makes a selector cost a few operations on any cluster."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache

from .._common.selectors import Requirement, Selector
from .objects import Node, NodeTerms, Taint, Toleration

NodeSet = int


def node_set(nodes: Iterable[int]) -> NodeSet:
    found = 0
    for node in nodes:
        found |= 1 << node
    return found


def members(nodes: NodeSet) -> list[int]:
    bits = bin(nodes)[:1:-1]
    found = []
    position = bits.find("1")
    while position >= 0:
        found.append(position)
        position = bits.find("1", position + 1)
    return found


@dataclass(frozen=True, eq=False)
class Domains:
    """Some nodes, grouped by the value of one label."""

    of_node: Sequence[Hashable | None]
    nodes: dict[Hashable, NodeSet]
    one_node_each: bool
    all: NodeSet


class NodeIndex:
    def __init__(self, nodes: Sequence[Node]) -> None:
        self.all: NodeSet = (1 << len(nodes)) - 1
        self._nodes = nodes
        self._taints: dict[Taint, NodeSet] = {}
        for position, node in enumerate(nodes):
            for taint in node.taints:
                self._taints[taint] = self._taints.get(taint, 0) | 1 << position
        # Caches of the instance, so that they go away with it.
        self.domains = cache(self._domains)
        self.accepted = cache(self._accepted)
        self.tolerated = cache(self._tolerated)

    def selected(self, terms: NodeTerms) -> NodeSet:
        found = 0
        for term in terms:
            found |= self.matching(term)
        return found

    def matching(self, selector: Selector) -> NodeSet:
        found = self.all
        for requirement in selector:
            found &= self.accepted(requirement)
        return found

    def labelled(self, key: str) -> NodeSet:
        return self.accepted(Requirement(key, "Exists", ()))

    def untolerated_preferences(self, tolerations: tuple[Toleration, ...]) -> list[NodeSet]:
        return [
            nodes
            for taint, nodes in self._taints.items()
            if taint.effect == "PreferNoSchedule" and not any(each.tolerates(taint) for each in tolerations)
        ]

    def _tolerated(self, tolerations: tuple[Toleration, ...]) -> NodeSet:
        found = self.all
        for taint, nodes in self._taints.items():
            if taint.effect != "PreferNoSchedule" and not any(each.tolerates(taint) for each in tolerations):
                found &= ~nodes
        return found

    def _accepted(self, requirement: Requirement) -> NodeSet:
        by_value = self.domains(requirement.key, self.all).nodes
        if requirement.operator == "In":
            return sum(by_value.get(value, 0) for value in set(requirement.values))
        return node_set(
            position
            for position, node in enumerate(self._nodes)
            if requirement.accepts(node.labels.get(requirement.key))
        )

    def _domains(self, key: str, within: NodeSet) -> Domains:
        of_node: list[Hashable | None] = [None] * len(self._nodes)
        nodes: dict[Hashable, NodeSet] = {}
        for position in members(within):
            value = of_node[position] = self._nodes[position].labels.get(key)
            if value is not None:
                nodes[value] = nodes.get(value, 0) | 1 << position
        return Domains(of_node, nodes, len(nodes) == len(of_node) - of_node.count(None), sum(nodes.values()))


class Tally:
    """Some pods, counted in each domain."""

    __slots__ = ("_by_count", "counts", "domains")

    def __init__(self, domains: Domains, counts: dict[Hashable, int]) -> None:
        self.domains = domains
        self.counts = counts  # Only of the domains that have any.
        self._by_count: dict[int, NodeSet] | None = None

    def add(self, node: int, pods: int) -> None:
        domain, counts, by_count = self.domains.of_node[node], self.counts, self._by_count
        if domain is None:
            return
        before = counts.pop(domain, 0)
        if after := before + pods:
            counts[domain] = after
        if by_count is not None:
            nodes = self.domains.nodes[domain]
            by_count[after] = by_count.get(after, 0) | nodes
            if rest := by_count.pop(before) ^ nodes:
                by_count[before] = rest

    def by_count(self) -> dict[int, NodeSet]:
        """The nodes that have a domain, by its count."""
        if self._by_count is None:
            found = self._by_count = {}
            for domain, count in self.counts.items():
                found[count] = found.get(count, 0) | self.domains.nodes[domain]
            found[0] = self.domains.all ^ sum(found.values())
        return self._by_count
