"""Turns a pod's manifest into the few facts that decide where it can run."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from functools import cache
from typing import Any, Literal, NamedTuple

from .._common.selectors import (
    COMPARISONS,
    LABEL_OPERATORS,
    NOTHING,
    Requirement,
    Selector,
    from_expressions,
    from_labels,
    parse_selector,
)
from .objects import NODE_NAME, HostPort, NodeTerms, Owner, Pod, PodTerm, Rules, Spread, Toleration
from .requests import Raw, RequestsReader, amounts

SCHEDULING_GATES = "scheduling gates"

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_RULE_FIELDS = (
    "nodeSelector",
    "affinity",
    "tolerations",
    "topologySpreadConstraints",
    "schedulerName",
    "runtimeClassName",
    "overhead",
)
_NODE_OPERATORS = (*LABEL_OPERATORS, *COMPARISONS)
_NODE_TERM_FIELDS = ("matchExpressions", "matchFields")
_TOLERATION_OPERATORS = ("Equal", "Exists", *COMPARISONS)
_TOLERATION_FIELDS = ("key", "operator", "value", "effect", "tolerationSeconds")
_INLINE_DISKS = frozenset(("awsElasticBlockStore", "azureDisk", "gcePersistentDisk", "iscsi", "rbd"))


class _Extras(NamedTuple):
    """The rules that are scattered over a manifest, outside `_RULE_FIELDS`."""

    host_ports: tuple[HostPort, ...]
    node_features: tuple[str, ...]
    ephemeral_volumes: tuple[str | None, ...]
    unmodelled: tuple[str, ...]


class PodReader:
    """Remembers what it has read, so that replicas cost little time and share their parts."""

    def __init__(self) -> None:
        self._labels: dict[tuple[tuple[str, str], ...], Mapping[str, str]] = {}
        self._rules: dict[tuple[Any, ...], Rules] = {}
        self._owner = cache(Owner)
        self._requests = RequestsReader()

    def read(self, raw: Raw) -> Pod | None:
        """None for a pod that is on its way out."""
        metadata, spec, status = raw["metadata"], raw.get("spec") or {}, raw.get("status") or {}
        if metadata.get("deletionTimestamp"):
            return None
        namespace = sys.intern(metadata.get("namespace") or "default")
        labels = metadata.get("labels") or {}
        labels = self._labels.setdefault(tuple(labels.items()), labels)
        owner = _controller(metadata)
        if "kubernetes.io/config.mirror" in (metadata.get("annotations") or ()):
            owner = {"kind": "Node", "name": spec.get("nodeName")}  # Older kubelets do not say so.
        volumes = spec.get("volumes") or ()
        return Pod(
            namespace=namespace,
            name=metadata["name"],
            node=sys.intern(spec["nodeName"]) if spec.get("nodeName") else None,
            labels=labels,
            requests=self._requests.read(spec, status),
            rules=self._rules_of(spec, status, namespace, labels),
            claims=tuple(v["persistentVolumeClaim"]["claimName"] for v in volumes if v.get("persistentVolumeClaim")),
            on_drain=_on_drain(owner),
            owner=self._owner(owner.get("kind") or "", owner.get("name") or "") if owner else None,
            state=_state(spec, status),
            priority=int(spec.get("priority") or 0),
            preempts=spec.get("preemptionPolicy") != "Never",
            created=str(metadata.get("creationTimestamp") or ""),
        )

    def _rules_of(self, spec: Raw, status: Raw, namespace: str, labels: Mapping[str, str]) -> Rules:
        written = repr([spec.get(name) for name in _RULE_FIELDS])
        extras = (_host_ports(spec), _node_features(spec), _ephemeral_volumes(spec), _unmodelled(spec, status, labels))
        key = (written, namespace, extras, tuple(labels.items()) if "atchLabelKeys" in written else ())
        if key not in self._rules:
            self._rules[key] = _rules(spec, namespace, labels, _Extras(*extras))
        return self._rules[key]


def node_terms(required: Raw | None) -> NodeTerms:
    if not required:
        return ((),)
    return tuple(_node_term(term) for term in required.get("nodeSelectorTerms") or ())


def _node_term(term: Raw) -> Selector:
    fields = tuple(field._replace(key=NODE_NAME) for field in from_expressions(term.get("matchFields")))
    selector = from_expressions(term.get("matchExpressions")) + fields
    if _unknown_in_node_term(term):
        # What we do not know must not rule a node out, or a refusal could be wrong.
        return tuple(requirement for requirement in selector if requirement.operator in _NODE_OPERATORS)
    return selector or NOTHING


def _unknown_in_node_term(term: Raw) -> list[str]:
    operators = (each.operator for field in _NODE_TERM_FIELDS for each in from_expressions(term.get(field)))
    return [
        *(f"the node selector operator {operator}" for operator in operators if operator not in _NODE_OPERATORS),
        *(f"the node selector field {field}" for field in term if field not in _NODE_TERM_FIELDS and term[field]),
    ]


def _unknown_in_toleration(raw: Raw) -> list[str]:
    operator = raw.get("operator") or "Equal"
    return [
        *([] if operator in _TOLERATION_OPERATORS else [f"the toleration operator {operator}"]),
        *(f"the toleration field {field}" for field in raw if field not in _TOLERATION_FIELDS and raw[field]),
    ]


def _controller(metadata: Raw) -> Raw:
    for owner in metadata.get("ownerReferences") or ():
        if owner.get("controller"):
            return owner
    return {}


def _on_drain(owner: Raw) -> Literal["moves", "stays", "vanishes"]:
    if owner.get("kind") in ("DaemonSet", "Node"):
        return "stays"
    return "moves" if owner else "vanishes"


def _state(spec: Raw, status: Raw) -> Literal["ready", "unready", "pending", "completed"]:
    if status.get("phase") in ("Succeeded", "Failed"):
        return "completed"
    if status.get("phase") == "Pending" or not spec.get("nodeName"):
        return "pending"
    for condition in status.get("conditions") or ():
        if condition.get("type") == "Ready":
            return "ready" if condition.get("status") in ("True", True) else "unready"
    return "ready"


def _host_ports(spec: Raw) -> tuple[HostPort, ...]:
    sidecars = [container for container in spec.get("initContainers") or () if container.get("restartPolicy")]
    found = []
    for container in (*(spec.get("containers") or ()), *sidecars):
        for port in container.get("ports") or ():
            number = port.get("hostPort") or (spec.get("hostNetwork") and port.get("containerPort"))
            if number:
                address = port.get("hostIP") or ""
                found.append(HostPort(port.get("protocol") or "TCP", number, "" if address == "0.0.0.0" else address))
    return tuple(found)


def _node_features(spec: Raw) -> tuple[str, ...]:
    """From 1.35 the scheduler looks for these in a Node's `status.declaredFeatures`."""
    found = []
    if spec.get("hostNetwork") and spec.get("hostUsers") is False:
        found.append("UserNamespacesHostNetworkSupport")
    for container in (*(spec.get("containers") or ()), *(spec.get("initContainers") or ())):
        for rule in container.get("restartPolicyRules") or ():
            if rule.get("action") == "RestartAllContainers":
                found.append("RestartAllContainersOnContainerExits")
        for mount in container.get("volumeMounts") or ():
            if mount.get("bindMountOptions"):
                found.append("VolumeBindMountOptions")
    return tuple(found)


def _ephemeral_volumes(spec: Raw) -> tuple[str | None, ...]:
    found = []
    for volume in spec.get("volumes") or ():
        if volume.get("ephemeral") is not None:
            template = volume["ephemeral"].get("volumeClaimTemplate") or {}
            found.append((template.get("spec") or {}).get("storageClassName"))
    return tuple(found)


def _unmodelled(spec: Raw, status: Raw, labels: Mapping[str, str]) -> tuple[str, ...]:
    found = []
    if not _has_default_scheduler(spec):
        found.append(f"the scheduler {spec['schedulerName']}")
    if spec.get("resourceClaims") or status.get("extendedResourceClaimStatus"):
        found.append("resource claims")
    if spec.get("schedulingGates"):
        found.append(SCHEDULING_GATES)
    # `workloadRef` of 1.35 became `schedulingGroup`. The label is that of the coscheduling plugin.
    if spec.get("schedulingGroup") or spec.get("workloadRef") or "scheduling.x-k8s.io/pod-group" in labels:
        found.append("gang scheduling")
    for volume in spec.get("volumes") or ():
        if not _INLINE_DISKS.isdisjoint(volume):
            found.append("a disk attached without a claim")
    return tuple(found)


def _has_default_scheduler(spec: Raw) -> bool:
    return (spec.get("schedulerName") or "default-scheduler") == "default-scheduler"


def _rules(spec: Raw, namespace: str, labels: Mapping[str, str], extras: _Extras) -> Rules:
    affinity = spec.get("affinity") or {}
    to_nodes, to_pods, from_pods = (
        affinity.get(kind) or {} for kind in ("nodeAffinity", "podAffinity", "podAntiAffinity")
    )
    selector = from_labels(spec.get("nodeSelector"))
    hard_spreads: list[Spread] = []
    soft_spreads: list[Spread] = []
    for raw in spec.get("topologySpreadConstraints") or ():
        spreads = soft_spreads if raw.get("whenUnsatisfiable") == "ScheduleAnyway" else hard_spreads
        spreads.append(_spread(raw, namespace, labels))
    unmodelled = list(extras.unmodelled)
    for term in (to_nodes.get(_REQUIRED) or {}).get("nodeSelectorTerms") or ():
        unmodelled += _unknown_in_node_term(term)
    for raw in spec.get("tolerations") or ():
        unmodelled += _unknown_in_toleration(raw)
    return Rules(
        node_terms=tuple(selector + term for term in node_terms(to_nodes.get(_REQUIRED))),
        tolerations=tuple(_toleration(raw) for raw in spec.get("tolerations") or ()),
        host_ports=extras.host_ports,
        affinity=tuple(_pod_term(raw, namespace, labels) for raw in to_pods.get(_REQUIRED) or ()),
        anti_affinity=tuple(_pod_term(raw, namespace, labels) for raw in from_pods.get(_REQUIRED) or ()),
        spreads=tuple(hard_spreads),
        preferred_nodes=tuple((raw["weight"], _node_term(raw["preference"])) for raw in to_nodes.get(_PREFERRED) or ()),
        preferred_pods=tuple(
            (sign * raw["weight"], _pod_term(raw["podAffinityTerm"], namespace, labels))
            for sign, kind in ((1, to_pods), (-1, from_pods))
            for raw in kind.get(_PREFERRED) or ()
        ),
        soft_spreads=tuple(soft_spreads),
        default_scheduler=_has_default_scheduler(spec),
        node_features=extras.node_features,
        ephemeral_volumes=extras.ephemeral_volumes,
        runtime_class=spec.get("runtimeClassName"),
        overhead=amounts(spec.get("overhead")),
        unmodelled=tuple(dict.fromkeys(unmodelled)),
    )


def _toleration(raw: Raw) -> Toleration:
    operator = "Exists" if _unknown_in_toleration(raw) else raw.get("operator") or "Equal"
    return Toleration(raw.get("key") or "", operator, raw.get("value") or "", raw.get("effect") or "")


def _pod_term(raw: Raw, namespace: str, labels: Mapping[str, str]) -> PodTerm:
    selector = parse_selector(raw.get("labelSelector"))
    for field, operator in (("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn")):
        selector += tuple(Requirement(key, operator, (labels[key],)) for key in raw.get(field) or () if key in labels)
    namespaces = tuple(raw.get("namespaces") or ())
    if raw.get("namespaceSelector") is None:
        return PodTerm(raw["topologyKey"], selector, namespaces or (namespace,))
    return PodTerm(raw["topologyKey"], selector, namespaces, parse_selector(raw["namespaceSelector"]))


def _spread(raw: Raw, namespace: str, labels: Mapping[str, str]) -> Spread:
    term = _pod_term(raw, namespace, labels)
    return Spread(
        term=term if term.selector else term._replace(selector=NOTHING),  # Here an empty selector counts no pod.
        max_skew=int(raw["maxSkew"]),
        min_domains=int(raw.get("minDomains") or 1),
        honors_affinity=raw.get("nodeAffinityPolicy") != "Ignore",
        honors_taints=raw.get("nodeTaintsPolicy") == "Honor",
    )
