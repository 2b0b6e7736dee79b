"""Which pod, if any, runs this playbook."""

from __future__ import annotations

import re
import socket
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from .client import Json
from .connection import SERVICE_ACCOUNT

HOSTNAME_LENGTH = 63
# The kubelet mounts these into each container from the pod's own directory, which is named by its UID.
_POD_MOUNT = re.compile(r"/([0-9a-f-]{36})/(?:etc-hosts /etc/hosts|containers/\S+ /dev/termination-log) ")


@dataclass(frozen=True)
class OwnPod:
    """As much as is known. AWX job pods mount no service account, so they do not know their namespace."""

    name: str | None
    namespace: str | None = None
    uid: str | None = None

    def matches(self, pod: Json) -> bool:
        metadata = pod["metadata"]
        if self.uid and metadata.get("uid") == self.uid:
            return True
        names = (metadata["name"], metadata["name"][:HOSTNAME_LENGTH].rstrip("-."))
        return self.name in names and self.namespace in (None, metadata.get("namespace"))


def own_pod(environ: Mapping[str, str]) -> OwnPod | None:
    uid = pod_uid_in(_read(Path("/proc/self/mountinfo")))
    name = environ.get("POD_NAME") or environ.get("MY_POD_NAME")
    if not (uid or name or environ.get("KUBERNETES_SERVICE_HOST")):
        return None
    namespace = environ.get("POD_NAMESPACE") or environ.get("MY_POD_NAMESPACE") or _read(SERVICE_ACCOUNT / "namespace")
    return OwnPod(name or environ.get("HOSTNAME") or socket.gethostname(), namespace or None, uid)


def pod_uid_in(mountinfo: str) -> str | None:
    found = _POD_MOUNT.search(mountinfo)
    return found.group(1) if found else None


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""
