"""Resolves a pod's rules against one cluster: the nodes it may use, and the other pods that matter to it."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

from .._common.selectors import SelectorIndex, matches
from .nodesets import Domains, NodeIndex, NodeSet
from .objects import DOWN_TAINTS, HOSTNAME, NODE_NAME, ZONE, Cluster, Demand, Pod, PodTerm, Rules, Spread, Taint


@dataclass(frozen=True, eq=False, slots=True)
class Tally:
    """A kind of pod to count in each domain. Host ports, anti-affinity and spread all come down to these."""

    domains: Domains


class SpreadTally(NamedTuple):
    tally: Tally
    spread: Spread
    by_node: Tally | None  # Kept when cordoned nodes are to be left out of the count.


@dataclass(frozen=True, eq=False, slots=True)
class Preferences:
    nodes: tuple[tuple[int, NodeSet], ...]
    shunned: tuple[NodeSet, ...]
    pods: tuple[tuple[int, Tally], ...]
    spreads: tuple[tuple[int, Tally], ...]  # Each with its maxSkew.


@dataclass(frozen=True, eq=False, slots=True)
class Profile:
    """Pods with the same profile are interchangeable."""

    demand: Demand
    eligible: NodeSet
    counted_in: tuple[Tally, ...]
    avoids: tuple[Tally, ...]
    spreads: tuple[SpreadTally, ...]
    preferences: Preferences | None
    budgets: tuple[int, ...]
    uses_down_nodes: bool
    unmodelled: tuple[str, ...]


class _Resolved(NamedTuple):
    eligible: NodeSet
    counted_in: tuple[Tally, ...]
    avoids: tuple[Tally, ...]
    spreads: tuple[SpreadTally, ...]
    preferences: Preferences
    uses_down_nodes: bool
    unmodelled: tuple[str, ...]


class Profiler:
    def __init__(self, cluster: Cluster, index: NodeIndex, with_preferences: bool) -> None:
        self._cluster = cluster
        self._index = index
        self._with_preferences = with_preferences
        self._tallies: dict[Hashable, Tally] = {}
        self._counted: SelectorIndex[Tally] = SelectorIndex()
        self._repelled: dict[Tally, Tally] = {}  # From the pods that a term matches to the pods that hold it.
        self._budgets: SelectorIndex[int] = SelectorIndex()
        for position, budget in enumerate(cluster.budgets):
            self._budgets.add(budget.namespace, budget.selector, position)
        # Every term must be known before any pod is matched against them.
        live = dict.fromkeys(pod.rules for pod in cluster.pods if pod.state != "completed")
        self._resolved = {rules: self._resolve(rules) for rules in live}
        self._profiles: dict[Hashable, Profile] = {}

    def profile(self, pod: Pod) -> Profile:
        key = (pod.rules, pod.demand, id(pod.labels), pod.claims, pod.replica_set)
        if key not in self._profiles:
            self._profiles[key] = self._profile(pod)
        return self._profiles[key]

    def _profile(self, pod: Pod) -> Profile:
        resolved = self._resolved[pod.rules]
        matched = tuple(dict.fromkeys(self._counted.matching(pod.namespace, pod.labels)))
        eligible, unmodelled = resolved.eligible, resolved.unmodelled
        for claim in pod.claims:
            terms = self._cluster.volumes.get(self._cluster.claims.get((pod.namespace, claim), ""))
            if terms is None:
                unmodelled += ("a volume claim that is unbound, or whose volume was not given",)
            else:
                eligible &= self._index.selected(terms)

        preferences, siblings = resolved.preferences, ()  # type: Preferences, tuple[Tally, ...]
        if self._with_preferences and pod.replica_set and not (pod.rules.spreads or pod.rules.soft_spreads):
            siblings = tuple(self._tally((pod.namespace, pod.replica_set), key) for key in (HOSTNAME, ZONE))
            spreads = ((3, siblings[0]), (5, siblings[1]))  # The scheduler's built-in constraints.
            preferences = Preferences(preferences.nodes, preferences.shunned, preferences.pods, spreads)
        return Profile(
            demand=pod.demand,
            eligible=eligible,
            counted_in=resolved.counted_in + matched + siblings,
            avoids=resolved.avoids + tuple(self._repelled[tally] for tally in matched if tally in self._repelled),
            spreads=resolved.spreads,
            preferences=preferences if self._with_preferences else None,
            budgets=tuple(sorted(self._budgets.matching(pod.namespace, pod.labels))),
            uses_down_nodes=resolved.uses_down_nodes,
            unmodelled=unmodelled,
        )

    def _resolve(self, rules: Rules) -> _Resolved:
        index = self._index
        counted_in, avoids = self._port_tallies(rules)
        unmodelled = rules.unmodelled
        for term in rules.anti_affinity:
            matched, holders = self._term_tally("repelled", term, index.all), self._tally(term, term.topology_key)
            self._repelled[matched] = holders
            counted_in.append(holders)
            avoids.append(matched)
            if term.namespace_selector and not self._cluster.namespaces:
                unmodelled += ("a namespace selector, while no namespaces were given",)

        with_keys = index.all
        for spread in rules.spreads:
            with_keys &= index.labelled(spread.term.topology_key)
        return _Resolved(
            eligible=index.selected(rules.node_terms) & index.tolerated(rules.tolerations) & with_keys,
            counted_in=tuple(dict.fromkeys(counted_in)),
            avoids=tuple(dict.fromkeys(avoids)),
            spreads=tuple(self._spread_tally(rules, spread, with_keys) for spread in rules.spreads),
            preferences=self._preferences(rules) if self._with_preferences else Preferences((), (), (), ()),
            uses_down_nodes=any(rules.tolerates(Taint(key, "", "NoSchedule")) for key in DOWN_TAINTS),
            unmodelled=unmodelled,
        )

    def _port_tallies(self, rules: Rules) -> tuple[list[Tally], list[Tally]]:
        counted_in, avoids = [], []
        for port in rules.host_ports:
            this, on_every, on_any = (
                self._tally((port.protocol, port.port, address), NODE_NAME) for address in (port.address, "", None)
            )
            counted_in += [this, on_any]
            avoids += [this, on_every] if port.address else [on_any]
        return counted_in, avoids

    def _spread_tally(self, rules: Rules, spread: Spread, within: NodeSet) -> SpreadTally:
        if spread.honors_affinity:
            within &= self._index.selected(rules.node_terms)
        by_node = None
        if spread.honors_taints:
            within &= self._index.tolerated(rules.tolerations)
            by_node = self._term_tally("spread", spread.term._replace(topology_key=NODE_NAME), within)
        return SpreadTally(self._term_tally("spread", spread.term, within), spread, by_node)

    def _preferences(self, rules: Rules) -> Preferences:
        index = self._index
        return Preferences(
            nodes=tuple((weight, index.matching(selector)) for weight, selector in rules.preferred_nodes),
            shunned=tuple(index.untolerated_preferences(rules.tolerations)),
            pods=tuple((weight, self._term_tally("liked", term, index.all)) for weight, term in rules.preferred_pods),
            spreads=tuple(
                (spread.max_skew, self._spread_tally(rules, spread, index.all).tally) for spread in rules.soft_spreads
            ),
        )

    def _tally(self, name: Hashable, topology_key: str) -> Tally:
        key = (name, topology_key)
        if key not in self._tallies:
            self._tallies[key] = Tally(self._index.domains(topology_key, self._index.all))
        return self._tallies[key]

    def _term_tally(self, purpose: str, term: PodTerm, within: NodeSet) -> Tally:
        key = (purpose, term, within)
        if key not in self._tallies:
            self._tallies[key] = Tally(self._index.domains(term.topology_key, within))
            for namespace in self._namespaces(term):
                self._counted.add(namespace, term.selector, self._tallies[key])
        return self._tallies[key]

    def _namespaces(self, term: PodTerm) -> list[str | None]:
        selector = term.namespace_selector
        if selector is None:
            return list(term.namespaces)
        if not selector:
            return [None]
        selected = (name for name, labels in self._cluster.namespaces.items() if matches(selector, labels))
        return [*term.namespaces, *selected]
