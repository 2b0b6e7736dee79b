"""The root of every error that we expect. Only entry points turn one into a failed task."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypeVar

from .findings import Code, Finding

Value = TypeVar("Value")

BAD_INPUT = Code("bad_input", "error", "An option or variable has a name or value that cannot be used.")


class CpuManagerError(Exception):
    """`message` names the cause, `remedy` the next step. Both are whole sentences, free of secrets."""

    code = BAD_INPUT

    def __init__(self, message: str, remedy: str, code: Code | None = None) -> None:
        super().__init__(f"{message} {remedy}")
        self.message = message
        self.remedy = remedy
        self.code = code or self.code

    def findings(self, node: str | None = None) -> list[Finding]:
        return [self.code.finding(self.message, self.remedy, node, "error")]


class Refused(CpuManagerError):
    """An error whose reasons are findings already."""

    def __init__(self, reasons: Iterable[Finding]) -> None:
        self.reasons = list(reasons)
        super().__init__(
            " ".join(dict.fromkeys(reason.message for reason in self.reasons)),
            " ".join(dict.fromkeys(reason.remedy for reason in self.reasons)),
        )

    def findings(self, node: str | None = None) -> list[Finding]:
        return [reason.on(reason.node or node) for reason in self.reasons]


def present(value: Value | None) -> Value:
    """For what our own code has made sure of. Its absence is a bug."""
    if value is None:
        raise RuntimeError("A value that must be there is missing.")
    return value
