"""The kubelet's command line, read as its flag library (pflag) reads it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from .fields import FLAG_OF_FIELD, MAP_FIELDS, OPTION_FIELDS, Settings, go_boolean
from .known_flags import BOOLEAN_FLAGS, VALUE_FLAGS

__all__ = [
    "FIELD_OF_FLAG",
    "FLAG_OF_FIELD",
    "MAP_FIELDS",
    "Flag",
    "flag_values",
    "last_value",
    "parse_flags",
    "settings_from_flags",
]

FIELD_OF_FLAG = {flag: field for field, flag in FLAG_OF_FIELD.items()}

_NUMA_RESERVATION = re.compile(r"\+?([0-9]{1,9}):([^:=,]*=[^:=,]*(?:,[^:=,]*=[^:=,]*)*)")


@dataclass(frozen=True)
class Flag:
    """`args[index : index + width]` is this flag. `name` has no leading dashes; a bare boolean's value is "true"."""

    name: str
    value: str
    index: int
    width: int


def parse_flags(args: Sequence[str]) -> list[Flag]:
    """Arguments that are not flags, such as the program's name, are passed over."""
    flags = []
    index = 0
    while index < len(args) and args[index] != "--":
        flag = _flag_at(args, index)
        if flag:
            flags.append(flag)
        index += flag.width if flag else 1
    return flags


def _flag_at(args: Sequence[str], index: int) -> Flag | None:
    argument = args[index]
    if argument.startswith("--"):
        name, equals, value = argument[2:].partition("=")
        name, has_value = name.replace("_", "-"), bool(equals)
    elif argument.startswith("-") and len(argument) > 1:
        name, value = argument[1], argument[2:].removeprefix("=")
        has_value = len(argument) > 2
    else:
        return None
    if has_value:
        return Flag(name, value, index, 1)
    following = args[index + 1] if index + 1 < len(args) else None
    if name in VALUE_FLAGS:
        return Flag(name, "", index, 1) if following is None else Flag(name, following, index, 2)
    # A flag that we do not know is taken for a boolean when another flag follows it.
    if name in BOOLEAN_FLAGS or following is None or following.startswith("--"):
        return Flag(name, "true", index, 1)
    return Flag(name, following, index, 2)


def last_value(args: Sequence[str], name: str) -> str | None:
    values = [flag.value for flag in parse_flags(args) if flag.name == name.lstrip("-")]
    return values[-1] if values else None


def settings_from_flags(args: Sequence[str]) -> Settings:
    """Never fails: malformed pairs are left out here, and the verdict reports them."""
    settings: Settings = {}
    for flag in parse_flags(args):
        field = FIELD_OF_FLAG.get(flag.name)
        if field == "reservedMemory":
            # Unlike an empty map flag, an empty one of these leaves the file's value alone.
            if flag.value:
                settings.setdefault(field, []).extend(parse_reserved_memory(flag.value) or [])
        elif field in MAP_FIELDS:
            pairs, __ = parse_pairs(flag.value, on_commas=field != "cpuManagerPolicyOptions")
            settings.setdefault(field, {}).update(_gates(pairs) if field == "featureGates" else pairs)
        elif field:
            settings[field] = flag.value
    return settings


def _gates(pairs: dict[str, str]) -> dict[str, Any]:
    return {name: text if go_boolean(text) is None else go_boolean(text) for name, text in pairs.items()}


def parse_pairs(text: str, on_commas: bool = True, separator: str = "=") -> tuple[dict[str, str], list[str]]:
    """The pairs of one map flag, and the parts that are not pairs."""
    pairs, malformed = {}, []
    for part in filter(None, text.split(",")) if on_commas else [text]:
        key, found, value = part.partition(separator)
        if found:
            pairs[key.strip()] = value.strip()
        else:
            malformed.append(part)
    return pairs, malformed


def parse_reserved_memory(text: str) -> list[dict[str, Any]] | None:
    """`0:memory=1Gi,hugepages-2Mi=4Mi;1:memory=1Gi` in the form that the file uses; None if it is malformed."""
    reservations = []
    for part in text.split(";") if text else []:
        match = _NUMA_RESERVATION.fullmatch(part)
        if not match:
            return None
        limits = dict(limit.split("=") for limit in match[2].split(","))
        reservations.append({"numaNode": int(match[1]), "limits": limits})
    return reservations


def flag_values(field: str, value: Any) -> list[str]:
    """One item for each time that the flag must be given: none for a removed or empty value."""
    if value is None:
        return []
    if field == "reservedMemory":
        # Repeated, because a semicolon is unsafe in shell and unit files, and old kubelets refuse it.
        return [f"{item['numaNode']}:{','.join(_pairs(item['limits'].items()))}" for item in value]
    if field not in MAP_FIELDS:
        return [str(value)]
    pairs = _pairs(value.items())
    return pairs if field in OPTION_FIELDS or not pairs else [",".join(pairs)]


def _pairs(items: Iterable[tuple[str, Any]]) -> list[str]:
    return [f"{key}={str(item).lower() if isinstance(item, bool) else item}" for key, item in items if item is not None]
