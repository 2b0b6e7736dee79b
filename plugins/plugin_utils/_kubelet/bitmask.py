"""Sets of CPUs or NUMA nodes as the bits of an integer, which are quick to combine, hash and copy."""

from __future__ import annotations

from collections.abc import Iterable


def mask_of(ids: Iterable[int]) -> int:
    return sum(1 << number for number in set(ids))


def union(masks: Iterable[int]) -> int:
    result = 0
    for mask in masks:
        result |= mask
    return result


def members(mask: int) -> list[int]:
    """In rising order."""
    found = []
    while mask:
        lowest = mask & -mask
        found.append(lowest.bit_length() - 1)
        mask ^= lowest
    return found
