"""From settings as people type them to the values that the kubelet wants."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

from .._common.errors import CpuManagerError
from .._common.wording import nearest, shown, squashed
from .cpuset import format_cpuset, parse_cpuset
from .fields import (
    CHOICES,
    DEFAULTS,
    FIELDS,
    FLAG_OF_FIELD,
    OPTION_FIELDS,
    RESERVABLE,
    RESERVATION_FIELDS,
    Settings,
    go_boolean,
)
from .flags import parse_pairs, parse_reserved_memory
from .limits import require_few, require_small
from .quantity import format_bytes, parse_duration, parse_quantity

# Names and values end up in flags, unit files and shell variables, so nothing else may be in them.
_WORD = re.compile(r"[A-Za-z0-9][A-Za-z0-9._/-]{0,200}")
_SPOKEN_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def normalise_settings(raw: object) -> Settings:
    """`None` is kept, for a field or for a key of a map: it means "remove"."""
    if raw is None:
        return {}
    require_small(raw, "The map of settings")
    if not isinstance(raw, Mapping):
        raise CpuManagerError(
            f"The settings must be a map, not {shown(raw)}.", "Write them like {cpuManagerPolicy: static}."
        )
    settings: Settings = {}
    for field, value in raw.items():
        if field not in FIELDS:
            raise _unknown_field(str(field))
        try:
            settings[field] = None if value is None else _value(field, value)
        except CpuManagerError as error:
            raise CpuManagerError(f"{field}: {error.message}", error.remedy) from None
    return settings


@lru_cache(maxsize=1024)  # every key of every node's file is tried
def nearest_field(name: str, cutoff: float = 0.6) -> str | None:
    """Flag names count too: `reservedCpus` is nearer to `reserved-cpus` than to the field that it means."""
    field_of = {**{flag: field for field, flag in FLAG_OF_FIELD.items()}, **{field: field for field in FIELDS}}
    return field_of.get(nearest(name, field_of, cutoff) or "")


def _unknown_field(name: str) -> CpuManagerError:
    meant = nearest_field(name)
    remedy = f"Did you mean {meant}?" if meant else f"Use one of {', '.join(FIELDS)}."
    return CpuManagerError(f"{shown(name)} is not a setting.", remedy)


def _value(field: str, value: Any) -> Any:
    if field in CHOICES:
        return _choice(value, CHOICES[field])
    if field in RESERVATION_FIELDS:
        return _map(value, lambda key: _choice(key, RESERVABLE), _amount)
    if field in OPTION_FIELDS:
        return _map(value, lambda key: _word(key).lower(), _option_value)
    if field == "featureGates":
        return _map(value, _word, _boolean)
    if field == "reservedSystemCPUs":
        return _cpuset(value)
    if field == "reservedMemory":
        return _reserved_memory(value)
    return _period(value)


def _choice(value: Any, choices: tuple[str, ...]) -> str:
    for choice in choices:
        if isinstance(value, str) and squashed(value) == squashed(choice):
            return choice
    raise CpuManagerError(f"{shown(value)} is not allowed.", f"Use one of {', '.join(choices)}.")


def _map(value: Any, read_key: Callable[[Any], str], read_value: Callable[[Any], Any]) -> dict[str, Any]:
    if isinstance(value, str):
        pairs, malformed = parse_pairs(value.strip())
        value = value if malformed else pairs
    if not isinstance(value, Mapping):
        raise CpuManagerError(f"{shown(value)} is not a map.", 'Write {name: value} or "name=value,name=value".')
    require_few(value, "entries")
    return {read_key(key): None if item is None else read_value(item) for key, item in value.items()}


def _word(value: Any) -> str:
    if not isinstance(value, str) or not _WORD.fullmatch(value.strip()):
        raise CpuManagerError(f"{shown(value)} is not a plain word.", "Use letters, digits, dots and hyphens.")
    return value.strip()


def _amount(value: Any) -> str:
    amount = value.strip() if isinstance(value, str) else value
    if parse_quantity(amount) < 0:
        raise CpuManagerError(f"{shown(value)} is negative.", "Reserve zero or more.")
    return str(amount)


def _boolean(value: Any) -> bool:
    text = str(value).strip().lower() if isinstance(value, str | int) else ""
    meaning = _SPOKEN_BOOLEANS.get(text, go_boolean(text))
    if meaning is None:
        raise CpuManagerError(f"{shown(value)} is not a boolean.", "Use true or false.")
    return meaning


def _option_value(value: Any) -> str:
    text = _word(str(value) if isinstance(value, int) else value)
    return str(_SPOKEN_BOOLEANS[text.lower()]).lower() if text.lower() in _SPOKEN_BOOLEANS else text


def _cpuset(value: Any) -> str | None:
    parts = list(value) if isinstance(value, list | tuple | set | frozenset) else [value]
    if not all(isinstance(part, int | str) and not isinstance(part, bool) for part in parts):
        raise CpuManagerError(f"{shown(value)} is not a CPU list.", 'Write it like "0-3,8" or [0, 4].')
    text = ",".join(map(str, parts)).strip()
    # `-e name=[0,4]` delivers the brackets as text.
    if text[:1] + text[-1:] in ("[]", "()"):
        text = text[1:-1]
    ranges = ("-".join(end.strip() for end in part.split("-")) for part in text.split(","))
    return format_cpuset(parse_cpuset(",".join(ranges))) or None


def _period(value: Any) -> str:
    text = value.strip().lower() if isinstance(value, str) else value
    if isinstance(text, int | float | str) and re.fullmatch(r"[0-9]+(\.[0-9]+)?", str(text)):
        text = f"{text}s"
    seconds = parse_duration(text)
    if seconds < 0:
        raise CpuManagerError(f"{shown(value)} is below zero.", 'Use a period such as "10s".')
    # In a file zero stands for the default. As a flag it would stay zero, and the kubelet would never pause.
    return text if seconds else DEFAULTS["cpuManagerReconcilePeriod"]


def _reserved_memory(value: Any) -> list[dict[str, Any]]:
    items = parse_reserved_memory(value.strip()) if isinstance(value, str) else value
    if not isinstance(items, list | tuple) or not all(map(_is_numa_reservation, items)):
        raise CpuManagerError(
            f"{shown(value)} is not a list of reservations.", "Write it like [{numaNode: 0, limits: {memory: 1Gi}}]."
        )
    require_few(items, "entries")
    return [
        {
            "numaNode": int(item["numaNode"]),
            "limits": {_word(resource): _without_point(_amount(amount)) for resource, amount in item["limits"].items()},
        }
        for item in items
    ]


def _without_point(amount: str) -> str:
    """The Static memory manager stops the kubelet over 1.5Gi, and takes 1536Mi."""
    exact = parse_quantity(amount)
    return format_bytes(int(exact)) if "." in amount and exact.denominator == 1 else amount


def _is_numa_reservation(item: Any) -> bool:
    return (
        isinstance(item, Mapping)
        and set(item) == {"numaNode", "limits"}
        and bool(re.fullmatch(r"[0-9]{1,4}", str(item["numaNode"]).strip()))
        and isinstance(item["limits"], Mapping)
        and bool(item["limits"])
    )
