"""One cluster and one change, indexed for the simulation and the proofs. Nodes go by their position."""

from __future__ import annotations

import copy
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Literal, NamedTuple

from .interface import NodeChange, PlanOptions
from .node_resources import NodeResources
from .nodesets import NodeIndex, NodeSet, Tally, node_set
from .objects import BUILT_IN_OWNERS, Budget, Cluster, Pod
from .pinning import StaticKubelet, StaticKubelets
from .pod_classes import PodClass, PodClassifier, PodCounter

# Up to this size the scheduler scores every node. Above it, it scores a sample of at least as many.
FULLY_SCORED_NODES = 100
MANAGEMENT_CORES = "management.workload.openshift.io/cores"


class PodInfo(NamedTuple):
    pod: Pod
    pod_class: PodClass

    @property
    def is_predictable(self) -> bool:
        """Whether a proof may count on its replacement: that is as large, and the default scheduler places it."""
        return self.pod.rules.default_scheduler and self.pod.requests.allocated is None


@dataclass(frozen=True)
class BudgetStatus:
    """A budget with its pods counted."""

    budget: Budget
    pods: list[PodInfo]
    expected: int
    needed: int
    healthy: int
    of_operator: bool  # Which may change it at any time, so no proof rests on it.
    # Why it refuses evictions today, but perhaps not during the drain. Simulations leave such a budget out.
    doubt: Literal["operator", "uncounted", "unready_pods"] | None

    def protects(self, pod_info: PodInfo) -> bool:
        """Whether this budget has a say in the pod's eviction."""
        pod = pod_info.pod
        if pod.state == "unready" and len(pod_info.pod_class.budgets) == 1:
            return self.healthy < self.needed and not self.budget.always_evicts_unready
        return pod.state != "pending"


class Problem:
    def __init__(
        self,
        cluster: Cluster,
        changes: Mapping[str, NodeChange],
        options: PlanOptions,
        unscored: bool = False,
        turns: Mapping[str, int] | None = None,
    ) -> None:
        """An unscored simulation of a large cluster scores no nodes: each pod goes to the emptiest."""
        self.options = options
        self.turns = turns or {}  # The order that keeps pods pinned; see `groups_in_order`.
        self.nodes = sorted(cluster.nodes.values(), key=lambda node: node.name)
        self.position = {node.name: position for position, node in enumerate(self.nodes)}
        self.changes = {self.position[name]: change for name, change in changes.items()}
        self.index = NodeIndex(self.nodes)
        self.fully_scored = len(self.nodes) <= FULLY_SCORED_NODES
        self.unscored = unscored and not self.fully_scored
        self.drains = options.drain and len(self.nodes) > 1
        self.up: NodeSet = node_set(position for position, node in enumerate(self.nodes) if not node.down)

        self.kubelets = StaticKubelets(self.nodes)
        today = {self.position[name]: pinning for name, pinning in options.pinned.items() if name in self.position}
        afterwards = {node: change.pinning for node, change in self.changes.items() if change.pinning}
        self._static_today, self._static_afterwards = (
            {node: self.kubelets.add(node, pinning) for node, pinning in each.items()} for each in (today, afterwards)
        )

        # Pods whose trouble has been reported already. Simulations go on past it, to judge the rest.
        self.set_aside: frozenset[PodClass] = frozenset()

        self.running: list[list[PodInfo]] = [[] for __ in self.nodes]
        self.completed: list[list[Pod]] = [[] for __ in self.nodes]
        self.pending: list[PodInfo] = []
        self._homes: defaultdict[PodClass, list[int]] = defaultdict(list)  # A node for each running pod.
        covered: list[list[PodInfo]] = [[] for __ in cluster.budgets]
        classifier = PodClassifier(cluster, self.index, self.kubelets, with_preferences=not self.unscored)
        for pod in cluster.pods:
            position = self.position.get(pod.node or "")
            if pod.state == "completed":
                if position is not None:
                    self.completed[position].append(pod)
            elif position is not None or pod.node is None:
                pod_info = PodInfo(pod, classifier.classify(pod))
                if position is None:
                    self.pending.append(pod_info)
                else:
                    self.running[position].append(pod_info)
                    self._homes[pod_info.pod_class].append(position)
                for budget in pod_info.pod_class.budgets:
                    covered[budget].append(pod_info)
        self.pdbs = [_budget_status(budget, pods) for budget, pods in zip(cluster.budgets, covered, strict=True)]

    def setting_aside(self, classes: frozenset[PodClass]) -> Problem:
        other = copy.copy(self)
        other.set_aside = classes
        return other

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

    @cached_property
    def resources(self) -> NodeResources:
        """Before the first wave."""
        resources = NodeResources([self.allocatable(node, changed=False) for node in range(len(self.nodes))])
        for node, running in enumerate(self.running):
            for requests, pods in Counter([each.pod.requests for each in running]).items():
                resources.account(requests, node, pods)
        return resources

    def tally(self, counter: PodCounter) -> Tally:
        """Before the first wave."""
        homes = chain.from_iterable(self._homes[each] for each in self._counted_by.get(counter, ()))
        counts = dict(Counter(map(counter.domains.of_node.__getitem__, homes)))
        counts.pop(None, None)
        return Tally(counter.domains, counts)

    @cached_property
    def _counted_by(self) -> dict[PodCounter, list[PodClass]]:
        classes = defaultdict(list)
        for pod_class in self._homes:
            for counter in pod_class.counted_in:
                classes[counter].append(pod_class)
        return classes

    def static_kubelet(self, node: int, changed: bool) -> StaticKubelet | None:
        return (self._static_afterwards if changed else self._static_today).get(node)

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
    def affinity_domains(self) -> dict[PodCounter, NodeSet]:
        """For each required pod affinity, the nodes that can ever have a matching pod in their domain."""
        wanted = {counter for each in self.leaving for counter in each.pod_class.affinity}
        if not wanted:
            return {}
        pods = [*self.pending, *(each for running in self.running for each in running)]
        highest = max(each.pod.priority for each in pods)
        hosts: defaultdict[PodCounter, NodeSet] = defaultdict(int)
        for pod, pod_class in pods:
            home = self.position.get(pod.node or "")
            for counter in wanted.intersection(pod_class.counted_in):
                hosts[counter] |= 0 if home is None else 1 << home
                if home is None or (pod.on_drain == "moves" and (home in self.changes or pod.priority < highest)):
                    hosts[counter] |= pod_class.eligible if pod.rules.default_scheduler else self.index.all
        return {
            counter: sum(nodes for nodes in counter.domains.nodes.values() if nodes & hosts[counter])
            for counter in wanted
        }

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
    healthy = sum(each.pod.state == "ready" for each in pods)
    owners = {each.pod.owner for each in pods}
    of_operator = budget.owned_by_operator or any(owner and owner.kind not in BUILT_IN_OWNERS for owner in owners)
    status = BudgetStatus(budget, pods, expected, needed, healthy, of_operator, None)
    if of_operator and (needed >= expected or any(len(each.pod_class.budgets) > 1 for each in pods)):
        return replace(status, doubt="operator")
    if needed < expected and budget.uncounted:
        return replace(status, doubt="uncounted")
    # A pod without a node may yet get one and turn Ready, which only a simulation can tell.
    if healthy <= needed < expected and all(each.pod.node for each in pods):
        return replace(status, doubt="unready_pods")
    return status


def _share(value: int | str, total: int) -> int:
    return value if isinstance(value, int) else -(-int(value.rstrip("%")) * total // 100)
