"""Arguments that a budget will block a drain, whatever the scheduler does."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence

from .._common.wording import counted
from .free_capacity import FreeCapacity
from .nodesets import NodeSet, members, node_set
from .packing import Item, can_be_packed
from .problem import BudgetStatus, PodInfo, Problem
from .proofs import Proof, asking
from .wording import listed


def prove_drain_stuck(problem: Problem, capacity: FreeCapacity, wave: Sequence[int], node: int) -> Proof | None:
    """Before the last pod of a budget may leave a node, all that the budget needs must be Ready elsewhere."""
    leaving = [each for each in problem.evicted(node) if each.pod.state == "ready" and len(each.pod_class.budgets) == 1]
    out = {problem.name(each) for each in wave}
    for budget in dict.fromkeys(each.pod_class.budgets[0] for each in leaving):
        pdb = problem.pdbs[budget]
        if pdb.of_operator or pdb.needed >= pdb.expected or any(each.pod_class.tolerates_cordon for each in pdb.pods):
            continue
        movable = [
            each
            for each in pdb.pods
            if each.pod.node is None
            or (problem.position[each.pod.node] in problem.changes and each.pod.on_drain == "moves")
        ]
        # A pod on a node that changes later may be running there in spite of its rules.
        if not all(each.is_predictable for each in movable) or not all(
            capacity.allowed(each.pod_class) >> problem.position[each.pod.node] & 1
            for each in movable
            if each.pod.node and each.pod.node not in out
        ):
            continue
        vanishing = sum(each.pod.on_drain == "vanishes" and each.pod.node in out for each in pdb.pods)
        running = sum(each.pod.node is not None and each.pod.node not in out for each in movable)
        places = max(running, _places(capacity, movable, node_set(wave)))
        elsewhere = pdb.expected - len(movable) - vanishing + min(len(movable), places)
        if elsewhere < pdb.needed:
            return Proof(
                [each for each in leaving if budget in each.pod_class.budgets],
                f"The budget {pdb.budget} needs {counted(pdb.needed, 'pod')} Ready, and at most {elsewhere} can "
                f"run outside {listed(sorted(out))}{asking(movable)}.",
                "Make room for these pods on another node, or let the budget allow more disruptions.",
            )
    return None


def prove_wave_stuck(problem: Problem, earlier: Collection[int], wave: Sequence[int]) -> Proof | None:
    """The same for all budgets at once, beside the pods of earlier waves, which have a place when this one starts."""
    leaving = [each for node in wave for each in problem.evicted(node)]
    capacity = FreeCapacity(problem, earlier, also_sizing=leaving)
    highest = max((each.pod.priority for each in leaving if each.pod.preempts), default=problem.lowest_priority)
    items = []
    movable: defaultdict[int, list[PodInfo]] = defaultdict(list)
    for each in leaving:
        if each.pod.state == "ready" and each.pod_class.budgets and _is_plain(problem.pdbs[each.pod_class.budgets[0]]):
            movable[each.pod_class.budgets[0]].append(each)
    held = [each for pods in movable.values() for each in pods]
    for each in capacity.moved:
        budgets = each.pod_class.budgets
        if budgets and budgets[0] in movable:
            movable[budgets[0]].append(each)
        elif each.pod.priority >= highest:  # Any other may be preempted, and wait.
            items.append(capacity.item_within_node(each.pod_class))
    demands = []
    for budget, pods in movable.items():
        pdb = problem.pdbs[budget]
        to_place = min(len(pods), pdb.needed - (pdb.expected - len(pods)))
        item = capacity.item_within_node(pods[0].pod_class)
        if to_place > 0 and len({capacity.item_within_node(each.pod_class)[:2] for each in pods}) == 1:
            conflicts_with = tuple(
                counter
                for counter in item.conflicts_with
                if all(counter in each.pod_class.conflicts_with for each in pods)
            )
            marks = tuple(
                counter for counter in item.counted_in if all(counter in each.pod_class.counted_in for each in pods)
            )
            items += [Item(item.size, item.eligible & ~node_set(wave), marks, conflicts_with)] * to_place
            demands.append(f"{pdb.budget} ({counted(to_place, 'pod')} of {pods[0].pod.requests.cpu}m CPU)")
    if not demands or can_be_packed(items, capacity.free_on(items)) is not False:
        return None
    return Proof(
        held,
        f"Their budgets need replacements Ready on other nodes, and no placement has room for them: {listed(demands)}.",
        "Make room for these pods on another node, or let the budgets allow more disruptions.",
    )


def _is_plain(pdb: BudgetStatus) -> bool:
    if pdb.of_operator or pdb.needed >= pdb.expected:
        return False
    return all(
        each.pod.on_drain == "moves"
        and each.is_predictable
        and not each.pod_class.tolerates_cordon
        and len(each.pod_class.budgets) == 1
        for each in pdb.pods
    )


def _places(capacity: FreeCapacity, pods: list[PodInfo], closed: NodeSet) -> int:
    """For how many of these pods there can be room, if each were as small and as free as any of them."""
    items = {capacity.item(each.pod_class) for each in pods}
    smallest = tuple(min(column) for column in zip(*(item.size for item in items), strict=True))
    nodes = 0
    for item in items:
        nodes |= item.eligible
    copies = {node: capacity.copies(smallest, node) for node in members(nodes & ~closed)}
    most = sum(copies.values())
    for counter in next(iter(items)).conflicts_with if items else ():
        if all(counter in item.conflicts_with and counter in item.counted_in for item in items):
            usable = [node for node, count in copies.items() if count]
            domains = [counter.domains.of_node[node] for node in usable]
            if None not in domains:
                most = min(most, len(set(domains)))
    return most
