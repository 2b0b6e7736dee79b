"""Resolves a pod's rules against one cluster: the nodes it may use, and the other pods that matter to it."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

from .._common.selectors import SelectorIndex, matches
from .nodesets import Domains, NodeIndex, NodeSet
from .objects import DOWN_TAINTS, HOSTNAME, NODE_NAME, ZONE, Cluster, Pod, PodRequests, PodTerm, Rules, Spread, Taint


@dataclass(frozen=True, eq=False, slots=True)
class PodCounter:
    """A kind of pod to count in each domain. Host ports, anti-affinity and spread all come down to these."""

    domains: Domains


class SpreadCounter(NamedTuple):
    counter: PodCounter
    spread: Spread
    by_node: PodCounter | None  # Kept when cordoned nodes are to be left out of the count.


@dataclass(frozen=True, eq=False, slots=True)
class Preferences:
    nodes: tuple[tuple[int, NodeSet], ...]
    prefer_no_schedule: tuple[NodeSet, ...]
    pods: tuple[tuple[int, PodCounter], ...]
    spreads: tuple[tuple[int, PodCounter], ...]  # Each with its maxSkew.


@dataclass(frozen=True, eq=False, slots=True)
class PodClass:
    """Pods of one class are interchangeable to the scheduler."""

    requests: PodRequests
    eligible: NodeSet
    counted_in: tuple[PodCounter, ...]
    conflicts_with: tuple[PodCounter, ...]
    spreads: tuple[SpreadCounter, ...]
    preferences: Preferences | None
    budgets: tuple[int, ...]
    tolerates_cordon: bool
    unmodelled: tuple[str, ...]


class _Resolved(NamedTuple):
    eligible: NodeSet
    counted_in: tuple[PodCounter, ...]
    conflicts_with: tuple[PodCounter, ...]
    spreads: tuple[SpreadCounter, ...]
    preferences: Preferences
    tolerates_cordon: bool
    unmodelled: tuple[str, ...]


class PodClassifier:
    def __init__(self, cluster: Cluster, index: NodeIndex, with_preferences: bool) -> None:
        self._cluster = cluster
        self._index = index
        self._with_preferences = with_preferences
        self._counters: dict[Hashable, PodCounter] = {}
        self._counted: SelectorIndex[PodCounter] = SelectorIndex()
        self._anti_affinity_holders: dict[
            PodCounter, PodCounter
        ] = {}  # From the pods that a term matches to the pods that hold it.
        self._budgets: SelectorIndex[int] = SelectorIndex()
        for position, budget in enumerate(cluster.budgets):
            self._budgets.add(budget.namespace, budget.selector, position)
        # Every term must be known before any pod is matched against them.
        live = dict.fromkeys(pod.rules for pod in cluster.pods if pod.state != "completed")
        self._resolved = {rules: self._resolve(rules) for rules in live}
        self._classes: dict[Hashable, PodClass] = {}

    def classify(self, pod: Pod) -> PodClass:
        key = (pod.rules, pod.requests, id(pod.labels), pod.claims, pod.replica_set)
        if key not in self._classes:
            self._classes[key] = self._classify(pod)
        return self._classes[key]

    def _classify(self, pod: Pod) -> PodClass:
        resolved = self._resolved[pod.rules]
        matched = tuple(dict.fromkeys(self._counted.matching(pod.namespace, pod.labels)))
        eligible, unmodelled = resolved.eligible, resolved.unmodelled
        for claim in pod.claims:
            terms = self._cluster.volumes.get(self._cluster.claims.get((pod.namespace, claim), ""))
            if terms is None:
                unmodelled += ("a volume claim that is unbound, or whose volume was not given",)
            else:
                eligible &= self._index.selected(terms)

        preferences, siblings = resolved.preferences, ()  # type: Preferences, tuple[PodCounter, ...]
        if self._with_preferences and pod.replica_set and not (pod.rules.spreads or pod.rules.soft_spreads):
            siblings = tuple(self._counter((pod.namespace, pod.replica_set), key) for key in (HOSTNAME, ZONE))
            spreads = ((3, siblings[0]), (5, siblings[1]))  # The scheduler's built-in constraints.
            preferences = Preferences(preferences.nodes, preferences.prefer_no_schedule, preferences.pods, spreads)
        return PodClass(
            requests=pod.requests,
            eligible=eligible,
            counted_in=resolved.counted_in + matched + siblings,
            conflicts_with=resolved.conflicts_with
            + tuple(
                self._anti_affinity_holders[counter] for counter in matched if counter in self._anti_affinity_holders
            ),
            spreads=resolved.spreads,
            preferences=preferences if self._with_preferences else None,
            budgets=tuple(sorted(self._budgets.matching(pod.namespace, pod.labels))),
            tolerates_cordon=resolved.tolerates_cordon,
            unmodelled=unmodelled,
        )

    def _resolve(self, rules: Rules) -> _Resolved:
        index = self._index
        counted_in, conflicts_with = self._port_counters(rules)
        unmodelled = rules.unmodelled
        for term in rules.anti_affinity:
            matched, holders = self._term_counter("repelled", term, index.all), self._counter(term, term.topology_key)
            self._anti_affinity_holders[matched] = holders
            counted_in.append(holders)
            conflicts_with.append(matched)
            if term.namespace_selector and not self._cluster.namespaces:
                unmodelled += ("a namespace selector, while no namespaces were given",)

        with_keys = index.all
        for spread in rules.spreads:
            with_keys &= index.labelled(spread.term.topology_key)
        return _Resolved(
            eligible=index.selected(rules.node_terms) & index.tolerated(rules.tolerations) & with_keys,
            counted_in=tuple(dict.fromkeys(counted_in)),
            conflicts_with=tuple(dict.fromkeys(conflicts_with)),
            spreads=tuple(self._spread_counter(rules, spread, with_keys) for spread in rules.spreads),
            preferences=self._preferences(rules) if self._with_preferences else Preferences((), (), (), ()),
            tolerates_cordon=any(rules.tolerates(Taint(key, "", "NoSchedule")) for key in DOWN_TAINTS),
            unmodelled=unmodelled,
        )

    def _port_counters(self, rules: Rules) -> tuple[list[PodCounter], list[PodCounter]]:
        counted_in, conflicts_with = [], []
        for port in rules.host_ports:
            this, on_every, on_any = (
                self._counter((port.protocol, port.port, address), NODE_NAME) for address in (port.address, "", None)
            )
            counted_in += [this, on_any]
            conflicts_with += [this, on_every] if port.address else [on_any]
        return counted_in, conflicts_with

    def _spread_counter(self, rules: Rules, spread: Spread, within: NodeSet) -> SpreadCounter:
        if spread.honors_affinity:
            within &= self._index.selected(rules.node_terms)
        by_node = None
        if spread.honors_taints:
            within &= self._index.tolerated(rules.tolerations)
            by_node = self._term_counter("spread", spread.term._replace(topology_key=NODE_NAME), within)
        return SpreadCounter(self._term_counter("spread", spread.term, within), spread, by_node)

    def _preferences(self, rules: Rules) -> Preferences:
        index = self._index
        return Preferences(
            nodes=tuple((weight, index.matching(selector)) for weight, selector in rules.preferred_nodes),
            prefer_no_schedule=tuple(index.untolerated_preferences(rules.tolerations)),
            pods=tuple((weight, self._term_counter("liked", term, index.all)) for weight, term in rules.preferred_pods),
            spreads=tuple(
                (spread.max_skew, self._spread_counter(rules, spread, index.all).counter)
                for spread in rules.soft_spreads
            ),
        )

    def _counter(self, name: Hashable, topology_key: str) -> PodCounter:
        key = (name, topology_key)
        if key not in self._counters:
            self._counters[key] = PodCounter(self._index.domains(topology_key, self._index.all))
        return self._counters[key]

    def _term_counter(self, purpose: str, term: PodTerm, within: NodeSet) -> PodCounter:
        key = (purpose, term, within)
        if key not in self._counters:
            self._counters[key] = PodCounter(self._index.domains(term.topology_key, within))
            for namespace in self._namespaces(term):
                self._counted.add(namespace, term.selector, self._counters[key])
        return self._counters[key]

    def _namespaces(self, term: PodTerm) -> list[str | None]:
        selector = term.namespace_selector
        if selector is None:
            return list(term.namespaces)
        if not selector:
            return [None]
        selected = (name for name, labels in self._cluster.namespaces.items() if matches(selector, labels))
        return [*term.namespaces, *selected]
