"""A pod's manifest, cut down to what admission looks at and with the API server's defaults filled in."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from fractions import Fraction
from typing import Any, Literal, NamedTuple

from ..quantity import parse_quantity

Raw = Mapping[str, Any]
Kind = Literal["init", "sidecar", "app"]
# CPU is in millicores, and all else in its own unit. Sorted by name.
Amounts = tuple[tuple[str, int], ...]

_DECIDING = ("cpu", "memory")  # a pod's class
_CRITICAL_PRIORITY = 2_000_000_000
_PRIORITY_OF_CLASS = {"system-cluster-critical": _CRITICAL_PRIORITY, "system-node-critical": _CRITICAL_PRIORITY + 1000}
# Workload partitioning's stand-in for CPU, which no device backs.
_MANAGEMENT_CORES = "management.workload.openshift.io/cores"


class Container(NamedTuple):
    """`memory` has huge pages too. It is None for a fraction of a byte, which the memory manager cannot read."""

    name: str
    kind: Kind
    millicores: int
    memory: Amounts | None
    guaranteed: bool  # By its own requests and limits.


class Needs(NamedTuple):
    """What the managers see of a Guaranteed pod. Containers are in the order of admission, init containers first."""

    containers: tuple[Container, ...]
    pod_level: Container | None = None  # `spec.resources`
    devices: bool = False


class Pod(NamedTuple):
    key: str
    containers: tuple[tuple[str, Kind, Amounts], ...]
    pod_level: Amounts | None
    overhead: Amounts
    needs: Needs | None
    devices: tuple[str, ...]
    priority: int
    critical: bool


class _Resources(NamedTuple):
    requests: dict[str, Fraction]
    limits: dict[str, Fraction]

    @property
    def guaranteed(self) -> bool:
        return all(map(self.guarantees, _DECIDING))

    def guarantees(self, name: str) -> bool:
        return bool(self.limits.get(name)) and self.limits[name] == self.requests.get(name)


class Shortfall(NamedTuple):
    """A resource by which a container is not Guaranteed. Zero stands for an amount that is not set."""

    container: str
    kind: Kind
    resource: str
    request: Fraction
    limit: Fraction


def shortfalls_of(spec: Raw, status: Raw) -> list[Shortfall]:
    return [
        Shortfall(name, kind, resource, *(amounts.get(resource, Fraction(0)) for amounts in resources))
        for name, kind, resources in _with_resources(spec, status)
        for resource in _DECIDING
        if not resources.guarantees(resource)
    ]


def needs_of(spec: Raw, status: Raw | None = None, api_minor: int = 0) -> Needs | None:
    """None for a pod that is not Guaranteed. The manifest must be well formed.

    `api_minor` is the version whose defaults apply. It does not matter for a pod that comes from an API server.
    """
    status = status or {}
    qos = status.get("qosClass")
    if qos and qos != "Guaranteed":
        return None
    if not (qos or spec.get("resources") or all(_has_limits(raw) for raw, __ in _containers(spec))):
        return None
    containers = _with_resources(spec, status)
    pod_level = _pod_level(spec, containers, api_minor)
    deciding = [pod_level] if pod_level else [resources for __, __, resources in containers]
    if not (qos or all(resources.guaranteed for resources in deciding)):
        return None
    return Needs(
        tuple(_container(*each) for each in containers),
        _container("", "app", pod_level) if pod_level else None,
        bool(_devices(spec, containers)),
    )


def read_pod(manifest: Raw, fallback_key: str, api_minor: int = 0) -> Pod:
    """The key is the UID under which the kubelet's state files know the pod, if it has one yet."""
    metadata, spec, status = (manifest.get(part) or {} for part in ("metadata", "spec", "status"))
    annotations = metadata.get("annotations") or {}
    static_uid = annotations.get("kubernetes.io/config.mirror")
    containers = _with_resources(spec, status)
    pod_level = _pod_level(spec, containers, api_minor)
    priority = spec.get("priority") or _PRIORITY_OF_CLASS.get(spec.get("priorityClassName") or "", 0)
    is_static = bool(static_uid) or annotations.get("kubernetes.io/config.source", "api") != "api"
    return Pod(
        static_uid or metadata.get("uid") or fallback_key,
        tuple((name, kind, _amounts(resources.requests)) for name, kind, resources in containers),
        _amounts(pod_level.requests) if pod_level else None,
        _amounts(_quantities(spec.get("overhead"))),
        needs_of(spec, status, api_minor),
        _devices(spec, containers),
        priority,
        is_static or priority >= _CRITICAL_PRIORITY,
    )


def peak(parts: Iterable[tuple[Kind, Any]]) -> Any:
    """The most of one resource that a pod's containers hold at once."""
    lasting = most = 0
    for kind, amount in parts:
        most = max(most, lasting + amount)
        if kind != "init":
            lasting += amount
    return most


def is_memory(resource: str) -> bool:
    return resource == "memory" or resource.startswith("hugepages-")


def _containers(spec: Raw) -> list[tuple[Raw, Kind]]:
    inits: list[tuple[Raw, Kind]] = [
        (raw, "sidecar" if raw.get("restartPolicy") == "Always" else "init") for raw in spec.get("initContainers") or ()
    ]
    return inits + [(raw, "app") for raw in spec.get("containers") or ()]


def _has_limits(container: Raw) -> bool:
    limits = (container.get("resources") or {}).get("limits") or ()
    return "cpu" in limits and "memory" in limits


def _with_resources(spec: Raw, status: Raw) -> list[tuple[str, Kind, _Resources]]:
    # While a resize is pending, the kubelet admits a pod with what it had granted before.
    granted = {
        each.get("name"): each.get("allocatedResources")
        for field in ("initContainerStatuses", "containerStatuses")
        for each in status.get(field) or ()
    }
    found = []
    for raw, kind in _containers(spec):
        name, given = raw.get("name", ""), raw.get("resources") or {}
        limits = _quantities(given.get("limits"))
        requests = {**limits, **_quantities(given.get("requests"))}
        for resource, amount in _quantities(granted.get(name)).items():
            if limits.get(resource, -1) == requests.get(resource):
                limits[resource] = amount
            requests[resource] = amount
        found.append((name, kind, _Resources(requests, limits)))
    return found


def _pod_level(spec: Raw, containers: list[tuple[str, Kind, _Resources]], api_minor: int) -> _Resources | None:
    given = spec.get("resources") or {}
    requests, limits = _quantities(given.get("requests")), _quantities(given.get("limits"))
    if not any(name == "cpu" or is_memory(name) for name in (*requests, *limits)):
        return None
    if limits or api_minor >= 37:
        # A missing request is that of the containers together, or else the limit. Huge pages always take the limit.
        asked = {name for __, __, each in containers for name in each.requests if name == "cpu" or is_memory(name)}
        together = {name: peak((kind, each.requests.get(name, 0)) for __, kind, each in containers) for name in asked}
        pages = {name: limit for name, limit in limits.items() if name.startswith("hugepages-")}
        requests = {**limits, **together, **pages, **requests}
    for name in ("cpu", "memory") if api_minor >= 37 else ():
        # A missing limit follows from those of the containers, if each has one.
        if name not in limits and all(name in each.limits for __, __, each in containers):
            limits[name] = max(requests[name], peak((kind, each.limits[name]) for __, kind, each in containers))
    return _Resources(requests, limits)


def _devices(spec: Raw, containers: list[tuple[str, Kind, _Resources]]) -> tuple[str, ...]:
    extended = {
        name
        for __, __, resources in containers
        for name, amount in resources.requests.items()
        if amount and "/" in name and name != _MANAGEMENT_CORES
    }
    return (*sorted(extended), *(["resource claims"] if spec.get("resourceClaims") else []))


def _container(name: str, kind: Kind, resources: _Resources) -> Container:
    memory = {resource: size for resource, size in resources.requests.items() if is_memory(resource)}
    readable = all(size.denominator == 1 for size in memory.values())
    millicores = math.ceil(resources.requests.get("cpu", 0) * 1000)
    return Container(name, kind, millicores, _amounts(memory) if readable else None, resources.guaranteed)


def _quantities(raw: Raw | None) -> dict[str, Fraction]:
    return {name: _rounded(parse_quantity(value)) for name, value in raw.items()} if raw else {}


def _rounded(amount: Fraction) -> Fraction:
    """The API server rounds up to a thousandth."""
    return amount if 1000 % amount.denominator == 0 else Fraction(math.ceil(amount * 1000), 1000)


def _amounts(quantities: Mapping[str, Fraction]) -> Amounts:
    return tuple(sorted((name, math.ceil(size * 1000 if name == "cpu" else size)) for name, size in quantities.items()))
