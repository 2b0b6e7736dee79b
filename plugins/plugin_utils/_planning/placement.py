"""A cluster in motion: which pod is where, and where the scheduler would put the next one."""

from __future__ import annotations

import random
import sys
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import partial
from itertools import islice

from .._kubelet.admission import Managers
from .node_resources import NodeResources
from .nodesets import Domains, NodeSet, members
from .objects import Pod, PodRequests
from .pod_classes import PodClass, PodCounter, SpreadCounter
from .problem import FULLY_SCORED_NODES, PodInfo, Problem
from .rankings import Candidates, Rankings
from .scoring import preference_scores

# The fewest and the most pods that a node's domain may hold already.
Limit = tuple[Domains, Mapping[Hashable, int], int, int]

_FEW_DOMAINS = 16
# Image locality and other small scores are not known here, so near ties may go either way.
_SCORE_NOISE = 2


class Placement:
    def __init__(self, problem: Problem, chance: random.Random) -> None:
        self.problem = problem
        self.pods: list[dict[Pod, PodInfo]] = [{} for _ in problem.nodes]
        self._chance = chance
        nodes = range(len(problem.nodes))
        self._resources = NodeResources([problem.allocatable(node, changed=False) for node in nodes])
        self._rankings = Rankings(self._resources.ranks, problem.up)
        self._candidates: dict[PodClass, Candidates] = {}
        self._managers = [self._start_kubelet(node, changed=False) for node in nodes]
        self._counts: defaultdict[PodCounter, dict[Hashable, int]] = defaultdict(dict)
        self._full: set[tuple[PodRequests, Candidates]] = set()  # None of those nodes has that much left.
        for node in nodes:
            for pod_info in problem.running[node]:
                self.add(pod_info, node)

    @property
    def open(self) -> NodeSet:
        return self._rankings.open

    def add(self, pod_info: PodInfo, node: int) -> str | None:
        """Returns the kubelet's reason if it would reject the pod, which then holds all but exclusive CPUs."""
        self.pods[node][pod_info.pod] = pod_info
        self._account(pod_info.pod_class, node, 1)
        return self._pin(pod_info, node)

    def remove(self, pod_info: PodInfo, node: int) -> None:
        del self.pods[node][pod_info.pod]
        self._account(pod_info.pod_class, node, -1)
        if managers := self._managers[node]:
            managers.remove(pod_info.pod)

    def reconfigure(self, node: int, changed: bool) -> None:
        self._resources.resize(node, self.problem.allocatable(node, changed))
        self._managers[node] = self._start_kubelet(node, changed)
        for pod_info in self.pods[node].values():
            self._pin(pod_info, node)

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
        if among is None and pod_class.affinity:
            among = _few_nodes_with_company(limits)
        nodes: Iterable[int]
        if among is not None:
            nodes = (node for node in among if self._rankings.is_open[node] and pod_class.eligible >> node & 1)
        elif self.problem.unscored and open_count > _FEW_DOMAINS:
            return self._emptiest(pod_class.requests, candidates, limits)
        elif open_count > FULLY_SCORED_NODES:
            nodes = self._rankings.in_random_order(candidates, self._chance)
        else:
            nodes = members(pod_class.eligible & self.open)
        feasible = filter(partial(self._passes_filters, pod_class.requests, limits), nodes)
        return self._best(pod_class, list(islice(feasible, FULLY_SCORED_NODES)))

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

    def _best(self, pod_class: PodClass, nodes: list[int]) -> int | None:
        if len(nodes) < 2:
            return nodes[0] if nodes else None
        liked = (
            preference_scores(pod_class.preferences, nodes, self._counts) if pod_class.preferences else [0] * len(nodes)
        )
        scores = [
            score + bonus + _SCORE_NOISE * self._chance.random()
            for score, bonus in zip(self._resources.scores(pod_class.requests, nodes), liked, strict=True)
        ]
        return nodes[scores.index(max(scores))]

    def _emptiest(self, requests: PodRequests, candidates: Candidates, limits: list[Limit]) -> int | None:
        # Whole zones are ruled out first: passing over their nodes one by one would take quadratic time.
        for domains, counts, fewest, most in limits:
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
        limits: list[Limit] = [(counter.domains, self._counts[counter], 0, 0) for counter in pod_class.conflicts_with]
        # The first of some pods that require each other's company may go anywhere.
        if any(self._counts[counter] or counter not in pod_class.counted_in for counter in pod_class.affinity):
            limits += [(counter.domains, self._counts[counter], 1, sys.maxsize) for counter in pod_class.affinity]
        return limits + [self._spread_limit(pod_class, spread) for spread in pod_class.spreads]

    def _spread_limit(self, pod_class: PodClass, rule: SpreadCounter) -> Limit:
        domains = rule.counter.domains
        counts: Mapping[Hashable, int] = self._counts[rule.counter]
        in_play = len(domains.nodes)
        if rule.by_node:
            in_play = sum(1 for nodes in domains.nodes.values() if nodes & self.open)
            counts = on_open_nodes = Counter[Hashable]()
            for name, count in self._counts[rule.by_node].items():
                node = self.problem.position[str(name)]
                if self._rankings.is_open[node]:
                    on_open_nodes[domains.of_node[node]] += count
        fewest = min(counts.values()) if len(counts) >= in_play >= rule.spread.min_domains else 0
        return domains, counts, 0, fewest + rule.spread.max_skew - (rule.counter in pod_class.counted_in)

    def _account(self, pod_class: PodClass, node: int, sign: int) -> None:
        self._resources.account(pod_class.requests, node, sign)
        for counter in pod_class.counted_in:
            domain = counter.domains.of_node[node]
            if domain is not None:
                counts = self._counts[counter]
                counts[domain] = counts.get(domain, 0) + sign
                if not counts[domain]:
                    del counts[domain]

    def _start_kubelet(self, node: int, changed: bool) -> Managers | None:
        kubelet = self.problem.static_kubelet(node, changed)
        return kubelet.start() if kubelet else None

    def _pin(self, pod_info: PodInfo, node: int) -> str | None:
        managers, needs = self._managers[node], pod_info.pod.requests.needs
        return managers.admit(pod_info.pod, needs).reason if managers and needs else None


def _within(limits: list[Limit], node: int) -> bool:
    return all(fewest <= counts.get(domains.of_node[node], 0) <= most for domains, counts, fewest, most in limits)


def _few_nodes_with_company(limits: list[Limit]) -> list[int] | None:
    """Where pod affinity leaves only a few nodes, looking at all the others would take long."""
    for domains, counts, fewest, _ in limits:
        if fewest and domains.one_node_each and len(counts) <= FULLY_SCORED_NODES:
            return members(sum(domains.nodes[domain] for domain in counts))
    return None
