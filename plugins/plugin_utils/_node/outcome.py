"""How a transaction ended."""

from __future__ import annotations

from dataclasses import dataclass, field

from .._common.findings import Code, Finding
from .._kubelet.log_lines import fatal_line
from .protocol import Record
from .reading import Reading

ABORTED = Code("change_aborted", "error", "The change was given up before the kubelet was stopped.")
ROLLED_BACK = Code("rolled_back", "error", "The change failed, and the node is back as it was.")
ROLLBACK_FAILED = Code("rollback_failed", "error", "The change failed, and the kubelet did not come back either.")


@dataclass(frozen=True)
class Outcome:
    """A transaction's journal record, and the node right after it."""

    record: Record = field(repr=False)
    reading: Reading

    @property
    def committed(self) -> bool:
        return self.record["phase"] == "committed"

    @property
    def backups(self) -> list[str]:
        return [entry["backup"] for entry in self.record.get("reset", [])]

    def failure(self) -> Finding:
        record = self.record
        cause = f"{record.get('error', '')}{_own_words(record.get('log'))}"
        if record["phase"] == "aborted":
            return ABORTED.finding(f"{cause} Nothing was changed.", record.get("remedy", "Run again."))
        if record["phase"] == "rolled_back":
            return ROLLED_BACK.finding(f"{cause} Configuration and state were restored.", record["remedy"])
        if record["purpose"] == "repair" and record.get("restored"):  # it was down before, too
            return ROLLBACK_FAILED.finding(f"{cause} Its files are as before, and it is still down.", record["remedy"])
        return ROLLBACK_FAILED.finding(
            f"{cause} Going back failed too: {record.get('rollback_error')}{_own_words(record.get('rollback_log'))}",
            "Run the `repair` playbook on this node.",
        )


def _own_words(log: str | None) -> str:
    line = fatal_line(log or "")
    return f" The kubelet said: {line.rstrip('.')}." if line else ""
