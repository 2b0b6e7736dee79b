"""Who else writes a KubeletConfig, and would undo an edit of ours."""

from __future__ import annotations

from collections.abc import Sequence

from ..._cluster.client import Json
from ..._cluster.nodes import name_of
from ..._cluster.objects import labels_of
from ..._common.errors import CpuManagerError
from ..._node.flavor import OWNED_ELSEWHERE
from .machine_config import GROUP, spec_of
from .profile import PARTS, PROFILE, SNIPPET

ARO_LABEL = "aro.openshift.io/limits"

_ARO_SELECTOR = {"matchExpressions": [{"key": f"{GROUP}/mco-built-in", "operator": "Exists"}]}
_PROFILE_LABEL = "performance.openshift.io/weak-owner-reference-name"


def is_aros(kubelet_config: Json) -> bool:
    """Azure Red Hat OpenShift puts these two back without being named as their owner. Users take such names too."""
    if name_of(kubelet_config) == "dynamic-node":
        return bool(spec_of(kubelet_config).get("machineConfigPoolSelector") == _ARO_SELECTOR)
    return name_of(kubelet_config) == "aro-limits" and ARO_LABEL in labels_of(kubelet_config)


def profile_behind(kubelet_config: Json | None) -> str | None:
    """The PerformanceProfile's name. What the installer has rendered has only a label at first."""
    if kubelet_config is None:
        return None
    return _owners(kubelet_config).get(PROFILE) or labels_of(kubelet_config).get(_PROFILE_LABEL)


def require_no_owner(winner: Json | None, fields: Sequence[str]) -> None:
    """For a KubeletConfig that no profile within our reach stands behind."""
    if winner is None or is_aros(winner):
        return
    if profile := profile_behind(winner):
        raise CpuManagerError(
            f"The PerformanceProfile {profile} owns KubeletConfig/{name_of(winner)}, and is missing or cannot be read.",
            "Allow `get` and `patch` on performanceprofiles in performance.openshift.io, as examples/rbac.yml does. "
            f"Or edit the profile yourself: {', '.join(PARTS[:-1])}, and the annotation {SNIPPET} for the rest.",
            OWNED_ELSEWHERE,
        )
    if owners := _owners(winner):
        owner = ", ".join(f"{kind}/{name}" for kind, name in owners.items())
        raise CpuManagerError(
            f"{owner} owns KubeletConfig/{name_of(winner)}, and would undo an edit.",
            f"Set {', '.join(fields)} there.",
            OWNED_ELSEWHERE,
        )


def _owners(item: Json) -> dict[str, str]:
    return {owner.get("kind"): owner["name"] for owner in item["metadata"].get("ownerReferences") or ()}
