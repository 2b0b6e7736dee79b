"""Findings: what we tell the operator, under codes that programs can rely on."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from typing import Literal

Severity = Literal["info", "warning", "error"]
SEVERITIES: tuple[Severity, ...] = ("info", "warning", "error")


@dataclass(frozen=True)
class Finding:
    code: str
    severity: Severity
    node: str | None
    message: str
    remedy: str

    def on(self, node: str | None) -> Finding:
        return replace(self, node=node)

    def as_dict(self) -> dict[str, str | None]:
        return asdict(self)


@dataclass(frozen=True)
class Code:
    """A kind of finding. Declare each once at module level; the list in the docs is generated from those."""

    name: str
    severity: Severity
    meaning: str

    def finding(self, message: str, remedy: str, node: str | None = None, severity: Severity | None = None) -> Finding:
        return Finding(self.name, severity or self.severity, node, message, remedy)


def errors_in(findings: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.severity == "error"]


def at_least(threshold: str, findings: Iterable[Finding]) -> list[Finding]:
    """`threshold` is a severity, or "never"."""
    severities = SEVERITIES[SEVERITIES.index(threshold) :] if threshold in SEVERITIES else ()
    return [finding for finding in findings if finding.severity in severities]
