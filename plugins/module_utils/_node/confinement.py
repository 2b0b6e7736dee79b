"""Keeps services, interrupts or workqueues on some CPUs of the running machine, or gives them all CPUs back.

Our units do the same at a boot. Both note under /run what they found, which is what a release puts back.
"""

from __future__ import absolute_import, division, print_function

import errno
import os
import shutil
import time

from . import systemd
from .errors import NodeError, from_os_error
from .files import encode, list_directory, make_directories, read_kernel_value, write_atomically
from .hardware import expand

MYPY = False
if MYPY:
    from typing import Any, Iterable

ROOT = ""  # tests give a tree of their own
UNITS = ("system.slice", "user.slice", "init.scope")
DEFAULT_AFFINITY = "/proc/irq/default_smp_affinity"
WORKQUEUE_MASKS = ("/sys/devices/virtual/workqueue/cpumask", "/sys/bus/workqueue/devices/writeback/cpumask")
_NOTES = "/run/nodeops-cpu-manager"
_IRQBALANCE = "irqbalance.service"
_SYSTEMD_SECONDS = 30
_REFUSALS = (errno.EIO, errno.EPERM, errno.EINVAL)  # EIO became EPERM in Linux 6.12


def read(path):
    # type: (str) -> str
    return read_kernel_value(ROOT + path)


def cpus_of_mask(mask):
    # type: (str) -> list[int]
    bits = int(mask.replace(",", "") or "0", 16)
    return [cpu for cpu in range(bits.bit_length()) if bits >> cpu & 1]


def affinity_paths():
    # type: () -> dict[int, str]
    numbers = [int(name) for name in list_directory(ROOT + "/proc/irq") if name.isdigit()]
    return {number: "/proc/irq/%d/smp_affinity_list" % number for number in numbers}


def noted(part, name):
    # type: (str, str) -> dict[str, str]
    """By path. A note has lines of PATH:VALUE, as `grep -H` prints them."""
    return dict(line.partition(":")[::2] for line in read("%s/%s/%s" % (_NOTES, part, name)).splitlines())


def _note(part, name, paths):
    # type: (str, str, Iterable[str]) -> None
    directory = "%s%s/%s" % (ROOT, _NOTES, part)
    make_directories(directory)
    write_atomically(os.path.join(directory, name), encode("".join("%s:%s\n" % (path, read(path)) for path in paths)))


def _note_first_sight(part, paths):
    # type: (str, Iterable[str]) -> None
    if not noted(part, "before"):
        _note(part, "before", paths)


def _forget(part):
    # type: (str) -> None
    shutil.rmtree("%s%s/%s" % (ROOT, _NOTES, part), ignore_errors=True)
    if not list_directory(ROOT + _NOTES):
        shutil.rmtree(ROOT + _NOTES, ignore_errors=True)


def _write(path, value):
    # type: (str, str) -> None
    descriptor = os.open(ROOT + path, os.O_WRONLY | os.O_TRUNC)
    try:
        os.write(descriptor, encode(value))
    finally:
        os.close(descriptor)


def _set(path, value):
    # type: (str, str) -> None
    try:
        _write(path, value)
    except OSError as error:
        raise from_os_error(error, path)


def _mask(cpus):
    # type: (set[int]) -> str
    bits = sum(1 << cpu for cpu in cpus)
    return ",".join("%08x" % (bits >> shift & 0xFFFFFFFF) for shift in range(max(cpus) // 32 * 32, -1, -32))


def _listed(cpus):
    # type: (set[int]) -> str
    return ",".join(map(str, sorted(cpus)))


def _services(cpus):
    # type: (set[int]) -> None
    """systemd does it, from our drop-ins."""
    if not cpus:
        # The kernel refuses an empty list for a cgroup with processes, so systemd alone would free nothing.
        for path in ("/sys/fs/cgroup/%s/cpuset.cpus" % unit for unit in UNITS):
            if read(path):
                _set(path, read("/sys/devices/system/cpu/possible"))
    systemd.reload()
    deadline = time.time() + _SYSTEMD_SECONDS
    for unit in UNITS if cpus else ():
        directory = "/sys/fs/cgroup/" + unit
        while os.path.isdir(ROOT + directory) and set(expand(read(directory + "/cpuset.cpus.effective"))) != cpus:
            if time.time() > deadline:
                raise NodeError(
                    "systemd has not put %s on CPUs %s." % (unit, _listed(cpus)),
                    "Look for a later drop-in with `systemctl cat %s`, and for errors in systemd's log." % unit,
                )
            time.sleep(0.1)
    # It does not start while systemd has only one CPU, as may have been so a moment ago.
    systemd.restart_if_wanted(_IRQBALANCE)


def _interrupts(cpus):
    # type: (set[int]) -> None
    systemd.reload()
    if not cpus:
        _release_interrupts()
    systemd.restart_if_wanted(_IRQBALANCE)  # it reads its ban only when it starts
    if cpus:
        _move_interrupts(cpus)


def _move_interrupts(cpus):
    # type: (set[int]) -> None
    paths = sorted(affinity_paths().values())
    _note_first_sight("interrupts", [DEFAULT_AFFINITY] + paths)
    earlier = set(cpus_of_mask(read(DEFAULT_AFFINITY)))
    _set(DEFAULT_AFFINITY, _mask(cpus))
    refused = []
    for path in paths:
        now = set(expand(read(path)))
        if (now - cpus or now == earlier) and not _move(path, _listed(cpus)):
            refused.append(path)
    _note("interrupts", "unmovable", refused)


def _release_interrupts():
    # type: () -> None
    before = noted("interrupts", "before")
    if before:
        ours, default = set(cpus_of_mask(read(DEFAULT_AFFINITY))), set(cpus_of_mask(before[DEFAULT_AFFINITY]))
        online = set(expand(read("/sys/devices/system/cpu/online")))
        for path in sorted(affinity_paths().values()):
            now, first = set(expand(read(path))), set(expand(before.get(path, "")))
            if now <= ours and now != first:
                _move(path, _listed(first if first & online else default))
        # Last, since it tells a repeated release which interrupts we have moved.
        _set(DEFAULT_AFFINITY, before[DEFAULT_AFFINITY])
    _forget("interrupts")


def _move(path, cpus):
    # type: (str, str) -> bool
    """False if the kernel keeps this interrupt's CPUs to itself."""
    try:
        _write(path, cpus)
    except OSError as error:
        if error.errno == errno.ENOSPC:
            raise NodeError(
                "CPUs %s have no interrupt vector left for %s." % (cpus, os.path.dirname(path)),
                "Reserve more CPUs, give the devices fewer queues, or leave the interrupts out of the isolation.",
            )
        if error.errno not in _REFUSALS + (errno.ENOENT,):
            raise from_os_error(error, path)
        return False
    return True


def _workqueues(cpus):
    # type: (set[int]) -> None
    paths = [path for path in WORKQUEUE_MASKS if read(path)]
    if cpus:
        _note_first_sight("workqueues", paths)
    values = dict.fromkeys(paths, _mask(cpus)) if cpus else noted("workqueues", "before")
    for path in paths:
        if path in values:
            _set(path, values[path])
    if not cpus:
        _forget("workqueues")


_PARTS = {"services": _services, "interrupts": _interrupts, "workqueues": _workqueues}


class ConfinementSwitch(object):
    """`before` and `after` are CPU lists; the empty one releases."""

    follows_files = True

    def __init__(self, spec):
        # type: (dict[str, Any]) -> None
        self.spec = spec

    def check(self):
        # type: () -> None
        pass

    def apply(self):
        # type: () -> None
        self._confine(self.spec["after"])

    def revert(self):
        # type: () -> None
        self._confine(self.spec["before"])

    def finish(self):
        # type: () -> None
        """Nothing is left over."""

    def _confine(self, cpus):
        # type: (str) -> None
        online = expand(read("/sys/devices/system/cpu/online"))
        _PARTS[self.spec["part"]](set(expand(cpus)).intersection(online))
