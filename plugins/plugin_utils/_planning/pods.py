"""Turns a pod's manifest into the few facts that decide where it can run."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any, Literal

from .._common.selectors import NOTHING, Requirement, Selector, from_expressions, from_labels, parse_selector
from .objects import NODE_NAME, HostPort, NodeTerms, Pod, PodTerm, Rules, Spread, Toleration
from .requests import Raw, requests_of

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_RULE_FIELDS = ("nodeSelector", "affinity", "tolerations", "topologySpreadConstraints", "schedulerName")
_REPLICA_SETS = ("ReplicaSet", "ReplicationController", "StatefulSet")


class PodReader:
    """Remembers what it has read, so that replicas cost little time and share their parts."""

    def __init__(self) -> None:
        self._labels: dict[tuple[tuple[str, str], ...], Mapping[str, str]] = {}
        self._rules: dict[tuple[Any, ...], Rules] = {}

    def read(self, raw: Raw) -> Pod | None:
        """None for a pod that is on its way out."""
        metadata, spec, status = raw["metadata"], raw.get("spec") or {}, raw.get("status") or {}
        if metadata.get("deletionTimestamp"):
            return None
        namespace = sys.intern(metadata.get("namespace") or "default")
        labels = metadata.get("labels") or {}
        labels = self._labels.setdefault(tuple(labels.items()), labels)
        owner = _controller(metadata)
        volumes = spec.get("volumes") or ()
        return Pod(
            namespace=namespace,
            name=metadata["name"],
            node=sys.intern(spec["nodeName"]) if spec.get("nodeName") else None,
            labels=labels,
            requests=requests_of(spec, status),
            rules=self._rules_of(spec, namespace, labels),
            claims=tuple(v["persistentVolumeClaim"]["claimName"] for v in volumes if v.get("persistentVolumeClaim")),
            on_drain=_on_drain(metadata, owner),
            replica_set=sys.intern(owner.get("name") or "") if owner.get("kind") in _REPLICA_SETS else None,
            state=_state(spec, status),
            priority=int(spec.get("priority") or 0),
            preempts=spec.get("preemptionPolicy") != "Never",
            created=str(metadata.get("creationTimestamp") or ""),
        )

    def _rules_of(self, spec: Raw, namespace: str, labels: Mapping[str, str]) -> Rules:
        written = repr([spec.get(name) for name in _RULE_FIELDS])
        ports, unmodelled = _host_ports(spec), _unmodelled(spec)
        key = (written, namespace, ports, unmodelled, tuple(labels.items()) if "atchLabelKeys" in written else ())
        if key not in self._rules:
            self._rules[key] = _rules(spec, namespace, labels, ports, unmodelled)
        return self._rules[key]


def node_terms(required: Raw | None) -> NodeTerms:
    if not required:
        return ((),)
    return tuple(_node_term(term) for term in required.get("nodeSelectorTerms") or ())


def _node_term(term: Raw) -> Selector:
    fields = tuple(field._replace(key=NODE_NAME) for field in from_expressions(term.get("matchFields")))
    return from_expressions(term.get("matchExpressions")) + fields or NOTHING


def _controller(metadata: Raw) -> Raw:
    for owner in metadata.get("ownerReferences") or ():
        if owner.get("controller"):
            return owner
    return {}


def _on_drain(metadata: Raw, owner: Raw) -> Literal["moves", "stays", "vanishes"]:
    if owner.get("kind") in ("DaemonSet", "Node") or "kubernetes.io/config.mirror" in (
        metadata.get("annotations") or ()
    ):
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


def _unmodelled(spec: Raw) -> tuple[str, ...]:
    found = []
    if not _has_default_scheduler(spec):
        found.append(f"the scheduler {spec['schedulerName']}")
    if ((spec.get("affinity") or {}).get("podAffinity") or {}).get(_REQUIRED):
        found.append("required pod affinity")
    if spec.get("resourceClaims"):
        found.append("resource claims")
    if spec.get("schedulingGates"):
        found.append("scheduling gates")
    for volume in spec.get("volumes") or ():
        if "ephemeral" in volume:
            found.append("a generic ephemeral volume")
        elif not volume.keys().isdisjoint(("awsElasticBlockStore", "azureDisk", "gcePersistentDisk", "iscsi", "rbd")):
            found.append("a disk attached without a claim")
    return tuple(dict.fromkeys(found))


def _has_default_scheduler(spec: Raw) -> bool:
    return (spec.get("schedulerName") or "default-scheduler") == "default-scheduler"


def _rules(
    spec: Raw, namespace: str, labels: Mapping[str, str], ports: tuple[HostPort, ...], unmodelled: tuple[str, ...]
) -> Rules:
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
    return Rules(
        node_terms=tuple(selector + term for term in node_terms(to_nodes.get(_REQUIRED))),
        tolerations=tuple(_toleration(raw) for raw in spec.get("tolerations") or ()),
        host_ports=ports,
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
        unmodelled=unmodelled,
    )


def _toleration(raw: Raw) -> Toleration:
    value = None if raw.get("operator") == "Exists" else raw.get("value") or ""
    return Toleration(raw.get("key") or "", value, raw.get("effect") or "")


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
