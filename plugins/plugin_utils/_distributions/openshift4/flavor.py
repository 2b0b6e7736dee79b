"""An OpenShift 4 node over SSH. An edit of a file that the operator manages would degrade it, so it is only read."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ..._cluster.nodes import node_path
from ..._common.errors import CpuManagerError
from ..._kubelet.checkpoint import CPU_STATE_FILE
from ..._kubelet.effective import KubeletInputs
from ..._kubelet.flags import last_value
from ..._kubelet.memory_checkpoint import MEMORY_STATE_FILE
from ..._kubelet.settings import Settings
from ..._kubelet.version import Version
from ..._node.flavor import OWNED_ELSEWHERE, ApiReader, Edit
from ..._node.snapshot import Probe, Snapshot
from ..systemd.flavor import Systemd
from ..systemd.removals import removes
from ..systemd.unit import unit_texts
from .machine_config import GROUP, KUBELET_CONF, file_text, path_of
from .pool import HOSTED_PLACE

_USE_THE_POOL = CpuManagerError(
    "On OpenShift 4 the machine config operator owns the kubelet's files, so nothing is changed over SSH.",
    "Run `rollout` or `rollback` with cpu_manager_pool in place of cpu_manager_hosts, or use openshift_kubelet_config.",
    OWNED_ELSEWHERE,
)
_USE_THE_NODE_POOL = CpuManagerError(
    "The node belongs to a hosted control plane, so its NodePool decides the kubelet's files.",
    HOSTED_PLACE,
    OWNED_ELSEWHERE,
)

_HOSTED = "/etc/kubernetes/apiserver-proxy-config"  # of the proxy to the hosted API server
_MARKERS = ("/etc/machine-config-daemon", "/etc/node-sizing.env")
_WORKLOAD_PINNING = "/etc/kubernetes/openshift-workload-pinning"  # the kubelet asks only whether it exists
_CLEAN_UP_UNIT = "kubelet-cleanup"
_PROGRAM = "/usr/bin/kubelet"


def refusal_for(*snapshots: Snapshot) -> CpuManagerError:
    return _USE_THE_NODE_POOL if any(each.has_marker(_HOSTED) for each in snapshots) else _USE_THE_POOL


@dataclass(frozen=True)
class OpenShift4(Systemd):
    name = "openshift4"
    rank = 80
    probe = Probe(units=(_CLEAN_UP_UNIT,), markers=(*_MARKERS, _WORKLOAD_PINNING, _HOSTED))
    distribution = "openshift4"
    platform = "openshift4"

    def is_laid_out_so(self, snapshot: Snapshot) -> bool:
        return any(map(snapshot.has_marker, _MARKERS)) and last_value(self.flags(snapshot), "config") == KUBELET_CONF

    def flags(self, snapshot: Snapshot) -> Sequence[str]:
        """Older releases start `hyperkube kubelet`."""
        flags = super().flags(snapshot)
        return flags[1:] if flags and flags[0] == "kubelet" else flags

    def version(self, snapshot: Snapshot) -> Version:
        return self.version_of(snapshot, [_PROGRAM, *self.command(snapshot).argv[:2]])

    def inputs(self, snapshot: Snapshot, flags: Sequence[str] | None = None) -> KubeletInputs:
        return replace(super().inputs(snapshot, flags), workload_partitioning=snapshot.has_marker(_WORKLOAD_PINNING))

    def edits(self, snapshot: Snapshot, patch: Settings) -> Iterator[Edit]:
        raise refusal_for(snapshot)

    def require_local_change(self, snapshot: Snapshot) -> None:
        raise refusal_for(snapshot)

    def after_reboot(self, snapshot: Snapshot) -> Snapshot | None:
        paths = (posixpath.join(self.root_directory(snapshot), name) for name in (CPU_STATE_FILE, MEMORY_STATE_FILE))
        clean_up = unit_texts(snapshot, f"{_CLEAN_UP_UNIT}.service")
        removed = [
            path for path in paths if any(removes(clean_up, each, path) for each in ("ExecStartPre", "ExecStart"))
        ]
        return snapshot.with_files(dict.fromkeys(removed))

    def from_platform(self, snapshot: Snapshot, api: ApiReader) -> tuple[Snapshot, str, str] | None:
        name = last_value(self.flags(snapshot), "hostname-override") or snapshot.raw["hostname"]
        node = api.find(node_path(name.lower())) or {}
        desired = (node.get("metadata", {}).get("annotations") or {}).get(f"{GROUP}/desiredConfig")
        rendered = api.find(path_of("MachineConfig", desired)) if desired else None
        text = file_text(rendered, KUBELET_CONF) if rendered else None
        if text is None:
            return None
        remedy = f"Put back {KUBELET_CONF} as the operator wrote it, and run `rollout` with cpu_manager_pool."
        return snapshot.with_files({KUBELET_CONF: text}), f"the operator applies {desired}", remedy
