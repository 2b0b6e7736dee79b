"""Starts a transaction where a lost SSH connection cannot end it, and waits for its outcome.

Asking again under the same id waits for the transaction that is already there.
"""

from __future__ import absolute_import, division, print_function

import json
import os
import shutil
import sys
import time

from . import own_code, processes, snapshot, transaction
from .errors import NodeError
from .files import make_directories, write_atomically
from .jobs import start_detached
from .journal import Busy, Journal, Record, busy

MYPY = False
if MYPY:
    from typing import Any

_LOCK_SECONDS = 2
_LAUNCH_SECONDS = 60
_DETACHED_RECOVERIES = 2
_MAIN = b"import sys\nfrom node.transaction import main\nmain(*sys.argv[1:])\n"


def handle(request):
    # type: (dict[str, Any]) -> dict[str, Any]
    if os.geteuid() != 0:
        raise NodeError("Changing a kubelet's files needs root.", "Set `become: true`, or log in as root.")
    journal = Journal()
    record = _carry_out(journal, request)
    after = snapshot.handle(request["snapshot"]) if request["snapshot"] else None
    return {"record": record, "snapshot": after}


def _carry_out(journal, request):
    # type: (Journal, dict[str, Any]) -> dict[str, Any]
    if request["action"] == "undo":
        _undo(journal, request)
    elif journal.find(request["id"]) is None:
        try:
            _begin(journal, request)
        except Busy:
            raise
        except (NodeError, IOError, OSError) as error:
            # An outcome, so that the controller knows that the node is untouched and can release it.
            failure = transaction.as_failure(error)
            return {"id": request["id"], "phase": "aborted", "error": failure.message, "remedy": failure.remedy}
    return _outcome(journal, request["id"]).data


def _begin(journal, request):
    # type: (Journal, dict[str, Any]) -> None
    with journal.locked(_LOCK_SECONDS):
        if any(record.running for record in journal.records()):
            raise busy()
        record = journal.begin(
            request["id"], **{key: request[key] for key in ("purpose", "service", "reload", "watch")}
        )
        try:
            write_atomically(record.path("request.json"), json.dumps(request).encode("ascii"), 0o600)
            _launch(journal, record, "apply")
        except (NodeError, IOError, OSError):
            shutil.rmtree(record.directory, ignore_errors=True)  # there may be no room for an outcome
            raise


def _undo(journal, request):
    # type: (Journal, dict[str, Any]) -> None
    """Take back a committed change whose kubelet failed later."""
    record = journal.find(request["id"])
    if record is None or record.data["phase"] != "committed":
        return
    with journal.locked(_LOCK_SECONDS):
        log = transaction.Transaction(journal, record).log()
        record.update(phase="rolling_back", error=request["error"], remedy=request["remedy"], log=log)
        _go_back(journal, record)


def _outcome(journal, transaction_id):
    # type: (Journal, str) -> Record
    recoveries = 0
    waiting_since = time.time()
    me = processes.identity(os.getpid())
    while True:
        record = journal.find(transaction_id)
        if record is None:
            raise NodeError("The journal has no transaction %s." % transaction_id, "Run again.")
        if record.finished:
            return record
        never_began = record.data["owner"] == me and time.time() > waiting_since + _LAUNCH_SECONDS
        if never_began or not record.running:
            recoveries += 1
            _recover(journal, transaction_id, detached=not never_began and recoveries <= _DETACHED_RECOVERIES)
            waiting_since = time.time()
        time.sleep(0.1)


def _recover(journal, transaction_id, detached):
    # type: (Journal, str, bool) -> None
    """Its process was killed, perhaps with the kubelet stopped: put the node back."""
    try:
        with journal.locked(_LOCK_SECONDS):
            record = journal.find(transaction_id)
            if record is None or record.finished:
                return
            record.data.setdefault("error", "The transaction was killed in its phase `%s`." % record.data["phase"])
            record.data.setdefault("remedy", "Look for the cause in the node's system log, and run again.")
            _go_back(journal, record, detached)
    except Busy:
        pass  # a runner that was slow to start has it


def _go_back(journal, record, detached=True):
    # type: (Journal, Record, bool) -> None
    if detached:
        try:
            _launch(journal, record, "roll_back")
            return
        except (NodeError, IOError, OSError):
            pass
    # No runner can be had. This process may end with its connection, but a stopped kubelet cannot wait.
    transaction.Transaction(journal, record).roll_back()


def _launch(journal, record, mode):
    # type: (Journal, Record, str) -> None
    record.own()
    # The module's code lives only in its memory, so the runner gets a copy of its own.
    runner = record.path("runner")
    _copy_code(runner)
    command = [sys.executable, "-B", "-E", "-s", runner, journal.directory, record.data["id"], mode]
    start_detached("nodeops-cpu-manager-%s" % record.data["id"], command)


def _copy_code(runner):
    # type: (str) -> None
    make_directories(os.path.join(runner, "node"), 0o700)
    for file_name, source in own_code.as_program(_MAIN).items():
        with open(os.path.join(runner, file_name), "wb") as stream:
            stream.write(source)
