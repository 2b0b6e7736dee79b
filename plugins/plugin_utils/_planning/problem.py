"""One cluster and one change, indexed for the simulation and the proofs. Nodes go by their position."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from .interface import NodeChange, Pinning, PlanOptions
from .nodesets import NodeIndex, NodeSet, node_set
from .objects import Budget, Cluster, Pod
from .pod_classes import PodClass, PodClassifier

# Up to this size the scheduler scores every node. Above it, it scores a sample of at least as many.
FULLY_SCORED_NODES = 100
MANAGEMENT_CORES = "management.workload.openshift.io/cores"


class PodInfo(NamedTuple):
    pod: Pod
    pod_class: PodClass


@dataclass(frozen=True)
class BudgetStatus:
    """A budget with its pods counted."""

    budget: Budget
    pods: list[PodInfo]
    expected: int
    needed: int
    healthy: int


class Problem:
    def __init__(
        self, cluster: Cluster, changes: Mapping[str, NodeChange], options: PlanOptions, unscored: bool = False
    ) -> None:
        """An unscored simulation of a large cluster scores no nodes: each pod goes to the emptiest."""
        self.options = options
        self.nodes = sorted(cluster.nodes.values(), key=lambda node: node.name)
        self.position = {node.name: position for position, node in enumerate(self.nodes)}
        self.changes = {self.position[name]: change for name, change in changes.items()}
        self.index = NodeIndex(self.nodes)
        self.fully_scored = len(self.nodes) <= FULLY_SCORED_NODES
        self.unscored = unscored and not self.fully_scored
        self.drains = options.drain and len(self.nodes) > 1
        self.up: NodeSet = node_set(position for position, node in enumerate(self.nodes) if not node.down)

        self.running: list[list[PodInfo]] = [[] for _ in self.nodes]
        self.completed: list[list[Pod]] = [[] for _ in self.nodes]
        self.pending: list[PodInfo] = []
        covered: list[list[PodInfo]] = [[] for _ in cluster.budgets]
        classifier = PodClassifier(cluster, self.index, with_preferences=not self.unscored)
        for pod in cluster.pods:
            position = self.position.get(pod.node or "")
            if pod.state == "completed":
                if position is not None:
                    self.completed[position].append(pod)
            elif position is not None or pod.node is None:
                pod_info = PodInfo(pod, classifier.classify(pod))
                (self.pending if position is None else self.running[position]).append(pod_info)
                for budget in pod_info.pod_class.budgets:
                    covered[budget].append(pod_info)
        self.pdbs = [_budget_status(budget, pods) for budget, pods in zip(cluster.budgets, covered, strict=True)]

    def name(self, node: int) -> str:
        return self.nodes[node].name

    def allocatable(self, node: int, changed: bool) -> dict[str, int]:
        amounts = dict(self.nodes[node].allocatable)
        if changed:
            change = self.changes[node]
            if change.allocatable_millicores is not None:
                amounts["cpu"] = change.allocatable_millicores
            if change.allocatable_memory is not None:
                amounts["memory"] = change.allocatable_memory
            if change.pinning and MANAGEMENT_CORES in amounts:
                amounts[MANAGEMENT_CORES] = 1000 * len(change.pinning.topology.online)
        return amounts

    def pinning(self, node: int, changed: bool) -> Pinning | None:
        return self.changes[node].pinning if changed else self.options.pinned.get(self.name(node))

    def is_uncordoned_after(self, node: int) -> bool:
        """Whether a target takes pods after its wave. We undo no cordon but our own."""
        target = self.nodes[node]
        return not target.cordon_stays and (target.ready or target.held_by_us)

    def evicted(self, node: int) -> Iterator[PodInfo]:
        return (each for each in self.running[node] if self.drains and each.pod.on_drain != "stays")

    def staying(self, node: int) -> list[PodInfo]:
        return [each for each in self.running[node] if not self.drains or each.pod.on_drain == "stays"]

    @cached_property
    def leaving(self) -> list[PodInfo]:
        """What the drains of all targets evict."""
        return [each for node in self.changes for each in self.evicted(node)]

    @cached_property
    def moving(self) -> Counter[PodClass]:
        """How many of those are replaced, of each kind."""
        return Counter(each.pod_class for each in self.leaving if each.pod.on_drain == "moves")

    @cached_property
    def target_pods(self) -> int:
        return sum(len(self.running[node]) for node in self.changes)

    @cached_property
    def lowest_priority(self) -> int:
        return min((each.pod.priority for pods in self.running for each in pods), default=0)


def _budget_status(budget: Budget, pods: list[PodInfo]) -> BudgetStatus:
    expected = max(budget.expected_pods, len(pods))
    if budget.max_unavailable is not None:
        # Counted from the controllers' replicas, which surplus pods of a rolling update do not raise.
        scale = budget.expected_pods or expected
        needed = max(0, scale - _share(budget.max_unavailable, scale))
    else:
        needed = _share(budget.min_available or 0, budget.expected_pods or expected)
    return BudgetStatus(budget, pods, expected, needed, sum(each.pod.state == "ready" for each in pods))


def _share(value: int | str, total: int) -> int:
    return value if isinstance(value, int) else -(-int(value.rstrip("%")) * total // 100)
