"""Turns simulations and proofs into findings."""

from __future__ import annotations

import random
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from .._common.findings import Code, Finding
from .._common.wording import counted
from .drain_proofs import prove_drain_stuck, prove_wave_stuck
from .headroom import Room
from .problem import FULLY_SCORED_NODES, Problem, Workload
from .proofs import Proof, prove_no_place
from .simulation import Displaced
from .waves import Run, replay
from .wording import listed

NO_PLACE = Code("pod_has_no_place", "error", "After the change there is no room for every pod.")
DRAIN_STUCK = Code("drain_cannot_finish", "error", "A budget will block a drain, as replacements have nowhere to go.")
IN_DOUBT = Code("placement_in_doubt", "warning", "A simulated rollout got stuck, but nothing proves that it must.")
SMALL_RISK = Code("placement_depends_on_luck", "warning", "Nearly all simulated rollouts finished, but not every one.")
POD_WAITS = Code("pod_waits_for_node", "warning", "A pod is down until the node that it leaves is back.")

_MOST_TRIALS = 32
_FEWEST_TRIALS = 3
_SCORINGS = 1_000_000  # Nodes scored in all trials of one set of waves; about three seconds.
_SCORINGS_IF_LARGE = 3_000_000
_DRAINS_TRIED = 8


@dataclass(frozen=True)
class Trials:
    played: int
    failures: int
    failure: Run | None  # The first.
    mostly_good: bool  # At least nine in ten of a full series finished.
    too_wide: set[int]


def affordable_simulations(problem: Problem) -> int:
    if problem.rough:
        return 0
    other_pods = sum(map(len, problem.running)) - problem.target_pods  # They are only booked, once.
    scorings = _SCORINGS if problem.fully_scored else _SCORINGS_IF_LARGE
    return scorings // (500 + other_pods + 2 * problem.target_pods * min(len(problem.nodes), FULLY_SCORED_NODES))


def try_repeatedly(problem: Problem, run: Run) -> Trials:
    """The scheduler's choices depend on the order of evictions, so one good run is not enough."""
    series = 1
    if problem.drains and not problem.rough:
        series = max(_FEWEST_TRIALS, min(_MOST_TRIALS, affordable_simulations(problem)))
    played, failures, too_wide = 1, [run] if run.failed else [], run.too_wide
    while played < series and len(failures) <= series // 10:
        again = replay(problem, run.waves if problem.options.ordered else _shuffled(run.waves, played), played)
        failures += [again] if again.failed else []
        too_wide |= again.too_wide
        played += 1
    return Trials(played, len(failures), failures[0] if failures else None, len(failures) <= series // 10, too_wide)


def refutation(problem: Problem, waves: list[tuple[int, ...]], failure: Run, numbered: bool) -> Finding | None:
    """The finding of `does_not_fit`, if there is a proof."""
    stranded = failure.outcomes[-1].stranded
    return no_place(problem, waves, stranded, numbered) or _stuck_drain(problem, waves, failure, numbered)


def no_place(
    problem: Problem, waves: list[tuple[int, ...]], stranded: list[Displaced], numbered: bool
) -> Finding | None:
    proof = prove_no_place(problem, [node for wave in waves for node in wave])
    if proof is None:
        return None

    def hopeless_after(number: int) -> bool:
        return prove_no_place(problem, [node for wave in waves[: number + 1] for node in wave]) is not None

    first = bisect_left(range(len(waves) - 1), True, key=hopeless_after)
    pods = _most_telling_first(proof.pods, stranded)
    budgets = [problem.guards[budget].budget for each in pods for budget in each.profile.budgets]
    refusal = f" While one is Pending, its budget refuses further evictions: {listed(budgets)}." if budgets else ""
    return NO_PLACE.finding(
        f"Room runs out in {_wave(problem, waves, first, numbered)}. At the end not all of these pods have a place: "
        f"{listed(each.pod for each in pods)}. {proof.argument}{refusal}",
        proof.remedy,
        problem.name(waves[first][0]),
    )


def refutation_of_order(problem: Problem, failure: Run, numbered: bool) -> Finding | None:
    """A proof that holds for these waves in this order, and so comes after the search for a better one."""
    waves, failed = failure.waves, len(failure.outcomes) - 1
    if not problem.fully_scored:
        return None
    for number in sorted(range(len(waves)), key=lambda number: abs(number - failed))[:_DRAINS_TRIED]:
        earlier = [node for wave in waves[:number] for node in wave]
        if proof := prove_wave_stuck(problem, earlier, waves[number]):
            return _stuck(problem, waves, number, proof, numbered)
    return None


def doubt(problem: Problem, trials: Trials, numbered: bool, code: Code = IN_DOUBT) -> Finding:
    assert trials.failure
    waves, number = trials.failure.waves, len(trials.failure.outcomes) - 1
    outcome = trials.failure.outcomes[number]
    remedy = "Add room, or lower the requests of these pods. Each wave is checked again before it starts."
    if outcome.rejected:
        event = (
            f"the scheduler sent {listed(each.workload.pod for each in outcome.rejected)} to "
            f"{listed(problem.name(each.node) for each in outcome.rejected)}, whose kubelet would reject them "
            f"({listed(each.reason for each in outcome.rejected)})"
        )
        remedy = "Keep these pods on nodes that can pin them, with a selector or taints, or change their CPU requests."
    elif outcome.blocked:
        guards = [problem.guards[budget] for each in outcome.blocked for budget in each.workload.profile.budgets]
        states = (f"{guard.budget} ({guard.healthy} Ready today, {guard.needed} needed)" for guard in guards)
        event = f"the budget {listed(states)} kept refusing to let {_names(outcome.blocked)} go"
        if outcome.waited:
            event += f", while {_names(outcome.waited)} had no place"
        else:
            remedy = "Get the budget's other pods Ready first."
    elif outcome.stranded:
        asked = sum(each.workload.pod.demand.cpu for each in outcome.stranded)
        event = f"{_names(outcome.stranded)} ({asked}m CPU) had no place when the wave was back"
    else:
        event = f"{_names(outcome.preempting)} found no room and could preempt other pods, which is not modelled"
    return code.finding(
        f"{trials.failures} of {counted(trials.played, 'simulation')} failed, and nothing proves that the real rollout "
        f"must. In {_wave(problem, waves, number, numbered)}, {event}.",
        remedy,
        problem.name(waves[number][0]),
    )


def waits(problem: Problem, run: Run, numbered: bool) -> Iterator[Finding]:
    for number, outcome in enumerate(run.outcomes):
        if outcome.failed:
            return
        tied = [each for each in outcome.waited if each.workload.profile.eligible.bit_count() == 1]
        for pods, cause, remedy in (
            (tied, "a volume or selector allows no other node", "Expect them to be down for that time."),
            (
                outcome.crowded_out,
                "no other node has a place",
                "Expect them to be down for that time, or add a node first.",
            ),
        ):
            if pods:
                yield POD_WAITS.finding(
                    f"{_names(pods)} will be Pending until {_wave(problem, run.waves, number, numbered)} is back: "
                    f"{cause}.",
                    remedy,
                    problem.name(pods[0].origin),
                )


def _stuck_drain(problem: Problem, waves: list[tuple[int, ...]], failure: Run, numbered: bool) -> Finding | None:
    room = Room(problem, problem.changes, midway=True)
    suspects = list(dict.fromkeys(each.origin for each in failure.outcomes[-1].blocked))[:_DRAINS_TRIED]
    wave_of = {node: number for number, wave in enumerate(waves) for node in wave}
    for node in dict.fromkeys([*suspects, *(wave_of if problem.fully_scored else ())]):
        if proof := prove_drain_stuck(problem, room, waves[wave_of[node]], node):
            return _stuck(problem, waves, wave_of[node], proof, numbered)
    return None


def _stuck(problem: Problem, waves: list[tuple[int, ...]], number: int, proof: Proof, numbered: bool) -> Finding:
    return DRAIN_STUCK.finding(
        f"The drain of {_wave(problem, waves, number, numbered)} cannot finish: "
        f"{listed(each.pod for each in proof.pods)} cannot all leave. {proof.argument}",
        proof.remedy,
        proof.pods[0].pod.node,
    )


def _most_telling_first(pods: list[Workload], stranded: list[Displaced]) -> list[Workload]:
    seen = {each.workload.pod for each in stranded}
    return sorted(pods, key=lambda each: (not each.profile.budgets, each.pod not in seen, -each.pod.demand.cpu))


def _shuffled(waves: list[tuple[int, ...]], seed: int) -> list[tuple[int, ...]]:
    nodes = [node for wave in waves for node in wave]
    random.Random(seed).shuffle(nodes)
    return [tuple(nodes.pop() for _ in wave) for wave in waves]


def _wave(problem: Problem, waves: list[tuple[int, ...]], number: int, numbered: bool) -> str:
    return f"{f'wave {number + 1}' if numbered else 'the next wave'} ({listed(map(problem.name, waves[number]))})"


def _names(pods: Iterable[Displaced]) -> str:
    return listed(each.workload.pod for each in pods)
