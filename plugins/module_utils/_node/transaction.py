"""Stop, move state aside, write, start, watch; or put everything back.

The node can boot its kubelet at every instant: the state is gone before the first write, each write is one rename,
and the controller has ordered the writes so that every prefix of them is a configuration that starts.
"""

from __future__ import absolute_import, division, print_function

import json
import os
import re
import shutil
import stat
import time

from . import processes, watch
from .errors import NodeError, from_os_error
from .files import StagedFile, decode, digest, encode, make_directories, native, read_bytes, remove
from .journal import Journal, Record, boot_id
from .services import service_for, switch_for
from .snapshot import Reader

MYPY = False
if MYPY:
    from typing import Any, Iterable

_LOCK_SECONDS = 30
_EXIT_SECONDS = 20
_LOG_CHARACTERS = 100000
_DROP_IN_DIRECTORY = re.compile(r".*/systemd/system/[^/]+\.(service|slice|scope|target)\.d$")


def main(journal_directory, transaction_id, mode):
    # type: (str, str, str) -> None
    journal = Journal(journal_directory)
    with journal.locked(_LOCK_SECONDS):
        record = journal.find(transaction_id)
        if record is None or record.finished:
            return
        record.own()
        transaction = Transaction(journal, record)
        if mode == "apply":
            transaction.apply(json.loads(decode(read_bytes(record.path("request.json")) or b"")))
        else:
            transaction.roll_back()
        journal.prune()


def as_failure(error):
    # type: (Exception) -> NodeError
    if isinstance(error, NodeError):
        return error
    if isinstance(error, (IOError, OSError)):
        return from_os_error(error)
    return NodeError("The transaction broke: %s." % type(error).__name__, "Report this as a bug.")


def _content(text):
    # type: (str | None) -> bytes | None
    return None if text is None else encode(text)


class Transaction(object):
    def __init__(self, journal, record):
        # type: (Journal, Record) -> None
        self.journal = journal
        self.record = record
        # Without a service, only files change: the kubelet is the caller's to stop and start.
        self.service = service_for(record.data["service"]) if record.data["service"] else None

    def apply(self, request):
        # type: (dict[str, Any]) -> None
        try:
            interrupted = self._prepare(request)
            self.record.update(phase="stopping", stopped_units=self._units_to_start_again())
            # Not earlier: an aborted transaction undoes nothing, so it must leave them to the next one.
            for record in interrupted:
                self._supersede(record)
            self._stop()
            _check_inputs(request["inputs"])
            self._move_state_aside(request["states"])
            self._write(request)
            if not request["leave_stopped"]:
                self._start_and_watch("starting")
        except Exception as error:  # whatever it was, the node must not stay half changed
            failure = as_failure(error)
            self.record.data.update(error=failure.message, remedy=failure.remedy, log=self.log())
            self.roll_back()
        else:
            for spec in self.record.data["switches"]:
                switch_for(spec).finish()
            self._finish("committed")

    def roll_back(self):
        # type: () -> None
        data = self.record.data
        if not self.record.touched_node:
            self._finish("aborted")
            return
        try:
            self._note(phase="rolling_back")
            self._note_dependents()
            self._stop()
            self._restore()
            data["restored"] = True
            if data["was_wanted"]:
                self._start_and_watch("rolling_back")
        except Exception as error:
            data.update(rollback_error=as_failure(error).message, rollback_log=self.log())
            self._start_anyway()
            if data["was_wanted"]:
                self._start_dependents()
            self._finish("rollback_failed")
        else:
            self._finish("rolled_back")

    def _start_anyway(self):
        # type: () -> None
        """Wherever the way back ended, the files are a configuration that boots. That beats a stopped kubelet."""
        if self.service and self.record.data["was_wanted"] and not self.record.data.get("restored"):
            try:
                self._reload()
                self.service.start()
            except NodeError:
                pass  # the record already says that the node needs help

    def _enter(self, phase):
        # type: (str) -> None
        self.record.update(phase=phase)

    def _note(self, **fields):
        # type: (**Any) -> None
        """For the way back, which a journal that cannot be written must not block."""
        try:
            self.record.update(**fields)
        except (NodeError, OSError):
            pass

    def _prepare(self, request):
        # type: (dict[str, Any]) -> list[Record]
        """Everything that needs space or permission happens here, while the old kubelet still runs.

        Returns the interrupted transactions that this one takes over.
        """
        data = self.record.data
        _check_inputs(request["inputs"])
        for spec in request["switches"]:
            switch_for(spec).check()
        self.record.set_space_aside()
        data["was_wanted"] = bool(self.service and self.service.is_wanted())
        # Only a transaction that stops the kubelet can take over from one that did.
        interrupted = [
            record
            for record in self.journal.records()
            if record.left_half_done
            and record.data["id"] != data["id"]
            and (self.service or not record.data["service"])
        ]
        for record in interrupted:
            self._inherit(record)
        data["stopped_units"] = self._units_left_stopped()
        data["sources"] = sorted(request["inputs"])
        data.update((key, request[key]) for key in ("settings", "run") if request.get(key) is not None)
        data["switches"] += request["switches"]
        for write in request["writes"]:
            self._note_write(write)
        # Saved first, so that what is staged can be cleared away whenever this is cut off.
        self.record.update(staged=[entry["path"] for entry in data["files"] + request["states"]])

        for write in request["writes"]:
            if write["text"] is not None:
                staged = StagedFile(write["path"])
                is_new = not os.path.exists(staged.path)
                staged.prepare(encode(write["text"]), permissions=write.get("permissions") if is_new else None)
        for entry in data["files"]:
            self._stage_backup(entry)
        for state in request["states"]:
            content = read_bytes(state["path"])
            if content is not None:
                StagedFile(state["path"], "old").prepare(content)
        self._enter("prepared")
        return interrupted

    def _note_write(self, write):
        # type: (dict[str, Any]) -> None
        data, path = self.record.data, native(write["path"])
        entry = next((entry for entry in data["files"] if native(entry["path"]) == path), None)
        if entry is None:
            entry = {"path": write["path"], "before": self.record.keep(read_bytes(path)), "mode": _mode(path)}
            data["files"].append(entry)
        entry["after"] = digest(_content(write["text"]))
        data["directories"] += make_directories(os.path.dirname(path))

    def _inherit(self, interrupted):
        # type: (Record) -> None
        """Going back must reach the last state that worked, not the middle of an interrupted change."""
        data, earlier = self.record.data, interrupted.data
        if not interrupted.touched_node:
            return
        files = [entry for entry in earlier["files"] if _is_ours(entry)]
        # The old state may not suit a file that someone has edited since.
        states = earlier["states"] if len(files) == len(earlier["files"]) else []
        for kind, entries in (("files", files), ("states", states)):
            for entry in entries:
                if entry["path"] not in [known["path"] for known in data[kind]]:
                    now = digest(read_bytes(entry["path"]))
                    before = self.record.keep(interrupted.kept(entry["before"]))
                    data[kind].append(dict(entry, before=before, found=now, after=now))
        data["inherits"].append(earlier["id"])
        data["switches"] += earlier["switches"]
        data["was_wanted"] = data["was_wanted"] or earlier["was_wanted"]
        data["reload"] = data["reload"] or earlier["reload"]

    def _supersede(self, interrupted):
        # type: (Record) -> None
        data = self.record.data
        data["directories"][:0] = interrupted.data["directories"]
        _discard_staged(set(interrupted.data.get("staged", ())) - set(data["staged"]))
        _remove_leftovers(interrupted)
        interrupted.update(phase="superseded" if interrupted.touched_node else "aborted")

    def _stop(self):
        # type: () -> None
        if not self.service:
            return
        self.service.stop()
        deadline = time.time() + _EXIT_SECONDS
        while processes.is_alive(self.service.kubelet()):
            if time.time() > deadline:
                raise NodeError(
                    "A kubelet is still running after its service was stopped, and would write the old state back.",
                    "Find out what else starts a kubelet on this node.",
                )
            time.sleep(0.1)

    def _units_left_stopped(self):
        # type: () -> list[str]
        """By the transaction before this one, if that was cut off or was to leave the kubelet stopped."""
        earlier = [record for record in self.journal.records() if record.touched_node and record.data.get("service")]
        if not self.service or not earlier or earlier[-1].data["boot_id"] != boot_id():
            return []  # a boot has started those that are enabled
        is_unfinished = earlier[-1].left_half_done or not self.record.data["was_wanted"]
        return earlier[-1].data.get("stopped_units", []) if is_unfinished else []

    def _units_to_start_again(self):
        # type: () -> list[str]
        running = self.service.dependents() if self.service else []
        return sorted(set(self.record.data.get("stopped_units", []) + running))

    def _note_dependents(self):
        # type: () -> None
        try:
            self._note(stopped_units=self._units_to_start_again())
        except NodeError:
            pass  # it must not block the way back

    def _start_dependents(self):
        # type: () -> None
        """One that cannot be started stays in the record. That is no reason to take a sound kubelet back."""
        if not self.service:
            return
        for unit in list(self.record.data.get("stopped_units", ())):
            try:
                self.service.start_dependent(unit)
                self.record.data["stopped_units"].remove(unit)
            except NodeError:
                pass

    def _move_state_aside(self, states):
        # type: (list[dict[str, Any]]) -> None
        data = self.record.data
        data["reset"] = []
        for state in states:
            content = read_bytes(state["path"])
            backup = self.record.keep(content)
            if state["path"] not in [entry["path"] for entry in data["states"]]:
                entry = {"path": state["path"], "before": backup, "mode": _mode(state["path"])}
                data["states"].append(dict(entry, stops_old_kubelet=True) if state.get("stops_old_kubelet") else entry)
            # State that changed since the controller judged it has not been judged.
            if content is not None and (state["reset"] or (self.service and backup != state["sha256"])):
                data["reset"].append({"path": state["path"], "backup": self.record.path(backup or "")})
        for entry in data["states"]:
            self._stage_backup(entry)
        self._enter("writing")
        for entry in data["reset"]:
            remove(native(entry["path"]))

    def _write(self, request):
        # type: (dict[str, Any]) -> None
        for write in request["writes"]:
            if write["text"] is None:
                remove(native(write["path"]))
            else:
                StagedFile(write["path"]).commit()
        for spec in request["switches"]:
            switch_for(spec).apply()
        for state in request["states"]:
            if state.get("restore") is not None:
                staged = StagedFile(state["path"])
                staged.prepare(encode(state["restore"]), 0o600)
                staged.commit()
        self._reload()

    def _reload(self):
        # type: () -> None
        if self.record.data["reload"]:
            service_for(self.record.data["reload"]).reload()

    def _start_and_watch(self, phase):
        # type: (str) -> None
        if not self.service:
            return
        old_socket = watch.socket_stamp()
        self.record.data.pop("kubelet", None)
        self._note(phase=phase, started_at=time.time(), **self._hashes_of_sources())
        self.service.start()
        self.record.data["kubelet"] = watch.wait_until_stable(self.service, self.record.data["watch"], old_socket)
        self._start_dependents()

    def _hashes_of_sources(self):
        # type: () -> dict[str, Any]
        """So that a later run can tell whether this very process has read the files as they then are."""
        if "sources" not in self.record.data:  # a record of 0.1.0
            return {}
        reader = Reader()
        for path in self.record.data["sources"]:
            reader.read(path)
        return {"read_at_start": {path: found.get("sha256") for path, found in reader.files.items()}}

    def _stage_backup(self, entry):
        # type: (dict[str, Any]) -> None
        content = self.record.kept(entry["before"])
        if content is not None:
            make_directories(os.path.dirname(native(entry["path"])))
            StagedFile(entry["path"], "old").prepare(content, entry.get("mode") or 0o600)

    def _restore(self):
        # type: () -> None
        """The way there, backwards: the new kubelet may have saved a state that the old one refuses."""
        data = self.record.data
        ours = [entry for entry in data["files"] if _is_ours(entry)]
        files = [entry for entry in ours if digest(read_bytes(entry["path"])) != entry["before"]]
        # Someone else's edit stays. The old state may not suit it, while no state suits any configuration.
        edited = len(ours) < len(data["files"])
        for entry in data["states"] if files or edited or data["switches"] else []:
            remove(native(entry["path"]))
        switches = [switch_for(spec) for spec in reversed(data["switches"])]
        last = [switch for switch in switches if getattr(switch, "follows_files", False)]
        for switch in switches:
            if switch not in last:
                switch.revert()
        for entry in files[::-1] + ([] if edited else data["states"]):
            if entry["before"] is None or entry.get("stops_old_kubelet"):
                remove(native(entry["path"]))
            elif digest(read_bytes(entry["path"])) != entry["before"]:
                self._stage_backup(entry)
                StagedFile(entry["path"], "old").commit()
        # Also with nothing left to restore: an earlier attempt may have been killed just before this.
        if data["states"] or files:
            self._reload()
        for switch in last:
            switch.revert()

    def log(self):
        # type: () -> str
        started_at = self.record.data.get("started_at")
        try:
            return self.service.log(started_at)[-_LOG_CHARACTERS:] if self.service and started_at else ""
        except NodeError:
            return ""

    def _finish(self, phase):
        # type: (str) -> None
        data = self.record.data
        _discard_staged(data.get("staged", []) + [entry["path"] for entry in data["files"] + data["states"]])
        emptied = [os.path.dirname(entry["path"]) for entry in data["files"] if entry["after"] is None]
        directories = [path for path in emptied if _DROP_IN_DIRECTORY.match(path)] if phase == "committed" else []
        for directory in reversed(data["directories"]) if phase in ("aborted", "rolled_back") else directories:
            try:
                if not os.listdir(native(directory)) and not self._is_named(directory):
                    os.rmdir(native(directory))
            except (NodeError, OSError):
                pass  # it is in use, gone or read-only
        _remove_leftovers(self.record)
        self.record.update(phase=phase, ended_at=time.time())

    def _is_named(self, directory):
        # type: (str) -> bool
        """Someone else's flag may have come to name it, and a kubelet does not start without its --config-dir."""
        if _DROP_IN_DIRECTORY.match(directory):
            return False
        data, reader = self.record.data, Reader()
        for path, specifiers in self.service.files() if self.service else ():
            reader.read_unit_file(path, specifiers)
        paths = list(reader.files) + data.get("sources", []) + [entry["path"] for entry in data["files"]]
        texts = [reader.read(path) for path in paths] + [" ".join(each["argv"]) for each in processes.kubelets()]
        return any(native(directory) in native(text) for text in texts)


def _mode(path):
    # type: (str) -> int | None
    """For putting back a file that is removed, and so cannot lend its own."""
    return stat.S_IMODE(os.stat(native(path)).st_mode) if os.path.exists(native(path)) else None


def _is_ours(entry):
    # type: (dict[str, Any]) -> bool
    """False if someone else has written the file."""
    return digest(read_bytes(entry["path"])) in (entry["before"], entry["after"], entry.get("found", entry["after"]))


def _discard_staged(paths):
    # type: (Iterable[str]) -> None
    for path in paths:
        StagedFile(path).discard()
        StagedFile(path, "old").discard()


def _remove_leftovers(record):
    # type: (Record) -> None
    remove(record.path("request.json"))
    remove(record.path("ballast"))
    shutil.rmtree(record.path("runner"), ignore_errors=True)


def _check_inputs(inputs):
    # type: (dict[str, str | None]) -> None
    for path in sorted(inputs):
        if digest(read_bytes(path)) != inputs[path]:
            raise NodeError(
                "%s changed after the plan was made." % path, "Find out what edits it, then run again for a new plan."
            )
