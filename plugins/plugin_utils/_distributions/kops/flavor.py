"""kOps, which is read but not changed. At every boot nodeup writes the kubelet's files from the cluster's spec."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass

from ..._common.errors import CpuManagerError
from ..._kubelet.cpuset import parse_cpuset
from ..._kubelet.effective import resolve
from ..._kubelet.settings import Settings, merge_settings
from ..._node.flavor import OWNED_ELSEWHERE, Edit
from ..._node.snapshot import Probe, Snapshot
from ..systemd.flavor import Systemd

_NODEUP_UNITS = tuple(f"{place}/systemd/system/kops-configuration.service" for place in ("/lib", "/usr/lib", "/etc"))
_FIELDS = ("cpuManagerPolicy", "kubeReserved", "systemReserved", "topologyManagerPolicy", "featureGates")


@dataclass(frozen=True)
class Kops(Systemd):
    name = "kops"
    rank = 70
    probe = Probe(markers=_NODEUP_UNITS)

    def is_laid_out_so(self, snapshot: Snapshot) -> bool:
        return any(map(snapshot.has_marker, _NODEUP_UNITS)) and "DAEMON_ARGS" in self.command(snapshot).variables

    def after_reboot(self, snapshot: Snapshot) -> Snapshot | None:
        return None  # the state store decides, and we do not read it

    def edits(self, snapshot: Snapshot, patch: Settings) -> Iterator[Edit]:
        after = merge_settings(resolve(self.inputs(snapshot)).settings, patch)
        spec = {name: after[name] for name in _FIELDS if name in patch and name in after}
        if "featureGates" in spec:
            spec["featureGates"] = {gate: str(on).lower() for gate, on in spec["featureGates"].items()}
        if cpus := patch.get("reservedSystemCPUs"):  # left out, it would leave `static` without a reservation
            spec["kubeReserved"] = {**after.get("kubeReserved", {}), "cpu": str(len(parse_cpuset(cpus)))}
        removed = [name for name in _FIELDS if name in patch and name not in after and name not in spec]
        lacking = [name for name in patch if name not in _FIELDS and name in after]
        steps = [f"set {json.dumps(spec)}"] if spec else []
        steps += [f"remove {', '.join(removed)}"] if removed else []
        raise CpuManagerError(
            "We do not change kOps: nodeup writes the kubelet's files anew at every boot."
            + (f" We know of no field in kOps for {', '.join(lacking)}." if lacking else ""),
            f"In spec.kubelet of the InstanceGroup or the Cluster, {' and '.join(steps) or 'make the change'}. Then"
            " replace the nodes, with `kops update cluster --yes` and `kops rolling-update cluster --yes`.",
            OWNED_ELSEWHERE,
        )
