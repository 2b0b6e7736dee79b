"""A boolean as people type it, in YAML, on a command line or in a survey."""

from __future__ import annotations

from .errors import CpuManagerError
from .wording import shown

_BOOLEANS = {**dict.fromkeys(("true", "yes", "on", "1"), True), **dict.fromkeys(("false", "no", "off", "0"), False)}


def parse_boolean(value: object) -> bool:
    if str(value).strip().lower() not in _BOOLEANS:
        raise CpuManagerError(f"{shown(value)} is not a boolean.", "Use true or false.")
    return _BOOLEANS[str(value).strip().lower()]
