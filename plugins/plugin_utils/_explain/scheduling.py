"""Asks the planner's model of the scheduler where a pod that has no node can go, and what keeps it off the others."""

from __future__ import annotations

import random
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from .._cluster.client import Json
from .._planning import Cluster, PlanOptions
from .._planning.nodesets import members, node_set
from .._planning.objects import NODE_NAME
from .._planning.placement import Placement
from .._planning.pods import PodReader
from .._planning.problem import PodInfo, Problem
from .._planning.reading import cluster_of_nodes
from .manifest import Workload
from .rejections import shortage


class Obstacle(NamedTuple):
    reason: str
    detail: str
    lacking: int = 0  # how much of the resource


class Scheduler:
    """The cluster as it is, with one pod of each workload waiting."""

    def __init__(self, cluster: Cluster, workloads: Sequence[Workload] = ()) -> None:
        reader = PodReader()
        new = [pod for workload in workloads if (pod := reader.read(_unbound(workload.pod)))]
        self.problem = Problem(replace(cluster, pods=[*cluster.pods, *new]), {}, PlanOptions(), unscored=True)
        self.placement = Placement(self.problem, random.Random(0))
        waiting = self.problem.pending
        split = len(waiting) - len(new)
        self.pending = {str(each.pod): each for each in waiting[:split]}
        self.new = {workload.name: each for workload, each in zip(workloads, waiting[split:], strict=True)}

    def open_for(self, waiting: PodInfo, is_daemon: bool = False) -> list[int]:
        """The nodes that its rules allow, and that take pods. Call it before the other questions about that pod."""
        nodes = self.problem.up
        if is_daemon or waiting.pod_class.tolerates_cordon:
            nodes = node_set(position for position, node in enumerate(self.problem.nodes) if node.ready)
        self.placement.reset(nodes)
        return members(nodes & waiting.pod_class.eligible)

    def accepts(self, waiting: PodInfo, node: int) -> bool:
        return self.placement.choose(waiting.pod_class, among=[node]) is not None

    def obstacle(self, waiting: PodInfo, node: int) -> Obstacle | None:
        index, rules, own = self.problem.index, waiting.pod.rules, self.problem.nodes[node]
        if not index.selected(rules.node_terms) >> node & 1:
            return Obstacle("node_selector", "its node selector or node affinity does not match")
        if not index.tolerated(rules.tolerations) >> node & 1:
            taints = [taint.key for taint in own.taints if not rules.tolerates(taint)]
            return Obstacle("taint", f"it does not tolerate {', '.join(taints)}")
        if not waiting.pod_class.eligible >> node & 1:
            return Obstacle("topology", "its volumes are elsewhere, or the node lacks a label that its rules go by")
        if not self.placement.open >> node & 1:
            return Obstacle("node_down", "the node is cordoned" if own.ready else "the node is not Ready")
        for resource, wanted in sorted(waiting.pod.requests.amounts):
            if wanted > (free := self.placement.free(resource, node)):
                detail = shortage(resource, wanted, own.allocatable.get(resource, 0), free)
                return Obstacle("no_room", detail, wanted - free)
        if not self.accepts(waiting, node):
            return Obstacle("other_pods", "pod affinity, spread or a host port rules it out")
        return None


def usable_nodes(nodes: Iterable[Json], workloads: Sequence[Workload]) -> set[str]:
    """Those that some workload's own rules allow."""
    scheduler = Scheduler(cluster_of_nodes(nodes), workloads)
    return {
        scheduler.problem.name(node) for each in scheduler.new.values() for node in members(each.pod_class.eligible)
    }


def _unbound(pod: Json) -> Json:
    """A pod that names its node can go only there."""
    spec = dict(pod["spec"])
    if name := spec.pop("nodeName", None):
        spec["nodeSelector"] = {**(spec.get("nodeSelector") or {}), NODE_NAME: name}
    return {**pod, "spec": spec}
