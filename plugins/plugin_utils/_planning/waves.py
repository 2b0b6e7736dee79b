"""The order of the nodes, and how many go at once."""

from __future__ import annotations

from collections import deque
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice, product
from typing import NamedTuple

from .interface import NodeChange, Wave
from .nodesets import members
from .objects import Node, Pod
from .problem import Problem
from .simulation import Outcome, Simulation


class Group(NamedTuple):
    """Nodes that may share a wave."""

    nodes: list[str]
    canary: bool = False


class Width(NamedTuple):
    unavailable: int  # Nodes that may be out at once, those that are down already among them.
    most: int
    down: frozenset[int]
    doubtful: frozenset[int] = frozenset()  # A wave takes at most one of these.


@dataclass
class SimulatedWaves:
    """Waves, and how one simulation of them went. It has outcomes up to its first failure."""

    waves: list[tuple[int, ...]] = field(default_factory=list)
    canaries: set[int] = field(default_factory=set)
    outcomes: list[Outcome] = field(default_factory=list)
    narrowed: bool = False

    @property
    def failed(self) -> bool:
        return bool(self.outcomes) and self.outcomes[-1].failed

    @property
    def too_wide(self) -> set[int]:
        """Waves that failed, or left a pod with a budget waiting: with a little less luck, that blocks the drain."""
        return {
            number
            for number, outcome in enumerate(self.outcomes)
            if len(self.waves[number]) > 1
            and (outcome.failed or any(each.pod_info.pod_class.budgets for each in outcome.avoidably_pending))
        }

    @property
    def tight(self) -> bool:
        return self.failed or self.narrowed or any(outcome.avoidably_pending for outcome in self.outcomes)


def groups_in_order(
    nodes: Sequence[Node], changes: Mapping[str, NodeChange], ordered: bool, turns: Mapping[str, int]
) -> list[Group]:
    """Interrupted nodes, canaries, one zone after another, then the control plane. Else as in `nodes`.

    Within each of those, a node with a higher number in `turns` goes after those with a lower one or none.
    """
    if not ordered:
        return [Group([node.name for node in nodes])]
    groups: list[Group] = []
    tried: set[str] = set()
    rank = {
        node.name: (node.held_by_us, changes[node.name].canary, node.control_plane, turns.get(node.name, 0))
        for node in nodes
    }
    for this_rank in product((True, False), (True, False), (False, True), sorted({0, *turns.values()})):
        zones: dict[str | None, list[str]] = {}
        for node in nodes:
            if rank[node.name] == this_rank:
                hardware, zone = changes[node.name].hardware, zones.setdefault(node.zone, [])
                canary = changes[node.name].canary or hardware not in tried
                if canary or node.control_plane:
                    groups.append(Group([node.name], canary))
                    tried.add(hardware)
                else:
                    zone.append(node.name)
        groups += [Group(zone) for zone in zones.values() if zone]
    return groups


def build_waves(problem: Problem, groups: Iterable[Group], width: Width, simulate: bool = True) -> SimulatedWaves:
    """Makes each wave as wide as is allowed, then narrows it until no pod waits that need not."""
    run = SimulatedWaves()
    simulation = Simulation(problem, seed=0) if problem.drains and simulate else None
    down = set(width.down)
    for group in groups:
        nodes = [problem.position[name] for name in group.nodes]
        # Each wave starts with a doubtful node while there is one, so that they are not all left for the end.
        limited = width.doubtful if width.most > 1 else frozenset()
        doubtful = deque(node for node in nodes if node in limited)
        queue = deque(node for node in nodes if node not in limited)
        most = width.most
        while doubtful or queue:
            wave = widest = _next_nodes(chain(islice(doubtful, 1), queue), most, width.unavailable, down)
            if simulation and not run.failed:
                wave, outcome = (
                    _narrowed(simulation, wave) if problem.options.ordered else (wave, simulation.play(wave))
                )
                run.outcomes.append(outcome)
                run.narrowed |= len(wave) < len(widest)
                # Starting from the full width each time would take quadratic time in a full cluster.
                most = min(width.most, max(most, 2 * len(wave)) if wave == widest else len(wave) * 5 // 4 + 1)
            chosen = set(wave)
            for node in widest:
                (doubtful if node in limited else queue).popleft()
            queue.extendleft(reversed([node for node in widest if node not in chosen]))
            down -= {node for node in wave if problem.is_uncordoned_after(node)}
            if group.canary:
                run.canaries.add(len(run.waves))
            run.waves.append(wave)
    return run


def replay(problem: Problem, waves: list[tuple[int, ...]], seed: int) -> SimulatedWaves:
    run, simulation = SimulatedWaves(waves), Simulation(problem, seed)
    for wave in waves:
        run.outcomes.append(simulation.play(wave))
        if run.failed:
            break
    return run


def halved(problem: Problem, run: SimulatedWaves, numbers: Container[int]) -> SimulatedWaves:
    waves: list[tuple[int, ...]] = []
    canaries = set()
    for number, wave in enumerate(run.waves):
        if number in run.canaries:
            canaries.add(len(waves))
        waves += [wave[: len(wave) // 2], wave[len(wave) // 2 :]] if number in numbers else [wave]
    return SimulatedWaves(waves, canaries, replay(problem, waves, seed=0).outcomes, narrowed=True)


def described(problem: Problem, run: SimulatedWaves) -> tuple[Wave, ...]:
    waves = []
    for number, (nodes, headroom) in enumerate(zip(run.waves, _headrooms(problem, run.waves), strict=True)):
        zones = {problem.nodes[node].zone for node in nodes}
        if number < len(run.outcomes) and not run.outcomes[number].failed:
            moved = run.outcomes[number].moved
        else:
            moved = sum(each.pod.on_drain == "moves" for node in nodes for each in problem.evicted(node))
        zone = zones.pop() if len(zones) == 1 else None
        waves.append(Wave(tuple(map(problem.name, nodes)), number in run.canaries, zone, headroom, moved))
    return tuple(waves)


def _next_nodes(queue: Iterable[int], most: int, unavailable: int, down: set[int]) -> tuple[int, ...]:
    wave: list[int] = []
    out = len(down)
    for node in islice(queue, most):
        out += node not in down
        if wave and node not in down and out > unavailable:
            break
        wave.append(node)
    return tuple(wave)


def _narrowed(simulation: Simulation, widest: tuple[int, ...]) -> tuple[tuple[int, ...], Outcome]:
    """Drops nodes, but never the first, until no pod waits that would not wait for that node alone."""
    wave, outcome = _without_waiting(simulation, widest, ())
    if len(wave) == 1 < len(widest) and outcome.avoidably_pending and not (outcome.failed or outcome.short_of_capacity):
        simulation.undo(wave)
        return _without_waiting(simulation, widest, {each.pod_info.pod for each in outcome.waited})
    return wave, outcome


def _without_waiting(
    simulation: Simulation, wave: tuple[int, ...], may_wait: Container[Pod]
) -> tuple[tuple[int, ...], Outcome]:
    while True:
        outcome = simulation.play(wave)
        waited = [each for each in outcome.avoidably_pending if each.pod_info.pod not in may_wait]
        if len(wave) == 1 or not (waited or outcome.failed):
            return wave, outcome
        simulation.undo(wave)
        troubled = {each.origin for each in waited + outcome.blocked} - {wave[0]}
        if troubled and len(troubled) <= len(wave) // 4:
            wave = tuple(node for node in wave if node not in troubled)
        else:
            wave = wave[: len(wave) * 3 // 4]


def _headrooms(problem: Problem, waves: list[tuple[int, ...]]) -> list[int]:
    """The unrequested CPU of the nodes that displaced pods can use; without a drain, of the wave's own nodes."""

    def unrequested(node: int, changed: bool) -> int:
        pods = problem.staying(node) if node in problem.changes else problem.running[node]
        return problem.allocatable(node, changed).get("cpu", 0) - sum(each.pod.requests.cpu for each in pods)

    if not problem.drains:
        return [sum(unrequested(node, True) for node in wave) for wave in waves]
    usable = 0
    for nodes in {pod_class.eligible for pod_class in problem.moving} or {problem.index.tolerated(())}:
        usable |= nodes
    offered = {node: unrequested(node, False) for node in members(usable & problem.up)}
    total = sum(offered.values()) - sum(pod_class.requests.cpu * count for pod_class, count in problem.moving.items())
    headrooms = []
    for wave in waves:
        total -= sum(offered.get(node, 0) for node in wave)
        headrooms.append(total)
        total += sum(
            unrequested(node, True) for node in wave if usable >> node & 1 and problem.is_uncordoned_after(node)
        )
    return headrooms
