"""What one check has seen on one node."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from .findings import Code, Finding, errors_in

CHECK_FAILED = Code("verification_failed", "error", "After the change, the kubelet is not as expected.")


@dataclass(frozen=True)
class CheckResult:
    name: str
    result: Literal["passed", "failed", "not_checked"]
    detail: str
    findings: tuple[Finding, ...] = ()
    applies: bool = True  # false where nobody asked for the check, or the node has nothing for it

    @classmethod
    def not_applicable(cls, name: str, reason: str) -> CheckResult:
        return cls(name, "not_checked", reason, applies=False)

    @property
    def failed(self) -> bool:
        return self.result == "failed"

    def findings_on(self, node: str) -> list[Finding]:
        """A failed check always has an error among them."""
        if not self.failed or errors_in(self.findings):
            return list(self.findings)
        remedy = "Read the kubelet's log on the node; the `audit` playbook explains a kubelet that does not start."
        message = f"The check {self.name} failed on {node}: {self.detail}."
        return [*self.findings, CHECK_FAILED.finding(message, remedy, node)]

    def as_dict(self) -> dict[str, str]:
        return {"name": self.name, "result": self.result, "detail": self.detail}
