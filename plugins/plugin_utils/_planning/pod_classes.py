"""Resolves a pod's rules against one cluster: the nodes it may use, and the other pods that matter to it."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import NamedTuple

from .._common.selectors import SelectorIndex, matches
from .nodesets import Domains, NodeIndex, NodeSet
from .objects import (
    DECLARED_FEATURE,
    DOWN_TAINTS,
    HOSTNAME,
    NODE_NAME,
    ZONE,
    Cluster,
    Pod,
    PodRequests,
    PodTerm,
    Rules,
    Spread,
    Taint,
)
from .pinning import StaticKubelets
from .volumes import volume_constraints

_SPREAD_BY_DEFAULT = ("ReplicaSet", "ReplicationController", "StatefulSet")


@dataclass(frozen=True, eq=False, slots=True)
class PodCounter:
    """A kind of pod to count in each domain. Host ports, pod affinity and spread all come down to these."""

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
    affinity: tuple[PodCounter, ...]  # It needs a pod of each in its domain.
    conflicts_with: tuple[PodCounter, ...]  # It can have no pod of any in its domain.
    spreads: tuple[SpreadCounter, ...]
    preferences: Preferences | None
    budgets: tuple[int, ...]
    tolerates_cordon: bool
    unmodelled: tuple[str, ...]


class _Resolved(NamedTuple):
    eligible: NodeSet
    counted_in: tuple[PodCounter, ...]
    affinity: tuple[PodCounter, ...]
    conflicts_with: tuple[PodCounter, ...]
    spreads: tuple[SpreadCounter, ...]
    preferences: Preferences
    tolerates_cordon: bool
    unmodelled: tuple[str, ...]


class PodClassifier:
    def __init__(self, cluster: Cluster, index: NodeIndex, kubelets: StaticKubelets, with_preferences: bool) -> None:
        self._cluster = cluster
        self._index = index
        self._kubelets = kubelets
        self._with_preferences = with_preferences
        self._counters: dict[Hashable, PodCounter] = {}
        self._counted: SelectorIndex[PodCounter] = SelectorIndex()
        # Both lead from the pods that a term matches to the pods that hold it.
        self._anti_affinity_holders: dict[PodCounter, PodCounter] = {}
        self._affinity_holders: dict[PodCounter, PodCounter] = {}
        self._budgets: SelectorIndex[int] = SelectorIndex()
        for position, budget in enumerate(cluster.budgets):
            self._budgets.add(budget.namespace, budget.selector, position)
        # Every term must be known before any pod is matched against them.
        live = dict.fromkeys(pod.rules for pod in cluster.pods if pod.state != "completed")
        self._resolved = {rules: self._resolve(rules) for rules in live}
        self._classes: dict[Hashable, PodClass] = {}

    def classify(self, pod: Pod) -> PodClass:
        key = (pod.rules, pod.requests, id(pod.labels), pod.claims, pod.owner)
        if key not in self._classes:
            self._classes[key] = self._classify(pod)
        return self._classes[key]

    def _classify(self, pod: Pod) -> PodClass:
        resolved = self._resolved[pod.rules]
        matched = tuple(dict.fromkeys(self._counted.matching(pod.namespace, pod.labels)))
        eligible, unmodelled = resolved.eligible, resolved.unmodelled
        if pod.claims or pod.rules.ephemeral_volumes:
            for constraint in volume_constraints(self._cluster, pod):
                if isinstance(constraint, str):
                    unmodelled += (constraint,)
                else:
                    eligible &= self._index.selected(constraint)
        if pod.requests.needs:
            doubts = sorted(self._kubelets.doubts(pod.requests, eligible))
            unmodelled += tuple(f"the kubelet's admission ({doubt.rstrip('.')})" for doubt in doubts)

        preferences, siblings = resolved.preferences, ()  # type: Preferences, tuple[PodCounter, ...]
        has_spreads = pod.rules.spreads or pod.rules.soft_spreads
        if self._with_preferences and pod.owner and pod.owner.kind in _SPREAD_BY_DEFAULT and not has_spreads:
            siblings = tuple(self._counter((pod.namespace, pod.owner), key) for key in (HOSTNAME, ZONE))
            # The scheduler's built-in constraints.
            preferences = replace(preferences, spreads=((3, siblings[0]), (5, siblings[1])))
        # The scheduler also draws a pod towards those that require its company.
        if drawn := tuple((1, self._affinity_holders[each]) for each in matched if each in self._affinity_holders):
            preferences = replace(preferences, pods=preferences.pods + drawn)
        holders = self._anti_affinity_holders
        return PodClass(
            requests=pod.requests,
            eligible=eligible,
            counted_in=resolved.counted_in + matched + siblings,
            affinity=resolved.affinity,
            conflicts_with=resolved.conflicts_with + tuple(holders[each] for each in matched if each in holders),
            spreads=resolved.spreads,
            preferences=preferences if self._with_preferences else None,
            budgets=tuple(sorted(self._budgets.matching(pod.namespace, pod.labels))),
            tolerates_cordon=resolved.tolerates_cordon,
            unmodelled=unmodelled,
        )

    def _resolve(self, rules: Rules) -> _Resolved:
        index = self._index
        counted_in, conflicts_with = self._port_counters(rules)
        for term in rules.anti_affinity:
            matched, holders = self._term_counter("repelled", term, index.all), self._counter(term, term.topology_key)
            self._anti_affinity_holders[matched] = holders
            counted_in.append(holders)
            conflicts_with.append(matched)
        for term in rules.affinity if self._with_preferences else ():
            holders = self._counter(("affinity", term), term.topology_key)
            self._affinity_holders[self._term_counter("drawn", term, index.all)] = holders
            counted_in.append(holders)

        with_keys = index.all
        for spread in rules.spreads:
            with_keys &= index.labelled(spread.term.topology_key)
        eligible = index.selected(rules.node_terms) & index.tolerated(rules.tolerations) & with_keys
        for term in rules.affinity:
            eligible &= index.labelled(term.topology_key)
        for feature in rules.node_features:
            # If no node declares it, the cluster does not declare features and the scheduler asks for none.
            eligible &= index.labelled(DECLARED_FEATURE + feature) or index.all
        return _Resolved(
            eligible=eligible,
            counted_in=tuple(dict.fromkeys(counted_in)),
            affinity=() if self._lacks_namespaces(rules.affinity) else self._affinity_counters(rules.affinity),
            conflicts_with=tuple(dict.fromkeys(conflicts_with)),
            spreads=tuple(self._spread_counter(rules, spread, with_keys) for spread in rules.spreads),
            preferences=self._preferences(rules) if self._with_preferences else Preferences((), (), (), ()),
            tolerates_cordon=any(rules.tolerates(Taint(key, "", "NoSchedule")) for key in DOWN_TAINTS),
            unmodelled=self._unmodelled(rules),
        )

    def _unmodelled(self, rules: Rules) -> tuple[str, ...]:
        found = rules.unmodelled
        if self._lacks_namespaces(rules.affinity + rules.anti_affinity):
            found += ("a namespace selector, while no namespaces were given",)
        if rules.runtime_class:
            # A pod keeps the overhead that its class had when it was made. Its replacement gets today's.
            today = self._cluster.runtime_overheads.get(rules.runtime_class)
            if today is None and not rules.overhead:
                found += (f"the overhead of the RuntimeClass {rules.runtime_class}, which could not be read",)
            elif today is not None and today != rules.overhead:
                found += (f"the overhead of the RuntimeClass {rules.runtime_class}, which has changed",)
        return found

    def _lacks_namespaces(self, terms: tuple[PodTerm, ...]) -> bool:
        return not self._cluster.namespaces and any(term.namespace_selector for term in terms)

    def _affinity_counters(self, terms: tuple[PodTerm, ...]) -> tuple[PodCounter, ...]:
        """The scheduler counts only pods that match all of the terms, so the terms differ in their keys alone."""
        selector = tuple(requirement for term in terms for requirement in term.selector)
        limited = [set(map(str, names)) for names in map(self._namespaces, terms) if None not in names]
        namespaces = tuple(sorted(set.intersection(*limited))) if limited else ()
        merged = (PodTerm(term.topology_key, selector, namespaces, None if limited else ()) for term in terms)
        return tuple(self._term_counter("required", term, self._index.all) for term in dict.fromkeys(merged))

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
