"""Every thread and interrupt of the machine: the CPUs that it may use, and how busy it is over a short while.

`root` is where /proc, /sys and /var are found; tests give a tree of their own.
"""

from __future__ import absolute_import, division, print_function

import os
import re
import time

from .containers import CONTAINER_ID, cgroup_paths, named_containers
from .files import list_directory, read_kernel_value
from .processes import all_pids

MYPY = False
if MYPY:
    from typing import Any, Callable

_UNIT = re.compile(r"/([^/]+\.(?:service|scope))(?=/|$)")
_POD = re.compile(r"kubepods.*pod([0-9a-f_-]{32,36})\b")  # systemd's cgroups have _ for -
_ALLOWED = re.compile(r"^Cpus_allowed_list:\s*(\S+)", re.MULTILINE)
_ENDED = re.compile(r"^State:\s*[ZX]", re.MULTILINE)
_KERNEL_THREAD = 0x00200000  # PF_KTHREAD
# Fields of /proc/PID/stat, counted from the one after the name.
_FLAGS, _USER_TICKS, _SYSTEM_TICKS = 6, 11, 12


def read_neighbours(seconds, root="", sleep=time.sleep, now=time.time):
    # type: (float, str, Callable[[float], None], Callable[[], float]) -> dict[str, Any]
    containers = named_containers(root)
    threads, quotas = _read_threads(root, containers)

    started = now()
    ticks_before, interrupts_before = [_ticks(path) for path, __ in threads], _interrupt_counts(root)
    sleep(seconds)
    elapsed = max(now() - started, 0.001)
    ticks_after, interrupts_after = [_ticks(path) for path, __ in threads], _interrupt_counts(root)

    groups = {}  # type: dict[tuple[str, str, str, str], list[int]]
    for (__, key), before, after in zip(threads, ticks_before, ticks_after):
        groups.setdefault(key, []).append(max(after - before, 0))
    per_tick = 1000 / os.sysconf("SC_CLK_TCK") / elapsed
    return {
        "threads": [
            dict(zip(("kind", "name", "pod_uid", "cpus"), key), count=len(ticks), millicores=int(sum(ticks) * per_tick))
            for key, ticks in sorted(groups.items())
        ],
        "interrupts": [
            _interrupt(root, number, counts, interrupts_before.get(number, counts), elapsed)
            for number, counts in sorted(interrupts_after.items())
        ],
        "quotas": quotas,
        "isolated": read_kernel_value(root + "/sys/devices/system/cpu/isolated"),
    }


def _read_threads(root, containers):
    # type: (str, dict[str, dict[str, str]]) -> tuple[list[tuple[str, Any]], list[dict[str, Any]]]
    """Each thread's directory with its owner and CPUs, and each container's quota."""
    threads, quotas = [], {}
    for pid in set(all_pids(root)) - {os.getpid()}:
        process = "%s/proc/%d" % (root, pid)
        cgroups = read_kernel_value(process + "/cgroup")
        ids = [] if "conmon" in cgroups else [each for each in CONTAINER_ID.findall(cgroups) if each in containers]
        if ids:
            container = containers[ids[0]]
            owner = ("container", "%(pod)s/%(container)s" % container, container["pod_uid"])
            if ids[0] not in quotas:
                quota = _quota(root, cgroup_paths(cgroups), ids[0])
                quotas[ids[0]] = dict(quota, pod_uid=container["pod_uid"], container=container["container"])
        else:
            pod = _POD.search(cgroups)
            owner = owner_without_container(process, cgroups) + (pod.group(1).replace("_", "-") if pod else "",)
        for thread in list_directory(process + "/task"):
            directory = "%s/task/%s" % (process, thread)
            allowed = allowed_cpus(directory)
            if allowed:
                threads.append((directory, owner + (allowed,)))
    return threads, list(quotas.values())


def allowed_cpus(thread):
    # type: (str) -> str
    """Empty for a thread that has ended. A zombie keeps the list that it last had."""
    status = read_kernel_value(thread + "/status")
    allowed = _ALLOWED.search(status)
    return allowed.group(1) if allowed and not _ENDED.search(status) else ""


def handlers_of(interrupt):
    # type: (str) -> list[str]
    """The kernel makes a directory for each driver that handles it."""
    return [name for name in list_directory(interrupt) if os.path.isdir(os.path.join(interrupt, name))]


def owner_without_container(process, cgroups):
    # type: (str, str) -> tuple[str, str]
    name, fields = stat_of(process)
    if fields and int(fields[_FLAGS]) & _KERNEL_THREAD:
        return "kernel", name.partition("/")[0]
    paths = cgroup_paths(cgroups)
    path = paths.get("name=systemd") or paths.get("", "")
    # A pod's pause process has a scope of its own, whose name tells nothing.
    unit = None if "kubepods" in path else _UNIT.search(path)
    return ("service", unit.group(1)) if unit else ("process", name)


def stat_of(directory):
    # type: (str) -> tuple[str, list[str]]
    name, __, fields = read_kernel_value(directory + "/stat").partition("(")[2].rpartition(")")
    return name, fields.split()


def _ticks(thread):
    # type: (str) -> int
    fields = stat_of(thread)[1]
    return int(fields[_USER_TICKS]) + int(fields[_SYSTEM_TICKS]) if fields else 0


def _quota(root, paths, container_id):
    # type: (str, dict[str, str], str) -> dict[str, Any]
    """From the container's own cgroup, although its processes may be in one below that."""
    mount, path = ("/sys/fs/cgroup/cpu", paths["cpu"]) if "cpu" in paths else ("/sys/fs/cgroup", paths.get("", ""))
    directory = root + mount + re.sub("(%s[^/]*)/.*" % container_id, r"\1", path)
    if "cpu" in paths:
        limit = [read_kernel_value("%s/cpu.cfs_%s_us" % (directory, name)) for name in ("quota", "period")]
    else:
        limit = read_kernel_value(directory + "/cpu.max").split()
    counters = dict(re.findall(r"(\w+) (\d+)", read_kernel_value(directory + "/cpu.stat")))
    is_limited = len(limit) == 2 and all(word.isdigit() for word in limit)
    return {
        "millicores": 1000 * int(limit[0]) // int(limit[1]) if is_limited else None,
        "periods": int(counters.get("nr_periods", 0)),
        "throttled_periods": int(counters.get("nr_throttled", 0)),
    }


def _interrupt_counts(root):
    # type: (str) -> dict[int, dict[int, int]]
    """By the interrupt's number and the CPU. The columns are those of the CPUs that are online."""
    header, __, rows = read_kernel_value(root + "/proc/interrupts").partition("\n")
    cpus = [int(number) for number in re.findall(r"CPU(\d+)", header)]
    counts = {}
    for row in rows.splitlines():
        number, __, columns = row.strip().partition(":")
        if number.isdigit():
            pairs = zip(cpus, columns.split())
            counts[int(number)] = {cpu: int(count) for cpu, count in pairs if count != "0" and count.isdigit()}
    return counts


def _interrupt(root, number, after, before, elapsed):
    # type: (str, int, dict[int, int], dict[int, int], float) -> dict[str, Any]
    directory = "%s/proc/irq/%d" % (root, number)
    rates = [[cpu, int((count - before.get(cpu, 0)) / elapsed)] for cpu, count in sorted(after.items())]
    return {
        "number": number,
        "handlers": handlers_of(directory),
        "cpus": read_kernel_value(directory + "/smp_affinity_list"),
        "per_second": [rate for rate in rates if rate[1] > 0],
    }
