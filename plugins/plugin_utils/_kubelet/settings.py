"""Settings: merging them, comparing them by meaning, and reading them from `/configz`."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping
from typing import Any

from .._common.errors import CpuManagerError
from .._common.wording import shown
from .cpuset import parse_cpuset
from .fields import DEFAULTS, FIELDS, MAP_FIELDS, OPTION_FIELDS, RESERVATION_FIELDS, Settings, go_boolean
from .normalise import normalise_settings
from .quantity import parse_duration, parse_quantity

__all__ = [
    "DEFAULTS",
    "FIELDS",
    "Settings",
    "configz_differences",
    "merge_settings",
    "needed_changes",
    "normalise_settings",
    "same_value",
    "settings_from_configz",
]


def merge_settings(current: Mapping[str, Any], patch: Mapping[str, Any]) -> Settings:
    """Maps merge per key and `None` removes. A map that ends up empty is removed too."""
    merged = dict(current)
    for field, value in patch.items():
        if field in MAP_FIELDS and isinstance(value, Mapping):
            pairs = {**_as_map(merged.get(field)), **value}
            value = {key: item for key, item in pairs.items() if item is not None} or None
        if value is None:
            merged.pop(field, None)
        else:
            merged[field] = value
    return copy.deepcopy(merged)


def same_value(field: str, a: Any, b: Any) -> bool:
    """Would the kubelet act the same on both? A value that it refuses equals only itself."""
    return _meaning(field, a) == _meaning(field, b)


def needed_changes(current: Mapping[str, Any], wanted: Mapping[str, Any]) -> Settings:
    """The smallest patch that gives `wanted`; empty when the node is there already."""
    if "cpuManagerPolicy" in wanted and same_value("cpuManagerPolicy", wanted["cpuManagerPolicy"], "none"):
        wanted = {**wanted, "cpuManagerPolicyOptions": None}
    return _differing(current, wanted)


def settings_from_configz(kubeletconfig: Mapping[str, Any]) -> Settings:
    """With `reservedSystemCPUs` the kubelet overwrites both `cpu` reservations, so those are left out."""
    settings = {field: kubeletconfig[field] for field in FIELDS if kubeletconfig.get(field)}
    overwritten = RESERVATION_FIELDS if "reservedSystemCPUs" in settings else ()
    return merge_settings(settings, {field: {"cpu": None} for field in overwritten})


def configz_differences(expected: Mapping[str, Any], kubeletconfig: Mapping[str, Any]) -> list[str]:
    """One line for each field or key that `expected` names and the running kubelet has otherwise."""
    running = settings_from_configz(kubeletconfig)
    lines = []
    for field, value in _differing(running, expected).items():
        overwritten = "cpu" if field in RESERVATION_FIELDS and "reservedSystemCPUs" in running else None
        if field in MAP_FIELDS and isinstance(value, Mapping):
            found = _as_map(running.get(field))
            lines += [_difference(f"{field}.{key}", found.get(key), value[key]) for key in value if key != overwritten]
        else:
            lines.append(_difference(field, running.get(field), value))
    return lines


def _difference(name: str, found: Any, expected: Any) -> str:
    found_text, expected_text = ("unset" if value is None else shown(value) for value in (found, expected))
    return f"{name} is {found_text}, expected {expected_text}"


def _differing(current: Mapping[str, Any], wanted: Mapping[str, Any]) -> Settings:
    changes: Settings = {}
    for field, value in wanted.items():
        if field in MAP_FIELDS and isinstance(value, Mapping):
            found = _as_map(current.get(field))
            keys = {key: item for key, item in value.items() if not _same_item(field, key, found.get(key), item)}
            if keys:
                changes[field] = keys
        elif not same_value(field, current.get(field), value):
            changes[field] = value
    return copy.deepcopy(changes)


def _same_item(field: str, key: str, a: Any, b: Any) -> bool:
    return same_value(field, {key: a}, {key: b})


def _as_map(value: Any) -> Mapping[str, Any]:
    return value if isinstance(value, Mapping) else {}


def _meaning(field: str, value: Any) -> Any:
    if field in MAP_FIELDS and (value is None or isinstance(value, Mapping)):
        return {key: _item_meaning(field, item) for key, item in _as_map(value).items() if item is not None}
    if field == "reservedMemory":
        return _memory_meaning([] if value is None else value)
    if value is None or value == "":
        value = DEFAULTS.get(field, "")
    if field == "reservedSystemCPUs":
        return _parsed(parse_cpuset, value)
    if field == "cpuManagerReconcilePeriod":
        return _parsed(parse_duration, value)
    return _literal(value)


def _item_meaning(field: str, item: Any) -> Any:
    if field in RESERVATION_FIELDS:
        return _parsed(parse_quantity, item)
    if field in OPTION_FIELDS and go_boolean(item) is not None:
        return go_boolean(item)
    return _literal(item)


def _memory_meaning(items: Any) -> Any:
    try:
        return sorted(
            (item.get("numaNode", 0), resource, parse_quantity(amount))
            for item in items
            for resource, amount in item["limits"].items()
        )
    except (CpuManagerError, AttributeError, KeyError, TypeError):
        return _literal(items)


def _parsed(parse: Callable[[str], Any], value: Any) -> Any:
    # A bare number stops the kubelet, so 1 is not "1".
    if isinstance(value, str):
        try:
            return parse(value)
        except CpuManagerError:
            pass
    return _literal(value)


def _literal(value: Any) -> tuple[bool, Any]:
    return isinstance(value, bool), value
