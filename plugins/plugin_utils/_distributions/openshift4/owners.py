"""Who else writes a KubeletConfig, and would undo an edit of ours."""

from __future__ import annotations

from collections.abc import Sequence

from ..._cluster.client import Json
from ..._cluster.nodes import name_of
from ..._cluster.objects import labels_of
from ..._common.errors import CpuManagerError
from ..._node.flavor import OWNED_ELSEWHERE
from .machine_config import GROUP, spec_of

ARO_LABEL = "aro.openshift.io/limits"

_ARO_SELECTOR = {"matchExpressions": [{"key": f"{GROUP}/mco-built-in", "operator": "Exists"}]}
_PROFILE_LABEL = "performance.openshift.io/weak-owner-reference-name"
_ANNOTATION = "the annotation kubeletconfig.experimental"
_PROFILE_FIELDS = {
    "reservedSystemCPUs": "spec.cpu.reserved and spec.cpu.isolated",
    "topologyManagerPolicy": "spec.numa.topologyPolicy (restricted and single-numa-node also turn the Static memory "
    "manager on, and the latter full-pcpus-only)",
    "memoryManagerPolicy": f"{_ANNOTATION}, unless spec.numa.topologyPolicy forces Static",
    "smt": "spec.additionalKernelArgs (nosmt), with the CPU lists in spec.cpu",
    "cpuManagerPolicy": "nothing: a profile fixes the policy, so it would have to be removed",
    "cpuManagerReconcilePeriod": "nothing: a profile fixes it at 5s",
}


def is_aros(kubelet_config: Json) -> bool:
    """Azure Red Hat OpenShift puts these two back without being named as their owner. Users take such names too."""
    if name_of(kubelet_config) == "dynamic-node":
        return bool(spec_of(kubelet_config).get("machineConfigPoolSelector") == _ARO_SELECTOR)
    return name_of(kubelet_config) == "aro-limits" and ARO_LABEL in labels_of(kubelet_config)


def require_no_owner(winner: Json | None, fields: Sequence[str], profile_only: bool = False) -> None:
    if winner is None or is_aros(winner):
        return
    owners = {owner.get("kind"): owner["name"] for owner in winner["metadata"].get("ownerReferences") or ()}
    if profile := owners.get("PerformanceProfile") or labels_of(winner).get(_PROFILE_LABEL):
        places = (f"for {name}, {_PROFILE_FIELDS.get(name, _ANNOTATION)}" for name in fields)
        raise CpuManagerError(
            f"The PerformanceProfile {profile} owns KubeletConfig/{name_of(winner)}, and would undo an edit.",
            f"Change the profile: {'; '.join(places)}.",
            OWNED_ELSEWHERE,
        )
    if owners and not profile_only:
        owner = ", ".join(f"{kind}/{name}" for kind, name in owners.items())
        raise CpuManagerError(
            f"{owner} owns KubeletConfig/{name_of(winner)}, and would undo an edit.",
            f"Set {', '.join(fields)} there.",
            OWNED_ELSEWHERE,
        )
