"""What one check has seen."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Literal

from .findings import Code, Finding

CHECK_FAILED = Code("verification_failed", "error", "After the change, the kubelet is not as expected.")


@dataclass(frozen=True)
class CheckResult:
    name: str
    result: Literal["passed", "failed", "not_checked"]
    detail: str

    def as_dict(self) -> dict[str, str]:
        return asdict(self)


def findings_for(checks: Iterable[CheckResult], node: str) -> list[Finding]:
    return [
        CHECK_FAILED.finding(
            f"The check {check.name} failed on {node}: {check.detail}.",
            "Read the kubelet's log on the node; the `audit` playbook explains a kubelet that does not start.",
            node,
        )
        for check in checks
        if check.result == "failed"
    ]
