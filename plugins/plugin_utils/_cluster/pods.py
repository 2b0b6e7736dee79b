"""Reading pods and the controllers that own them."""

from __future__ import annotations

from collections.abc import Iterable

from .client import ApiClient, ApiError, Json, concurrently
from .objects import annotations_of, condition, namespaced, status_of, uid_of

_OWNER_RESOURCES = {
    ("apps", "ReplicaSet"): ("/apis/apps/v1", "replicasets"),
    ("extensions", "ReplicaSet"): ("/apis/apps/v1", "replicasets"),
    ("apps", "StatefulSet"): ("/apis/apps/v1", "statefulsets"),
    ("apps", "DaemonSet"): ("/apis/apps/v1", "daemonsets"),
    ("extensions", "DaemonSet"): ("/apis/apps/v1", "daemonsets"),
    ("batch", "Job"): ("/apis/batch/v1", "jobs"),
    ("", "ReplicationController"): ("/api/v1", "replicationcontrollers"),
}


def pods_on(api: ApiClient, node: str) -> list[Json]:
    return list(api.items("/api/v1/pods", fieldSelector=f"spec.nodeName={node}"))


def pods_on_all(api: ApiClient, nodes: Iterable[str]) -> list[Json]:
    return [pod for pods in concurrently(lambda node: pods_on(api, node), nodes) for pod in pods]


def pod_path(pod: Json) -> str:
    return namespaced(pod["metadata"]["namespace"], "pods", pod["metadata"]["name"])


def delete_pod(api: ApiClient, pod: Json) -> None:
    """Delete this very pod, never a successor with its name."""
    try:
        api.delete(pod_path(pod), {"preconditions": {"uid": uid_of(pod)}})
    except ApiError as error:
        if error.status != 409:
            raise


def node_of(pod: Json) -> str:
    return pod["spec"].get("nodeName") or ""


def phase_of(pod: Json) -> str:
    return status_of(pod).get("phase") or "Pending"


def is_finished(pod: Json) -> bool:
    return phase_of(pod) in ("Succeeded", "Failed")


def is_terminating(pod: Json) -> bool:
    return bool(pod["metadata"].get("deletionTimestamp"))


def is_pod_ready(pod: Json) -> bool:
    return condition(pod, "Ready").get("status") == "True" and not is_finished(pod) and not is_terminating(pod)


def is_mirror(pod: Json) -> bool:
    return "kubernetes.io/config.mirror" in annotations_of(pod)


def controller_of(pod: Json) -> Json:
    """The controlling owner reference, or an empty one."""
    return next((owner for owner in pod["metadata"].get("ownerReferences") or () if owner.get("controller")), {})


def is_daemon(pod: Json) -> bool:
    return controller_of(pod).get("kind") == "DaemonSet"


def stays_on_node(pod: Json) -> bool:
    return is_mirror(pod) or is_daemon(pod)


def read_owner(api: ApiClient, namespace: str, reference: Json) -> Json | None:
    """None if the owner is gone; an empty object if its kind is not built in or we may not read it."""
    known = _OWNER_RESOURCES.get((reference.get("apiVersion", "").rpartition("/")[0], reference.get("kind", "")))
    if known is None:
        return {}
    group, resource = known
    try:
        owner = api.find(namespaced(namespace, resource, reference["name"], group))
    except ApiError as error:
        if error.status == 403:
            return {}
        raise
    return owner if owner and uid_of(owner) == reference["uid"] and not is_terminating(owner) else None


def waiting_states(pod: Json) -> list[Json]:
    status = status_of(pod)
    containers = [*(status.get("initContainerStatuses") or ()), *(status.get("containerStatuses") or ())]
    return [container["state"]["waiting"] for container in containers if "waiting" in (container.get("state") or {})]


def state_of(pod: Json) -> str:
    """Why a pod is not Ready, in the cluster's own words."""
    scheduled = condition(pod, "PodScheduled")
    sources = [status_of(pod), *waiting_states(pod), *([scheduled] if scheduled.get("status") == "False" else [])]
    told = next((source for source in sources if source.get("reason")), None)
    if told is None:
        return "Running but not Ready" if phase_of(pod) == "Running" else phase_of(pod)
    return reason_and_message(told)


def reason_and_message(source: Json) -> str:
    message = " ".join((source.get("message") or "").split()).rstrip(".")
    return f"{source['reason']}: {message}" if message else source["reason"]
