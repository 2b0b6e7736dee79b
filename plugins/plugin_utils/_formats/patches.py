"""Which parts of a patch one file already holds."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .._kubelet.flags import MAP_FIELDS
from .._kubelet.settings import Settings, same_value


def unmet(current: Mapping[str, Any], patch: Mapping[str, Any]) -> Settings:
    """A default value still has to be written, because it may override another file."""
    changes: Settings = {}
    for field, value in patch.items():
        if field in MAP_FIELDS and isinstance(value, Mapping):
            found = current[field] if isinstance(current.get(field), Mapping) else {}
            if keys := {key: item for key, item in value.items() if not _holds_key(field, found, key, item)}:
                changes[field] = keys
        elif not _holds_field(current, field, value):
            changes[field] = value
    return changes


def _holds_field(current: Mapping[str, Any], field: str, value: Any) -> bool:
    if value is None or value == []:
        return current.get(field) is None or current[field] == value
    return current.get(field) is not None and same_value(field, current[field], value)


def _holds_key(field: str, found: Mapping[str, Any], key: str, item: Any) -> bool:
    if item is None:
        return key not in found
    return key in found and same_value(field, {key: found[key]}, {key: item})
