"""Arguments that some pod has no place at the end, whatever the scheduler does."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterator
from dataclasses import dataclass
from functools import cache

from .._common.errors import present
from .._common.wording import counted
from .free_capacity import FreeCapacity
from .nodesets import NodeSet, members
from .packing import Item, can_be_packed
from .pod_classes import PodCounter
from .problem import PodInfo, Problem
from .wording import ALIGNMENT, RESERVATION, listed, quantity

_ADD_CAPACITY = (
    f"Add nodes or larger ones, reserve less ({RESERVATION}), or lower the requests or replicas of these pods"
)
_LARGEST_SETS = 200  # Sets of several nodes whose totals are checked.


@dataclass(frozen=True)
class Proof:
    pods: list[PodInfo]  # At least one of them has no place.
    argument: str
    remedy: str


def prove_no_place(problem: Problem, changed: Collection[int], totals_only: bool = False) -> Proof | None:
    """Once the `changed` nodes have been drained and are back."""
    capacity = FreeCapacity(problem, changed)
    items: defaultdict[Item, list[PodInfo]] = defaultdict(list)
    # An item's hash takes longer the more nodes there are, so each is looked up once for all replicas.
    pods_like = cache(lambda pod_class: items[capacity.item(pod_class)])
    for pod_info in capacity.moved:
        pods_like(pod_info.pod_class).append(pod_info)
    for pod_info in capacity.preemptible:
        items[capacity.preemptible_item(pod_info)].append(pod_info)
    if totals_only:
        return _over_totals(problem, capacity, items)
    return (
        _over_totals(problem, capacity, items)
        or _without_any_node(problem, capacity)
        or _too_few_domains(capacity, items)
        or _no_packing(capacity, items)
    )


def asking(pods: list[PodInfo]) -> str:
    return f" (each requests at least {min(each.pod.requests.cpu for each in pods)}m CPU)" if pods else ""


def _over_totals(problem: Problem, capacity: FreeCapacity, items: dict[Item, list[PodInfo]]) -> Proof | None:
    """The pods that are confined to a set of nodes ask for more than that set has."""
    by_nodes: defaultdict[NodeSet, Counter[tuple[int, ...]]] = defaultdict(Counter)
    for item, pods in items.items():
        if item.eligible:
            by_nodes[item.eligible][item.size] += len(pods)
    for nodes, confined in _confinements(list(by_nodes)):
        sizes: Counter[tuple[int, ...]] = Counter()
        for each in confined:
            sizes.update(by_nodes[each])
        free = [capacity.free[node] for node in members(nodes)]
        for column, resource in enumerate(capacity.resources):
            amounts: Counter[int] = Counter()
            for size, count in sizes.items():
                amounts[size[column]] += count
            found = _shortfall(resource, amounts, Counter(each[column] for each in free))
            if found:
                smallest, argument = found
                pods = [
                    pod_info
                    for item, pods in items.items()
                    if item.eligible and not item.eligible & ~nodes and item.size[column] >= smallest
                    for pod_info in pods
                ]
                where = listed(problem.name(node) for node in members(nodes))
                return Proof(pods, f"On {where}, the only nodes that they can use, {argument}.", f"{_ADD_CAPACITY}.")
    return None


def _confinements(sets: list[NodeSet]) -> Iterator[tuple[NodeSet, list[NodeSet]]]:
    """Sets of nodes, each with those of `sets` that lie inside it."""
    everything = 0
    for nodes in sets:
        everything |= nodes
    several = sorted((nodes for nodes in sets if nodes.bit_count() > 1), key=int.bit_count, reverse=True)
    for outer in dict.fromkeys([everything, *several[:_LARGEST_SETS]] if sets else []):
        outside = ~outer
        yield outer, [nodes for nodes in sets if not nodes & outside]
    yield from ((nodes, [nodes]) for nodes in sets if nodes.bit_count() == 1)


def _shortfall(resource: str, amounts: Counter[int], free: Counter[int]) -> tuple[int, str] | None:
    """The smallest request that takes part in the shortfall, and the argument."""
    wanted, offered = sum(amount * count for amount, count in amounts.items()), sum(free.elements())
    if wanted > offered:
        return 1, (
            f"they request {quantity(resource, wanted)} and {quantity(resource, offered)} is left for them: "
            f"{quantity(resource, wanted - offered)} is missing"
        )
    count = total = 0
    for amount in sorted((amount for amount in amounts if amount), reverse=True)[:50]:
        count += amounts[amount]
        total += amount * amounts[amount]
        places = sum(left // amount * nodes for left, nodes in free.items())
        usable = sum(left * nodes for left, nodes in free.items() if left >= amount)
        if not places:
            return amount, (
                f"the most that a node has left is {quantity(resource, max(free))}, and each of them requests "
                f"{quantity(resource, amount)}: {quantity(resource, amount - max(free))} is missing"
            )
        if count > places:
            missing = amount - max(left % amount for left in free)
            return amount, (
                f"there is room for {counted(places, 'pod')} of {quantity(resource, amount)} or more, and there are "
                f"{count}: at least {quantity(resource, missing)} is missing"
            )
        if total > usable:
            return amount, (
                f"those of {quantity(resource, amount)} or more request {quantity(resource, total)}, and nodes with "
                f"room for one have {quantity(resource, usable)}: {quantity(resource, total - usable)} is missing"
            )
    return None


def _without_any_node(problem: Problem, capacity: FreeCapacity) -> Proof | None:
    verdicts: dict[tuple[tuple[int, ...], NodeSet], bool] = {}
    for pod_info in capacity.moved:
        pod_class, item = pod_info.pod_class, capacity.item(pod_info.pod_class)
        if item[:2] not in verdicts:
            verdicts[item[:2]] = capacity.has_node_for(item)
        if verdicts[item[:2]]:
            continue
        pods = [each for each in capacity.moved if capacity.item(each.pod_class)[:2] == item[:2]]
        if not pod_class.eligible:
            argument, remedy = "No node satisfies their selector, affinity, tolerations and volumes.", "Correct those."
        elif not pod_class.eligible & capacity.open:
            nodes = listed(problem.name(node) for node in members(pod_class.eligible))
            argument, remedy = f"They can use only {nodes}, cordoned or not Ready.", "Bring such a node back first."
        elif not capacity.allowed(pod_class):
            rule = "Pod affinity, anti-affinity" if pod_class.affinity else "Anti-affinity"
            argument = f"{rule} or a host port rules out every node that they could use."
            remedy = "Add a node that they can use, or relax the rule."
        elif not item.eligible:
            counts = listed(f"{each.millicores / 1000:g}" for each in present(pod_class.requests.needs).containers)
            argument = (
                f"Every node that they can use would refuse to pin containers of {counts} CPUs "
                "(full-pcpus-only, NUMA alignment, or too few CPUs beside the reserved ones)."
            )
            remedy = (
                f"Make their CPU requests whole cores that fit one NUMA node, or relax the alignment ({ALIGNMENT})."
            )
        else:
            asked = (
                quantity(resource, amount) for resource, amount in pod_class.requests.amounts if resource != "pods"
            )
            argument, remedy = f"No node that they can use has room for {listed(asked)} at once.", f"{_ADD_CAPACITY}."
        return Proof(pods, argument, remedy)
    return None


def _too_few_domains(capacity: FreeCapacity, items: dict[Item, list[PodInfo]]) -> Proof | None:
    kept_apart: defaultdict[PodCounter, list[Item]] = defaultdict(list)
    for item in items:
        for counter in item.conflicts_with:
            if counter in item.counted_in:
                kept_apart[counter].append(item)
    for counter, group in kept_apart.items():
        pods = [pod_info for item in group for pod_info in items[item]]
        domains: set[Hashable] = set()
        for size, eligible in {item[:2] for item in group}:
            for node in members(eligible):
                if None in domains or len(domains) >= len(pods):
                    break
                if capacity.copies(size, node):
                    domains.add(counter.domains.of_node[node])
        if None not in domains and len(domains) < len(pods):
            return Proof(
                pods,
                f"Anti-affinity or a host port keeps these {len(pods)} pods apart, and there is room in only "
                f"{counted(len(domains), 'separate place')}{asking(pods)}.",
                f"{_ADD_CAPACITY}, or relax the rule.",
            )
    return None


def _no_packing(capacity: FreeCapacity, items: dict[Item, list[PodInfo]]) -> Proof | None:
    free = capacity.free_on(items)
    flat = [item for item, pods in items.items() for __ in pods]
    if not flat or can_be_packed(flat, free) is not False:
        return None
    totals = []
    for column, resource in enumerate(capacity.resources):
        wanted, offered = sum(item.size[column] for item in flat), sum(left[column] for left in free.values())
        if resource == "cpu" or 2 * wanted > offered:
            totals.append(f"{quantity(resource, wanted)} of {quantity(resource, offered)}")
    return Proof(
        [pod_info for pods in items.values() for pod_info in pods],
        f"They request {', '.join(totals)}, but no way of dividing them among the nodes keeps within every node's "
        "room and their own rules; all were tried.",
        f"{_ADD_CAPACITY}.",
    )
