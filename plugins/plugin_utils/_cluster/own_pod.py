"""Which pod, if any, runs this playbook, and which pods of AWX it cannot outlive."""

from __future__ import annotations

import re
import socket
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from .client import ApiClient, Json
from .connection import SERVICE_ACCOUNT
from .objects import namespaced, uid_of

HOSTNAME_LENGTH = 63
# The kubelet mounts these into each container from the pod's own directory, which is named by its UID.
_POD_MOUNT = re.compile(r"/([0-9a-f-]{36})/(?:etc-hosts /etc/hosts|containers/\S+ /dev/termination-log) ")

_AWX_JOB_LABEL = "ansible-awx-job-id"
_PART_OF, _MANAGED_BY = "app.kubernetes.io/part-of", "app.kubernetes.io/managed-by"


@dataclass(frozen=True)
class OwnPod:
    """As much as is known. AWX job pods mount no service account, so they do not know their namespace."""

    name: str | None
    namespace: str | None = None
    uid: str | None = None
    is_awx_job: bool = False  # its pod was found in the cluster that we drain
    awx_namespace: str | None = None  # of its AWX, if that is known

    def matches(self, pod: Json) -> bool:
        metadata = pod["metadata"]
        if self.uid and metadata.get("uid") == self.uid:
            return True
        names = (metadata["name"], metadata["name"][:HOSTNAME_LENGTH].rstrip("-."))
        return self.name in names and self.namespace in (None, metadata.get("namespace"))

    def is_controlled_by(self, pod: Json) -> bool:
        """AWX fails a job when the task pod that started it goes. It does not say which replica that is."""
        return self.is_awx_job and _is_awx_task_pod(pod) and self.awx_namespace in (None, pod["metadata"]["namespace"])


def own_pod(environ: Mapping[str, str], api: ApiClient | None = None) -> OwnPod | None:
    """With `api`, an AWX job also finds out whether it runs in that cluster."""
    uid = pod_uid_in(_read(Path("/proc/self/mountinfo")))
    name = environ.get("POD_NAME") or environ.get("MY_POD_NAME")
    if not (uid or name or environ.get("KUBERNETES_SERVICE_HOST")):
        return None
    namespace = environ.get("POD_NAMESPACE") or environ.get("MY_POD_NAMESPACE") or _read(SERVICE_ACCOUNT / "namespace")
    own = OwnPod(name or environ.get("HOSTNAME") or socket.gethostname(), namespace or None, uid)
    job_id = environ.get("JOB_ID", "")
    return _as_awx_job(own, job_id, api) if api and job_id.isdecimal() and "AWX_PRIVATE_DATA_DIR" in environ else own


def _as_awx_job(own: OwnPod, job_id: str, api: ApiClient) -> OwnPod:
    for pod in api.items("/api/v1/pods", labelSelector=f"{_AWX_JOB_LABEL}={job_id}"):
        # Another AWX may have a job with the same number, and so a pod with the same name.
        if uid_of(pod) == own.uid if own.uid else own.matches(pod):
            # Jobs run in AWX's own namespace, unless a container group names another.
            namespace = pod["metadata"]["namespace"]
            beside = api.items(namespaced(namespace, "pods"), labelSelector=f"{_PART_OF},{_MANAGED_BY}")
            return replace(
                own, is_awx_job=True, awx_namespace=namespace if any(map(_is_awx_task_pod, beside)) else None
            )
    return own


def _is_awx_task_pod(pod: Json) -> bool:
    """By its container, which older releases of the operator put in one pod with the web server."""
    labels = pod["metadata"].get("labels") or {}
    containers = [container["name"] for container in pod["spec"]["containers"]]
    by_operator = labels.get(_MANAGED_BY) == f"{labels.get('app.kubernetes.io/component')}-operator"
    return by_operator and f"{labels.get(_PART_OF)}-task" in containers


def pod_uid_in(mountinfo: str) -> str | None:
    found = _POD_MOUNT.search(mountinfo)
    return found.group(1) if found else None


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""
