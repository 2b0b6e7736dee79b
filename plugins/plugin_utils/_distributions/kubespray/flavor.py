"""Kubespray. Its next run writes the kubelet's files anew from its inventory, which is out of our reach."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from ..._kubelet.effective import resolve
from ..._kubelet.settings import Settings, merge_settings
from ..._node.flavor import UPDATE_OWNER, Edit
from ..._node.snapshot import Snapshot
from ..systemd.flavor import Systemd
from ..systemd.unit import service_files

_VARIABLE_OF_FIELD = {
    "cpuManagerPolicy": "kubelet_cpu_manager_policy",
    "cpuManagerPolicyOptions": "kubelet_cpu_manager_policy_options",
    "topologyManagerPolicy": "kubelet_topology_manager_policy",
    "topologyManagerScope": "kubelet_topology_manager_scope",
}
_PREFIX_OF_RESERVATION = {"kubeReserved": "kube", "systemReserved": "system"}


@dataclass(frozen=True)
class Kubespray(Systemd):
    name = "kubespray"
    rank = 80

    def is_laid_out_so(self, snapshot: Snapshot) -> bool:
        return "/etc/kubernetes/kubelet.env" in service_files(snapshot, self.unit).env_files

    def edits(self, snapshot: Snapshot, patch: Settings) -> Iterator[Edit]:
        after = merge_settings(resolve(self.inputs(snapshot)).settings, patch)
        variables = inventory_variables({name: after[name] for name in patch if name in after})
        removed = [name for name in patch if name not in after]
        steps = [f"set {json.dumps(variables)}"] if variables else []
        steps += [f"remove what sets {', '.join(removed)}"] if removed else []
        reminder = UPDATE_OWNER.finding(
            "Kubespray's next run will write the kubelet's files anew, and a changed policy would then stop it.",
            f"Before that run, in Kubespray's inventory for these nodes, {' and '.join(steps)}.",
        )
        return (replace(edit, findings=(reminder,)) for edit in super().edits(snapshot, patch))


def inventory_variables(settings: Settings) -> dict[str, Any]:
    variables: dict[str, Any] = {}
    for name, value in settings.items():
        if name in _VARIABLE_OF_FIELD:
            variables[_VARIABLE_OF_FIELD[name]] = value
        elif name in _PREFIX_OF_RESERVATION:
            for resource, amount in value.items():
                variables[f"{_PREFIX_OF_RESERVATION[name]}_{resource.replace('-', '_')}_reserved"] = amount
        elif name == "featureGates":
            variables["kubelet_feature_gates"] = [f"{gate}={str(on).lower()}" for gate, on in value.items()]
        else:
            variables.setdefault("kubelet_config_extra_args", {})[name] = value
    return variables
