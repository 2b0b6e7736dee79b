"""Busybox workloads for `Site.apply`, which puts them in the site's namespace and keeps them on its nodes."""

from collections.abc import Mapping, Sequence
from typing import Any

from .places import NODE_LABEL
from .runtime import IDLE, IMAGE


def pod_spec(
    cpu: str | int = "10m",
    guaranteed: bool = False,
    node: str | None = None,
    prefer: str | None = None,
    command: Sequence[str] = IDLE,
    container: Mapping[str, Any] | None = None,
    **fields: Any,
) -> dict:
    """`node` is the only node that it may run on, `prefer` the one it starts on. `fields` go into the spec as given."""
    requests = {"cpu": str(cpu), "memory": "32Mi"}
    app = {
        "name": "app",
        "image": IMAGE,
        "imagePullPolicy": "Never",
        "command": list(command),
        "resources": {"requests": requests, **({"limits": requests} if guaranteed else {})},
        **(container or {}),
    }
    spec: dict = {"containers": [app], "terminationGracePeriodSeconds": 5}
    if node:
        spec["nodeSelector"] = {NODE_LABEL: node}
    if prefer:
        preference = {"matchExpressions": [{"key": NODE_LABEL, "operator": "In", "values": [prefer]}]}
        terms = [{"weight": 100, "preference": preference}]
        spec["affinity"] = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": terms}}
    return {**spec, **fields}


def pod(name: str, **options: Any) -> dict:
    """A bare pod. Here and below, `options` are those of `pod_spec`, and pods have the label `app=NAME`."""
    return _object("v1", "Pod", name, pod_spec(**options))


def deployment(name: str, replicas: int = 1, **options: Any) -> dict:
    return _object("apps/v1", "Deployment", name, {"replicas": replicas, **_template(name, options)})


def daemon_set(name: str, **options: Any) -> dict:
    return _object("apps/v1", "DaemonSet", name, _template(name, options))


def stateful_set(name: str, replicas: int = 1, **options: Any) -> dict:
    spec = {"replicas": replicas, "serviceName": name, "podManagementPolicy": "Parallel", **_template(name, options)}
    return _object("apps/v1", "StatefulSet", name, spec)


def budget(name: str, min_available: int | str | None = None, max_unavailable: int | str | None = None) -> dict:
    """A PodDisruptionBudget over the workload of the same name."""
    limit = {"maxUnavailable": max_unavailable} if min_available is None else {"minAvailable": min_available}
    return _object("policy/v1", "PodDisruptionBudget", name, {"selector": {"matchLabels": {"app": name}}, **limit})


BUILDERS = {builder.__name__: builder for builder in (pod, deployment, daemon_set, stateful_set, budget)}


def is_settled(item: dict) -> bool:
    """Whether an object as the API returns it has all its pods Ready. A pod that has run to its end counts."""
    status = item.get("status", {})
    current = status.get("observedGeneration") == item["metadata"].get("generation")
    match item["kind"]:
        case "Pod":
            return status.get("phase") == "Succeeded" or is_ready(item)
        case "Deployment" | "StatefulSet" | "ReplicaSet":
            return current and status.get("readyReplicas", 0) == status.get("replicas", 0) == item["spec"]["replicas"]
        case "DaemonSet":
            return current and status["numberReady"] == status["desiredNumberScheduled"]
        case "PodDisruptionBudget":
            return current and status["currentHealthy"] == status["expectedPods"]
    return True


def is_ready(pod: dict) -> bool:
    conditions = {each["type"]: each["status"] for each in pod["status"].get("conditions", ())}
    return conditions.get("Ready") == "True" and "deletionTimestamp" not in pod["metadata"]


def _object(api_version: str, kind: str, name: str, spec: dict) -> dict:
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "labels": {"app": name}}, "spec": spec}


def _template(name: str, options: dict) -> dict:
    template = {"metadata": {"labels": {"app": name}}, "spec": pod_spec(**options)}
    return {"selector": {"matchLabels": {"app": name}}, "template": template}
