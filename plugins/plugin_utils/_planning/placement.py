"""A cluster in motion: which pod is where, and where the scheduler would put the next one."""

from __future__ import annotations

import random
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import partial
from itertools import islice

from .ledger import Ledger
from .nodesets import Domains, NodeSet, members
from .objects import Demand, Pod
from .pinning import ExclusivePool
from .problem import FULLY_SCORED_NODES, Problem, Workload
from .profiles import Profile, SpreadTally, Tally
from .rankings import Candidates, Rankings
from .scoring import preference_scores

# The most pods that a node's domain may hold already.
Limit = tuple[Domains, Mapping[Hashable, int], int]

_FEW_DOMAINS = 16
# Image locality and other small scores are not known here, so near ties may go either way.
_SCORE_NOISE = 2


class Placement:
    def __init__(self, problem: Problem, chance: random.Random) -> None:
        self.problem = problem
        self.pods: list[dict[Pod, Workload]] = [{} for _ in problem.nodes]
        self._chance = chance
        nodes = range(len(problem.nodes))
        self._ledger = Ledger([problem.allocatable(node, changed=False) for node in nodes])
        self._rankings = Rankings(self._ledger.ranks, problem.up)
        self._candidates: dict[Profile, Candidates] = {}
        self._pools = [self._pool(node, changed=False) for node in nodes]
        self._pinned: dict[Pod, list[int]] = {}
        self._counts: defaultdict[Tally, dict[Hashable, int]] = defaultdict(dict)
        self._full: set[tuple[Demand, Candidates]] = set()  # None of those nodes has room for that demand.
        for node in nodes:
            for workload in problem.running[node]:
                self.add(workload, node)

    @property
    def open(self) -> NodeSet:
        return self._rankings.open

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
        self._ledger.resize(node, self.problem.allocatable(node, changed))
        self._pools[node] = self._pool(node, changed)
        for workload in self.pods[node].values():
            self._pinned.pop(workload.pod, None)
            self._pin(workload, node)

    def close(self, nodes: Sequence[int]) -> None:
        self._rankings.close(nodes)

    def reopen(self, node: int) -> None:
        self._rankings.reopen(node)
        self._full.clear()

    def reset(self, open_nodes: NodeSet) -> None:
        """Needed after pods have left open nodes."""
        self._rankings.reset(open_nodes)
        self._full.clear()

    def choose(self, profile: Profile, among: Sequence[int] | None = None) -> int | None:
        candidates = self._candidates.get(profile)
        if candidates is None:
            candidates = self._candidates[profile] = self._rankings.candidates(profile.eligible)
        open_count = self._rankings.open_count(candidates)
        if not open_count:
            return None
        limits = self._limits(profile) if profile.avoids or profile.spreads else []
        nodes: Iterable[int]
        if among is not None:
            nodes = (node for node in among if self._rankings.is_open[node] and profile.eligible >> node & 1)
        elif self.problem.rough and open_count > _FEW_DOMAINS:
            return self._emptiest(profile.demand, candidates, limits)
        elif open_count > FULLY_SCORED_NODES:
            nodes = self._rankings.in_random_order(candidates, self._chance)
        else:
            nodes = members(profile.eligible & self.open)
        takers = filter(partial(self._takes, profile.demand, limits), nodes)
        return self._best(profile, list(islice(takers, FULLY_SCORED_NODES)))

    def could_preempt(self, workload: Workload) -> bool:
        """Whether some node would take the pod once those of a lower priority had gone."""
        for node in members(workload.profile.eligible & self.open):
            victims = [each for each in self.pods[node].values() if each.pod.priority < workload.pod.priority]
            for victim in victims:
                self._account(victim.profile, node, -1)
            fits = self._takes(workload.profile.demand, self._limits(workload.profile), node)
            for victim in victims:
                self._account(victim.profile, node, 1)
            if fits and victims:
                return True
        return False

    def _best(self, profile: Profile, nodes: list[int]) -> int | None:
        if len(nodes) < 2:
            return nodes[0] if nodes else None
        liked = preference_scores(profile.preferences, nodes, self._counts) if profile.preferences else [0] * len(nodes)
        scores = [
            self._ledger.score(profile.demand, node) + bonus + _SCORE_NOISE * self._chance.random()
            for node, bonus in zip(nodes, liked, strict=True)
        ]
        return nodes[scores.index(max(scores))]

    def _emptiest(self, demand: Demand, candidates: Candidates, limits: list[Limit]) -> int | None:
        # Whole zones are ruled out first: passing over their nodes one by one would take quadratic time.
        for domains, counts, most in limits:
            if len(domains.nodes) <= _FEW_DOMAINS:
                crowded = frozenset(domain for domain, count in counts.items() if count > most)
                candidates = self._rankings.without(candidates, domains, crowded)
        if self._full and (demand, candidates) in self._full:
            return None
        chosen = self._rankings.emptiest(candidates, partial(self._takes, demand, limits))
        if chosen is None and not any(
            self._ledger.has_room(demand, node) for node in members(candidates.nodes & self.open)
        ):
            self._full.add((demand, candidates))
        return chosen

    def _takes(self, demand: Demand, limits: list[Limit], node: int) -> bool:
        return self._ledger.has_room(demand, node) and (not limits or _within(limits, node))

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
                if self._rankings.is_open[node]:
                    on_open_nodes[domains.of_node[node]] += count
        fewest = min(counts.values()) if len(counts) >= in_play >= rule.spread.min_domains else 0
        return domains, counts, fewest + rule.spread.max_skew - (rule.tally in profile.counted_in)

    def _account(self, profile: Profile, node: int, sign: int) -> None:
        self._ledger.book(profile.demand, node, sign)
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
