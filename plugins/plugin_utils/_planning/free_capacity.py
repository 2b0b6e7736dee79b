"""The most free capacity that there can be for the displaced pods, whatever the scheduler does with them.

Proofs rest on this, so every doubt is settled in favour of the pods.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import replace

from .nodesets import NodeSet, members, node_set
from .objects import PodRequests
from .packing import Item
from .pinning import StaticKubelet
from .pod_classes import PodClass, PodCounter
from .problem import PodInfo, Problem
from .wording import EXCLUSIVE

UNLIMITED = 2**40


class FreeCapacity:
    """With the `changed` nodes drained and back. `at_its_largest` takes each at its best, before or after."""

    def __init__(
        self,
        problem: Problem,
        changed: Collection[int],
        at_its_largest: bool = False,
        also_sizing: Iterable[PodInfo] = (),
    ) -> None:
        self._problem = problem
        self.open = problem.up | node_set(node for node in changed if not problem.nodes[node].cordon_stays)
        self.moved = [
            each
            for node in changed
            for each in problem.evicted(node)
            if each.pod.on_drain == "moves" and each.is_predictable
        ]
        in_motion = [*self.moved, *also_sizing]
        wanted = {resource for each in in_motion for resource, __ in each.pod.requests.amounts}
        self.resources = ("cpu", *sorted(wanted - {"cpu"}), EXCLUSIVE)
        # A cache of a bound method would be a cycle, and keep the whole problem alive until the collector runs.
        self._sizes: dict[PodRequests, tuple[int, ...]] = {}
        self._items: dict[PodClass, Item] = {}

        self.preemptible: list[PodInfo] = []  # They too need a place, but it may be another than today's.
        self.free: dict[int, tuple[int, ...]] = {}
        self._static_nodes: defaultdict[StaticKubelet, NodeSet] = defaultdict(int)
        self._taken: defaultdict[PodCounter, NodeSet] = defaultdict(int)
        highest = max((each.pod.priority for each in in_motion if each.pod.preempts), default=problem.lowest_priority)
        drained = set(changed)
        for node in range(len(problem.nodes)):
            present = problem.staying(node) if node in drained else problem.running[node]
            capacity = self._capacity(node, node in drained, at_its_largest)
            fixed = [each for each in present if each.pod.priority >= highest]
            self.free[node] = tuple(max(0, amount) for amount in self._less(capacity, fixed))
            if len(fixed) < len(present) and self.open >> node & 1 and min(self._less(capacity, present)) >= 0:
                self.preemptible += [
                    each
                    for each in present
                    if each.pod.priority < highest and each.pod.on_drain != "vanishes" and each.is_predictable
                ]
            for pod_info in fixed:
                for counter in pod_info.pod_class.counted_in:
                    self._taken[counter] |= counter.domains.nodes.get(counter.domains.of_node[node], 0)

    def size(self, requests: PodRequests) -> tuple[int, ...]:
        if requests not in self._sizes:
            amounts = {**dict(requests.amounts), EXCLUSIVE: self._problem.kubelets.fewest_exclusive_cpus(requests)}
            self._sizes[requests] = tuple(amounts.get(resource, 0) for resource in self.resources)
        return self._sizes[requests]

    def item(self, pod_class: PodClass) -> Item:
        if pod_class not in self._items:
            self._items[pod_class] = self._item(pod_class)
        return self._items[pod_class]

    def allowed(self, pod_class: PodClass) -> NodeSet:
        """The nodes that its rules allow, however full they are."""
        nodes = pod_class.eligible if pod_class.tolerates_cordon else pod_class.eligible & self.open
        for counter in pod_class.conflicts_with:
            nodes &= ~self._taken[counter]
        for counter in pod_class.affinity:
            if counter not in pod_class.counted_in:  # Otherwise the first of its kind may go anywhere.
                nodes &= self._problem.affinity_domains.get(counter, nodes)
        return nodes

    def unable_to_pin(self, requests: PodRequests) -> NodeSet:
        return sum(nodes for kubelet, nodes in self._static_nodes.items() if kubelet.never_admits(requests))

    def preemptible_item(self, pod_info: PodInfo) -> Item:
        here = 1 << self._problem.position[pod_info.pod.node or ""]
        elsewhere = pod_info.pod_class.eligible & (-1 if pod_info.pod_class.tolerates_cordon else self.open)
        return Item(self.size(pod_info.pod.requests), here | elsewhere)

    def item_within_node(self, pod_class: PodClass) -> Item:
        """Without the conflicts that reach beyond one node, which end when a drain takes the other pod away."""
        local = replace(
            pod_class,
            conflicts_with=tuple(counter for counter in pod_class.conflicts_with if counter.domains.one_node_each),
        )
        return self._item(local)

    def free_on(self, items: Iterable[Item]) -> dict[int, tuple[int, ...]]:
        nodes = 0
        for item in items:
            nodes |= item.eligible
        return {node: self.free[node] for node in members(nodes)}

    def has_node_for(self, item: Item) -> bool:
        return any(self.copies(item.size, node) for node in members(item.eligible))

    def copies(self, size: tuple[int, ...], node: int) -> int:
        return min(free // amount for free, amount in zip(self.free[node], size, strict=True) if amount)

    def _item(self, pod_class: PodClass) -> Item:
        eligible = self.allowed(pod_class) & ~self.unable_to_pin(pod_class.requests)
        return Item(self.size(pod_class.requests), eligible, pod_class.counted_in, pod_class.conflicts_with)

    def _capacity(self, node: int, changed: bool, at_its_largest: bool) -> list[int]:
        amounts = self._problem.allocatable(node, changed)
        amounts[EXCLUSIVE] = UNLIMITED
        if at_its_largest:
            today = self._problem.nodes[node].allocatable
            amounts = {resource: max(amount, today.get(resource, 0)) for resource, amount in amounts.items()}
        elif kubelet := self._problem.static_kubelet(node, changed):
            self._static_nodes[kubelet] |= 1 << node
            amounts[EXCLUSIVE] = kubelet.pinnable_cpus
        return [amounts.get(resource, 0) for resource in self.resources]

    def _less(self, capacity: list[int], pods: list[PodInfo]) -> list[int]:
        sizes = (self.size(each.pod.requests) for each in pods)
        return [amount - sum(taken) for amount, *taken in zip(capacity, *sizes, strict=True)]
