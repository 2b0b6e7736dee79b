"""EKS on Amazon Linux 2023, which is read but not changed. On Amazon Linux 2 the kubelet is a plain unit."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass

from ..._common.errors import CpuManagerError
from ..._kubelet.effective import resolve
from ..._kubelet.flags import FLAG_OF_FIELD, settings_from_flags
from ..._kubelet.settings import Settings, merge_settings
from ..._node.flavor import OWNED_ELSEWHERE, Edit
from ..._node.snapshot import Snapshot
from ..systemd.flavor import Systemd
from ..systemd.unit import service_files


@dataclass(frozen=True)
class Eks(Systemd):
    name = "eks"
    rank = 70

    def is_laid_out_so(self, snapshot: Snapshot) -> bool:
        return "/etc/eks/kubelet/environment" in service_files(snapshot, self.unit).env_files

    def after_reboot(self, snapshot: Snapshot) -> Snapshot | None:
        return None  # the instance's user data decides, and we do not read it

    def edits(self, snapshot: Snapshot, patch: Settings) -> Iterator[Edit]:
        after = merge_settings(resolve(self.inputs(snapshot)).settings, patch)
        config = {name: after[name] for name in patch if name in after}
        removed = [name for name in patch if name not in after]
        flags = [f"--{FLAG_OF_FIELD[name]}" for name in settings_from_flags(self.flags(snapshot)) if name in patch]
        steps = [f"set {json.dumps(config)} in spec.kubelet.config"] if config else []
        steps += [f"remove {', '.join(removed)} from spec.kubelet.config"] if removed else []
        steps += [f"remove {', '.join(flags)} from spec.kubelet.flags"] if flags else []
        raise CpuManagerError(
            "We do not change EKS on AL2023: nodeadm writes the kubelet's files anew at every boot.",
            f"In the NodeConfig of the launch template's user data, {' and '.join(steps)}. Then replace the nodes.",
            OWNED_ELSEWHERE,
        )
