"""GKE and kube-up, which are read but not changed. Every boot writes the kubelet's files from instance metadata."""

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
from ..systemd.unit import unit_texts

_PROGRAM = "/home/kubernetes/bin/kubelet"


@dataclass(frozen=True)
class Gce(Systemd):
    name = "gce"
    rank = 70

    def is_laid_out_so(self, snapshot: Snapshot) -> bool:
        is_named = any(_PROGRAM in text for __, text in unit_texts(snapshot, self.unit))
        return is_named and "KUBELET_OPTS" in self.command(snapshot).variables

    def after_reboot(self, snapshot: Snapshot) -> Snapshot | None:
        return None  # the instance's metadata decides, and we do not read it

    def edits(self, snapshot: Snapshot, patch: Settings) -> Iterator[Edit]:
        after = merge_settings(resolve(self.inputs(snapshot)).settings, patch)
        config = {name: after[name] for name in patch if name in after}
        removed = [name for name in patch if name not in after]
        flags = [f"--{FLAG_OF_FIELD[name]}" for name in settings_from_flags(self.flags(snapshot)) if name in patch]
        steps = [f"set {json.dumps(config)} in kubelet-config"] if config else []
        steps += [f"remove {', '.join(removed)} from kubelet-config"] if removed else []
        steps += [f"remove {', '.join(flags)} from KUBELET_ARGS in kube-env"] if flags else []
        raise CpuManagerError(
            "We do not change GKE or kube-up nodes: every boot writes the kubelet's files anew from instance metadata.",
            "On GKE, use kubeletConfig in the node pool's system configuration, which has only some of these settings."
            f" Otherwise, in the metadata of the instance template, {' and '.join(steps)}. Then replace the nodes.",
            OWNED_ELSEWHERE,
        )
