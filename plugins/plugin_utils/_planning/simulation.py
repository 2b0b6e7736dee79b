"""Plays waves as the rollout runs them: cordon, evict as budgets allow, change, uncordon, wait for the pods."""

from __future__ import annotations

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from .placement import Placement
from .problem import Problem, Workload
from .profiles import Profile


class Displaced(NamedTuple):
    workload: Workload
    origin: int


class Rejection(NamedTuple):
    workload: Workload
    node: int
    reason: str


@dataclass
class Outcome:
    """Of one wave."""

    moved: int = 0
    waited: list[Displaced] = field(default_factory=list)  # Had no place while the wave was out.
    preempting: list[Displaced] = field(default_factory=list)  # Those of them that might push out another pod.
    blocked: list[Displaced] = field(default_factory=list)  # A budget refused their eviction for good.
    stranded: list[Displaced] = field(default_factory=list)  # Had no place when the wave was back.
    rejected: list[Rejection] = field(default_factory=list)  # Sent to a kubelet that turns them away.

    @property
    def failed(self) -> bool:
        return bool(self.blocked or self.stranded or self.rejected or self.preempting)

    @property
    def crowded_out(self) -> list[Displaced]:
        """A pod that can use one node only has to wait for it in a wave of any width. These need not."""
        return [each for each in self.waited if each.workload.profile.eligible.bit_count() > 1]


class Simulation:
    """One of the ways in which a rollout can go. The order of evictions and close scores depend on the seed."""

    def __init__(self, problem: Problem, seed: int) -> None:
        self.problem = problem
        self._chance = random.Random(seed)
        self._placement = Placement(problem, self._chance)
        self._healthy = [guard.healthy for guard in problem.guards]
        self._moves: list[tuple[Workload, int, bool]] = []
        self._backlog: dict[Profile, list[Workload]] = {}
        for workload in sorted(problem.pending, key=lambda each: (-each.pod.priority, each.pod.created)):
            if workload.pod.rules.default_scheduler and "scheduling gates" not in workload.profile.unmodelled:
                self._backlog.setdefault(workload.profile, []).append(workload)
        self._place_backlog(None)
        self._before = (self._placement.open, self._healthy, self._backlog)

    def play(self, wave: Sequence[int]) -> Outcome:
        placement, outcome = self._placement, Outcome()
        self._moves = []
        self._before = (placement.open, self._healthy, self._backlog)
        self._healthy = list(self._healthy)

        placement.close(wave)
        self._drain(wave, outcome)
        outcome.preempting = self._able_to_preempt(outcome.waited)
        for node in wave:
            placement.convert(node, changed=True)
            if self.problem.comes_back(node):
                placement.reopen(node)
        self._place_backlog(wave)  # Those pods have been in the queue for longer.
        outcome.stranded = self._settle(outcome.waited, outcome)
        return outcome

    def take_back(self, wave: Sequence[int]) -> None:
        """Undoes the last `play`."""
        placement = self._placement
        for workload, node, arrived in reversed(self._moves):
            if arrived:
                placement.remove(workload, node)
            else:
                placement.add(workload, node)
        for node in wave:
            placement.convert(node, changed=False)
        open_nodes, self._healthy, self._backlog = self._before
        placement.reset(open_nodes)

    def _in_eviction_order(self, wave: Sequence[int]) -> list[Displaced]:
        leaving = [
            Displaced(workload, node)
            for node in wave
            for workload in self._placement.pods[node].values()
            if workload.pod.on_drain != "stays"
        ]
        if not self.problem.rough:
            self._chance.shuffle(leaving)
            return leaving
        # A rough simulation is played once, so in the order that is hardest on a greedy scheduler: the largest last.
        # Replicas go together, while what they share is in the CPU's cache.
        replicas: defaultdict[Profile, list[Displaced]] = defaultdict(list)
        for displaced in leaving:
            replicas[displaced.workload.profile].append(displaced)
        return [each for profile in sorted(replicas, key=lambda each: each.demand.cpu) for each in replicas[profile]]

    def _drain(self, wave: Sequence[int], outcome: Outcome) -> None:
        remaining = self._in_eviction_order(wave)
        # Each round evicts all that the budgets allow; the replacements that find a place are Ready for the next.
        while remaining:
            evicted: list[Displaced] = []
            refused: list[Displaced] = []
            for displaced in remaining:
                (evicted if self._evict(displaced) else refused).append(displaced)
            if not evicted:
                break
            replacements = [each for each in evicted if each.workload.pod.on_drain == "moves"]
            outcome.moved += len(replacements)
            # Nothing frees room during a drain, but a pod that leaves can lift a rule.
            for_room = [each for each in outcome.waited if not _depends_on_others(each.workload.profile)]
            for_rules = [each for each in outcome.waited if _depends_on_others(each.workload.profile)]
            outcome.waited = for_room + self._settle(for_rules + replacements, outcome)
            remaining = refused
        outcome.blocked = remaining

    def _evict(self, displaced: Displaced) -> bool:
        pod, profile = displaced.workload
        for budget in profile.budgets:
            guard, healthy = self.problem.guards[budget], self._healthy[budget]
            if _turns_ready(displaced.workload) and healthy <= guard.needed:
                return False
            if pod.state == "unready" and healthy < guard.needed and not guard.budget.always_evicts_unready:
                return False
        if _turns_ready(displaced.workload):
            for budget in profile.budgets:
                self._healthy[budget] -= 1
        self._placement.remove(*displaced)
        self._moves.append((displaced.workload, displaced.origin, False))
        return True

    def _settle(self, queue: list[Displaced], outcome: Outcome) -> list[Displaced]:
        """Places what can be placed and returns the rest. One pod's arrival can even out a spread for another."""
        while True:
            left, hopeless = [], set()
            for displaced in queue:
                profile = displaced.workload.profile
                node = None if profile in hopeless else self._placement.choose(profile)
                if node is None:
                    hopeless.add(profile)
                    left.append(displaced)
                elif reason := self._arrive(displaced.workload, node):
                    outcome.rejected.append(Rejection(displaced.workload, node, reason))
            if len(left) == len(queue) or not any(profile.spreads for profile in hopeless):
                return left
            queue = left

    def _place_backlog(self, among: Sequence[int] | None) -> None:
        """Pods that were Pending from the start need no place, but they take one when they can."""
        backlog = {}
        for profile, queue in self._backlog.items():
            placed = 0
            while placed < len(queue) and (node := self._placement.choose(profile, among)) is not None:
                self._arrive(queue[placed], node)
                placed += 1
            if placed < len(queue):
                backlog[profile] = queue[placed:] if placed else queue
        self._backlog = backlog

    def _arrive(self, workload: Workload, node: int) -> str | None:
        self._moves.append((workload, node, True))
        if _turns_ready(workload):
            for budget in workload.profile.budgets:
                self._healthy[budget] += 1
        return self._placement.add(workload, node)

    def _able_to_preempt(self, waited: list[Displaced]) -> list[Displaced]:
        urgent = [
            each
            for each in waited
            if each.workload.pod.preempts and each.workload.pod.priority > self.problem.lowest_priority
        ]
        one_of_each = {each.workload.profile: each.workload for each in urgent}
        able = {profile for profile, workload in one_of_each.items() if self._placement.could_preempt(workload)}
        return [each for each in urgent if each.workload.profile in able]


def _depends_on_others(profile: Profile) -> bool:
    return bool(profile.avoids or profile.spreads)


def _turns_ready(workload: Workload) -> bool:
    """A pod that has a node and is not Ready there is taken to fail on the next one too."""
    return workload.pod.state == "ready" or workload.pod.node is None
