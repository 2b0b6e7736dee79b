"""Disruption budgets, as far as a drain needs them: which cover a pod, and which no wait can satisfy."""

from __future__ import annotations

from collections.abc import Iterable

from .._common.findings import Code, Finding
from .._common.selectors import matches, parse_selector
from .client import ApiClient, ApiError, Json, concurrently
from .objects import full_name, labels_of, namespaced, status_of
from .pods import controller_of, is_pod_ready, is_terminating, node_of, phase_of

BUDGET_FORBIDS = Code("drain_budget_forbids", "error", "A budget allows no eviction even with all its pods healthy.")
BUDGETS_OVERLAP = Code("drain_budgets_overlap", "error", "A pod is under several budgets, so it cannot be evicted.")

_BUILT_IN_GROUPS = ("", "apps", "extensions", "batch")
_BUILT_IN_KINDS = ("Deployment", "ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet", "Job", "CronJob")


def budgets_for(api: ApiClient, pods: Iterable[Json]) -> list[Json]:
    """The budgets in these pods' namespaces. Each has its `apiVersion`, which decides what an empty selector means."""

    def listed(namespace: str, version: str) -> list[Json]:
        path = namespaced(namespace, "poddisruptionbudgets", api=f"/apis/{version}")
        return [{**budget, "apiVersion": version} for budget in api.items(path)]

    def in_namespace(namespace: str) -> list[Json]:
        try:
            return listed(namespace, "policy/v1")
        except ApiError as error:
            if error.status != 404:
                raise
            return listed(namespace, "policy/v1beta1")

    namespaces = sorted({pod["metadata"]["namespace"] for pod in pods})
    return [budget for budgets in concurrently(in_namespace, namespaces) for budget in budgets]


def covering(budgets: Iterable[Json], pod: Json) -> list[Json]:
    return [budget for budget in budgets if _covers(budget, pod)]


def _covers(budget: Json, pod: Json) -> bool:
    if budget["metadata"]["namespace"] != pod["metadata"]["namespace"]:
        return False
    selector = parse_selector(budget["spec"].get("selector"))
    return matches(selector, labels_of(pod)) if selector else budget.get("apiVersion") != "policy/v1beta1"


def operator_kind(pod: Json, budget: Json) -> str | None:
    """The kind that controls the pod or owns its budget, if that is not one of Kubernetes' own."""
    for owner in filter(None, (controller_of(pod), *(budget["metadata"].get("ownerReferences") or ()))):
        if owner["apiVersion"].rpartition("/")[0] not in _BUILT_IN_GROUPS or owner["kind"] not in _BUILT_IN_KINDS:
            return owner["kind"]
    return None


def describe(budget: Json) -> str:
    status = status_of(budget)
    return (
        f"{full_name(budget)} (needs {status.get('desiredHealthy', 0)} healthy, "
        f"has {status.get('currentHealthy', 0)} of {status.get('expectedPods', 0)})"
    )


def _never_allows(budget: Json) -> bool:
    status = status_of(budget)
    up_to_date = status.get("observedGeneration", 0) >= budget["metadata"].get("generation", 0)
    return up_to_date and 0 < status.get("expectedPods", 0) <= status.get("desiredHealthy", 0)


def budget_blockers(pods: Iterable[Json], budgets: list[Json]) -> list[Finding]:
    """Of the pods that are to be evicted, those that waiting will not help.

    An operator may answer the cordon by moving its pod or lifting its budget, so only the drain can tell.
    """
    findings = []
    for pod in pods:
        if phase_of(pod) != "Running" or is_terminating(pod):
            continue
        over_it = covering(budgets, pod)
        if len(over_it) > 1:
            findings.append(overlap(pod, over_it))
        elif over_it and is_pod_ready(pod) and _never_allows(over_it[0]) and not operator_kind(pod, over_it[0]):
            findings.append(
                BUDGET_FORBIDS.finding(
                    f"The budget {describe(over_it[0])} can never allow evicting {full_name(pod)} from {node_of(pod)}.",
                    "Add a replica or loosen the budget.",
                    node_of(pod),
                )
            )
    return findings


def overlap(pod: Json, budgets: list[Json]) -> Finding:
    names = ", ".join(map(full_name, budgets)) or "names not readable"
    return BUDGETS_OVERLAP.finding(
        f"Pod {full_name(pod)} on {node_of(pod)} is under several budgets ({names}) and cannot be evicted.",
        "Change their selectors so that one budget covers the pod.",
        node_of(pod),
    )
