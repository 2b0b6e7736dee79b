"""Numbers as they come out of YAML and JSON."""

from __future__ import annotations

from typing import TypeGuard


def is_whole(value: object) -> TypeGuard[int]:
    """To Python, true and false are numbers too."""
    return isinstance(value, int) and not isinstance(value, bool)
