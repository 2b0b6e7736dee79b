"""CPU lists such as `0-3,8`, in the kubelet's syntax."""

from __future__ import annotations

import re
from collections.abc import Iterable

from .._common.errors import CpuManagerError
from .._common.wording import shown
from .limits import MOST_LISTED_CPUS

# Linux builds for at most 8192 CPUs.
HIGHEST_CPU = 65535
LONGEST_TEXT = 200_000

_PART = re.compile(r"\+?0*([0-9]{1,18})(?:-\+?0*([0-9]{1,18}))?")
_REMEDY = 'Write CPU numbers and rising ranges with commas between them, such as "0-3,8".'


def parse_cpuset(text: str) -> frozenset[int]:
    """As strict as the kubelet: no spaces, no empty parts. The empty string is the empty set."""
    if not isinstance(text, str) or len(text) > LONGEST_TEXT:
        raise CpuManagerError(f"{shown(text)} is not a CPU list.", _REMEDY)
    cpus: set[int] = set()
    unseen = 0
    # In order, so that overlapping ranges cost no more than the CPUs that they name.
    for first, last in sorted(_range(part, text) for part in text.split(",") if text):
        cpus.update(range(max(first, unseen), last + 1))
        unseen = max(unseen, last + 1)
    return frozenset(cpus)


class TooManyCpus(CpuManagerError):
    def __init__(self) -> None:
        message = f"The CPU lists together name more CPUs than the limit of {MOST_LISTED_CPUS}."
        super().__init__(message, "Name CPUs that the machine has.")


class CpuLists:
    """Parses the many CPU lists of one input, and stops before they fill the memory."""

    def __init__(self) -> None:
        self._listed = 0

    def parse(self, text: str) -> frozenset[int]:
        cpus = parse_cpuset(text)
        self._listed += len(cpus)
        if self._listed > MOST_LISTED_CPUS:
            raise TooManyCpus
        return cpus


def _range(part: str, text: str) -> tuple[int, int]:
    match = _PART.fullmatch(part)
    if not match:
        raise CpuManagerError(f"{shown(text)} is not a CPU list: {shown(part)} is no number or range.", _REMEDY)
    first, last = int(match[1]), int(match[2] or match[1])
    if first > last:
        raise CpuManagerError(f"{shown(text)} is not a CPU list: the range {shown(part)} runs backwards.", _REMEDY)
    if last > HIGHEST_CPU:
        raise CpuManagerError(
            f"{shown(text)} names CPU {last}, above the limit of {HIGHEST_CPU}.", "Name CPUs that the machine has."
        )
    return first, last


def without_skipped_ranges(text: str) -> str:
    """Up to 1.21 the kubelet passes over a range that runs backwards or has more than two ends."""

    def is_skipped(part: str) -> bool:
        match = _PART.fullmatch(part)
        return part.count("-") > 1 or bool(match and match[2] and int(match[1]) > int(match[2]))

    # If nothing is left it crashes, so the text stays as fatal as it was.
    return ",".join(part for part in text.split(",") if not is_skipped(part)) or text


def format_cpuset(cpus: Iterable[int]) -> str:
    runs: list[list[int]] = []
    for cpu in sorted(set(cpus)):
        if runs and runs[-1][1] == cpu - 1:
            runs[-1][1] = cpu
        else:
            runs.append([cpu, cpu])
    return ",".join(str(first) if first == last else f"{first}-{last}" for first, last in runs)
