"""Checks on module options that an argument spec cannot express."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .._common.errors import CpuManagerError


def require_at_least(minimum: int, options: Mapping[str, Any], *names: str) -> None:
    for name in names:
        if options[name] is not None and not options[name] >= minimum:
            raise CpuManagerError(f"`{name}` is {options[name]}.", f"Give {minimum} or more.")
