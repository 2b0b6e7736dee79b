"""The sizing script of Cluster API's images, which works out `systemReserved` before each start of the kubelet."""

from __future__ import annotations

import posixpath

from ..._common.errors import CpuManagerError
from ..._node.flavor import OWNED_ELSEWHERE
from ..._node.snapshot import Snapshot
from ..systemd.unit import unit_texts

_SCRIPT = "kubelet-resource-sizing.sh"
_DROP_IN = "kubelet-resource-sizing.conf"
# Older images write this instead: a copy of the user's extra arguments, with --system-reserved added.
_ENVIRONMENT_FILE = "/run/kubelet/extra-args.env"


def is_sized(snapshot: Snapshot, unit: str) -> bool:
    return any(_SCRIPT in text for __, text in unit_texts(snapshot, unit))


def refusal_to_write(path: str) -> CpuManagerError | None:
    if path == _ENVIRONMENT_FILE:
        remedy = (
            "It copies KUBELET_EXTRA_ARGS from /etc/sysconfig/kubelet, and adds --system-reserved unless that has one."
            " Set these flags there, and in the machine template, and replace the machine."
        )
    elif posixpath.basename(path) == _DROP_IN:
        remedy = "Give systemReserved a value instead of removing it, or build the image without that script."
    else:
        return None
    return CpuManagerError(
        f"The change would have to go to {path}, which {_SCRIPT} writes anew at each start.", remedy, OWNED_ELSEWHERE
    )
