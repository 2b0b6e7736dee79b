"""How much CPU and memory the kubelet keeps from pods."""

from __future__ import annotations

import math
import re
import struct
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

from .._common.errors import CpuManagerError
from .._common.wording import shown
from .cpuset import parse_cpuset
from .effective import Effective
from .fields import RESERVATION_FIELDS
from .quantity import parse_quantity
from .topology import Topology


def reserved_millicores(settings: Mapping[str, Any]) -> int:
    """A list of CPUs takes the place of both quantities, under either policy."""
    if listed := parse_cpuset(settings.get("reservedSystemCPUs") or ""):
        return len(listed) * 1000
    return math.ceil(_reserved(settings, "cpu") * 1000)


def allocatable_millicores(settings: Mapping[str, Any], topology: Topology) -> int:
    return max(len(topology.online) * 1000 - reserved_millicores(settings), 0)


def reserved_memory_bytes(effective: Effective, memory_bytes: int | None = None) -> int | None:
    """Both reservations and the hard eviction threshold. None if that is a percentage of an unknown size."""
    threshold = eviction_bytes(effective.config.get("evictionHard", {}).get("memory.available"), memory_bytes)
    return None if threshold is None else math.ceil(_reserved(effective.config, "memory") + threshold)


def amounts_with_part_of_a_byte(effective: Effective) -> dict[str, Fraction]:
    """Such as 0.3Gi. Empty if the reserved memory comes to whole bytes, which a percentage always does."""
    config = effective.config
    amounts = {f"{field}.memory": _reserved({field: config.get(field)}, "memory") for field in RESERVATION_FIELDS}
    threshold = eviction_bytes(config.get("evictionHard", {}).get("memory.available"), None)
    amounts["evictionHard.memory.available"] = threshold or Fraction(0)
    if sum(amounts.values(), Fraction(0)).denominator == 1:
        return {}
    return {name: amount for name, amount in amounts.items() if amount.denominator != 1}


def eviction_bytes(threshold: str | None, memory_bytes: int | None) -> Fraction | None:
    if threshold is None or threshold in ("0%", "100%"):
        return Fraction(0)
    if not threshold.endswith("%"):
        if parse_quantity(threshold) > 0:
            return parse_quantity(threshold)
    elif re.fullmatch(r"[0-9]{1,3}(\.[0-9]*)?%|\.[0-9]+%", threshold) and float(threshold[:-1]) <= 100:
        share = _float32(_float32(float(threshold[:-1])) / 100)
        return None if memory_bytes is None else Fraction(int(memory_bytes * share))
    raise CpuManagerError(
        f"{shown(threshold)} is not an eviction threshold.", 'Write an amount above zero or a share: "100Mi", "5%".'
    )


def _float32(number: float) -> float:
    return struct.unpack("f", struct.pack("f", number))[0]


def _reserved(settings: Mapping[str, Any], resource: str) -> Fraction:
    reservations = (settings.get(field) for field in RESERVATION_FIELDS)
    amounts = (reservation.get(resource) for reservation in reservations if isinstance(reservation, Mapping))
    return sum((parse_quantity(amount) for amount in amounts if amount is not None), Fraction(0))
