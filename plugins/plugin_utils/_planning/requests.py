"""What a pod asks of a node, counted as the scheduler and the kubelet count it."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from .._kubelet.admission import Needs, needs_of
from .._kubelet.quantity import millicores, parse_quantity
from .objects import PodRequests

Amounts = dict[str, int]
Raw = Mapping[str, Any]
_View = Callable[[Amounts, Raw], Amounts]  # From the spec's requests and the status to what counts.

_STATUSES = ("containerStatuses", "initContainerStatuses")


class _Container(NamedTuple):
    kind: str
    requests: Amounts


@lru_cache(maxsize=8192, typed=True)
def amount(resource: str, quantity: object) -> int:
    return millicores(quantity) if resource == "cpu" else math.ceil(parse_quantity(quantity))


def amounts(raw: Raw | None) -> Amounts:
    return {resource: amount(resource, quantity) for resource, quantity in raw.items()} if raw else {}


class RequestsReader:
    """Replicas get the same object, which is worked out once."""

    def __init__(self) -> None:
        self._known: dict[str, PodRequests] = {}

    def read(self, spec: Raw, status: Raw) -> PodRequests:
        relevant = [
            spec.get("resources"),
            spec.get("overhead"),
            status.get("qosClass"),
            bool(spec.get("resourceClaims")),
        ]
        written = {}
        for kind in ("initContainers", "containers"):
            for container in spec.get(kind) or ():
                resources = written[container.get("name")] = container.get("resources") or {}
                relevant += (kind, container.get("restartPolicy"), resources)
        if spec.get("resources") or status.get("extendedResourceClaimStatus") or _differs(written, status):
            return requests_of(spec, status)
        key = repr(relevant)
        if key not in self._known:
            self._known[key] = requests_of(spec, status)
        return self._known[key]


def _differs(written: Mapping[str, Raw], status: Raw) -> bool:
    for kind in _STATUSES:
        for container in status.get(kind) or ():
            asked = written.get(container.get("name"), {}).get("requests")
            actual, allocated = (container.get("resources") or {}).get("requests"), container.get("allocatedResources")
            if (actual and actual != asked) or (allocated and allocated != asked):
                return True
    return False


def requests_of(spec: Raw, status: Raw) -> PodRequests:
    """During an in-place resize a request has three values: desired, allocated by the kubelet, and in force."""
    statuses = {each.get("name"): each for kind in _STATUSES for each in status.get(kind) or ()}
    infeasible = _resize_is_infeasible(status)

    def for_scheduler(desired: Amounts, reported: Raw) -> Amounts:
        granted = _larger(_in_force(reported), amounts(reported.get("allocatedResources")))
        return granted if granted and infeasible else _larger(desired, granted)

    def for_kubelet(desired: Amounts, reported: Raw) -> Amounts:
        return {**desired, **(amounts(reported.get("allocatedResources")) or _in_force(reported))}

    def containers(view: _View) -> list[_Container]:
        return [
            _Container(
                "app" if kind == "containers" else "sidecar" if each.get("restartPolicy") == "Always" else "init",
                view(_requests(each), statuses.get(each.get("name"), {})),
            )
            for kind in ("initContainers", "containers")
            for each in spec.get(kind) or ()
        ]

    def total(view: _View) -> tuple[tuple[str, int], ...]:
        found = _containers_total(containers(view))
        pod_level = amounts((spec.get("resources") or {}).get("requests"))
        found.update({name: value for name, value in view(pod_level, status).items() if name in pod_level})
        # A driver hands these out through a claim, so no Node lists them as allocatable.
        for mapping in (status.get("extendedResourceClaimStatus") or {}).get("requestMappings") or ():
            found.pop(mapping.get("resourceName"), None)
        return tuple(_sum({**found, "pods": 1}, amounts(spec.get("overhead"))).items())

    needs, scheduled, admitted = _needs(spec, status), total(for_scheduler), total(for_kubelet)
    return _shared(scheduled, needs, None if dict(scheduled) == dict(admitted) else _shared(admitted, needs, None))


def _needs(spec: Raw, status: Raw) -> Needs | None:
    """Containers go by their numbers, so that pods of the same shape share the model's answers."""
    needs = needs_of(spec, status)
    if needs is None:
        return None
    return needs._replace(containers=tuple(each._replace(name=str(n)) for n, each in enumerate(needs.containers)))


def _containers_total(containers: list[_Container]) -> Amounts:
    """Sidecars run beside all that starts after them. Any other init container has ended by then."""
    running: Amounts = {}
    peak: Amounts = {}
    for kind, requests in containers:
        if kind == "init":
            peak = _larger(peak, _sum(running, requests))
        else:
            running = _sum(running, requests)
    return dict(_larger(running, peak))


@lru_cache(maxsize=65536)
def _shared(total: tuple[tuple[str, int], ...], needs: Needs | None, allocated: PodRequests | None) -> PodRequests:
    asked = {resource: value for resource, value in total if value > 0}
    cpu, memory = asked.get("cpu", 0), asked.get("memory", 0)
    return PodRequests(tuple(asked.items()), cpu, memory, needs, allocated)


def _requests(container: Raw) -> Amounts:
    resources = container.get("resources") or {}
    # The API server fills in a missing request from the limit; a file that never went through it has not had that.
    return amounts({**(resources.get("limits") or {}), **(resources.get("requests") or {})})


def _in_force(reported: Raw) -> Amounts:
    return amounts((reported.get("resources") or {}).get("requests"))


def _resize_is_infeasible(status: Raw) -> bool:
    return status.get("resize") == "Infeasible" or any(
        condition.get("type") == "PodResizePending" and condition.get("reason") == "Infeasible"
        for condition in status.get("conditions") or ()
    )


def _sum(first: Amounts, second: Amounts) -> Amounts:
    if not first or not second:
        return first or second
    return {**first, **{resource: first.get(resource, 0) + value for resource, value in second.items()}}


def _larger(first: Amounts, second: Amounts) -> Amounts:
    if not second or first == second:
        return first
    return {**first, **{resource: max(first.get(resource, 0), value) for resource, value in second.items()}}
