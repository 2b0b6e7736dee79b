"""A cluster in motion: which pod is where, and where the scheduler would put the next one."""

from __future__ import annotations

import random
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import TypeVar

from .._kubelet.admission import Managers
from .choosing import Chooser
from .nodesets import NodeSet, Tally, members, node_set
from .objects import Pod, PodRequests
from .pod_classes import PodClass, SpreadCounter
from .problem import FULLY_SCORED_NODES, PodInfo, Problem
from .rankings import Candidates, Rankings
from .scoring import ByValue, preference_scores

# The fewest and the most pods that a node's domain may hold already.
Limit = tuple[Tally, int, int]

Key = TypeVar("Key")
Value = TypeVar("Value")

_FEW_DOMAINS = 16


class Placement:
    def __init__(self, problem: Problem, chance: random.Random) -> None:
        self.problem = problem
        self.pods: Mapping[int, dict[Pod, PodInfo]] = _Copies(
            lambda node: {each.pod: each for each in problem.running[node]}
        )
        self._resources = problem.resources.copy()
        self._rankings = Rankings(self._resources.ranks, problem.up)
        self._candidates: dict[PodClass, Candidates] = {}
        self._managers = _Copies(partial(_running_kubelet, problem))
        self._tallies = _Copies(problem.tally)
        self._chooser = Chooser(self._resources, chance)
        self._full: set[tuple[PodRequests, Candidates]] = set()  # None of those nodes has that much left.

    @property
    def open(self) -> NodeSet:
        return self._rankings.open

    def add(self, pod_info: PodInfo, node: int) -> str | None:
        """Returns the kubelet's reason if it would reject the pod, which then holds all but exclusive CPUs."""
        self.pods[node][pod_info.pod] = pod_info
        self._account(pod_info.pod_class, node, 1)
        return _pin(self._managers[node], pod_info) if pod_info.pod.requests.needs else None

    def remove(self, pod_info: PodInfo, node: int) -> None:
        del self.pods[node][pod_info.pod]
        self._account(pod_info.pod_class, node, -1)
        if pod_info.pod.requests.needs and (managers := self._managers[node]):
            managers.remove(pod_info.pod)

    def reconfigure(self, node: int, changed: bool) -> None:
        self._resources.resize(node, self.problem.allocatable(node, changed))
        self._chooser.forget(node)
        self._managers[node] = _start_kubelet(self.problem, node, changed, self.pods[node].values())

    def close(self, nodes: Sequence[int]) -> None:
        self._rankings.close(nodes)

    def reopen(self, node: int) -> None:
        self._rankings.reopen(node)
        self._full.clear()

    def reset(self, open_nodes: NodeSet) -> None:
        """Needed after pods have left open nodes."""
        self._rankings.reset(open_nodes)
        self._full.clear()

    def choose(self, pod_class: PodClass, among: Sequence[int] | None = None) -> int | None:
        candidates = self._candidates.get(pod_class)
        if candidates is None:
            candidates = self._candidates[pod_class] = self._rankings.candidates(pod_class.eligible)
        open_count = self._rankings.open_count(candidates)
        if not open_count:
            return None
        limits = self._limits(pod_class) if pod_class.conflicts_with or pod_class.spreads or pod_class.affinity else []
        if among is None and self.problem.unscored and open_count > _FEW_DOMAINS and not _needs_few_nodes(limits):
            return self._emptiest(pod_class.requests, candidates, limits)
        nodes = pod_class.eligible & self.open if among is None else pod_class.eligible & self.open & node_set(among)
        for tally, fewest, most in limits:
            refused = sum(those for count, those in tally.by_count().items() if not fewest <= count <= most)
            nodes &= ~refused if fewest <= 0 <= most else tally.domains.all ^ refused
        nodes = self._chooser.sample(pod_class.requests, nodes)
        if not nodes & nodes - 1:
            return nodes.bit_length() - 1 if nodes else None
        preferences = pod_class.preferences
        preferred: ByValue = preference_scores(preferences, nodes, self._tallies) if preferences else {0: nodes}
        return self._chooser.best(pod_class.requests, preferred)

    def free(self, resource: str, node: int) -> int:
        return self._resources.free(resource, node)

    def has_capacity_for(self, requests: PodRequests) -> bool:
        """On any open node, whatever the pod's rules say."""
        return any(self._resources.has_capacity(requests, node) for node in members(self.open))

    def could_preempt(self, pod_info: PodInfo) -> bool:
        """Whether some node would take the pod once those of a lower priority had gone."""
        for node in members(pod_info.pod_class.eligible & self.open):
            victims = [each for each in self.pods[node].values() if each.pod.priority < pod_info.pod.priority]
            for victim in victims:
                self._account(victim.pod_class, node, -1)
            fits = self._passes_filters(pod_info.pod_class.requests, self._limits(pod_info.pod_class), node)
            for victim in victims:
                self._account(victim.pod_class, node, 1)
            if fits and victims:
                return True
        return False

    def _emptiest(self, requests: PodRequests, candidates: Candidates, limits: list[Limit]) -> int | None:
        # Whole zones are ruled out first: passing over their nodes one by one would take quadratic time.
        for tally, fewest, most in limits:
            domains, counts = tally.domains, tally.counts
            if len(domains.nodes) <= _FEW_DOMAINS:
                ruled_out = frozenset(each for each in domains.nodes if not fewest <= counts.get(each, 0) <= most)
                candidates = self._rankings.without(candidates, domains, ruled_out)
        if self._full and (requests, candidates) in self._full:
            return None
        chosen = self._rankings.emptiest(candidates, partial(self._passes_filters, requests, limits))
        if chosen is None and not any(
            self._resources.has_capacity(requests, node) for node in members(candidates.nodes & self.open)
        ):
            self._full.add((requests, candidates))
        return chosen

    def _passes_filters(self, requests: PodRequests, limits: list[Limit], node: int) -> bool:
        return self._resources.has_capacity(requests, node) and (not limits or _within(limits, node))

    def _limits(self, pod_class: PodClass) -> list[Limit]:
        tallies = self._tallies
        limits: list[Limit] = [(tallies[counter], 0, 0) for counter in pod_class.conflicts_with]
        # The first of some pods that require each other's company may go anywhere.
        if any(tallies[counter].counts or counter not in pod_class.counted_in for counter in pod_class.affinity):
            limits += [(tallies[counter], 1, sys.maxsize) for counter in pod_class.affinity]
        return limits + [self._spread_limit(pod_class, spread) for spread in pod_class.spreads]

    def _spread_limit(self, pod_class: PodClass, rule: SpreadCounter) -> Limit:
        tally, domains = self._tallies[rule.counter], rule.counter.domains
        in_play = len(domains.nodes)
        if rule.by_node:
            in_play = sum(1 for nodes in domains.nodes.values() if nodes & self.open)
            tally = Tally(domains, {})
            for name, count in self._tallies[rule.by_node].counts.items():
                node = self.problem.position[str(name)]
                if self._rankings.is_open[node]:
                    tally.add(node, count)
        fewest = min(tally.counts.values()) if len(tally.counts) >= in_play >= rule.spread.min_domains else 0
        return tally, 0, fewest + rule.spread.max_skew - (rule.counter in pod_class.counted_in)

    def _account(self, pod_class: PodClass, node: int, sign: int) -> None:
        self._resources.account(pod_class.requests, node, sign)
        self._chooser.forget(node)
        for counter in pod_class.counted_in:
            self._tallies[counter].add(node, sign)


class _Copies(dict[Key, Value]):
    """What a simulation changes, made from the problem at its first use. One wave leaves most of a cluster alone."""

    def __init__(self, make: Callable[[Key], Value]) -> None:
        self._make = make

    def __missing__(self, key: Key) -> Value:
        value = self[key] = self._make(key)
        return value


def _running_kubelet(problem: Problem, node: int) -> Managers | None:
    return _start_kubelet(problem, node, False, problem.running[node])


def _start_kubelet(problem: Problem, node: int, changed: bool, pods: Iterable[PodInfo]) -> Managers | None:
    kubelet = problem.static_kubelet(node, changed)
    managers = kubelet.start() if kubelet else None
    for pod_info in pods if managers else ():
        _pin(managers, pod_info)
    return managers


def _pin(managers: Managers | None, pod_info: PodInfo) -> str | None:
    needs = pod_info.pod.requests.needs
    return managers.admit(pod_info.pod, needs).reason if managers and needs else None


def _within(limits: list[Limit], node: int) -> bool:
    return all(fewest <= tally.counts.get(tally.domains.of_node[node], 0) <= most for tally, fewest, most in limits)


def _needs_few_nodes(limits: list[Limit]) -> bool:
    """Where pod affinity leaves only a few nodes, passing over all the others would take long."""
    return any(
        fewest and tally.domains.one_node_each and len(tally.counts) <= FULLY_SCORED_NODES
        for tally, fewest, __ in limits
    )
