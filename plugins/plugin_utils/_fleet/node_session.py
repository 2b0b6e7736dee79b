"""The two calls that reach a node: a snapshot, and a transaction."""

from __future__ import annotations

import re
import secrets
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

from .._change.host_load import LOAD_PROBE
from .._change.plan import Change
from .._change.transaction import apply_request, reset_request
from .._common.clock import SYSTEM_CLOCK, Clock
from .._common.errors import CpuManagerError, present
from .._common.findings import Code
from .._host import all_host_settings
from .._node import calls
from .._node.connection import NODE_FAILED, UNREACHABLE, NodeConnection
from .._node.detection import detect
from .._node.flavor import Choices, Flavor
from .._node.outcome import ABORTED, Outcome
from .._node.protocol import ApplyRequest, Permissions, RunStamp, SnapshotOptions, SnapshotRequest, UndoRequest
from .._node.reading import Reading
from .._node.snapshot import WITH_ISOLATION, NotInSnapshot, Probe, Snapshot

if TYPE_CHECKING:
    from typing_extensions import Unpack

BUSY = Code("node_busy", "error", "Another transaction is running on the node.")

_MOST_VISITS = 5
_RECONNECT_PAUSE = 2

Result = TypeVar("Result")


@dataclass(frozen=True)
class Timeouts:
    start: float = 120
    stable: float = 5
    reconnect: float = 120


def _new_id() -> str:
    return f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{secrets.token_hex(4)}"


class NodeSession:
    def __init__(
        self,
        connection: NodeConnection,
        flavors: Sequence[type[Flavor]],
        choices: Choices,
        timeouts: Timeouts | None = None,
        clock: Clock = SYSTEM_CLOCK,
        run: RunStamp | None = None,
        permissions: Permissions | None = None,
    ) -> None:
        """`permissions` are for the files that a transaction creates."""
        self.run = run
        self.permissions = permissions
        self.clock = clock
        self.connection = connection
        self.flavors = flavors
        self.choices = choices
        self.timeouts = timeouts or Timeouts()
        units = (re.escape(choices.unit.removesuffix(".service")),) if choices.unit else ()
        probes = [*(flavor.probe for flavor in flavors), *(setting.probe for setting in all_host_settings())]
        self.probe = sum(probes, LOAD_PROBE) + Probe(units=units)

    def counting_neighbours(self) -> NodeSession:
        """Also on a host that is not isolated."""
        self.probe += WITH_ISOLATION
        return self

    def study(self, think: Callable[[Reading], Result], **options: Unpack[SnapshotOptions]) -> Result:
        """`think` may ask for a file that the node did not send; it then runs again on a fuller snapshot."""
        return self.look(lambda snapshot: think(self.understood(snapshot)), **options)

    def look(self, think: Callable[[Snapshot], Result], **options: Unpack[SnapshotOptions]) -> Result:
        for __ in range(_MOST_VISITS):
            with self.connection.showing_progress("reading the node"):
                snapshot = Snapshot(calls.take_snapshot(self.connection, self._snapshot_request(options)))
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
        """Without `restart` only files change. `rollback` may later undo the purposes "change" and "repair"."""
        before, snapshot = change.before, change.before.snapshot
        self.probe += Probe(
            root_directories=(before.root_directory,),
            files=tuple(before.source_hashes()),
            directories=tuple(snapshot.raw["directories"]),
            binaries=tuple(program for program in snapshot.raw["versions"] if not program.startswith("/proc/")),
            logs=tuple(snapshot.raw["logs"]),
            kernel_values=tuple(snapshot.raw["kernel_values"]),
        )
        request = apply_request(
            change,
            _new_id(),
            purpose,
            start_timeout=self.timeouts.start,
            stable_seconds=self.timeouts.stable,
            restart=restart,
            reload=reload,
            leave_stopped=leave_stopped,
            run=self.run,
            permissions=self.permissions,
        )
        return self._send(before, request)

    def move_aside(self, paths: list[str]) -> list[str]:
        """Reset state files and nothing else. Returns their backups."""
        record = calls.run_transaction(self.connection, reset_request(paths, _new_id()), None)["record"]
        if record["phase"] != "committed":
            raise CpuManagerError(record["error"], record["remedy"], ABORTED)
        return [entry["backup"] for entry in record["reset"]]

    def undo(self, outcome: Outcome, cause: str, remedy: str) -> Outcome:
        """Take back a committed transaction whose kubelet failed afterwards."""
        return self._send(
            outcome.reading, UndoRequest(action="undo", id=outcome.record["id"], error=cause, remedy=remedy)
        )

    def _send(self, reading: Reading, request: ApplyRequest | UndoRequest) -> Outcome:
        deadline = None
        afterwards = self._snapshot_request({"known_versions": reading.snapshot.raw["versions_by_file"]})
        while True:
            try:
                with self.connection.showing_progress("restarting the kubelet"):
                    answer = calls.run_transaction(self.connection, request, afterwards)
                return Outcome(answer["record"], reading.on(Snapshot(present(answer["snapshot"]))))
            except CpuManagerError as error:
                deadline = deadline or self.clock.monotonic() + self.timeouts.reconnect
                if error.code != UNREACHABLE or self.clock.monotonic() > deadline:
                    raise
                self.connection.progress(f"{self.connection.host}: connection lost; the transaction goes on without it")
                self.clock.sleep(_RECONNECT_PAUSE)

    def _snapshot_request(self, options: SnapshotOptions) -> SnapshotRequest:
        return {**self.probe.request(wait_for_transaction=2 * self.timeouts.start), **options}

    def detect(self, snapshot: Snapshot) -> Flavor:
        return detect(self.flavors, snapshot, self.choices)

    def understood(self, snapshot: Snapshot) -> Reading:
        flavor = self.detect(snapshot)
        if not snapshot.raw["root"]:
            raise CpuManagerError(
                "Reading a kubelet needs root.", "Set `become: true`, or log in as root.", NODE_FAILED
            )
        reading = Reading(flavor, snapshot, host_settings=all_host_settings())
        # Asked now, so that a file that is missing from the snapshot is noticed while the node is at hand.
        __ = reading.verdict, reading.running, reading.own_error
        return reading
