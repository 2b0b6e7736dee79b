"""Bounds on what an input may expand to. Each is far above what a real node has."""

from __future__ import annotations

from collections.abc import Mapping, Sized

from .._common.errors import CpuManagerError

MOST_ENTRIES = 1000
MOST_ARGUMENTS = 2000
MOST_NUMA_NODES = 1024  # as in Linux
# `0-65535` is seven characters and megabytes as a set, so the CPUs of all lists in one input are counted together.
MOST_LISTED_CPUS = 131_072

_MOST_VALUES = 1_000_000
_MOST_CHARACTERS = 32_000_000
_DEEPEST = 100
_REMEDY = "Check that this is the right input."


def require_few(items: Sized, what: str, most: int = MOST_ENTRIES) -> None:
    if len(items) > most:
        raise CpuManagerError(f"There are {len(items)} {what}, and the limit is {most}.", _REMEDY)


def require_small(data: object, what: str) -> None:
    """A YAML alias costs nothing until the data is copied or printed, so each use of a value is counted."""
    values, characters = 1, 0
    pending = [(data, 0)]
    while pending:
        value, depth = pending.pop()
        if isinstance(value, str):
            characters += len(value)
        elif isinstance(value, Mapping | list | tuple):
            children = [*value, *value.values()] if isinstance(value, Mapping) else value
            values += len(children)
            pending += [(child, depth + 1) for child in children] if values <= _MOST_VALUES else []
        if values > _MOST_VALUES or characters > _MOST_CHARACTERS or depth > _DEEPEST:
            limits = f"{_MOST_VALUES} values, {_MOST_CHARACTERS} characters or {_DEEPEST} levels"
            raise CpuManagerError(f"{what} is over the limit of {limits}, counting each use of an alias.", _REMEDY)
