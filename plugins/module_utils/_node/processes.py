"""The kubelet's process, found in /proc."""

from __future__ import absolute_import, division, print_function

import os
import time

from .files import list_directory, native, read_kernel_value

MYPY = False
if MYPY:
    from typing import Any

_PROGRAMS = ("kubelet", "hyperkube", "openshift")


def _status_fields(pid):
    # type: (int) -> list[str]
    """The fields of /proc/PID/stat after the name, which may hold spaces."""
    return read_kernel_value("/proc/%d/stat" % pid).rpartition(")")[2].split()


def identity(pid):
    # type: (int) -> list[int] | None
    """The pid with its start time, which tells a process from a later one of the same number."""
    fields = _status_fields(pid)
    if not fields or fields[0] in "ZX":
        return None
    return [pid, int(fields[19])]


def is_alive(known):
    # type: (list[int] | None) -> bool
    return known is not None and identity(known[0]) == list(known)


def ancestors(pid):
    # type: (int) -> list[int]
    chain = []  # type: list[int]
    while pid > 1 and pid not in chain:
        chain.append(pid)
        fields = _status_fields(pid)
        pid = int(fields[1]) if fields else 0
    return chain


def booted_at():
    # type: () -> float
    return time.time() - float(read_kernel_value("/proc/uptime").split()[0])


def describe(pid):
    # type: (int) -> dict[str, Any] | None
    known = identity(pid)
    if known is None:
        return None
    return {
        "identity": known,
        "argv": read_kernel_value("/proc/%d/cmdline" % pid).rstrip("\0").split("\0"),
        "started": booted_at() + known[1] / os.sysconf("SC_CLK_TCK"),
        "ancestors": ancestors(pid),
    }


def all_pids(root=""):
    # type: (str) -> list[int]
    return sorted(int(name) for name in list_directory(root + "/proc") if name.isdigit())


def kubelets():
    # type: () -> list[dict[str, Any]]
    """The node's own kubelets: not a user's program of that name, and not one nested in a pod."""
    found = []
    for pid in all_pids():
        if read_kernel_value("/proc/%d/comm" % pid) in _PROGRAMS and _is_the_hosts(pid):
            process = describe(pid)
            if process and _is_kubelet(process["argv"]):
                found.append(process)
    return found


def foreign_paths(pid, paths):
    # type: (int, list[str]) -> list[str]
    """Those that lead a process in a container or a snap to another file than they lead us to."""
    root = "/proc/%d/root" % pid
    if _file_identity(root) in (None, _file_identity("/")):
        return []
    return [path for path in paths if _file_identity(root + path) not in (None, _file_identity(path))]


def _file_identity(path):
    # type: (str) -> tuple[int, int] | None
    try:
        status = os.stat(native(path))
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _is_the_hosts(pid):
    # type: (int) -> bool
    status = dict(line.partition(":")[::2] for line in read_kernel_value("/proc/%d/status" % pid).splitlines())
    nested = len(status.get("NSpid", "").split()) > 1
    return status.get("Uid", "").split()[:1] == ["0"] and not nested


def _is_kubelet(argv):
    # type: (list[str]) -> bool
    program = os.path.basename(argv[0])
    if argv[-1] == "--version":
        return False
    return (
        program == "kubelet"
        or (program == "hyperkube" and argv[1:2] == ["kubelet"])
        or (program == "openshift" and argv[1:3] == ["start", "node"])
    )
