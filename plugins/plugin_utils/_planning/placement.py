"""A cluster in motion: which pod is where, and where the scheduler would put the next one."""

from __future__ import annotations

import heapq
import random
from array import array
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

from .nodesets import Domains, NodeSet, members
from .objects import Demand, Pod
from .pinning import ExclusivePool
from .problem import Problem, Workload
from .profiles import Profile, SpreadTally, Tally
from .scoring import assumed, preference_scores, resource_score

# The most pods that a node's domain may hold already.
Limit = tuple[Domains, Mapping[Hashable, int], int]

_FEW_DOMAINS = 16
# Image locality and other small scores are not known here, so near ties may go either way.
_SCORE_NOISE = 2


@dataclass
class _Ranking:
    """A set of nodes, emptiest first. An entry may be too hopeful, and is corrected when it comes to the top."""

    heap: list[tuple[float, int]]
    seen_reopened: int


class Placement:
    def __init__(self, problem: Problem, chance: random.Random) -> None:
        self.problem = problem
        self.open: NodeSet = problem.up
        self.pods: list[dict[Pod, Workload]] = [{} for _ in problem.nodes]
        self._chance = chance
        nodes = range(len(problem.nodes))
        self._allocatable = [problem.allocatable(node, changed=False) for node in nodes]
        self._free = [dict(amounts) for amounts in self._allocatable]
        self._load = [[0, 0] for _ in nodes]
        # Rankings read this for nodes all over a large cluster, so it is kept flat and ready.
        self._fullness = array("d", [0.0] * len(nodes))
        self._pools = [self._pool(node, changed=False) for node in nodes]
        self._pinned: dict[Pod, list[int]] = {}
        self._counts: defaultdict[Tally, dict[Hashable, int]] = defaultdict(dict)
        self._rankings: dict[NodeSet, _Ranking] = {}
        self._reopened: list[int] = []
        self._full: set[tuple[Demand, NodeSet]] = set()  # No node of the set has room for that demand.
        for node in nodes:
            for workload in problem.running[node]:
                self.add(workload, node)

    def add(self, workload: Workload, node: int) -> str | None:
        """Returns the kubelet's reason if it would reject the pod, which then holds all but exclusive CPUs."""
        self.pods[node][workload.pod] = workload
        self._account(workload.profile, node, 1)
        return self._pin(workload, node)

    def remove(self, workload: Workload, node: int) -> None:
        del self.pods[node][workload.pod]
        self._account(workload.profile, node, -1)
        pool = self._pools[node]
        if pool and workload.pod in self._pinned:
            pool.give_back(self._pinned.pop(workload.pod))

    def convert(self, node: int, changed: bool) -> None:
        amounts, free = self.problem.allocatable(node, changed), self._free[node]
        for resource, amount in amounts.items():
            free[resource] = free.get(resource, 0) + amount - self._allocatable[node].get(resource, 0)
        self._allocatable[node] = amounts
        self._update_fullness(node)
        self._pools[node] = self._pool(node, changed)
        for workload in self.pods[node].values():
            self._pinned.pop(workload.pod, None)
            self._pin(workload, node)

    def reopen(self, node: int) -> None:
        self.open |= 1 << node
        self._reopened.append(node)
        self._full.clear()

    def forget_rankings(self) -> None:
        """Needed after pods have left open nodes, which rankings do not notice."""
        self._rankings.clear()
        self._full.clear()

    def choose(self, profile: Profile, among: Sequence[int] | None = None) -> int | None:
        usable = profile.eligible & self.open
        if not usable:
            return None
        limits = self._limits(profile) if profile.avoids or profile.spreads else []
        if among is not None:
            return self._best(profile, [node for node in among if usable >> node & 1], limits)
        if self.problem.fully_scored or usable.bit_count() <= _FEW_DOMAINS:
            return self._best(profile, members(usable), limits)
        return self._emptiest(profile, limits)

    def could_preempt(self, workload: Workload) -> bool:
        """Whether some node would take the pod once those of a lower priority had gone."""
        for node in members(workload.profile.eligible & self.open):
            victims = [each for each in self.pods[node].values() if each.pod.priority < workload.pod.priority]
            for victim in victims:
                self._account(victim.profile, node, -1)
            fits = self._has_room(workload.profile, node) and _within(self._limits(workload.profile), node)
            for victim in victims:
                self._account(victim.profile, node, 1)
            if fits and victims:
                return True
        return False

    def _best(self, profile: Profile, nodes: list[int], limits: list[Limit]) -> int | None:
        nodes = [node for node in nodes if self._has_room(profile, node) and (not limits or _within(limits, node))]
        if len(nodes) < 2:
            return nodes[0] if nodes else None
        liked = preference_scores(profile.preferences, nodes, self._counts) if profile.preferences else [0] * len(nodes)
        scores = [
            resource_score(profile.demand, self._allocatable[node], self._free[node], self._load[node])
            + bonus
            + _SCORE_NOISE * self._chance.random()
            for node, bonus in zip(nodes, liked, strict=True)
        ]
        return nodes[scores.index(max(scores))]

    def _emptiest(self, profile: Profile, limits: list[Limit]) -> int | None:
        # Whole zones are ruled out first: passing over their nodes one by one would take quadratic time.
        nodes = profile.eligible
        for domains, counts, most in limits:
            if len(domains.nodes) <= _FEW_DOMAINS:
                for domain, count in counts.items():
                    if count > most:
                        nodes &= ~domains.nodes[domain]
        if self._full and (profile.demand, nodes) in self._full:
            return None
        heap = self._ranking(nodes)
        passed, chosen = [], None
        while heap and chosen is None:
            ranked, node = heap[0]
            if (fullness := self._fullness[node]) > ranked:
                heapq.heapreplace(heap, (fullness, node))
            elif not self.open >> node & 1:
                heapq.heappop(heap)
            elif self._has_room(profile, node) and (not limits or _within(limits, node)):
                chosen = node
            else:
                passed.append(heapq.heappop(heap))
        for entry in passed:
            heapq.heappush(heap, entry)
        if chosen is None and not any(self._has_room(profile, node) for _, node in passed):
            self._full.add((profile.demand, nodes))
        return chosen

    def _ranking(self, nodes: NodeSet) -> list[tuple[float, int]]:
        ranking = self._rankings.get(nodes)
        if ranking is None:
            heap = sorted((self._fullness[node], node) for node in members(nodes & self.open))
            ranking = self._rankings[nodes] = _Ranking(heap, len(self._reopened))
        elif ranking.seen_reopened < len(self._reopened):
            for node in self._reopened[ranking.seen_reopened :]:
                if nodes >> node & 1:
                    heapq.heappush(ranking.heap, (self._fullness[node], node))
            ranking.seen_reopened = len(self._reopened)
        return ranking.heap

    def _update_fullness(self, node: int) -> None:
        amounts, (cpu, memory) = self._allocatable[node], self._load[node]
        self._fullness[node] = cpu / (amounts.get("cpu") or 1) + memory / (amounts.get("memory") or 1)

    def _has_room(self, profile: Profile, node: int) -> bool:
        free = self._free[node]
        for resource, amount in profile.demand.amounts:  # noqa: SIM110 (the hottest loop; all() is twice as slow)
            if free.get(resource, 0) < amount:
                return False
        return True

    def _limits(self, profile: Profile) -> list[Limit]:
        limits: list[Limit] = [(tally.domains, self._counts[tally], 0) for tally in profile.avoids]
        return limits + [self._spread_limit(profile, spread) for spread in profile.spreads]

    def _spread_limit(self, profile: Profile, rule: SpreadTally) -> Limit:
        domains = rule.tally.domains
        counts: Mapping[Hashable, int] = self._counts[rule.tally]
        in_play = len(domains.nodes)
        if rule.by_node:
            in_play = sum(1 for nodes in domains.nodes.values() if nodes & self.open)
            counts = on_open_nodes = Counter[Hashable]()
            for name, count in self._counts[rule.by_node].items():
                node = self.problem.position[str(name)]
                if self.open >> node & 1:
                    on_open_nodes[domains.of_node[node]] += count
        fewest = min(counts.values()) if len(counts) >= in_play >= rule.spread.min_domains else 0
        return domains, counts, fewest + rule.spread.max_skew - (rule.tally in profile.counted_in)

    def _account(self, profile: Profile, node: int, sign: int) -> None:
        free, load = self._free[node], self._load[node]
        for resource, amount in profile.demand.amounts:
            free[resource] = free.get(resource, 0) - sign * amount
        cpu, memory = assumed(profile.demand)
        load[0] += sign * cpu
        load[1] += sign * memory
        self._update_fullness(node)
        for tally in profile.counted_in:
            domain = tally.domains.of_node[node]
            if domain is not None:
                counts = self._counts[tally]
                counts[domain] = counts.get(domain, 0) + sign
                if not counts[domain]:
                    del counts[domain]

    def _pool(self, node: int, changed: bool) -> ExclusivePool | None:
        pinning = self.problem.pinning(node, changed)
        return ExclusivePool(pinning) if pinning else None

    def _pin(self, workload: Workload, node: int) -> str | None:
        pool = self._pools[node]
        if pool is None or not workload.pod.demand.exclusive_total:
            return None
        taken = pool.take(workload.pod.demand)
        if isinstance(taken, str):
            return taken
        self._pinned[workload.pod] = taken
        return None


def _within(limits: list[Limit], node: int) -> bool:
    return all(counts.get(domains.of_node[node], 0) <= most for domains, counts, most in limits)
