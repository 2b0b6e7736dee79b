"""Kubernetes quantities (`500m`, `1Gi`) and Go durations (`1m30s`), as exact numbers."""

from __future__ import annotations

import math
import re
from fractions import Fraction
from functools import lru_cache

from .._common.errors import CpuManagerError
from .._common.wording import shown

_BINARY = {suffix: 1024**power for power, suffix in enumerate(("Ki", "Mi", "Gi", "Ti", "Pi", "Ei"), start=1)}
_POWERS_OF_TEN = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_NUMBER = r"(?:[0-9]{1,40}(?:\.[0-9]{0,40})?|\.[0-9]{1,40})"
_QUANTITY = re.compile(rf"([+-]?{_NUMBER})(?:[eE]([+-]?[0-9]{{1,3}})|([KMGTPE]i|[numkMGTPE]?))")

_NANOSECONDS = {"ns": 1, "us": 10**3, "µs": 10**3, "μs": 10**3, "ms": 10**6, "s": 10**9, "m": 60 * 10**9}
_NANOSECONDS["h"] = 60 * _NANOSECONDS["m"]
_DURATION_PART = re.compile(rf"({_NUMBER})({'|'.join(_NANOSECONDS)})")
_DURATION = re.compile(rf"[+-]?(?:0|(?:{_DURATION_PART.pattern}){{1,10}})")


def parse_quantity(value: object) -> Fraction:
    return _parse(_text(value))


def millicores(value: object) -> int:
    """Rounded up, as Kubernetes does."""
    return _millicores(_text(value))


def format_bytes(amount: int) -> str:
    for suffix, unit in reversed(_BINARY.items()):
        if amount and amount % unit == 0:
            return f"{amount // unit}{suffix}"
    return str(amount)


def parse_duration(text: object) -> Fraction:
    """In seconds."""
    if not isinstance(text, str) or not _DURATION.fullmatch(text):
        raise CpuManagerError(f"{shown(text)} is not a duration.", 'Write a number with a unit, such as "10s".')
    nanoseconds = sum(Fraction(number) * _NANOSECONDS[unit] for number, unit in _DURATION_PART.findall(text))
    return Fraction(-nanoseconds if text.startswith("-") else nanoseconds, 10**9)


def _text(value: object) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 10**40:
        return str(value)
    raise _not_a_quantity(value)


@lru_cache(maxsize=4096)
def _parse(text: str) -> Fraction:
    match = _QUANTITY.fullmatch(text)
    if not match:
        raise _not_a_quantity(text)
    number, exponent, suffix = match.groups()
    if suffix in _BINARY:
        return Fraction(number) * _BINARY[suffix]
    return Fraction(number) * Fraction(10) ** (int(exponent) if exponent else _POWERS_OF_TEN[suffix])


@lru_cache(maxsize=4096)
def _millicores(text: str) -> int:
    return math.ceil(_parse(text) * 1000)


def _not_a_quantity(value: object) -> CpuManagerError:
    return CpuManagerError(
        f"{shown(value)} is not a quantity.", 'Write a number with an optional suffix, such as "2", "500m" or "1Gi".'
    )
