"""What the two state files share: Go's way of reading JSON, and a checksum over Go's dump of the result."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from .._common.errors import CpuManagerError
from .._common.findings import Code
from .._common.wording import shown

UNREADABLE = Code("state_unreadable", "error", "A state file is empty, cut off, or not in a format that is known.")
RESET_REMEDY = "Stop the kubelet, move the file aside and start it again; the repair playbook does that."

# A node with 250 pods writes some tens of kilobytes.
LONGEST_STATE = 4_000_000

_Value = TypeVar("_Value")


class BadState(CpuManagerError):
    code = UNREADABLE

    def __init__(self, problem: str, path: str = "The state file") -> None:
        super().__init__(f"{path} {problem}.", RESET_REMEDY)
        self.problem = problem


def fnv32a(text: str) -> int:
    value = 2166136261
    for byte in text.encode("utf-8", "replace"):
        value = (value ^ byte) * 16777619 & 0xFFFFFFFF
    return value


def payload_checksum(data: str) -> int:
    return fnv32a(f"(string){data}")


def dump_map(pairs: Mapping[Any, _Value] | None, dump_value: Callable[[_Value], str] = str) -> str:
    if pairs is None:
        return "<nil>"
    return "map[" + " ".join(f"{key}:{dump_value(pairs[key])}" for key in sorted(pairs)) + "]"


def load_struct(text: str) -> dict[str, Any]:
    if not text.strip():
        raise BadState("is empty")
    if len(text) > LONGEST_STATE:
        raise BadState(f"is longer than the limit of {LONGEST_STATE} characters")
    try:
        return struct(json.loads(text, parse_constant=int))
    except (ValueError, RecursionError):
        raise BadState("is cut off or is not JSON") from None


def struct(value: Any) -> dict[str, Any]:
    """Go matches field names in any case, so these keys are in lower case."""
    return {key.lower(): item for key, item in typed(value, dict).items()}


def typed(value: Any, kind: type[_Value]) -> _Value:
    """`null` gives the zero value."""
    if value is None:
        return kind()
    if type(value) is not kind:  # pylint: disable=unidiomatic-typecheck
        raise BadState(f"has {shown(value)} in a place where its format has another type")
    return value


def unsigned(value: Any) -> int:
    if not 0 <= typed(value, int) < 2**64:
        raise BadState("has a number that is out of range")
    return value or 0


def payload_of(fields: Mapping[str, Any]) -> dict[str, Any] | None:
    """The content that 1.37 wraps in `data`, if this file has it. Its checksum must be right."""
    data, checksum = typed(fields.get("data"), str), unsigned(fields.get("datachecksum"))
    if not data and not checksum:
        return None
    if checksum != payload_checksum(data):
        raise WrongChecksum(f"has the dataChecksum {checksum}, which does not match its content")
    return load_struct(data)


class WrongChecksum(BadState):
    code = Code("state_corrupt", "error", "A state file's checksum is wrong for this kubelet version.")
