"""Pods that a kubelet refused to admit, from the pods themselves and from events, which outlive them."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from .._common.findings import Code, Finding
from .client import ApiClient, ApiError, Json
from .objects import epoch, full_name, status_of, uid_of
from .pods import node_of, phase_of, reason_and_message

POD_REJECTED = Code("pod_rejected", "error", "The kubelet refused to admit a pod after the change.")

_REASONS = ("UnexpectedAdmissionError", "SMTAlignmentError", "TopologyAffinityError")


@dataclass(frozen=True)
class Rejection:
    uid: str
    pod: str
    node: str
    explanation: str
    at: float | None = None

    def finding(self) -> Finding:
        return POD_REJECTED.finding(
            f"The kubelet on {self.node} rejected pod {self.pod}: {self.explanation}.",
            "If the pod fits the new settings, delete it and create it again. If not, shrink it or roll the node back.",
            self.node,
        )


def _is_admission_reason(reason: str | None) -> bool:
    return reason in _REASONS or (reason or "").startswith("OutOf")


def is_rejected(pod: Json) -> bool:
    return phase_of(pod) == "Failed" and _is_admission_reason(status_of(pod).get("reason"))


def rejections_in_pods(pods: Iterable[Json]) -> list[Rejection]:
    return [
        Rejection(uid_of(pod), full_name(pod), node_of(pod), reason_and_message(status_of(pod)))
        for pod in pods
        if is_rejected(pod)
    ]


def rejections_in_events(events: Iterable[Json], nodes: Collection[str]) -> list[Rejection]:
    found = []
    for event in events:
        node, pod = (event.get("source") or {}).get("host", ""), event["involvedObject"]
        if node in nodes and _is_admission_reason(event.get("reason")):
            name, at = f"{pod.get('namespace')}/{pod.get('name')}", epoch(event.get("lastTimestamp"))
            found.append(Rejection(pod.get("uid", ""), name, node, reason_and_message(event), at))
    return found


def recorded_rejections(api: ApiClient, nodes: Collection[str]) -> list[Rejection] | None:
    """None if we may not list events."""
    selector = "type=Warning,source=kubelet,involvedObject.kind=Pod"
    try:
        return rejections_in_events(api.items("/api/v1/events", fieldSelector=selector), nodes)
    except ApiError as error:
        if error.status == 403:
            return None
        raise
