"""What a report says about pods: those that `explain` was asked about, and the outlook of a plan.

These are plain data, as in the JSON. docs/explain.md describes each field.
"""

from __future__ import annotations

from typing import Any, Literal, TypedDict

PodVerdict = Literal["pinned", "partly_pinned", "not_pinned", "rejected", "pending", "ended", "unknown"]
FitVerdict = Literal["pinned", "partly_pinned", "not_pinned", "rejected", "no_room", "excluded", "unknown"]


class NeighbourReport(TypedDict):
    kind: str
    name: str
    count: int
    cpus: str
    millicores: int
    per_second: int
    busy: bool


class SiblingReport(TypedDict):
    cpus: str
    holder: str


class QuotaReport(TypedDict):
    millicores: int | None
    periods: int
    throttled_periods: int


class Surroundings(TypedDict):
    numa_nodes: list[int]
    caches: int | None
    siblings: list[SiblingReport]
    quota: QuotaReport | None
    neighbours: list[NeighbourReport] | None


class ContainerReport(TypedDict):
    name: str
    kind: str
    pinned: bool | None
    why_not: str | None
    due_cpus: int | None  # by the model
    assigned_cpus: str | None  # by the state file
    real_cpus: str | None  # by the cgroup
    surroundings: Surroundings | None


class PodReport(TypedDict):
    name: str
    node: str | None
    verdict: PodVerdict
    reason: str | None
    containers: list[ContainerReport]
    findings: list[dict[str, Any]]


class NodeFit(TypedDict):
    node: str
    verdict: FitVerdict
    replicas: int | None
    reason: str | None
    detail: str


class WorkloadReport(TypedDict):
    name: str
    replicas: int
    fit: int
    fit_pinned: int
    nodes: list[NodeFit]
    findings: list[dict[str, Any]]


class FuturePin(TypedDict):
    name: str
    pods: int
    cpus_each: int
    may_land_unpinned: bool


class NearMiss(TypedDict):
    name: str
    pods: int
    code: str
    message: str
    remedy: str


class SharedPool(TypedDict):
    node: str
    cpus: int
    shared_cpus: int
    requested_millicores: int


class Outlook(TypedDict):
    pinned: list[FuturePin]
    nearly: list[NearMiss]
    shared_pools: list[SharedPool]


def about(name: str, message: str) -> str:
    """A finding of a pod or workload, as it stands among all findings."""
    return f"{name}: {message}"
