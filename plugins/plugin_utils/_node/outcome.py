"""How a transaction ended."""

from __future__ import annotations

import posixpath
from dataclasses import dataclass, field

from .._common.findings import Code, Finding
from .._kubelet.log_lines import fatal_line
from .protocol import Record
from .reading import Reading

ABORTED = Code("change_aborted", "error", "The change was given up before the kubelet was stopped.")
ROLLED_BACK = Code("rolled_back", "error", "The change failed, and the node is back as it was.")
ROLLBACK_FAILED = Code("rollback_failed", "error", "The change failed, and the kubelet did not come back either.")
UNITS_STOPPED = Code("units_left_stopped", "warning", "Units that stopped with the kubelet could not be started again.")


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

    def warnings(self) -> list[Finding]:
        """What the operator must hear beside the success or the failure."""
        units = self.record.get("stopped_units")
        if not units or "kubelet" not in self.record:  # they wait for a kubelet that was not started
            return []
        message = f"{', '.join(units)} stopped with the kubelet, and systemd refused to start that again."
        return [UNITS_STOPPED.finding(message, "Look at it on the node with `systemctl status`, and start it.")]

    def failure(self) -> Finding:
        record = self.record
        cause = f"{record.get('error', '')}{_own_words(record.get('log'))}"
        if record["phase"] == "aborted":
            return ABORTED.finding(f"{cause} Nothing was changed.", record.get("remedy", "Run again."))
        if record["phase"] == "rolled_back":
            return ROLLED_BACK.finding(
                f"{cause} Configuration and state were restored.{self._unread_drop_ins()}", record["remedy"]
            )
        if record["purpose"] == "repair" and record.get("restored"):  # it was down before, too
            return ROLLBACK_FAILED.finding(f"{cause} Its files are as before, and it is still down.", record["remedy"])
        return ROLLBACK_FAILED.finding(
            f"{cause} Going back failed too: {record.get('rollback_error')}{_own_words(record.get('rollback_log'))}",
            "Run the `repair` playbook on this node.",
        )

    def _unread_drop_ins(self) -> str:
        """Someone may have put a file into the directory that our change made, before that change was taken back."""
        listings = self.reading.snapshot.raw["directories"]
        left = [
            path for made in self.record["directories"] if (listing := listings.get(made)) for path in listing["files"]
        ]
        process = self.reading.process
        arguments = " ".join(process["argv"]) if process else ""
        unread = [path for path in left if path.endswith(".conf") and posixpath.dirname(path) not in arguments]
        return f" The kubelet does not read {', '.join(unread)}, which is not ours." if unread else ""


def _own_words(log: str | None) -> str:
    line = fatal_line(log or "")
    return f" The kubelet said: {line.rstrip('.')}." if line else ""
