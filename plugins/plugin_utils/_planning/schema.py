"""The shape of every field that planning reads, to say where a broken object is broken."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from .._common.errors import CpuManagerError
from .._common.numbers import is_whole
from .._common.selectors import LABEL_OPERATORS
from .._kubelet.quantity import parse_quantity


class Scalar(NamedTuple):
    expected: str
    accepts: Callable[[Any], object]


def _is_quantity(value: object) -> bool:
    try:
        return parse_quantity(value) >= 0
    except CpuManagerError:
        return False


# A dict lists fields: `!` marks one that must be there, `*` stands for any key. A list holds the shape of its items.
_TEXT = Scalar("text", lambda value: isinstance(value, str))
_NUMBER = Scalar("a whole number", lambda value: is_whole(value) and abs(value) < 2**63)
_FLAG = Scalar("true or false", lambda value: isinstance(value, bool))
_SHARE = Scalar(
    "a count or a percentage",
    lambda value: is_whole(value) and value >= 0 or isinstance(value, str) and re.fullmatch("[0-9]{1,3}%", value),
)
_OPERATOR = Scalar(f"one of {', '.join(LABEL_OPERATORS)}", lambda value: value in LABEL_OPERATORS)
_LABELS = {"*": _TEXT}
_AMOUNTS = {"*": Scalar('a quantity such as "500m" or "1Gi"', _is_quantity)}
_RESOURCES = {"requests": _AMOUNTS, "limits": _AMOUNTS}
_EXPRESSIONS = [{"key!": _TEXT, "operator!": _OPERATOR, "values": [_TEXT]}]
_SELECTOR = {"matchLabels": _LABELS, "matchExpressions": _EXPRESSIONS}
# Kubernetes keeps adding operators here. One that we do not know is not modelled, and no flaw.
_NODE_EXPRESSIONS = [{"key!": _TEXT, "operator!": _TEXT, "values": [_TEXT]}]
_NODE_TERM = {"matchExpressions": _NODE_EXPRESSIONS, "matchFields": _NODE_EXPRESSIONS}
_NODE_TERMS = {"nodeSelectorTerms": [_NODE_TERM]}
_POD_TERM = {
    "topologyKey!": _TEXT,
    "labelSelector": _SELECTOR,
    "namespaces": [_TEXT],
    "namespaceSelector": _SELECTOR,
    "matchLabelKeys": [_TEXT],
    "mismatchLabelKeys": [_TEXT],
}
_POD_AFFINITY = {
    "requiredDuringSchedulingIgnoredDuringExecution": [_POD_TERM],
    "preferredDuringSchedulingIgnoredDuringExecution": [{"weight!": _NUMBER, "podAffinityTerm!": _POD_TERM}],
}
_NODE_AFFINITY = {
    "requiredDuringSchedulingIgnoredDuringExecution": _NODE_TERMS,
    "preferredDuringSchedulingIgnoredDuringExecution": [{"weight!": _NUMBER, "preference!": _NODE_TERM}],
}
_PORTS = [{"hostPort": _NUMBER, "containerPort": _NUMBER, "protocol": _TEXT, "hostIP": _TEXT}]
_CONTAINERS = [
    {"name": _TEXT, "resources": _RESOURCES, "ports": _PORTS, "restartPolicyRules": [{}], "volumeMounts": [{}]}
]
_STATUSES = [{"name": _TEXT, "resources": _RESOURCES, "allocatedResources": _AMOUNTS}]
_CONDITIONS = [{"type!": _TEXT, "status!": _TEXT}]
_METADATA = {
    "name!": _TEXT,
    "namespace": _TEXT,
    "generation": _NUMBER,
    "labels": _LABELS,
    "annotations": _LABELS,
    "ownerReferences": [{"kind": _TEXT, "name": _TEXT, "controller": _FLAG}],
}
_POD_SPEC = {
    "nodeName": _TEXT,
    "containers!": _CONTAINERS,
    "initContainers": _CONTAINERS,
    "resources": _RESOURCES,
    "overhead": _AMOUNTS,
    "priority": _NUMBER,
    "schedulerName": _TEXT,
    "runtimeClassName": _TEXT,
    "nodeSelector": _LABELS,
    "affinity": {"nodeAffinity": _NODE_AFFINITY, "podAffinity": _POD_AFFINITY, "podAntiAffinity": _POD_AFFINITY},
    "tolerations": [{"key": _TEXT, "operator": _TEXT, "value": _TEXT, "effect": _TEXT}],
    "topologySpreadConstraints": [{**_POD_TERM, "maxSkew!": _NUMBER, "minDomains": _NUMBER}],
    "volumes": [
        {
            "persistentVolumeClaim": {"claimName!": _TEXT},
            "ephemeral": {"volumeClaimTemplate": {"spec": {"storageClassName": _TEXT}}},
        }
    ],
}
_KINDS: dict[str, dict[str, Any]] = {
    "Pod": {
        "spec!": _POD_SPEC,
        "status": {
            "qosClass": _TEXT,
            "conditions": _CONDITIONS,
            "containerStatuses": _STATUSES,
            "initContainerStatuses": _STATUSES,
            "resources": _RESOURCES,
            "allocatedResources": _AMOUNTS,
            "extendedResourceClaimStatus": {"requestMappings": [{"resourceName": _TEXT}]},
        },
    },
    "Node": {
        "spec": {"unschedulable": _FLAG, "taints": [{"key!": _TEXT, "value": _TEXT, "effect!": _TEXT}]},
        "status!": {
            "allocatable!": {"cpu!": _AMOUNTS["*"], **_AMOUNTS},
            "conditions": _CONDITIONS,
            "declaredFeatures": [_TEXT],
            "nodeInfo": {"kubeletVersion": _TEXT},
        },
    },
    "PodDisruptionBudget": {
        "spec!": {"selector": _SELECTOR, "minAvailable": _SHARE, "maxUnavailable": _SHARE},
        "status": {"expectedPods": _NUMBER, "observedGeneration": _NUMBER, "conditions": _CONDITIONS},
    },
    "PersistentVolumeClaim": {"spec": {"volumeName": _TEXT}},
    "PersistentVolume": {"spec": {"storageClassName": _TEXT, "nodeAffinity": {"required": _NODE_TERMS}}},
    "Namespace": {},
    "StorageClass": {"allowedTopologies": [{"matchLabelExpressions": [{"key!": _TEXT, "values!": [_TEXT]}]}]},
    "RuntimeClass": {"overhead": {"podFixed": _AMOUNTS}},
}


def first_flaw(kind: str, raw: object) -> str | None:
    """Such as `spec.containers[0].name is not text`. Values are never quoted: a manifest can hold secrets."""
    if kind not in _KINDS:
        return None
    flaw = _flaw({"metadata!": _METADATA, **_KINDS[kind]}, raw)
    return flaw and flaw.lstrip(".")


def _flaw(shape: Any, value: Any) -> str | None:
    if isinstance(shape, Scalar):
        return None if shape.accepts(value) else f" is not {shape.expected}"
    if isinstance(shape, list):
        if not isinstance(value, list):
            return " is not a list"
        for position, item in enumerate(value):
            if flaw := _flaw(shape[0], item):
                return f"[{position}]{flaw}"
        return None
    if not isinstance(value, dict):
        return " is not a mapping"
    for name, inner in shape.items():
        if name == "*":
            for key, item in value.items():
                if flaw := _flaw(inner, item) if isinstance(key, str) else " has a name that is not text":
                    return f".{key}{flaw}"
        elif (item := value.get(name.rstrip("!"))) is None:
            if name.endswith("!"):
                return f".{name[:-1]} is missing"
        elif flaw := _flaw(inner, item):
            return f".{name.rstrip('!')}{flaw}"
    return None
