"""Giving a rejected pod another start without ever losing its definition."""

from __future__ import annotations

import base64
import json

from .._common.errors import CpuManagerError
from .._common.findings import Code
from .client import AGENT, ApiClient, ApiError, Json
from .objects import full_name, namespaced, uid_of
from .pods import controller_of, delete_pod, pod_path
from .waiting import Tick, patiently, poll

RECREATE_FAILED = Code("pod_recreate_failed", "error", "A rejected pod could not be created again.")

_KEPT_METADATA = ("name", "namespace", "labels", "annotations", "ownerReferences")
# The server fills these in and refuses them on a new pod.
_ASSIGNED_SPEC = ("ephemeralContainers", "priority", "preemptionPolicy", "overhead")


def fresh_copy(pod: Json) -> Json:
    """The same pod on the same node, as it can be created."""
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {key: value for key, value in pod["metadata"].items() if key in _KEPT_METADATA},
        "spec": {key: value for key, value in pod["spec"].items() if key not in _ASSIGNED_SPEC},
    }


def recreate(api: ApiClient, pod: Json, timeout: float, tick: Tick) -> Json | None:
    """Delete the pod. Returns its successor, or None if making one is a controller's job."""
    if controller_of(pod):
        patiently(lambda: delete_pod(api, pod), timeout, tick)
        return None
    namespace, manifest = pod["metadata"]["namespace"], fresh_copy(pod)
    # A Secret, because a pod's environment may hold some. It outlives a controller that is killed half-way.
    backup = f"cpu-manager-pod-{uid_of(pod)}"
    secret = {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": backup, "labels": {"app.kubernetes.io/managed-by": AGENT}},
        "data": {"pod": base64.b64encode(json.dumps(manifest).encode()).decode()},
    }
    patiently(lambda: _ensure(api, namespace, "secrets", secret), timeout, tick)
    try:
        _remove(api, pod, timeout, tick)
        created = patiently(lambda: _ensure(api, namespace, "pods", manifest), timeout, tick)
    except (ApiError, TimeoutError) as error:
        raise CpuManagerError(
            f"Pod {full_name(pod)} could not be created again: {getattr(error, 'detail', error)}.",
            f"Its definition is kept: `kubectl -n {namespace} get secret {backup} -o jsonpath={{.data.pod}} "
            "| base64 -d | kubectl create -f -`. Delete that Secret afterwards.",
            RECREATE_FAILED,
        ) from None
    patiently(lambda: api.delete(namespaced(namespace, "secrets", backup)), timeout, tick)
    return created


def _ensure(api: ApiClient, namespace: str, resource: str, body: Json) -> Json:
    """Create it, or find it if an earlier try got through."""
    try:
        return api.create(namespaced(namespace, resource), body)
    except ApiError as error:
        if error.status != 409:
            raise
        return api.get(namespaced(namespace, resource, body["metadata"]["name"]))


def _remove(api: ApiClient, pod: Json, timeout: float, tick: Tick) -> None:
    def look() -> str | None:
        delete_pod(api, pod)
        present = api.find(pod_path(pod))
        return f"waiting for {full_name(pod)} to go" if present and uid_of(present) == uid_of(pod) else None

    if not poll(look, timeout, tick):
        raise TimeoutError(f"the rejected pod was still terminating after {timeout:g} s")
