"""Plays waves as the rollout runs them: cordon, evict as budgets allow, change, uncordon, wait for the pods."""

from __future__ import annotations

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from .placement import Placement
from .pod_classes import PodClass
from .pods import SCHEDULING_GATES
from .problem import PodInfo, Problem


class Displaced(NamedTuple):
    pod_info: PodInfo
    origin: int


class Rejection(NamedTuple):
    pod_info: PodInfo
    node: int
    reason: str


@dataclass
class Outcome:
    """Of one wave."""

    moved: int = 0
    waited: list[Displaced] = field(default_factory=list)  # Had no place while the wave was out.
    preempting: list[Displaced] = field(default_factory=list)  # Those of them that might push out another pod.
    blocked: list[Displaced] = field(default_factory=list)  # A budget refused their eviction for good.
    unschedulable: list[Displaced] = field(default_factory=list)  # Had no place when the wave was back.
    rejected: list[Rejection] = field(default_factory=list)  # Sent to a kubelet that turns them away.
    short_of_capacity: bool = False  # A pod found every open node too full, and not merely ruled out.

    @property
    def failed(self) -> bool:
        return bool(self.blocked or self.unschedulable or self.rejected or self.preempting)

    @property
    def failed_classes(self) -> set[PodClass]:
        displaced = self.blocked + self.unschedulable + self.preempting
        return {each.pod_info.pod_class for each in displaced} | {each.pod_info.pod_class for each in self.rejected}

    @property
    def avoidably_pending(self) -> list[Displaced]:
        """A pod that can use one node only has to wait for it in a wave of any width. These need not."""
        return [each for each in self.waited if each.pod_info.pod_class.eligible.bit_count() > 1]


class Simulation:
    """One of the ways in which a rollout can go. The order of evictions and close scores depend on the seed."""

    def __init__(self, problem: Problem, seed: int) -> None:
        self.problem = problem
        self._chance = random.Random(seed)
        self._placement = Placement(problem, self._chance)
        self._healthy = [pdb.healthy for pdb in problem.pdbs]
        self._moves: list[tuple[PodInfo, int, bool]] = []
        self._pending: dict[PodClass, list[PodInfo]] = {}
        for pod_info in sorted(problem.pending, key=lambda each: (-each.pod.priority, each.pod.created)):
            if pod_info.pod.rules.default_scheduler and SCHEDULING_GATES not in pod_info.pod_class.unmodelled:
                self._pending.setdefault(pod_info.pod_class, []).append(pod_info)
        self._place_pending(None)
        self._before = (self._placement.open, self._healthy, self._pending)

    def play(self, wave: Sequence[int]) -> Outcome:
        placement, outcome = self._placement, Outcome()
        self._moves = []
        self._before = (placement.open, self._healthy, self._pending)
        self._healthy = list(self._healthy)

        placement.close(wave)
        self._drain(wave, outcome)
        outcome.preempting = self._able_to_preempt(outcome.waited)
        waiting = {each.pod_info.pod.requests for each in outcome.waited}
        outcome.short_of_capacity = not all(map(placement.has_capacity_for, waiting))
        for node in wave:
            placement.reconfigure(node, changed=True)
            if self.problem.is_uncordoned_after(node):
                placement.reopen(node)
        self._place_pending(wave)  # Those pods have been in the queue for longer.
        outcome.unschedulable = self._schedule(outcome.waited, outcome)
        if set_aside := self.problem.set_aside:
            outcome.rejected = [each for each in outcome.rejected if each.pod_info.pod_class not in set_aside]
            for pods in (outcome.waited, outcome.preempting, outcome.unschedulable):
                pods[:] = [each for each in pods if each.pod_info.pod_class not in set_aside]
        return outcome

    def undo(self, wave: Sequence[int]) -> None:
        """Undoes the last `play`."""
        placement = self._placement
        for pod_info, node, arrived in reversed(self._moves):
            if arrived:
                placement.remove(pod_info, node)
            else:
                placement.add(pod_info, node)
        for node in wave:
            placement.reconfigure(node, changed=False)
        open_nodes, self._healthy, self._pending = self._before
        placement.reset(open_nodes)

    def _in_eviction_order(self, wave: Sequence[int]) -> list[Displaced]:
        leaving = [
            Displaced(pod_info, node)
            for node in wave
            for pod_info in self._placement.pods[node].values()
            if pod_info.pod.on_drain != "stays"
        ]
        if not self.problem.unscored:
            self._chance.shuffle(leaving)
            return leaving
        # An unscored simulation is played once, so in the hardest order for a greedy scheduler: the largest last.
        # Replicas go together, while what they share is in the CPU's cache.
        replicas: defaultdict[PodClass, list[Displaced]] = defaultdict(list)
        for displaced in leaving:
            replicas[displaced.pod_info.pod_class].append(displaced)
        return [
            each for pod_class in sorted(replicas, key=lambda each: each.requests.cpu) for each in replicas[pod_class]
        ]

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
            replacements = [each for each in evicted if each.pod_info.pod.on_drain == "moves"]
            outcome.moved += len(replacements)
            # Nothing frees capacity during a drain, but a pod that leaves can lift a rule.
            for_capacity = [each for each in outcome.waited if not _depends_on_others(each.pod_info.pod_class)]
            for_rules = [each for each in outcome.waited if _depends_on_others(each.pod_info.pod_class)]
            outcome.waited = for_capacity + self._schedule(for_rules + replacements, outcome)
            remaining = refused
        outcome.blocked = remaining

    def _evict(self, displaced: Displaced) -> bool:
        pod, pod_class = displaced.pod_info
        for budget in pod_class.budgets:
            pdb, healthy = self.problem.pdbs[budget], self._healthy[budget]
            if pdb.doubt or pod_class in self.problem.set_aside:
                continue
            if _turns_ready(displaced.pod_info) and healthy <= pdb.needed:
                return False
            if pod.state == "unready" and healthy < pdb.needed and not pdb.budget.always_evicts_unready:
                return False
        if _turns_ready(displaced.pod_info):
            for budget in pod_class.budgets:
                self._healthy[budget] -= 1
        self._placement.remove(*displaced)
        self._moves.append((displaced.pod_info, displaced.origin, False))
        return True

    def _schedule(self, queue: list[Displaced], outcome: Outcome) -> list[Displaced]:
        """Places what can be placed and returns the rest. One pod's arrival can satisfy the rule of another."""
        while True:
            left, unplaced = [], set()
            for displaced in queue:
                pod_class = displaced.pod_info.pod_class
                node = None if pod_class in unplaced else self._placement.choose(pod_class)
                if node is None:
                    unplaced.add(pod_class)
                    left.append(displaced)
                elif reason := self._bind(displaced.pod_info, node):
                    outcome.rejected.append(Rejection(displaced.pod_info, node, reason))
            if len(left) == len(queue) or not any(each.spreads or each.affinity for each in unplaced):
                return left
            queue = left

    def _place_pending(self, among: Sequence[int] | None) -> None:
        """Pods that were Pending from the start need no place, but they take one when they can."""
        still_pending = {}
        for pod_class, queue in self._pending.items():
            placed = 0
            while placed < len(queue) and (node := self._placement.choose(pod_class, among)) is not None:
                self._bind(queue[placed], node)
                placed += 1
            if placed < len(queue):
                still_pending[pod_class] = queue[placed:] if placed else queue
        self._pending = still_pending

    def _bind(self, pod_info: PodInfo, node: int) -> str | None:
        self._moves.append((pod_info, node, True))
        if _turns_ready(pod_info):
            for budget in pod_info.pod_class.budgets:
                self._healthy[budget] += 1
        return self._placement.add(pod_info, node)

    def _able_to_preempt(self, waited: list[Displaced]) -> list[Displaced]:
        urgent = [
            each
            for each in waited
            if each.pod_info.pod.preempts and each.pod_info.pod.priority > self.problem.lowest_priority
        ]
        one_of_each = {each.pod_info.pod_class: each.pod_info for each in urgent}
        able = {pod_class for pod_class, pod_info in one_of_each.items() if self._placement.could_preempt(pod_info)}
        return [each for each in urgent if each.pod_info.pod_class in able]


def _depends_on_others(pod_class: PodClass) -> bool:
    return bool(pod_class.conflicts_with or pod_class.spreads or pod_class.affinity)


def _turns_ready(pod_info: PodInfo) -> bool:
    """A pod that has a node and is not Ready there is taken to fail on the next one too."""
    return pod_info.pod.state == "ready" or pod_info.pod.node is None
