"""A PerformanceProfile: the parts that we edit, and the KubeletConfig that the node tuning operator makes of it."""

from __future__ import annotations

import json
import math
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

from ..._cluster.client import Json
from ..._cluster.nodes import name_of
from ..._cluster.objects import annotations_of
from ..._common.errors import CpuManagerError
from ..._common.findings import Code
from ..._kubelet.cpuset import format_cpuset, parse_cpuset
from ..._kubelet.fields import FIELDS, MAP_FIELDS
from ..._kubelet.quantity import format_bytes, parse_quantity
from .machine_config import spec_of

BAD_SNIPPET = Code("profile_unreadable", "error", "A PerformanceProfile's kubelet annotation cannot be used.")

PROFILE = "PerformanceProfile"
RESERVED, ISOLATED, TOPOLOGY = "spec.cpu.reserved", "spec.cpu.isolated", "spec.numa.topologyPolicy"
SNIPPET = "kubeletconfig.experimental"  # an annotation
PARTS = (RESERVED, ISOLATED, TOPOLOGY, SNIPPET)

_EVICTION = {
    "memory.available": "100Mi",
    "nodefs.available": "10%",
    "imagefs.available": "15%",
    "nodefs.inodesFree": "5%",
}
_SPELLING = {name.lower(): name for name in (*FIELDS, "evictionHard")}


def profile_path(name: str) -> str:
    return f"/apis/performance.openshift.io/v2/performanceprofiles/{quote(name, safe='')}"


def parts_of(profile: Json) -> Json:
    """All that we write, record and compare. The rest of a profile is not our concern."""
    cpu, numa = (spec_of(profile).get(name) or {} for name in ("cpu", "numa"))
    values = (cpu.get("reserved"), cpu.get("isolated"), numa.get("topologyPolicy"))
    return dict(zip(PARTS, (*values, annotations_of(profile).get(SNIPPET)), strict=True))


def patch_for(profile: Json, parts: Json) -> Json:
    """A merge patch that fails if the profile has changed since it was read."""
    spec: Json = {"cpu": {"reserved": parts[RESERVED], "isolated": parts[ISOLATED]}}
    if parts[TOPOLOGY] != parts_of(profile)[TOPOLOGY]:
        spec["numa"] = {"topologyPolicy": parts[TOPOLOGY]} if parts[TOPOLOGY] else None
    metadata = {"resourceVersion": profile["metadata"]["resourceVersion"], "annotations": {SNIPPET: parts[SNIPPET]}}
    return {"metadata": metadata, "spec": spec}


@dataclass(frozen=True)
class Profile:
    """`kubelet_config` is the one that it owns. The methods say what follows from some `parts` in place of its own."""

    raw: Json = field(repr=False)
    kubelet_config: Json = field(repr=False)

    def __str__(self) -> str:
        return f"{PROFILE}/{self.name}"

    @property
    def name(self) -> str:
        return name_of(self.raw)

    @property
    def parts(self) -> Json:
        return parts_of(self.raw)

    @property
    def applied(self) -> Json:
        """What the operator has last made of it."""
        return spec_of(self.kubelet_config).get("kubeletConfig") or {}

    def cpus(self, name: str) -> frozenset[int]:
        return parse_cpuset((spec_of(self.raw).get("cpu") or {}).get(name) or "")

    @property
    def also_reserved(self) -> frozenset[int]:
        """Shared CPUs count only under a feature gate, whose state shows in what the operator has made so far."""
        shared = self.cpus("shared") & parse_cpuset(self.applied.get("reservedSystemCPUs") or "")
        is_mixed = (spec_of(self.raw).get("workloadHints") or {}).get("mixedCpus")
        return self.cpus("ovsDpdk") | (shared if is_mixed else frozenset())

    def isolated(self, parts: Json) -> str:
        """As the kernel's arguments list them."""
        return format_cpuset(parse_cpuset(parts[ISOLATED] or "") | self.cpus("ovsDpdk"))

    def snippet(self, parts: Json) -> dict[str, Any]:
        try:
            found = {} if parts[SNIPPET] is None else json.loads(parts[SNIPPET])
        except (ValueError, RecursionError):
            found = None
        if not isinstance(found, dict):
            raise self._bad_snippet("is not a JSON object", "Correct it. The operator takes no YAML there.")
        for key, value in found.items():
            # The operator ignores case, so it would mix such a key with ours.
            if (usual := _SPELLING.get(key.lower(), key)) != key:
                raise self._bad_snippet(f"spells {usual} as {key}", f"Write {usual}.")
            if key in (*MAP_FIELDS, "evictionHard") and not isinstance(value, dict | None):
                raise self._bad_snippet(f"has no map under {key}", "Correct it.")
        return found

    def generated(self, parts: Json) -> Json:
        """The `kubeletConfig`, by `New` in the node tuning operator's kubeletconfig.go."""
        made, policy = self.snippet(parts), parts[TOPOLOGY] or "best-effort"

        def fill_in(name: str, defaults: dict[str, str]) -> None:
            made[name] = {**defaults, **(made.get(name) or {})}

        made.update(cpuManagerPolicy="static", cpuManagerReconcilePeriod="5s", topologyManagerPolicy=policy)
        made["reservedSystemCPUs"] = format_cpuset(parse_cpuset(parts[RESERVED] or "") | self.also_reserved)
        fill_in("evictionHard", _EVICTION)
        fill_in("kubeReserved", {"memory": "500Mi"})
        fill_in("systemReserved", {"memory": "500Mi"})
        if policy in ("restricted", "single-numa-node"):
            made["memoryManagerPolicy"] = "Static"
            if made.get("reservedMemory") is None:
                made["reservedMemory"] = [{"numaNode": 0, "limits": {"memory": self._memory_set_aside(made)}}]
        if policy == "single-numa-node":
            fill_in("cpuManagerPolicyOptions", {"full-pcpus-only": "true"})
        return made

    def _memory_set_aside(self, made: Json) -> str:
        amounts = [made[name]["memory"] for name in ("kubeReserved", "systemReserved")]
        amounts.append(made["evictionHard"]["memory.available"])
        try:
            return format_bytes(math.ceil(sum(map(parse_quantity, amounts))))
        except CpuManagerError:
            what = "has a memory reservation or eviction threshold that the operator cannot add up for reservedMemory"
            raise self._bad_snippet(what, "Use quantities there, not a percentage, or give reservedMemory.") from None

    def _bad_snippet(self, what: str, remedy: str) -> CpuManagerError:
        return CpuManagerError(f"The annotation {SNIPPET} of {self} {what}.", remedy, BAD_SNIPPET)
