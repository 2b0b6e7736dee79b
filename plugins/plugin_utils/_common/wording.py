"""Small pieces that messages share."""

from __future__ import annotations

import difflib
import json
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

_LONGEST_VALUE = 120


def shown(value: object) -> str:
    """A value as JSON would write it, cut to a length that fits in a message."""
    try:
        text = json.dumps(value, ensure_ascii=False, default=str)
    except (TypeError, ValueError, RecursionError):
        return f"a {type(value).__name__}"
    return text if len(text) <= _LONGEST_VALUE else text[:_LONGEST_VALUE] + "..."


@lru_cache(maxsize=512)
def squashed(name: str) -> str:
    """What is left of a name without its case and separators."""
    return "".join(character for character in name.lower() if character.isalnum())


def nearest(name: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    by_squashed = {squashed(candidate): candidate for candidate in known}
    matches = difflib.get_close_matches(squashed(name[:_LONGEST_VALUE]), by_squashed, n=1, cutoff=cutoff)
    return by_squashed[matches[0]] if matches else None


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def some(names: Sequence[str], limit: int = 3) -> str:
    """A list short enough for a status line."""
    rest = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + rest


def census_text(census: Mapping[str, Any]) -> str:
    """Of a node's `isolation`, as the report has it."""
    unmovable = census["unmovable_interrupts"]
    return (
        f"{counted(census['threads'], 'thread')} of the host and {counted(census['interrupts'], 'interrupt')}"
        f"{f' ({unmovable} that the kernel does not move)' if unmovable else ''}"
        f" may run on the unreserved CPUs {census['unreserved_cpus']}"
    )
