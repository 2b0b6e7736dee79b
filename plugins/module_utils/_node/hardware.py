"""CPUs and memory, as the kubelet will find them."""

from __future__ import absolute_import, division, print_function

import re

from .files import list_directory, read_kernel_value

MYPY = False
if MYPY:
    from typing import Any

_CPU = "/sys/devices/system/cpu"
_NUMA = "/sys/devices/system/node"


def expand(cpulist):
    # type: (str) -> list[int]
    """The kernel's own list format; users' cpusets are parsed on the controller."""
    cpus = []  # type: list[int]
    for first, last in re.findall(r"(\d{1,5})(?:-(\d{1,5}))?", cpulist):
        cpus.extend(range(int(first), int(last or first) + 1))
    return cpus


def read_hardware():
    # type: () -> dict[str, Any]
    numa_ids = [int(name[4:]) for name in list_directory(_NUMA) if re.match(r"node\d+$", name)]
    numa_of = {}
    for numa in numa_ids:
        for cpu in expand(read_kernel_value("%s/node%d/cpulist" % (_NUMA, numa))):
            numa_of[cpu] = numa
    online = expand(read_kernel_value(_CPU + "/online"))
    return {
        "cpus": [
            [cpu, _number(cpu, "topology/physical_package_id") or 0, _number(cpu, "topology/core_id") or 0]
            + [numa_of.get(cpu, 0)]
            for cpu in online
        ],
        "uncore_caches": [[cpu, _number(cpu, "cache/index3/id")] for cpu in online],
        "present": read_kernel_value(_CPU + "/present"),
        "memory_bytes": _total_memory("/proc/meminfo"),
        "numa": [
            {"id": numa, "memory_bytes": _total_memory("%s/node%d/meminfo" % (_NUMA, numa)), "pages": _pages(numa)}
            for numa in numa_ids
        ],
    }


def _number(cpu, name):
    # type: (int, str) -> int | None
    text = read_kernel_value("%s/cpu%d/%s" % (_CPU, cpu, name))
    return int(text) if text.isdigit() else None


def _total_memory(path):
    # type: (str) -> int | None
    match = re.search(r"MemTotal:\s*(\d+) kB", read_kernel_value(path))
    return int(match.group(1)) * 1024 if match else None


def _pages(numa):
    # type: (int) -> list[list[int]]
    """Huge pages as [size in kB, count]."""
    directory = "%s/node%d/hugepages" % (_NUMA, numa)
    return [
        [int(name[len("hugepages-") : -2]), int(read_kernel_value("%s/%s/nr_hugepages" % (directory, name)) or 0)]
        for name in list_directory(directory)
    ]
