"""The most room that there can be for the displaced pods, whatever the scheduler does with them.

Proofs rest on this, so every doubt is settled in favour of the pods.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import replace

from .nodesets import NodeSet, members, node_set
from .objects import Demand
from .packing import Item
from .pinning import ExclusivePool
from .problem import Problem, Workload
from .profiles import Profile, Tally
from .wording import EXCLUSIVE

UNLIMITED = 2**40


class Room:
    """With the `changed` nodes drained and back. With `midway`, each is as large as it is at any time."""

    def __init__(
        self, problem: Problem, changed: Collection[int], midway: bool = False, also_sizing: Iterable[Workload] = ()
    ) -> None:
        self._problem = problem
        self.open = problem.up | node_set(node for node in changed if not problem.nodes[node].cordon_stays)
        self.moved = [
            each
            for node in changed
            for each in problem.evicted(node)
            if each.pod.on_drain == "moves" and each.pod.rules.default_scheduler
        ]
        in_motion = [*self.moved, *also_sizing]
        wanted = {resource for each in in_motion for resource, _ in each.pod.demand.amounts}
        self.resources = ("cpu", *sorted(wanted - {"cpu"}), EXCLUSIVE)
        # A cache of a bound method would be a cycle, and keep the whole problem alive until the collector runs.
        self._sizes: dict[Demand, tuple[int, ...]] = {}
        self._items: dict[Profile, Item] = {}

        self.preemptible: list[Workload] = []  # They too need a place, but it may be another than today's.
        self.free: dict[int, tuple[int, ...]] = {}
        self._pools: dict[int, ExclusivePool] = {}
        self._taken: defaultdict[Tally, NodeSet] = defaultdict(int)
        highest = max((each.pod.priority for each in in_motion if each.pod.preempts), default=problem.lowest_priority)
        drained = set(changed)
        for node in range(len(problem.nodes)):
            present = problem.staying(node) if node in drained else problem.running[node]
            capacity = self._capacity(node, node in drained, midway)
            fixed = [each for each in present if each.pod.priority >= highest]
            self.free[node] = tuple(max(0, amount) for amount in self._less(capacity, fixed))
            if len(fixed) < len(present) and self.open >> node & 1 and min(self._less(capacity, present)) >= 0:
                self.preemptible += [
                    each for each in present if each.pod.priority < highest and each.pod.on_drain != "vanishes"
                ]
            for workload in fixed:
                for tally in workload.profile.counted_in:
                    self._taken[tally] |= tally.domains.nodes.get(tally.domains.of_node[node], 0)

    def size(self, demand: Demand) -> tuple[int, ...]:
        if demand not in self._sizes:
            amounts = {**dict(demand.amounts), EXCLUSIVE: demand.exclusive_total}
            self._sizes[demand] = tuple(amounts.get(resource, 0) for resource in self.resources)
        return self._sizes[demand]

    def item(self, profile: Profile) -> Item:
        if profile not in self._items:
            self._items[profile] = self._item(profile)
        return self._items[profile]

    def allowed(self, profile: Profile) -> NodeSet:
        """The nodes that its rules allow, however full they are."""
        nodes = profile.eligible if profile.uses_down_nodes else profile.eligible & self.open
        for tally in profile.avoids:
            nodes &= ~self._taken[tally]
        return nodes

    def unable_to_pin(self, demand: Demand) -> NodeSet:
        if not demand.exclusive_total:
            return 0
        return node_set(node for node, pool in self._pools.items() if not pool.could_ever_take(demand))

    def preemptible_item(self, workload: Workload) -> Item:
        here = 1 << self._problem.position[workload.pod.node or ""]
        elsewhere = workload.profile.eligible & (-1 if workload.profile.uses_down_nodes else self.open)
        return Item(self.size(workload.pod.demand), here | elsewhere)

    def item_within_node(self, profile: Profile) -> Item:
        """Without the conflicts that reach beyond one node, which end when a drain takes the other pod away."""
        local = replace(profile, avoids=tuple(tally for tally in profile.avoids if tally.domains.one_node_each))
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

    def _item(self, profile: Profile) -> Item:
        eligible = self.allowed(profile) & ~self.unable_to_pin(profile.demand)
        return Item(self.size(profile.demand), eligible, profile.counted_in, profile.avoids)

    def _capacity(self, node: int, changed: bool, midway: bool) -> list[int]:
        amounts = self._problem.allocatable(node, changed)
        amounts[EXCLUSIVE] = UNLIMITED
        if midway:
            today = self._problem.nodes[node].allocatable
            amounts = {resource: max(amount, today.get(resource, 0)) for resource, amount in amounts.items()}
        elif pinning := self._problem.pinning(node, changed):
            self._pools[node] = ExclusivePool(pinning)
            amounts[EXCLUSIVE] = self._pools[node].size
        return [amounts.get(resource, 0) for resource in self.resources]

    def _less(self, capacity: list[int], pods: list[Workload]) -> list[int]:
        sizes = (self.size(each.pod.demand) for each in pods)
        return [amount - sum(taken) for amount, *taken in zip(capacity, *sizes, strict=True)]
