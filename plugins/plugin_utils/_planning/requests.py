"""What a pod asks of a node, counted as the scheduler and the CPU manager count it."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from .._kubelet.quantity import millicores, parse_quantity
from .objects import PodRequests

Amounts = dict[str, int]
Raw = Mapping[str, Any]


@lru_cache(maxsize=8192, typed=True)
def amount(resource: str, quantity: object) -> int:
    return millicores(quantity) if resource == "cpu" else math.ceil(parse_quantity(quantity))


def amounts(raw: Raw | None) -> Amounts:
    return {resource: amount(resource, quantity) for resource, quantity in raw.items()} if raw else {}


def requests_of(spec: Raw, status: Raw) -> PodRequests:
    apps, inits = spec.get("containers") or (), spec.get("initContainers") or ()
    resized = _resized(status)
    infeasible = bool(resized) and _resize_is_infeasible(status)

    def running_requests(container: Raw) -> Amounts:
        granted = resized.get(container.get("name"))
        if granted is None:
            return _requests(container)
        return granted if infeasible else _larger(_requests(container), granted)

    total: Amounts = {}
    peak: Amounts = {}
    for container in inits:
        if _is_sidecar(container):
            total = _sum(total, running_requests(container))
        else:
            peak = _larger(peak, _sum(total, _requests(container)))
    for container in apps:
        total = _sum(total, running_requests(container))
    total = _larger(total, peak)

    pod_level = amounts((spec.get("resources") or {}).get("requests"))
    total = _sum({**total, **pod_level, "pods": 1}, amounts(spec.get("overhead")))

    exclusive: tuple[int, ...] = ()
    exclusive_init: tuple[int, ...] = ()
    if not spec.get("resources") and _is_guaranteed([*inits, *apps], status):
        exclusive = _whole_cpus([*filter(_is_sidecar, inits), *apps])
        exclusive_init = _whole_cpus([container for container in inits if not _is_sidecar(container)])
    return _shared(tuple(total.items()), exclusive, exclusive_init)


@lru_cache(maxsize=65536)
def _shared(
    total: tuple[tuple[str, int], ...], exclusive: tuple[int, ...], exclusive_init: tuple[int, ...]
) -> PodRequests:
    asked = {resource: value for resource, value in total if value > 0}
    return PodRequests(tuple(asked.items()), asked.get("cpu", 0), asked.get("memory", 0), exclusive, exclusive_init)


def _requests(container: Raw) -> Amounts:
    resources = container.get("resources") or {}
    # The API server fills in a missing request from the limit; a file that never went through it has not had that.
    return amounts({**(resources.get("limits") or {}), **(resources.get("requests") or {})})


def _resized(status: Raw) -> dict[str | None, Amounts]:
    """What the kubelet has granted to each container, which differs from the spec during an in-place resize."""
    return {
        container.get("name"): _larger(
            amounts(container["resources"].get("requests")), amounts(container.get("allocatedResources"))
        )
        for kind in ("containerStatuses", "initContainerStatuses")
        for container in status.get(kind) or ()
        if container.get("resources")
    }


def _resize_is_infeasible(status: Raw) -> bool:
    return status.get("resize") == "Infeasible" or any(
        condition.get("type") == "PodResizePending" and condition.get("reason") == "Infeasible"
        for condition in status.get("conditions") or ()
    )


def _is_sidecar(container: Raw) -> bool:
    return container.get("restartPolicy") == "Always"


def _is_guaranteed(containers: list[Raw], status: Raw) -> bool:
    if status.get("qosClass"):
        return status["qosClass"] == "Guaranteed"
    for container in containers:
        limits, requests = amounts((container.get("resources") or {}).get("limits")), _requests(container)
        if not all(limits.get(resource) and limits[resource] == requests[resource] for resource in ("cpu", "memory")):
            return False
    return True


def _whole_cpus(containers: list[Raw]) -> tuple[int, ...]:
    requested = (_requests(container).get("cpu", 0) for container in containers)
    return tuple(cpu // 1000 for cpu in requested if cpu > 0 and cpu % 1000 == 0)


def _sum(first: Amounts, second: Amounts) -> Amounts:
    if not first or not second:
        return first or second
    return {**first, **{resource: first.get(resource, 0) + value for resource, value in second.items()}}


def _larger(first: Amounts, second: Amounts) -> Amounts:
    if not second or first == second:
        return first
    return {**first, **{resource: max(first.get(resource, 0), value) for resource, value in second.items()}}
