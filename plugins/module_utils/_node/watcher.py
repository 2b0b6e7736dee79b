"""Moves the state aside once Rancher has given the kubelet container its new arguments.

Rancher has no hook between the stop and the start. The new kubelet may fail on the old state, and Docker starts it
again. The watcher needs no controller, outlives a reboot, acts once and expires.
"""

from __future__ import absolute_import, division, print_function

import calendar
import json
import os
import shutil
import time

from . import docker, kubelet_container, processes, watch
from .errors import NodeError
from .files import decode, digest, make_directories, native, read_bytes, remove, write_atomically
from .jobs import Job
from .journal import Journal
from .services import WATCHER_HOME as HOME

MYPY = False
if MYPY:
    from typing import Any

VERSION = 1
_POLL_SECONDS = 0.2
_LAUNCH_SECONDS = 60
_LOCK_SECONDS = 30
_JOB = Job("watcher", "Move the kubelet's state aside when Rancher changes its arguments", "watcher", "main")


def _load():
    # type: () -> Any
    try:
        order = json.loads(decode(read_bytes(os.path.join(HOME, "order.json")) or b"null"))
    except ValueError:
        return None
    if order is not None and not (isinstance(order, dict) and order.get("version") == VERSION):
        raise NodeError("%s/order.json is not in a format of this release." % HOME, "Upgrade the collection.")
    return order


def _save(order, **fields):
    # type: (dict[str, Any], **Any) -> None
    order.update(fields, version=VERSION)
    write_atomically(os.path.join(HOME, "order.json"), json.dumps(order, indent=1).encode("ascii"), 0o600)


def describe(reader):
    # type: (Any) -> str | None
    """A section of the snapshot: armed, fired or expired, until a run has verified the node."""
    order = _load() if os.geteuid() == 0 else None
    return order["phase"] if order else None


def handle(request):
    # type: (dict[str, Any]) -> dict[str, Any]
    return {"arm": _arm, "collect": _collect, "disarm": _disarm}[request["action"]](request)


def _arm(request):
    # type: (dict[str, Any]) -> dict[str, Any]
    """Replaces an earlier order, whose process then ends. Returns once the new one is watching."""
    order = {key: request[key] for key in ("id", "names", "flags", "states")}
    with Journal().locked(_LOCK_SECONDS):
        if is_carried_out(order, _load(), docker.inspect(kubelet_container.NAME)):
            return {}
        shutil.rmtree(HOME, ignore_errors=True)
        make_directories(HOME, 0o700)
        _save(order, phase="armed", expires_at=time.time() + request["seconds"], owner=None, reset=[])
        _JOB.install()
        _JOB.start()
    deadline = time.time() + _LAUNCH_SECONDS
    while not (_load() or order)["owner"]:
        if time.time() > deadline:
            raise NodeError("The watcher did not start.", "Check the node's free space, memory and system log.")
        time.sleep(0.05)
    return {}


def is_carried_out(order, earlier, container):
    # type: (dict[str, Any], Any, Any) -> bool
    """An interrupted run's watcher may have acted since this run read the node. The state is then the new kubelet's."""
    fired = earlier is not None and earlier["phase"] == "fired"
    return (
        fired and container is not None and kubelet_container.has_arguments(container, order["names"], order["flags"])
    )


def _collect(request):
    # type: (dict[str, Any]) -> dict[str, Any]
    """What the watcher did, once it is through and a kubelet has kept running, or else when time is up."""
    deadline = time.time() + request["watch"]["start_timeout"]
    while request["expect_change"] and describe(None) == "armed" and time.time() < deadline:
        time.sleep(_POLL_SECONDS)
    # Docker may still be starting a kubelet again that met the old state.
    how = dict(request["watch"], allowed_exits=1)
    failure = None
    try:
        watch.wait_until_stable(kubelet_container.DockerService({}), how, None)
    except NodeError as error:
        failure = error.message
    return {"reset": (_load() or {}).get("reset", []), "error": failure}


def _disarm(request):
    # type: (dict[str, Any]) -> dict[str, Any]
    """The backups stay until the next order."""
    with Journal().locked(_LOCK_SECONDS):
        remove(os.path.join(HOME, "order.json"))
        _JOB.uninstall()
    return {}


def main():
    # type: () -> None
    with Journal().locked(_LOCK_SECONDS):
        order = _load()
        if order is None or order["phase"] != "armed":
            _JOB.uninstall()
            return
        _save(order, owner=processes.identity(os.getpid()))
    while _is_mine(order):
        try:
            if _attend(order):
                return
        except (NodeError, IOError, OSError):
            if time.time() > order["expires_at"]:
                raise
        time.sleep(_POLL_SECONDS)


def _is_mine(order):
    # type: (dict[str, Any]) -> bool
    stored = _load()
    return bool(stored) and stored["owner"] == order["owner"]


def _attend(order):
    # type: (dict[str, Any]) -> bool
    """True when there is nothing more to do."""
    expired = time.time() > order["expires_at"]
    container = None if expired else docker.inspect(kubelet_container.NAME)
    if not expired and not (container and kubelet_container.has_arguments(container, order["names"], order["flags"])):
        return False
    with Journal().locked(_LOCK_SECONDS):
        if _is_mine(order):
            for state in order["states"] if container else ():
                _move_aside(order, state, container)
            _save(order, phase="expired" if expired else "fired")
            _JOB.uninstall()
    return True


def _move_aside(order, state, container):
    # type: (dict[str, Any], dict[str, Any], Any) -> None
    path = native(state["path"])
    content = read_bytes(path)
    if content is None or not must_go(state, digest(content), os.path.getmtime(path), container):
        return
    backup = os.path.join(HOME, os.path.basename(path))
    write_atomically(backup, content, 0o600)
    remove(path)
    order["reset"].append({"path": state["path"], "backup": backup})


def must_go(state, sha256, modified, container):
    # type: (dict[str, Any], str | None, float, dict[str, Any]) -> bool
    """State that changed since it was judged has not been judged; but what a sound new kubelet wrote is its own."""
    if modified > _epoch(container["Created"]) and not container["RestartCount"]:
        return False
    return state["reset"] or sha256 != state["sha256"]


def _epoch(stamp):
    # type: (str) -> float
    """Docker writes UTC, with up to nine decimals."""
    whole, __, decimals = stamp.rstrip("Z").partition(".")
    return calendar.timegm(time.strptime(whole, "%Y-%m-%dT%H:%M:%S")) + float("0." + decimals + "0")
