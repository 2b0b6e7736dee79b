"""Turns simulations and proofs into findings."""

from __future__ import annotations

import random
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from .._common.errors import present
from .._common.findings import Code, Finding
from .._common.wording import counted
from .drain_proofs import prove_drain_stuck, prove_wave_stuck
from .free_capacity import FreeCapacity
from .problem import FULLY_SCORED_NODES, PodInfo, Problem
from .proofs import Proof, prove_no_place
from .simulation import Displaced
from .waves import SimulatedWaves, replay
from .wording import listed

NO_PLACE = Code("pod_has_no_place", "error", "After the change there is no room for every pod.")
DRAIN_STUCK = Code("drain_cannot_finish", "error", "A budget will block a drain, as replacements have nowhere to go.")
IN_DOUBT = Code(
    "placement_in_doubt",
    "warning",
    "A drain may get stuck or leave a pod without a place, but nothing proves that it must.",
)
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
    failure: SimulatedWaves | None  # The first.
    mostly_good: bool  # At least nine in ten of a full series finished.
    too_wide: set[int]


def affordable_simulations(problem: Problem) -> int:
    if problem.unscored:
        return 0
    other_pods = sum(map(len, problem.running)) - problem.target_pods  # They are only booked, once.
    scorings = _SCORINGS if problem.fully_scored else _SCORINGS_IF_LARGE
    return scorings // (500 + other_pods + 2 * problem.target_pods * min(len(problem.nodes), FULLY_SCORED_NODES))


def try_repeatedly(problem: Problem, run: SimulatedWaves) -> Trials:
    """The scheduler's choices depend on the order of evictions, so one good run is not enough."""
    series = 1
    if problem.drains and not problem.unscored:
        series = max(_FEWEST_TRIALS, min(_MOST_TRIALS, affordable_simulations(problem)))
    played, failures, too_wide = 1, [run] if run.failed else [], run.too_wide
    while played < series and len(failures) <= series // 10:
        again = replay(problem, run.waves if problem.options.ordered else _shuffled(run.waves, played), played)
        failures += [again] if again.failed else []
        too_wide |= again.too_wide
        played += 1
    return Trials(played, len(failures), failures[0] if failures else None, len(failures) <= series // 10, too_wide)


def proven_failure(
    problem: Problem, waves: list[tuple[int, ...]], failure: SimulatedWaves, numbered: bool
) -> Finding | None:
    """The finding of `does_not_fit`, if there is a proof."""
    unschedulable = failure.outcomes[-1].unschedulable
    return no_place(problem, waves, unschedulable, numbered) or _stuck_drain(problem, waves, failure, numbered)


def no_place(
    problem: Problem, waves: list[tuple[int, ...]], unschedulable: list[Displaced], numbered: bool
) -> Finding | None:
    proof = prove_no_place(problem, [node for wave in waves for node in wave])
    if proof is None:
        return None

    def fails_after(number: int) -> bool:
        return prove_no_place(problem, [node for wave in waves[: number + 1] for node in wave]) is not None

    first = bisect_left(range(len(waves) - 1), True, key=fails_after)
    pods = _most_telling_first(proof.pods, unschedulable)
    budgets = [problem.pdbs[budget].budget for each in pods for budget in each.pod_class.budgets]
    refusal = f" While one is Pending, its budget refuses further evictions: {listed(budgets)}." if budgets else ""
    return NO_PLACE.finding(
        f"Room runs out in {_wave(problem, waves, first, numbered)}. At the end not all of these pods have a place: "
        f"{listed(each.pod for each in pods)}. {proof.argument}{refusal}",
        proof.remedy,
        problem.name(waves[first][0]),
    )


def proven_failure_of_order(problem: Problem, failure: SimulatedWaves, numbered: bool) -> Finding | None:
    """A proof that holds for these waves in this order, and so comes after the search for a better one."""
    waves, failed = failure.waves, len(failure.outcomes) - 1
    if not problem.fully_scored:
        return None
    for number in sorted(range(len(waves)), key=lambda number: abs(number - failed))[:_DRAINS_TRIED]:
        earlier = [node for wave in waves[:number] for node in wave]
        if proof := prove_wave_stuck(problem, earlier, waves[number]):
            return _stuck(problem, waves, number, proof, numbered)
    return None


def doubt(problem: Problem, trials: Trials, numbered: bool, code: Code = IN_DOUBT, replanned: bool = False) -> Finding:
    """`replanned` is for a simulation whose waves are not those of the final plan."""
    failure = present(trials.failure)
    waves, number = failure.waves, len(failure.outcomes) - 1
    outcome = failure.outcomes[number]
    remedy = "Add capacity, or lower the requests of these pods. Each wave is checked again before it starts."
    if outcome.rejected:
        event = (
            f"the scheduler sent {listed(each.pod_info.pod for each in outcome.rejected)} to "
            f"{listed(problem.name(each.node) for each in outcome.rejected)}, whose kubelet would reject them "
            f"({listed(each.reason for each in outcome.rejected)})"
        )
        remedy = "Keep these pods on nodes that can pin them, with a selector or taints, or change their CPU requests."
    elif outcome.blocked:
        pdbs = [problem.pdbs[budget] for each in outcome.blocked for budget in each.pod_info.pod_class.budgets]
        states = (f"{pdb.budget} ({pdb.healthy} Ready today, {pdb.needed} needed)" for pdb in pdbs)
        event = f"the budget {listed(states)} kept refusing to let {_names(outcome.blocked)} go"
        if outcome.waited:
            event += f", while {_names(outcome.waited)} had no place"
        else:
            remedy = "Get the budget's other pods Ready first."
    elif outcome.unschedulable:
        asked = sum(each.pod_info.pod.requests.cpu for each in outcome.unschedulable)
        event = f"{_names(outcome.unschedulable)} ({asked}m CPU) had no place when the wave was back"
    else:
        event = f"{_names(outcome.preempting)} found no room and could preempt other pods, which is not modelled"
    nodes = listed(map(problem.name, waves[number]))
    when = f"the drain of {nodes}" if replanned else _wave(problem, waves, number, numbered)
    return code.finding(
        f"{trials.failures} of {counted(trials.played, 'simulation')} failed, and nothing proves that the real rollout "
        f"must. In {when}, {event}.",
        remedy,
        problem.name(waves[number][0]),
    )


def waits(problem: Problem, run: SimulatedWaves, numbered: bool) -> Iterator[Finding]:
    for number, outcome in enumerate(run.outcomes):
        if outcome.failed:
            return
        tied = [each for each in outcome.waited if each.pod_info.pod_class.eligible.bit_count() == 1]
        for pods, cause, remedy in (
            (tied, "a volume or selector allows no other node", "Expect them to be down for that time."),
            (
                outcome.avoidably_pending,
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


def _stuck_drain(
    problem: Problem, waves: list[tuple[int, ...]], failure: SimulatedWaves, numbered: bool
) -> Finding | None:
    capacity = FreeCapacity(problem, problem.changes, at_its_largest=True)
    suspects = list(dict.fromkeys(each.origin for each in failure.outcomes[-1].blocked))[:_DRAINS_TRIED]
    wave_of = {node: number for number, wave in enumerate(waves) for node in wave}
    for node in dict.fromkeys([*suspects, *(wave_of if problem.fully_scored else ())]):
        if proof := prove_drain_stuck(problem, capacity, waves[wave_of[node]], node):
            return _stuck(problem, waves, wave_of[node], proof, numbered)
    return None


def _stuck(problem: Problem, waves: list[tuple[int, ...]], number: int, proof: Proof, numbered: bool) -> Finding:
    return DRAIN_STUCK.finding(
        f"The drain of {_wave(problem, waves, number, numbered)} cannot finish: "
        f"{listed(each.pod for each in proof.pods)} cannot all leave. {proof.argument}",
        proof.remedy,
        proof.pods[0].pod.node,
    )


def _most_telling_first(pods: list[PodInfo], unschedulable: list[Displaced]) -> list[PodInfo]:
    seen = {each.pod_info.pod for each in unschedulable}
    return sorted(pods, key=lambda each: (not each.pod_class.budgets, each.pod not in seen, -each.pod.requests.cpu))


def _shuffled(waves: list[tuple[int, ...]], seed: int) -> list[tuple[int, ...]]:
    nodes = [node for wave in waves for node in wave]
    random.Random(seed).shuffle(nodes)
    return [tuple(nodes.pop() for __ in wave) for wave in waves]


def _wave(problem: Problem, waves: list[tuple[int, ...]], number: int, numbered: bool) -> str:
    return f"{f'wave {number + 1}' if numbered else 'the next wave'} ({listed(map(problem.name, waves[number]))})"


def _names(pods: Iterable[Displaced]) -> str:
    return listed(each.pod_info.pod for each in pods)
