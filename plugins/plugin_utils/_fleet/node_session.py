"""The two calls that reach a node: a snapshot, and a transaction."""

from __future__ import annotations

import re
import secrets
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, TypeVar

from .._change.plan import Change
from .._common.errors import CpuManagerError
from .._common.findings import Code, Finding
from .._host import smt
from .._kubelet.log_lines import fatal_line
from .._node.connection import NODE_FAILED, UNREACHABLE, NodeConnection
from .._node.detection import detect
from .._node.flavor import Choices, Flavor
from .._node.reading import CPU_STATE, STATE_FILES, Reading
from .._node.snapshot import NotInSnapshot, Probe, Snapshot

ABORTED = Code("change_aborted", "error", "The change was given up before the kubelet was stopped.")
ROLLED_BACK = Code("rolled_back", "error", "The change failed, and the node is back as it was.")
ROLLBACK_FAILED = Code("rollback_failed", "error", "The change failed, and the kubelet did not come back either.")
BUSY = Code("node_busy", "error", "Another transaction is running on the node.")

_MOST_VISITS = 5
_RECONNECT_PAUSE = 2

Result = TypeVar("Result")


@dataclass(frozen=True)
class Timeouts:
    start: float = 120
    stable: float = 5
    reconnect: float = 120


@dataclass(frozen=True)
class Outcome:
    """A transaction's journal record, and the node right after it."""

    record: Mapping[str, Any] = field(repr=False)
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


def _new_id() -> str:
    return f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{secrets.token_hex(4)}"


class NodeSession:
    def __init__(
        self,
        connection: NodeConnection,
        flavors: Sequence[type[Flavor]],
        choices: Choices,
        timeouts: Timeouts | None = None,
    ) -> None:
        self.connection = connection
        self.flavors = flavors
        self.choices = choices
        self.timeouts = timeouts or Timeouts()
        units = (re.escape(choices.unit.removesuffix(".service")),) if choices.unit else ()
        self.probe = sum((flavor.probe for flavor in flavors), Probe()) + smt.PROBE + Probe(units=units)

    def study(self, think: Callable[[Reading], Result], **options: Any) -> Result:
        """`think` may ask for a file that the node did not send; it then runs again on a fuller snapshot."""
        return self.look(lambda snapshot: think(self.understood(snapshot)), **options)

    def look(self, think: Callable[[Snapshot], Result], **options: Any) -> Result:
        for _ in range(_MOST_VISITS):
            with self.connection.showing_progress("reading the node"):
                snapshot = Snapshot(self.connection.call_node("snapshot", **self._snapshot_request(options)))
            if snapshot.journal["running"]:
                raise CpuManagerError("Another change to this node's kubelet is in progress.", "Wait for it.", BUSY)
            try:
                return think(snapshot)
            except NotInSnapshot as missing:
                self.probe += missing.probe
        raise CpuManagerError("The kubelet's files keep changing while we read them.", "Run again.", BUSY)

    def transact(
        self, change: Change, purpose: str, restart: bool = True, reload: bool = True, leave_stopped: bool = False
    ) -> Outcome:
        """Without `restart` only files change. `purpose` is "change" for what `rollback` may undo later."""
        before, flavor = change.before, change.before.flavor
        snapshot = before.snapshot
        service = flavor.service(snapshot)
        self.probe += Probe(
            root_directories=(before.root_directory,),
            files=tuple(before.source_hashes()),
            directories=tuple(snapshot.raw["directories"]),
            binaries=tuple(program for program in snapshot.raw["versions"] if not program.startswith("/proc/")),
            logs=tuple(snapshot.raw["logs"]),
        )
        states = [
            {
                "path": before.state_path(name),
                "sha256": snapshot.sha256(before.state_path(name)),
                "reset": name in change.resets,
                "restore": change.restores.get(name),
            }
            for name in STATE_FILES
            if restart or name in change.resets
        ]
        # Before 1.26 a gate can turn the manager off, and then nothing writes the file.
        writes_state = change.after.effective.gate("CPUManager")
        return self._send(
            before,
            action="apply",
            id=_new_id(),
            purpose=purpose,
            service=service if restart else None,
            reload=service if reload and flavor.needs_reload(snapshot, change.paths) else None,
            inputs={**before.source_hashes(), **{path: snapshot.sha256(path) for path in change.paths}},
            writes=[{"path": path, "text": text} for path, text in change.writes],
            switches=list(change.switches),
            states=states,
            leave_stopped=leave_stopped,
            watch={
                "state_path": before.state_path(CPU_STATE) if writes_state else None,
                "start_timeout": self.timeouts.start,
                "stable_seconds": self.timeouts.stable,
                "allowed_exits": flavor.allowed_exits,
            },
        )

    def move_aside(self, paths: list[str]) -> list[str]:
        """Reset state files and nothing else. Returns their backups."""
        record = self.connection.call_node(
            "launcher",
            **dict.fromkeys(("service", "reload", "watch", "snapshot")),
            action="apply",
            id=_new_id(),
            purpose="reset",
            inputs={},
            writes=[],
            switches=[],
            states=[{"path": path, "reset": True} for path in paths],
            leave_stopped=True,
        )["record"]
        if record["phase"] != "committed":
            raise CpuManagerError(record["error"], record["remedy"], ABORTED)
        return [entry["backup"] for entry in record["reset"]]

    def undo(self, outcome: Outcome, cause: str, remedy: str) -> Outcome:
        """Take back a committed transaction whose kubelet failed afterwards."""
        return self._send(outcome.reading, action="undo", id=outcome.record["id"], error=cause, remedy=remedy)

    def _send(self, reading: Reading, **request: Any) -> Outcome:
        deadline = None
        afterwards = self._snapshot_request({"known_versions": reading.snapshot.raw["versions_by_file"]})
        while True:
            try:
                with self.connection.showing_progress("restarting the kubelet"):
                    answer = self.connection.call_node("launcher", snapshot=afterwards, **request)
                return Outcome(answer["record"], reading.on(Snapshot(answer["snapshot"])))
            except CpuManagerError as error:
                deadline = deadline or time.monotonic() + self.timeouts.reconnect
                if error.code != UNREACHABLE or time.monotonic() > deadline:
                    raise
                self.connection.progress(f"{self.connection.host}: connection lost; the transaction goes on without it")
                time.sleep(_RECONNECT_PAUSE)

    def _snapshot_request(self, options: Mapping[str, Any]) -> dict[str, Any]:
        return {**asdict(self.probe), "wait_for_transaction": 2 * self.timeouts.start, **options}

    def detect(self, snapshot: Snapshot) -> Flavor:
        return detect(self.flavors, snapshot, self.choices)

    def understood(self, snapshot: Snapshot) -> Reading:
        flavor = self.detect(snapshot)
        if not snapshot.raw["root"]:
            raise CpuManagerError(
                "Reading a kubelet needs root.", "Set `become: true`, or log in as root.", NODE_FAILED
            )
        reading = Reading(flavor, snapshot)
        # Asked now, so that a file that is missing from the snapshot is noticed while the node is at hand.
        _ = reading.verdict, reading.running, reading.own_error
        return reading
