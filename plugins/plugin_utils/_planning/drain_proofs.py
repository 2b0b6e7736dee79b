"""Arguments that a budget will block a drain, whatever the scheduler does."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence

from .._common.wording import counted
from .headroom import Room
from .nodesets import NodeSet, members, node_set
from .packing import Item, can_be_packed
from .problem import Guard, Problem, Workload
from .proofs import Proof, asking
from .wording import listed


def prove_drain_stuck(problem: Problem, room: Room, wave: Sequence[int], node: int) -> Proof | None:
    """Before the last pod of a budget may leave a node, all that the budget needs must be Ready elsewhere."""
    leaving = [each for each in problem.evicted(node) if each.pod.state == "ready" and len(each.profile.budgets) == 1]
    out = {problem.name(each) for each in wave}
    for budget in dict.fromkeys(each.profile.budgets[0] for each in leaving):
        guard = problem.guards[budget]
        if guard.needed >= guard.expected or any(each.profile.uses_down_nodes for each in guard.pods):
            continue
        loose = [
            each
            for each in guard.pods
            if each.pod.node is None
            or (problem.position[each.pod.node] in problem.changes and each.pod.on_drain == "moves")
        ]
        # A pod on a node that changes later may be running there in spite of its rules.
        if not all(each.pod.rules.default_scheduler for each in loose) or not all(
            room.allowed(each.profile) >> problem.position[each.pod.node] & 1
            for each in loose
            if each.pod.node and each.pod.node not in out
        ):
            continue
        vanishing = sum(each.pod.on_drain == "vanishes" and each.pod.node in out for each in guard.pods)
        running = sum(each.pod.node is not None and each.pod.node not in out for each in loose)
        places = max(running, _places(room, loose, node_set(wave)))
        elsewhere = guard.expected - len(loose) - vanishing + min(len(loose), places)
        if elsewhere < guard.needed:
            return Proof(
                [each for each in leaving if budget in each.profile.budgets],
                f"The budget {guard.budget} needs {counted(guard.needed, 'pod')} Ready, and at most {elsewhere} can "
                f"run outside {listed(sorted(out))}{asking(loose)}.",
                "Make room for these pods on another node, or let the budget allow more disruptions.",
            )
    return None


def prove_wave_stuck(problem: Problem, earlier: Collection[int], wave: Sequence[int]) -> Proof | None:
    """The same for all budgets at once, beside the pods of earlier waves, which have a place when this one starts."""
    leaving = [each for node in wave for each in problem.evicted(node)]
    room = Room(problem, earlier, also_sizing=leaving)
    highest = max((each.pod.priority for each in leaving if each.pod.preempts), default=problem.lowest_priority)
    items = []
    loose: defaultdict[int, list[Workload]] = defaultdict(list)
    for each in leaving:
        if each.pod.state == "ready" and each.profile.budgets and _is_plain(problem.guards[each.profile.budgets[0]]):
            loose[each.profile.budgets[0]].append(each)
    held = [each for pods in loose.values() for each in pods]
    for each in room.moved:
        budgets = each.profile.budgets
        if budgets and budgets[0] in loose:
            loose[budgets[0]].append(each)
        elif each.pod.priority >= highest:  # Any other may be preempted, and wait.
            items.append(room.item_within_node(each.profile))
    demands = []
    for budget, pods in loose.items():
        guard = problem.guards[budget]
        to_place = min(len(pods), guard.needed - (guard.expected - len(pods)))
        item = room.item_within_node(pods[0].profile)
        if to_place > 0 and len({room.item_within_node(each.profile)[:2] for each in pods}) == 1:
            avoids = tuple(tally for tally in item.avoids if all(tally in each.profile.avoids for each in pods))
            marks = tuple(tally for tally in item.counted_in if all(tally in each.profile.counted_in for each in pods))
            items += [Item(item.size, item.eligible & ~node_set(wave), marks, avoids)] * to_place
            demands.append(f"{guard.budget} ({counted(to_place, 'pod')} of {pods[0].pod.demand.cpu}m CPU)")
    if not demands or can_be_packed(items, room.free_on(items)) is not False:
        return None
    return Proof(
        held,
        f"Their budgets need replacements Ready on other nodes, and no placement has room for them: {listed(demands)}.",
        "Make room for these pods on another node, or let the budgets allow more disruptions.",
    )


def _is_plain(guard: Guard) -> bool:
    return guard.needed < guard.expected and all(
        each.pod.on_drain == "moves"
        and each.pod.rules.default_scheduler
        and not each.profile.uses_down_nodes
        and len(each.profile.budgets) == 1
        for each in guard.pods
    )


def _places(room: Room, pods: list[Workload], closed: NodeSet) -> int:
    """For how many of these pods there can be room, if each were as small and as free as any of them."""
    items = {room.item(each.profile) for each in pods}
    smallest = tuple(min(column) for column in zip(*(item.size for item in items), strict=True))
    nodes = 0
    for item in items:
        nodes |= item.eligible
    copies = {node: room.copies(smallest, node) for node in members(nodes & ~closed)}
    most = sum(copies.values())
    for tally in next(iter(items)).avoids if items else ():
        if all(tally in item.avoids and tally in item.counted_in for item in items):
            usable = [node for node, count in copies.items() if count]
            domains = [tally.domains.of_node[node] for node in usable]
            if None not in domains:
                most = min(most, len(set(domains)))
    return most
