"""Looks for waves that get through the simulations."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterator, Sequence

from .._common.errors import present
from .._common.findings import Finding
from .findings import (
    SMALL_RISK,
    Trials,
    affordable_simulations,
    doubt,
    no_place,
    proven_failure,
    proven_failure_of_order,
    try_repeatedly,
)
from .objects import Rules
from .pod_classes import PodClass
from .problem import Problem
from .proofs import prove_no_place
from .waves import SimulatedWaves, Width, build_waves, groups_in_order, halved

_RANDOM_ORDERS = 400
_MOST_HALVINGS = 3
_MOST_SET_ASIDE = 3  # Rounds, each for the pods that failed in the one before.
_MOST_PODS_SCORED = 30_000  # Each is scored on 100 nodes, in up to about twenty simulations.


def worth_scoring(problem: Problem, width: Width, tight: bool) -> bool:
    """The scheduler puts preferences and spreading before capacity, so an unscored simulation can be too hopeful."""
    if not (problem.unscored and problem.drains) or problem.target_pods > _MOST_PODS_SCORED:
        return False
    if tight:
        return True
    tenth = len(problem.nodes) // 10
    kinds = {each.pod_class: each.pod.rules for each in problem.leaving}
    if any(kind.eligible.bit_count() < tenth or _is_drawn_somewhere(rules) for kind, rules in kinds.items()):
        return True
    # Narrow waves get through an unscored simulation even when little capacity is left.
    return width.most < tenth and _build(problem, width._replace(unavailable=tenth + len(width.down), most=tenth)).tight


def _is_drawn_somewhere(rules: Rules) -> bool:
    return bool(rules.preferred_nodes or rules.affinity) or any(weight > 0 for weight, __ in rules.preferred_pods)


def _build(problem: Problem, width: Width, order: Sequence[int] | None = None, simulate: bool = True) -> SimulatedWaves:
    changes = {problem.name(node): change for node, change in problem.changes.items()}
    nodes = [problem.nodes[node] for node in order or sorted(problem.changes)]
    # A place for every pod matters more than its pinning, so another order need not keep to the turns.
    groups = groups_in_order(nodes, changes, problem.options.ordered, {} if order else problem.turns)
    return build_waves(problem, groups, width, simulate)


def search(problem: Problem, width: Width, refused: bool) -> tuple[SimulatedWaves, list[Finding]]:
    """Wide waves; failing that waves of one, a proof, other orders; and only then doubt."""
    one = width._replace(most=1)
    if problem.drains and not problem.fully_scored and prove_no_place(problem, problem.changes, totals_only=True):
        # Simulating a large cluster that is too full takes much longer than proving that it is.
        unplayed = _build(problem, one, simulate=False)
        if proven := no_place(problem, unplayed.waves, [], numbered=True):
            return unplayed, [proven]
    # A platform that picks the order also fills its waves, so their width has to be judged as it is.
    if width.most > 1 and (not refused or not problem.options.ordered):
        wide, trials = _wide(problem, width)
        if trials.failure is None and not refused:
            return wide, []
        if trials.failure and not problem.options.ordered:
            single = _build(problem, one)
            proven = proven_failure(problem, single.waves, trials.failure, numbered=True)
            return single, [proven or doubt(problem, trials, numbered=True)]

    single = _build(problem, one)
    single.narrowed = width.most > 1 and not refused
    trials = try_repeatedly(problem, single)
    if trials.failure is None:
        return single, []
    if proven := proven_failure(problem, single.waves, trials.failure, numbered=True):
        return single, [proven]
    if refused:
        return single, []

    best, best_trials, played = single, trials, 0
    for order in _other_orders(problem):
        other = _build(problem, one, order)
        other.narrowed = single.narrowed
        other_trials = try_repeatedly(problem, other)
        if other_trials.failure is None:
            return other, []
        if _failure_rate(other_trials) < _failure_rate(best_trials):
            best, best_trials = other, other_trials
        played += other_trials.played
        if played > affordable_simulations(problem):
            break
    if best_trials.mostly_good:
        return best, [doubt(problem, best_trials, numbered=True, code=SMALL_RISK)]
    failure = present(best_trials.failure)
    proven = proven_failure_of_order(problem, failure, numbered=True) if problem.options.ordered else None
    if not proven and width.most > 1 and problem.options.ordered:

        def wide_around(rest: Problem, doubtful: frozenset[int]) -> tuple[SimulatedWaves, Trials]:
            return _wide(rest, width._replace(doubtful=width.doubtful | doubtful))

        if confined := confine_failure(problem, trials, wide_around):
            return confined[0], [doubt(problem, trials, numbered=True, replanned=True)]
    return best, [proven or doubt(problem, best_trials, numbered=True)]


def confine_failure(
    problem: Problem, trials: Trials, simulate: Callable[[Problem, frozenset[int]], tuple[SimulatedWaves, Trials]]
) -> tuple[SimulatedWaves, frozenset[int]] | None:
    """If only the rules of a few pods are in the way: waves that work for all others, and the nodes of those few."""
    set_aside: frozenset[PodClass] = frozenset()
    for __ in range(_MOST_SET_ASIDE):
        outcome = present(trials.failure).outcomes[-1]
        if outcome.short_of_capacity:
            return None
        set_aside |= outcome.failed_classes
        nodes = frozenset(
            node for node in problem.changes if any(each.pod_class in set_aside for each in problem.evicted(node))
        )
        run, trials = simulate(problem.setting_aside(set_aside), nodes)
        if trials.failure is None:
            return run, nodes
    return None


def _wide(problem: Problem, width: Width) -> tuple[SimulatedWaves, Trials]:
    """One simulation makes the waves just wide enough for itself. The others show which of them have no margin."""
    run = _build(problem, width)
    trials = try_repeatedly(problem, run)
    for __ in range(_MOST_HALVINGS if problem.options.ordered else 0):
        if not trials.too_wide:
            break
        run = halved(problem, run, trials.too_wide)
        trials = try_repeatedly(problem, run)
    return run, trials


def _failure_rate(trials: Trials) -> float:
    return trials.failures / trials.played


def _other_orders(problem: Problem) -> Iterator[tuple[int, ...]]:
    if not problem.options.ordered or len(problem.changes) < 2:
        return
    nodes = sorted(problem.changes)

    def gain(node: int) -> int:
        return problem.allocatable(node, True).get("cpu", 0) - problem.allocatable(node, False).get("cpu", 0)

    def load(node: int) -> int:
        return sum(each.pod.requests.cpu for each in problem.evicted(node))

    def largest_pod(node: int) -> int:
        return max((each.pod.requests.cpu for each in problem.evicted(node)), default=0)

    orders = [sorted(nodes, key=gain, reverse=True)]
    if problem.fully_scored:
        orders += [sorted(nodes, key=key, reverse=reverse) for key in (largest_pod, load) for reverse in (True, False)]
        orders += [random.Random(seed).sample(nodes, len(nodes)) for seed in range(_RANDOM_ORDERS)]
    for order in dict.fromkeys(map(tuple, orders)):
        if list(order) != nodes or problem.turns:
            yield order
