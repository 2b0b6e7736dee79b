"""What is to be explained, and which nodes that concerns. Only those are visited."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from .._cluster.client import ApiClient, Json, concurrently
from .._cluster.nodes import name_of, node_path
from .._cluster.pods import node_of
from .manifest import Workload, read_workloads
from .scheduling import usable_nodes
from .selection import find_pods


@dataclass(frozen=True)
class Question:
    pods: Sequence[Json]
    workloads: Sequence[Workload]
    nodes: Mapping[str, Json]  # by name
    only_node: str | None = None  # try the workloads on no other


def ask(api: ApiClient, pods: str | None, manifest: str | None) -> Question:
    workloads = read_workloads(manifest) if manifest else []
    found = find_pods(api, pods) if pods else []
    names = set(filter(None, map(node_of, found)))
    if workloads:
        every_node = list(api.items("/api/v1/nodes"))
        names |= usable_nodes(every_node, workloads)
        nodes = [node for node in every_node if name_of(node) in names]
    else:
        nodes = [node for node in concurrently(lambda name: api.find(node_path(name)), sorted(names)) if node]
    return Question(found, workloads, {name_of(node): node for node in nodes})
