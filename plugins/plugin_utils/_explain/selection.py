"""Finding the pods that a user names. It needs no permission but to list pods."""

from __future__ import annotations

import re
from collections.abc import Mapping

from .._cluster.client import ApiClient, ApiError, Json
from .._cluster.objects import full_name, labels_of, namespaced
from .._cluster.pods import controller_of
from .._common.errors import CpuManagerError
from .._common.findings import Code
from .._common.wording import nearest, shown

NO_SUCH_POD = Code("pod_not_found", "error", "A name or selector matches no pod.")

_FORMS = "Give NAMESPACE/NAME, NAMESPACE/KIND/NAME or a label selector such as app=db."
# A label's prefix has a dot in it, and a namespace never has.
_NAME = re.compile(r"([a-z0-9-]+)/(?:([A-Za-z0-9.]+)/)?([a-z0-9][a-z0-9.-]*)")
_SHORT_KINDS = {
    "cj": "cronjob",
    "deploy": "deployment",
    "ds": "daemonset",
    "po": "pod",
    "rc": "replicationcontroller",
    "rs": "replicaset",
    "sts": "statefulset",
}


def find_pods(api: ApiClient, wanted: str) -> list[Json]:
    """`wanted` is a label selector, or names with commas between them."""
    terms = [term.strip() for term in wanted.split(",")]
    names = [match for term in terms if (match := _NAME.fullmatch(term))]
    if len(names) == len(terms):
        pods = [pod for name in names for pod in _named(api, *name.groups())]
    else:
        pods = _selected(api, wanted)
    return sorted({full_name(pod): pod for pod in pods}.values(), key=full_name)


def workload_of(kind: str, name: str, labels: Mapping[str, str]) -> tuple[str, str]:
    """What people call the owner of a pod that has this controller and these labels."""
    suffix = f"-{labels.get('pod-template-hash')}"
    return ("Deployment", name.removesuffix(suffix)) if kind == "ReplicaSet" and name.endswith(suffix) else (kind, name)


def _selected(api: ApiClient, selector: str) -> list[Json]:
    try:
        pods = list(api.items("/api/v1/pods", labelSelector=selector))
    except ApiError as error:
        if error.status != 400:
            raise
        raise CpuManagerError(f"{shown(selector)} is neither a pod's name nor a label selector.", _FORMS) from None
    if not pods:
        raise CpuManagerError(f"No pod has labels that match {shown(selector)}.", _FORMS, NO_SUCH_POD)
    return pods


def _named(api: ApiClient, namespace: str, given_kind: str | None, name: str) -> list[Json]:
    kind = (given_kind or "pod").partition(".")[0].lower()
    kind, path = _SHORT_KINDS.get(kind, kind), namespaced(namespace, "pods")
    is_pod = kind in ("pod", "pods")
    if is_pod and (found := list(api.items(path, fieldSelector=f"metadata.name={name}"))):
        return found

    pods = list(api.items(path))
    owned = [pod for pod in pods for own, called in _owners(pod) if called == name and kind in (own, f"{own}s")]
    if owned:
        return owned
    if not pods:
        message = f"The namespace {namespace} has no pods, or does not exist."
        raise CpuManagerError(message, "Check its spelling, and the kubeconfig's cluster.", NO_SUCH_POD)
    known = {f"{namespace}/{own}/{called}": called for pod in pods for own, called in _owners(pod)}
    known.update((full_name(pod), pod["metadata"]["name"]) for pod in pods)
    by_name = {called: whole for whole, called in known.items()}
    meant = nearest(name, by_name)
    message = f"There is no pod {namespace}/{name}." if is_pod else f"No pod belongs to {namespace}/{kind}/{name}."
    raise CpuManagerError(message, f"Did you mean {by_name[meant]}?" if meant else _FORMS, NO_SUCH_POD)


def _owners(pod: Json) -> list[tuple[str, str]]:
    """The controller, and the one above it as far as its name tells. Kinds are in lower case."""
    controller = controller_of(pod)
    if not controller:
        return []
    kind, name = controller["kind"], controller["name"]
    owners = [(kind, name), workload_of(kind, name, labels_of(pod))]
    if kind == "Job" and (scheduled := re.fullmatch(r"(.+)-[0-9]{8,}", name)):
        owners.append(("CronJob", scheduled[1]))
    return [(own.lower(), called) for own, called in dict.fromkeys(owners)]
