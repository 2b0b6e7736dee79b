"""The workloads in a file that has not been applied."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Any

from .._cluster.client import Json
from .._common.errors import CpuManagerError
from .._common.numbers import is_whole
from .._kubelet.admission.manifests import check_manifest
from .._planning.reading import objects_in_file
from .._planning.schema import first_flaw

_CORRECT_IT = "Give a file that `kubectl apply -f` takes; render a Helm chart or a kustomization first."
_WORKLOADS = ("CronJob", "DaemonSet", "Deployment", "Job", "ReplicaSet", "ReplicationController", "StatefulSet")


@dataclass(frozen=True)
class Workload:
    name: str  # NAMESPACE/KIND/NAME
    pod: Json
    replicas: int | None  # None for one on each node
    has_claim_templates: bool = False


def read_workloads(path: str) -> list[Workload]:
    """Objects that make no pods are passed over."""
    try:
        objects = list(objects_in_file(os.path.expanduser(path)))
    except CpuManagerError as error:
        raise CpuManagerError(error.message, _CORRECT_IT) from None
    workloads: dict[str, Workload] = {}
    for place, kind, raw in objects:
        workload = _workload(place, kind, raw)
        if workload and workloads.setdefault(workload.name, workload) is not workload:
            raise CpuManagerError(f"{place} has {workload.name} a second time.", "Keep one.")
    if not workloads:
        raise CpuManagerError(f"{path} holds no Pod, and no workload with a pod template.", _CORRECT_IT)
    return list(workloads.values())


def _workload(place: str, kind: str, raw: Json) -> Workload | None:
    spec = _below(raw, "spec", "jobTemplate", "spec") if kind == "CronJob" else _below(raw, "spec")
    template = raw if kind == "Pod" else _below(spec, "template")
    if kind not in ("Pod", *_WORKLOADS) and "containers" not in _below(template, "spec"):
        return None
    metadata = _below(raw, "metadata")
    namespace, name = metadata.get("namespace") or "default", metadata.get("name") or metadata.get("generateName")
    # What an export says of a pod that ran is not true of a new one.
    pod = {
        "metadata": {"namespace": namespace, "name": name, "labels": _below(template, "metadata").get("labels")},
        "spec": template.get("spec"),
    }
    where = f"{place} ({kind}{f' {name}' if isinstance(name, str) else ''}): the pod"
    if flaw := first_flaw("Pod", pod):
        raise CpuManagerError(f"{where}'s {flaw}.", _CORRECT_IT)
    check_manifest(pod, where)

    field = "parallelism" if kind in ("Job", "CronJob") else "replicas"
    replicas = 1 if spec.get(field) is None else spec[field]
    if not is_whole(replicas) or replicas < 0:
        raise CpuManagerError(f"{where}s' number, spec.{field}, is not a whole number.", "Give one, without quotes.")
    return Workload(
        f"{namespace}/{kind.lower()}/{name}",
        pod,
        None if kind == "DaemonSet" else replicas,
        bool(spec.get("volumeClaimTemplates")),
    )


def _below(value: Any, *keys: str) -> Json:
    """Empty where there is no map."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}
