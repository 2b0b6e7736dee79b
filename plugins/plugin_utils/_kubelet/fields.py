"""The KubeletConfiguration fields that this collection manages."""

from __future__ import annotations

from typing import Any

Settings = dict[str, Any]

FLAG_OF_FIELD = {
    "cpuManagerPolicy": "cpu-manager-policy",
    "cpuManagerPolicyOptions": "cpu-manager-policy-options",
    "cpuManagerReconcilePeriod": "cpu-manager-reconcile-period",
    "reservedSystemCPUs": "reserved-cpus",
    "kubeReserved": "kube-reserved",
    "systemReserved": "system-reserved",
    "topologyManagerPolicy": "topology-manager-policy",
    "topologyManagerScope": "topology-manager-scope",
    "topologyManagerPolicyOptions": "topology-manager-policy-options",
    "memoryManagerPolicy": "memory-manager-policy",
    "reservedMemory": "reserved-memory",
    "featureGates": "feature-gates",
}
FIELDS = tuple(FLAG_OF_FIELD)

# Not ours to change, but a start depends on how they go with our fields.
FLAG_OF_RELATED_FIELD = {
    "kubeReservedCgroup": "kube-reserved-cgroup",
    "systemReservedCgroup": "system-reserved-cgroup",
    "evictionHard": "eviction-hard",
}
MODELLED_FIELDS = frozenset(
    {*FIELDS, *FLAG_OF_RELATED_FIELD, "mergeDefaultEvictionSettings", "enforceNodeAllocatable", "cgroupsPerQOS"}
)

SINCE_MINOR = {
    "topologyManagerPolicy": 16,
    "reservedSystemCPUs": 17,
    "topologyManagerScope": 20,
    "memoryManagerPolicy": 21,
    "reservedMemory": 21,
    "cpuManagerPolicyOptions": 22,
    "topologyManagerPolicyOptions": 26,
    "mergeDefaultEvictionSettings": 33,
}

OPTION_FIELDS = ("cpuManagerPolicyOptions", "topologyManagerPolicyOptions")
RESERVATION_FIELDS = ("kubeReserved", "systemReserved")
MAP_FIELDS = frozenset({*OPTION_FIELDS, *RESERVATION_FIELDS, "featureGates"})

RESERVABLE = ("cpu", "memory", "ephemeral-storage", "pid")

CHOICES = {
    "cpuManagerPolicy": ("none", "static"),
    "topologyManagerPolicy": ("none", "best-effort", "restricted", "single-numa-node"),
    "topologyManagerScope": ("container", "pod"),
    "memoryManagerPolicy": ("None", "Static"),
}
DEFAULTS = {"cpuManagerReconcilePeriod": "10s", **{field: choices[0] for field, choices in CHOICES.items()}}

_GO_BOOLEANS = {
    **dict.fromkeys(("1", "t", "T", "true", "True", "TRUE"), True),
    **dict.fromkeys(("0", "f", "F", "false", "False", "FALSE"), False),
}


def go_boolean(text: object) -> bool | None:
    """How the kubelet reads a boolean from text; None if it cannot."""
    return _GO_BOOLEANS.get(text) if isinstance(text, str) else None
