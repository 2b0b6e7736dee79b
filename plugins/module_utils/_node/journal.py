"""What each transaction did, with the files that it replaced. docs/architecture.md gives the format."""

from __future__ import absolute_import, division, print_function

import contextlib
import errno
import fcntl
import json
import os
import time

from . import origin, processes
from .errors import NodeError
from .files import (
    decode,
    digest,
    list_directory,
    make_directories,
    read_bytes,
    read_kernel_value,
    remove,
    write_atomically,
)

MYPY = False
if MYPY:
    from typing import Any, Iterator

DIRECTORY = "/var/lib/nodeops-cpu-manager"
VERSION = 1
KEPT_RECORDS = 10
FINAL_PHASES = ("committed", "aborted", "rolled_back", "rollback_failed", "superseded")
_REQUIRED_KEYS = ("id", "sequence", "phase", "purpose", "boot_id", "owner", "files", "states", "switches")
_ROLLBACK = ("rollback", "committed")
_BALLAST_BYTES = 256 * 1024
# Release 0.1.0 had a kind of switch for this one kernel value.
_RENAMED_SWITCHES = {"smt": {"kind": "kernel_value", "setting": "smt", "path": "/sys/devices/system/cpu/smt/control"}}


def boot_id():
    # type: () -> str
    return read_kernel_value("/proc/sys/kernel/random/boot_id")


class Record(object):
    def __init__(self, directory, data):
        # type: (str, dict[str, Any]) -> None
        self.directory = directory
        self.data = data

    @property
    def finished(self):
        # type: () -> bool
        return self.data["phase"] in FINAL_PHASES

    @property
    def touched_node(self):
        # type: () -> bool
        return self.data["phase"] not in ("queued", "prepared", "aborted")

    @property
    def went_back(self):
        # type: () -> bool
        """The files are as before it, whether or not the kubelet then started."""
        phase = self.data["phase"]
        return phase == "rolled_back" or (phase == "rollback_failed" and bool(self.data.get("restored")))

    @property
    def has_effect(self):
        # type: () -> bool
        return self.touched_node and not self.went_back

    @property
    def left_half_done(self):
        # type: () -> bool
        return not self.finished or (self.data["phase"] == "rollback_failed" and not self.went_back)

    @property
    def running(self):
        # type: () -> bool
        return not self.finished and self.data["boot_id"] == boot_id() and processes.is_alive(self.data["owner"])

    def own(self):
        # type: () -> None
        self.update(owner=processes.identity(os.getpid()), boot_id=boot_id())

    def update(self, **fields):
        # type: (**Any) -> None
        self.data.update(fields)
        content = json.dumps(self.data, indent=1, sort_keys=True).encode("ascii")
        try:
            write_atomically(self.path("record.json"), content, 0o600)
        except NodeError:
            remove(self.path("ballast"))  # set aside so that a full disk still takes the outcome
            write_atomically(self.path("record.json"), content, 0o600)

    def path(self, name):
        # type: (str) -> str
        return os.path.join(self.directory, name)

    def set_space_aside(self):
        # type: () -> None
        write_atomically(self.path("ballast"), os.urandom(_BALLAST_BYTES), 0o600)

    def keep(self, content):
        # type: (bytes | None) -> str | None
        """Store a backup, named by its hash."""
        name = digest(content)
        if content is not None and name:
            write_atomically(self.path(name), content, 0o600)
        return name

    def kept(self, name):
        # type: (str | None) -> bytes | None
        content = read_bytes(self.path(name)) if name else None
        if digest(content) != name:
            raise NodeError(
                "The backup %s is missing or damaged." % self.path(name or ""), "Restore the node's files by hand."
            )
        return content


class Journal(object):
    def __init__(self, directory=DIRECTORY):
        # type: (str) -> None
        self.directory = directory
        self._records = os.path.join(directory, "transactions")

    def records(self):
        # type: () -> list[Record]
        """Oldest first."""
        found = [self.find(name) for name in list_directory(self._records)]
        return sorted((record for record in found if record), key=lambda record: record.data["sequence"])

    def find(self, transaction_id):
        # type: (str) -> Record | None
        directory = os.path.join(self._records, transaction_id)
        data = _load(directory, VERSION, _REQUIRED_KEYS)
        if data is None:
            return None
        for switch in data["switches"]:
            switch.update(_RENAMED_SWITCHES.get(switch["kind"], {}))
        return Record(directory, data)

    def last_change(self):
        # type: () -> Record | None
        """The change that `rollback` would undo: the newest that did not go back by itself, finished or not."""
        taken_back = set()  # type: set[str]
        for record in reversed(self.records()):
            data = record.data
            if origin.restores_original(data):
                break
            if record.went_back or data["id"] in taken_back:
                taken_back.update(data.get("inherits", ()))
            elif record.touched_node and self._is_a_change(record):
                return record
        return None

    def summed_up(self, last_change, scope):
        # type: (Record, str) -> tuple[dict[str, Any], dict[str, bytes | None]]
        """What a rollback of this scope undoes, as one record, and by path the contents that it puts back."""
        run = last_change.data.get("run")
        records = [each for each in self.records() if scope == "original" or (run and each.data.get("run") == run)]
        if scope == "original" or (scope == "last" and len(records) > 1):
            pruned = self._pruned()
            summary = pruned.data if scope == "original" else origin.empty(records[0].data["sequence"] - 1)
            for record in records:
                origin.add(summary, record.data, record.has_effect)
            change = origin.as_change(summary, last_change.data)
            kept_in = [(entry, self.find(entry["transaction"]) or pruned) for entry in change["files"]]
        else:
            change = last_change.data
            kept_in = [(entry, last_change) for entry in change["files"] + change["states"]]
        return change, {entry["path"]: record.kept(entry["before"]) for entry, record in kept_in}

    def _pruned(self):
        # type: () -> Record
        """What the transactions that are gone have left for the way back to the original."""
        directory = os.path.join(self.directory, "origin")
        return Record(directory, _load(directory, origin.VERSION, tuple(origin.empty())) or origin.empty())

    def _sum_up_before_pruning(self, records):
        # type: (list[Record]) -> None
        pruned, by_id = self._pruned(), {record.data["id"]: record for record in records}
        for record in records:
            origin.add(pruned.data, record.data, record.has_effect)
        make_directories(pruned.directory, 0o700)
        needed = {"record.json"}
        for entry in pruned.data["files"].values():
            needed.add(entry["before"])
            if entry["before"] and entry["transaction"] in by_id:
                pruned.keep(read_bytes(by_id[entry["transaction"]].path(entry["before"])))
        pruned.update()
        for name in set(list_directory(pruned.directory)) - needed:
            remove(pruned.path(name))

    def _is_a_change(self, record):
        # type: (Record) -> bool
        data = record.data
        if data["purpose"] != "repair":
            # One that only made the machine follow our files again leaves nothing to undo.
            has_switched = any(switch["before"] != switch["after"] for switch in data["switches"])
            return data["purpose"] == "change" and (bool(data["files"]) or has_switched)
        # A repair counts for what it changed itself, not for what it took over from one that was cut off.
        taken_over = [self.find(name) for name in data.get("inherits", ())]
        has_switched = len(data["switches"]) > sum(len(each.data["switches"]) for each in taken_over if each)
        return has_switched or any(entry.get("found", entry["before"]) != entry["after"] for entry in data["files"])

    def has_rollback_after(self, change):
        # type: (Record) -> bool
        later = [record.data for record in self.records() if record.data["sequence"] > change.data["sequence"]]
        return any((data["purpose"], data["phase"]) == _ROLLBACK for data in later)

    def begin(self, transaction_id, **fields):
        # type: (str, **Any) -> Record
        earlier = self.records()
        directory = os.path.join(self._records, transaction_id)
        make_directories(directory, 0o700)
        data = {
            "version": VERSION,
            "id": transaction_id,
            "sequence": earlier[-1].data["sequence"] + 1 if earlier else 1,
            "phase": "queued",
            "begun_at": time.time(),
            "files": [],
            "states": [],
            "switches": [],
            "directories": [],
            "inherits": [],
        }  # type: dict[str, Any]
        record = Record(directory, dict(data, **fields))
        record.own()
        return record

    def prune(self):
        # type: () -> None
        import shutil  # late, since it loads three compressors that a snapshot has no use for

        records = self.records()
        last_change = self.last_change()
        keep = {record.directory for record in records[-KEPT_RECORDS:] + [last_change] if record}
        keep.update(record.directory for record in records if record.left_half_done)
        rollbacks = [record for record in records if (record.data["purpose"], record.data["phase"]) == _ROLLBACK]
        keep.update(
            record.directory for record in rollbacks[-1:] if last_change and self.has_rollback_after(last_change)
        )
        going = [number for number, record in enumerate(records) if record.directory not in keep]
        if going:
            self._sum_up_before_pruning(records[: going[-1] + 1])
        for name in list_directory(self._records):
            if os.path.join(self._records, name) not in keep:
                shutil.rmtree(os.path.join(self._records, name), ignore_errors=True)

    @contextlib.contextmanager
    def locked(self, timeout):
        # type: (float) -> Iterator[None]
        """The node's own lock. The kernel frees it when its holder dies."""
        make_directories(self.directory, 0o700)
        descriptor = os.open(os.path.join(self.directory, "lock"), os.O_RDWR | os.O_CREAT, 0o600)
        fcntl.fcntl(descriptor, fcntl.F_SETFD, fcntl.FD_CLOEXEC)
        try:
            deadline = time.time() + timeout
            while not _try_lock(descriptor):
                if time.time() > deadline:
                    raise busy()
                time.sleep(0.02)
            yield
        finally:
            os.close(descriptor)


def _load(directory, known_version, required_keys):
    # type: (str, int, tuple[str, ...]) -> dict[str, Any] | None
    content = read_bytes(os.path.join(directory, "record.json"))
    if content is None:
        return None
    damaged = NodeError("%s/record.json is damaged." % directory, "Move that directory away, and run again.")
    try:
        data = json.loads(decode(content))  # type: dict[str, Any]
        version = data["version"]
    except (ValueError, KeyError, TypeError):
        raise damaged
    if version != known_version:
        raise NodeError(
            "%s was written by a newer release (format %s)." % (directory, version), "Upgrade the collection."
        )
    if not all(key in data for key in required_keys):
        raise damaged
    return data


class Busy(NodeError):
    pass


def busy():
    # type: () -> NodeError
    return Busy(
        "Another change to this node's kubelet is in progress (see %s)." % DIRECTORY,
        "Wait for it to end, and run again.",
    )


def _try_lock(descriptor):
    # type: (int) -> bool
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (IOError, OSError) as error:
        if error.errno in (errno.EAGAIN, errno.EACCES):
            return False
        raise
    return True
