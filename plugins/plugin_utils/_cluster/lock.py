"""One rollout at a time in a cluster: a ConfigMap, swapped by resource version."""

from __future__ import annotations

import getpass
import json
import math
import os
import socket
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any, TypeVar

from .._common.clock import SYSTEM_CLOCK, Clock
from .._common.errors import CpuManagerError
from .._common.findings import Code
from .client import AGENT, ApiClient, ApiError, Json
from .lock_notes import AnyNote, Note
from .objects import epoch, namespaced, timestamp

LOCK_HELD = Code("lock_held", "error", "Another rollout holds the cluster's lock.")
LOCK_LOST = Code("lock_lost", "error", "This run no longer holds the cluster's lock.")
LOCK_UNREADABLE = Code("lock_unreadable", "error", "The lock is damaged or from a newer release.")

NAME = "cpu-manager-rollout-lock"
VERSION = 1
WRITE_TRIES = 10
LONGEST_RENEWAL_GAP = 5

Result = TypeVar("Result")


def _read_proc(read: Callable[[], str]) -> str:
    """Empty where there is no /proc, as on macOS."""
    try:
        return read().strip()
    except OSError:
        return ""


def _process_start(pid: int) -> str:
    """Clock ticks from boot to the start of a live process. With the pid, that names it for good."""
    after_name = _read_proc(Path(f"/proc/{pid}/stat").read_text).rpartition(")")[2].split()
    return after_name[19] if after_name and after_name[0] not in "ZX" else ""


def _boot_id() -> str:
    return _read_proc(Path("/proc/sys/kernel/random/boot_id").read_text)


def _pid_namespace() -> str:
    return _read_proc(lambda: os.readlink("/proc/self/ns/pid"))


@dataclass(frozen=True)
class Holder:
    run_id: str
    user: str
    machine: str
    boot_id: str
    pid_namespace: str
    pid: int
    process_start: str

    @classmethod
    def for_process(cls, run_id: str, pid: int) -> Holder:
        try:
            user = getpass.getuser()
        except (KeyError, OSError):  # Execution environments run under ids that have no name.
            user = f"uid {os.getuid()}"
        return cls(run_id, user, socket.gethostname(), _boot_id(), _pid_namespace(), pid, _process_start(pid))

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Holder:
        text: dict[str, Any] = {each.name: str(stored[each.name]) for each in fields(cls)}
        return cls(**{**text, "pid": int(stored["pid"])})

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)

    def is_known_dead(self) -> bool:
        """True only with proof, which only the holder's own machine and pid namespace can give."""
        here = (socket.gethostname(), _boot_id(), _pid_namespace())
        if (self.machine, self.boot_id, self.pid_namespace) != here or not all(here) or not self.process_start:
            return False
        if Path(f"/proc/{self.pid}/stat").exists():
            return _process_start(self.pid) != self.process_start
        try:
            os.kill(self.pid, 0)  # Sends nothing. /proc may hide the processes of other users.
        except ProcessLookupError:
            return True
        except (PermissionError, OverflowError):
            pass
        return False

    def __str__(self) -> str:
        return f"{self.user} on {self.machine} (process {self.pid}, run {self.run_id})"


@dataclass(frozen=True)
class LockRecord:
    holder: Holder
    acquired_at: float
    expires_at: float

    def is_stale(self, now: float) -> bool:
        return self.expires_at <= now or self.holder.is_known_dead()

    def to_json(self) -> str:
        times = {"acquired": timestamp(self.acquired_at), "expires": timestamp(math.ceil(self.expires_at))}
        return json.dumps({"version": VERSION, "holder": self.holder.as_dict(), **times})

    @classmethod
    def from_json(cls, text: str) -> LockRecord | None:
        """None if it is damaged or of another version."""
        try:
            stored = json.loads(text)
            acquired, expires = epoch(stored["acquired"]), epoch(stored["expires"])
            if stored["version"] != VERSION or acquired is None or expires is None:
                return None
            return cls(Holder.from_dict(stored["holder"]), acquired, expires)
        except (ValueError, TypeError, KeyError, OverflowError, RecursionError):
            return None


class FleetLock:
    def __init__(
        self, api: ApiClient, namespace: str, holder: Holder, ttl: float = 300, clock: Clock = SYSTEM_CLOCK
    ) -> None:
        self._clock = clock
        self._api = api
        self._namespace = namespace
        self._path = namespaced(namespace, "configmaps", NAME)
        self.holder = holder
        self._ttl = ttl
        self._next_renewal = 0.0

    def current(self) -> LockRecord | None:
        """The lock as it is stored, stale or not. Changes nothing."""
        stored = self._api.find(self._path)
        return None if stored is None else self._readable(stored)

    def read_note(self, kind: type[AnyNote], run_id: str) -> AnyNote | None:
        return kind.of_run((self._api.find(self._path) or {}).get("data") or {}, run_id)

    def leave_note(self, note: Note) -> bool:
        """False if the run that it names does not hold the lock."""

        def attempt() -> bool:
            stored = self._api.find(self._path)
            record = None if stored is None else _record_in(stored)
            if stored is None or record is None or record.holder.run_id != note.run_id:
                return False
            self._api.replace(self._path, {**stored, "data": {**stored["data"], **note.as_data()}})
            return True

        return _swapping(attempt)

    def acquire(self, take_over: bool = False, note: Note | None = None) -> LockRecord | None:
        """Returns the record of another holder that this replaced, if any."""

        def attempt() -> LockRecord | None:
            stored = self._api.find(self._path)
            now = self._api.now()
            previous = None if stored is None else _record_in(stored) if take_over else self._readable(stored)
            if previous and previous.holder == self.holder:
                previous = None
            if previous and not take_over and not previous.is_stale(now):
                raise self._held(previous, now)
            self._write(stored, LockRecord(self.holder, now, now + self._ttl), note.as_data() if note else {})
            return previous

        return _swapping(attempt)

    def renew(self, ttl: float | None = None) -> None:
        """Keep the lock for at least `ttl` more seconds; it is never shortened.

        Without `ttl`, most calls return at once. An API server that is away is no error: the first renewal after
        its return shows whether the lock is still ours.
        """
        if ttl is None and self._clock.monotonic() < self._next_renewal:
            return
        try:
            self.confirm(ttl)
        except ApiError as error:
            # A server that is starting refuses logins for a moment; the caller's own requests report a lasting refusal.
            if not error.transient and error.status not in (401, 403):
                raise
        self._next_renewal = self._clock.monotonic() + min(self._ttl / 10, LONGEST_RENEWAL_GAP)

    def confirm(self, ttl: float | None = None, shorten: bool = False) -> None:
        """Like `renew`, but it returns only once the API server has said that the lock is ours."""
        wanted = self._ttl if ttl is None else ttl

        def attempt() -> None:
            stored = self._api.find(self._path)
            record = None if stored is None else _record_in(stored)
            if stored is None or record is None or record.holder != self.holder:
                raise self._lost(record)
            now = self._api.now()
            if shorten or record.expires_at < now + wanted * (0.9 if ttl is None else 1):
                self._write(stored, replace(record, expires_at=now + wanted), stored["data"])

        _swapping(attempt)

    def require_free(self) -> None:
        """For a caller that takes no lock itself."""
        record, now = self.current(), self._api.now()
        if record and not record.is_stale(now):
            raise self._held(record, now)

    def release(self) -> bool:
        """Remove the lock if it is ours. True if it was."""

        def attempt() -> bool:
            stored = self._api.find(self._path)
            record = None if stored is None else _record_in(stored)
            if stored is None or record is None or record.holder != self.holder:
                return False
            unchanged = {key: stored["metadata"][key] for key in ("uid", "resourceVersion")}
            self._api.delete(self._path, {"preconditions": unchanged})
            return True

        self._next_renewal = 0.0
        return _swapping(attempt)

    def _write(self, stored: Json | None, record: LockRecord, notes: Mapping[str, str]) -> None:
        data = {**notes, "lock": record.to_json()}
        if stored is not None:
            self._api.replace(self._path, {**stored, "data": data})
            return
        metadata = {"name": NAME, "labels": {"app.kubernetes.io/managed-by": AGENT}}
        body = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}
        self._api.create(namespaced(self._namespace, "configmaps"), body)

    def _readable(self, stored: Json) -> LockRecord:
        record = _record_in(stored)
        if record is None:
            raise CpuManagerError(
                f"The lock {self._namespace}/{NAME} is damaged or from a newer release of this collection.",
                f"If no rollout is running, remove it: {self._removal}.",
                LOCK_UNREADABLE,
            )
        return record

    @property
    def _removal(self) -> str:
        return f"`kubectl -n {self._namespace} delete configmap {NAME}`"

    def _held(self, record: LockRecord, now: float) -> CpuManagerError:
        return CpuManagerError(
            f"Another rollout is running: {record.holder} has held the lock since {timestamp(record.acquired_at)}. "
            f"Unless renewed, it expires at {timestamp(record.expires_at)}, in {record.expires_at - now:.0f} s.",
            f"Wait for it. If that run is dead, remove the lock: {self._removal}. "
            "Our playbooks also take it over with cpu_manager_take_over_lock=true.",
            LOCK_HELD,
        )

    def _lost(self, record: LockRecord | None) -> CpuManagerError:
        cause = f"{record.holder} has taken it over" if record else "it was removed or overwritten"
        return CpuManagerError(
            f"This run has lost the lock {self._namespace}/{NAME}: {cause}.",
            "When no other rollout is running, run the same command again to resume.",
            LOCK_LOST,
        )


def _record_in(stored: Json) -> LockRecord | None:
    return LockRecord.from_json((stored.get("data") or {}).get("lock", ""))


def _swapping(attempt: Callable[[], Result]) -> Result:
    """Read and write again when someone else wrote or deleted in between."""
    for __ in range(WRITE_TRIES - 1):
        try:
            return attempt()
        except ApiError as error:
            if error.status not in (404, 409):
                raise
    return attempt()
