"""Checks a pod manifest that no API server has seen, as far as admission reads it."""

from __future__ import annotations

from typing import Any

from ..._common.errors import CpuManagerError
from ..._common.wording import nearest, shown
from ..quantity import parse_quantity
from .pods import is_memory

_RESOURCES = ("cpu", "memory", "ephemeral-storage")
_RESOURCE_KEYS = ("requests", "limits", "claims")
_QOS_CLASSES = ("Guaranteed", "Burstable", "BestEffort")
_NAMES = {dict: "a map", list: "a list", str: "a string", int: "a whole number"}


def check_manifest(manifest: Any, place: str) -> None:
    """`place` names the manifest in errors."""
    if not isinstance(manifest, dict):
        raise CpuManagerError(f"{place} is not a map.", "Give a pod's manifest, with metadata and spec.")
    if manifest.get("kind") not in (None, "Pod"):
        message = f"{place} is of the kind {shown(manifest['kind'])}."
        raise CpuManagerError(message, "Give a pod, or a workload's spec.template once for each replica.")
    metadata, spec, status = (_field(manifest, part, dict, place) for part in ("metadata", "spec", "status"))
    for key in ("name", "uid"):
        _field(metadata, key, str, f"{place}.metadata")
    annotations = _field(metadata, "annotations", dict, f"{place}.metadata")
    _field(annotations, "kubernetes.io/config.mirror", str, f"{place}.metadata.annotations")
    _check_spec(spec, f"{place}.spec")
    _check_status(status, f"{place}.status")


def _check_spec(spec: dict[str, Any], place: str) -> None:
    if not _field(spec, "containers", list, place):
        raise CpuManagerError(f"{place}.containers is missing or empty.", "Give the pod at least one container.")
    names = set()
    for field in ("initContainers", "containers"):
        for container, where in _maps(spec, field, place):
            name = _field(container, "name", str, where)
            if not name or name in names:
                problem = f"has the name {shown(name)} again" if name else "has no name"
                raise CpuManagerError(f"{where} {problem}.", "Give each container of a pod its own name.")
            names.add(name)
            _check_resources(container, where)
    _check_resources(spec, place)
    _check_quantities(spec, "overhead", place)
    _field(spec, "priority", int, place)
    _field(spec, "priorityClassName", str, place)


def _check_status(status: dict[str, Any], place: str) -> None:
    if status.get("qosClass") not in (None, *_QOS_CLASSES):
        message = f"{place}.qosClass is {shown(status['qosClass'])}."
        raise CpuManagerError(message, f"Use one of {', '.join(_QOS_CLASSES)}, or leave it out.")
    for field in ("initContainerStatuses", "containerStatuses"):
        for container, where in _maps(status, field, place):
            _field(container, "name", str, where)
            _check_quantities(container, "allocatedResources", where)


def _check_resources(owner: dict[str, Any], place: str) -> None:
    resources, place = _field(owner, "resources", dict, place), f"{place}.resources"
    for key in resources:
        if key not in _RESOURCE_KEYS:
            raise CpuManagerError(f"{place} has the unknown key {shown(key)}.", _suggestion(key, _RESOURCE_KEYS))
    requests, limits = (_check_quantities(resources, key, place) for key in ("requests", "limits"))
    for name in requests.keys() & limits.keys():
        if parse_quantity(requests[name]) > parse_quantity(limits[name]):
            message = f"{place} requests more {name} than its limit, which an API server refuses."
            raise CpuManagerError(message, "Lower the request or raise the limit.")


def _check_quantities(owner: dict[str, Any], key: str, place: str) -> dict[str, Any]:
    quantities, place = _field(owner, key, dict, place), f"{place}.{key}"
    for name, value in quantities.items():
        if not isinstance(name, str) or not (name in _RESOURCES or is_memory(name) or "/" in name):
            raise CpuManagerError(f"{place} names {shown(name)}, which is no resource.", _suggestion(name, _RESOURCES))
        try:
            amount = parse_quantity(value)
        except CpuManagerError as error:
            raise CpuManagerError(f"{place}.{name}: {error.message}", error.remedy) from None
        if not 0 <= amount < 2**63:
            raise CpuManagerError(f"{place}.{name} is {shown(value)}.", "Give an amount from 0 to below 8Ei.")
    return quantities


def _suggestion(name: object, known: tuple[str, ...]) -> str:
    meant = nearest(str(name), known)
    return f"Did you mean {meant}?" if meant else f"Use one of {', '.join(known)}."


def _maps(owner: dict[str, Any], key: str, place: str) -> list[tuple[dict[str, Any], str]]:
    found = [(item, f"{place}.{key}[{index}]") for index, item in enumerate(_field(owner, key, list, place))]
    for item, where in found:
        if not isinstance(item, dict):
            raise CpuManagerError(f"{where} has the wrong type.", "Give a map.")
    return found


def _field(owner: dict[str, Any], key: str, kind: type, place: str) -> Any:
    value = owner.get(key)
    if value is not None and type(value) is not kind:  # pylint: disable=unidiomatic-typecheck
        # The value is not shown: a manifest can hold secrets.
        raise CpuManagerError(f"{place}.{key} has the wrong type.", f"Give {_NAMES[kind]}.")
    return kind() if value is None else value
