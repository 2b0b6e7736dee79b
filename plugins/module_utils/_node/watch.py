"""Has the kubelet really started? Its unit is `active` and its ports answer even in a crash loop."""

from __future__ import absolute_import, division, print_function

import json
import os
import time

from . import processes
from .errors import NodeError
from .files import decode, read_bytes

MYPY = False
if MYPY:
    from typing import Any

# The kubelet makes this socket anew right after its CPU and memory managers have accepted their state.
# The path does not follow --root-dir.
DEVICE_SOCKET = "/var/lib/kubelet/device-plugins/kubelet.sock"
_POLL_SECONDS = 0.1
_REMEDY = "Read the kubelet's own error, correct the cause, and run again."


def socket_stamp(pid=None):
    # type: (int | None) -> list[float] | None
    """As that process sees it. Under RKE's prefix_path, the socket exists only inside the kubelet's container."""
    try:
        status = os.stat(("/proc/%d/root" % pid if pid else "") + DEVICE_SOCKET)
    except OSError:
        return None
    return [status.st_ino, status.st_mtime]


def state_is_written(path):
    # type: (str) -> bool
    """A static policy first saves an empty default set, and fills it in once it has started."""
    try:
        state = json.loads(decode(read_bytes(path) or b""))
        return state["policyName"] != "static" or bool(state.get("defaultCpuSet") or state.get("entries"))
    except (ValueError, KeyError, TypeError):
        return False


def wait_until_stable(service, watch, old_socket):
    # type: (Any, dict[str, Any], list[float] | None) -> list[int]
    """Returns the identity of a process that got through its start and then kept running."""
    deadline = time.time() + watch["start_timeout"]
    exits = 0
    while True:
        kubelet = _wait_for_process(service, deadline, watch)
        if kubelet and _survives(service, kubelet, watch, old_socket, deadline):
            return kubelet
        exits += 1
        if exits > watch.get("allowed_exits", 0):
            raise NodeError("The kubelet exited after it was started.", _REMEDY)
        old_socket = old_socket and socket_stamp()


def _wait_for_process(service, deadline, watch):
    # type: (Any, float, dict[str, Any]) -> list[int] | None
    """None if it died too quickly to be seen."""
    next_question = time.time() + 1
    while time.time() < deadline:
        kubelet = service.kubelet()
        if kubelet:
            return kubelet
        if time.time() > next_question and not watch.get("allowed_exits"):
            if service.has_failed():
                return None
            next_question = time.time() + 1
        time.sleep(_POLL_SECONDS)
    raise NodeError("No kubelet was running %d s after it was started." % watch["start_timeout"], _REMEDY)


def _has_made_socket(service, kubelet, old_socket):
    # type: (Any, list[int], list[float] | None) -> bool
    """True also for a kubelet that never has the socket, which is judged by its state file alone."""
    if not getattr(service, "in_container", False):
        return old_socket is None or socket_stamp() not in (None, old_socket)
    # What a stopped container holds cannot be seen, so the socket's age must tell.
    process, stamp = processes.describe(kubelet[0]), socket_stamp(kubelet[0])
    if process is None:
        return False
    return "DevicePlugins=false" in " ".join(process["argv"]) or (stamp is not None and stamp[1] >= process["started"])


def _survives(service, kubelet, watch, old_socket, deadline):
    # type: (Any, list[int], dict[str, Any], list[float] | None, float) -> bool
    stable_at = None
    while processes.is_alive(kubelet):
        if stable_at is None:
            socket_is_new = _has_made_socket(service, kubelet, old_socket)
            if socket_is_new and (not watch["state_path"] or state_is_written(watch["state_path"])):
                stable_at = time.time() + watch["stable_seconds"]
            elif time.time() > deadline:
                raise NodeError(
                    "The kubelet runs, but had not started its CPU manager after %d s." % watch["start_timeout"],
                    "Check the container runtime and the kubelet's log; on a slow node, raise the start timeout.",
                )
        elif time.time() >= stable_at:
            return True
        time.sleep(_POLL_SECONDS)
    return False
