"""Kubespray. Its next run writes the kubelet's files anew from its inventory, which is out of our reach."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ..._kubelet.effective import resolve
from ..._kubelet.settings import Settings, merge_settings
from ..._node.flavor import UPDATE_OWNER, Edit
from ..._node.snapshot import Snapshot
from ..systemd.flavor import Systemd
from ..systemd.unit import service_files
from .inventory import inventory_variables


@dataclass(frozen=True)
class Kubespray(Systemd):
    name = "kubespray"
    rank = 80

    def is_laid_out_so(self, snapshot: Snapshot) -> bool:
        paths = service_files(snapshot, self.unit).env_files
        if "/etc/kubernetes/kubelet.env" in paths:
            return True
        is_moved = any(path.endswith("/kubelet.env") for path in paths)  # by kube_config_dir
        return is_moved and "KUBELET_CLOUDPROVIDER" in self.command(snapshot).variables

    def edits(self, snapshot: Snapshot, patch: Settings) -> Iterator[Edit]:
        inputs = self.inputs(snapshot)
        after = merge_settings(resolve(inputs).settings, patch)
        variables = inventory_variables({name: after[name] for name in patch if name in after}, inputs)
        removed = [name for name in patch if name not in after]
        steps = [f"set {json.dumps(variables)}"] if variables else []
        steps += [f"remove what sets {', '.join(removed)}"] if removed else []
        reminder = UPDATE_OWNER.finding(
            "Kubespray's next run will write the kubelet's files anew, and a changed policy would then stop it.",
            f"Before that run, in Kubespray's inventory for these nodes, {' and '.join(steps)}. Keep the other"
            " entries of a list or map, and let no other variable set the same.",
        )
        return (replace(edit, findings=(reminder,)) for edit in super().edits(snapshot, patch))
