"""Where the host's threads, interrupts and workqueues may run, and what else on the machine has a say in that."""

from __future__ import absolute_import, division, print_function

import glob
import os
import re

from . import confinement, systemd
from .confinement import read
from .containers import CONTAINER_ID, cgroup_paths, named_containers
from .files import list_directory
from .neighbours import allowed_cpus, handlers_of, owner_without_container, stat_of
from .processes import all_pids

MYPY = False
if MYPY:
    from typing import Any

_TUNED_PLACES = ("/etc/tuned/profiles", "/etc/tuned", "/usr/lib/tuned/profiles", "/usr/lib/tuned")
_TUNED_INCLUDE = re.compile(r"^\s*include\s*=(.*)$", re.MULTILINE)
_MOST_TUNED_PROFILES = 50
# The kernel cuts a program's name at 15 characters.
_CPU_PLUGIN = re.compile(r"nri-resource-po|(?:\d\d-)?(?:balloons|topology-awa)|dracpu")
_PLUGIN_FILES = ("/opt/nri/plugins/*", "/var/lib/kubelet/plugins_registry/dra.cpu*")
_BAN = re.compile(r"(?:^|\0)(IRQBALANCE_BANNED_CPU(?:S|LIST))=([^\0]*)")
# Fields of /proc/PID/stat, counted from the one after the name.
_USER_TICKS, _SYSTEM_TICKS, _STARTED = 11, 12, 19
_LEAST_AGE = 30  # seconds; a younger process has mostly been starting


def describe():
    # type: () -> dict[str, Any]
    root = confinement.ROOT
    can_confine = os.access(root + "/sys/fs/cgroup/cgroup.subtree_control", os.W_OK)
    masks = [path for path in (confinement.DEFAULT_AFFINITY,) + confinement.WORKQUEUE_MASKS if read(path)]
    found = {
        "architecture": os.uname()[4],
        "container": read("/run/systemd/container"),
        "has_systemd": systemd.is_running(),
        "controllers": read("/sys/fs/cgroup/cgroup.controllers").split(),
        "has_allowed_cpus": can_confine and systemd.has_property("system.slice", "AllowedCPUs"),
        "cgroups": {
            unit: read("/sys/fs/cgroup/%s/cpuset.cpus.effective" % unit)
            for unit in confinement.UNITS
            if os.path.isdir("%s/sys/fs/cgroup/%s" % (root, unit))
        },
        "masks": {path: confinement.cpus_of_mask(read(path)) for path in masks},
        "read_only": [path for path in masks if not os.access(root + path, os.W_OK)],
        "interrupts": _interrupts(root),
        "irqbalance_unit": systemd.own_text("irqbalance.service"),
        "tuned": _tuned_profiles(),
    }  # type: dict[str, Any]
    found.update(_processes(root))
    names = [os.path.basename(path) for pattern in _PLUGIN_FILES for path in glob.glob(root + pattern)]
    found["cpu_plugins"] += [name for name in names if name.startswith("dra.cpu") or _CPU_PLUGIN.search(name)]
    return found


def _interrupts(root):
    # type: (str) -> list[dict[str, Any]]
    """Only a write tells whether the kernel moves one, so that is known from our last attempt in this boot."""
    refused, found = confinement.noted("interrupts", "unmovable"), []
    for number, path in sorted(confinement.affinity_paths().items()):
        cpus, handlers = read(path), handlers_of(os.path.dirname(root + path))
        if cpus:
            found.append({"number": number, "handlers": handlers, "cpus": cpus, "refused": refused.get(path) == cpus})
    return found


def _processes(root):
    # type: (str) -> dict[str, Any]
    containers, uptime = named_containers(root), float(read("/proc/uptime").split()[0])
    counts = {}  # type: dict[tuple[str, str, str, str], int]
    pod_places, plugins, bans, load = set(), set(), [], 0.0
    for pid in all_pids(root):
        process = "%s/proc/%d" % (root, pid)
        cgroups, (name, fields) = read("/proc/%d/cgroup" % pid), stat_of(process)
        if not fields:
            continue
        paths = cgroup_paths(cgroups)
        place = (paths.get("name=systemd") or paths.get("", "")).lstrip("/").partition("/")[0]
        if _CPU_PLUGIN.match(name):
            plugins.add(name)
        if name == "irqbalance":
            bans.append(dict(_BAN.findall(read("/proc/%d/environ" % pid))))
        in_container = "conmon" not in cgroups and any(each in containers for each in CONTAINER_ID.findall(cgroups))
        if in_container or "kubepods" in cgroups:
            pod_places.add(place)
            continue
        owner = owner_without_container(process, cgroups)
        load += _average_load(fields, uptime) if owner[0] != "kernel" else 0
        for thread in list_directory(process + "/task"):
            key = owner + (place, allowed_cpus("%s/task/%s" % (process, thread)))
            counts[key] = counts.get(key, 0) + 1
    names = ("kind", "name", "cgroup", "cpus")
    return {
        "threads": [dict(zip(names, key), count=count) for key, count in sorted(counts.items()) if key[-1]],
        "pod_cgroups": sorted(pod_places),
        "cpu_plugins": sorted(plugins),
        "irqbalance": bans,
        "millicores": int(1000 * load),
    }


def _average_load(fields, uptime):
    # type: (list[str], float) -> float
    """In CPUs, since the process started."""
    ticks = os.sysconf("SC_CLK_TCK")
    age = uptime - int(fields[_STARTED]) / ticks
    return (int(fields[_USER_TICKS]) + int(fields[_SYSTEM_TICKS])) / ticks / max(age, _LEAST_AGE)


def _tuned_profiles():
    # type: () -> dict[str, str]
    """The text of each active profile and of those that it includes, by name."""
    profiles = {}  # type: dict[str, str]
    waiting = read("/etc/tuned/active_profile").split()
    while waiting and len(profiles) < _MOST_TUNED_PROFILES:
        name = waiting.pop(0)
        if name not in profiles:
            profiles[name] = "\n".join(read("%s/%s/tuned.conf" % (place, name)) for place in _TUNED_PLACES)
            waiting += re.findall(r"\w[\w.-]*", " ".join(_TUNED_INCLUDE.findall(profiles[name])))
    return profiles
