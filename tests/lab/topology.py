"""CPU and memory layouts, and the files through which Linux shows them."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from .errors import LabError


class Cpu(NamedTuple):
    id: int
    socket: int
    core: int
    numa: int


@dataclass(frozen=True)
class Topology:
    cpus: tuple[Cpu, ...]
    numa_memory: Mapping[int, int] = field(default_factory=dict)  # bytes; the host's memory, shared out, if empty

    @classmethod
    def of(cls, value: "Topology | str | Iterable[Sequence[int]]", numa_memory: Mapping | None = None) -> "Topology":
        """From `SOCKETSxCORESxTHREADS`, numbered as on Intel servers, or from `[id, socket, core, numa]` rows."""
        if isinstance(value, Topology):
            return value
        if isinstance(value, str):
            if not re.fullmatch(r"[1-9]\d*x[1-9]\d*x[1-9]\d*", value):
                raise LabError(f"Write the topology {value!r} as SOCKETSxCORESxTHREADS, such as 2x4x2.")
            sockets, cores, threads = map(int, value.split("x"))
            places = [(socket, core, socket) for socket in range(sockets) for core in range(cores)] * threads
            value = [(number, *place) for number, place in enumerate(places)]
        memory = {int(numa): size for numa, size in (numa_memory or {}).items()}
        return cls(tuple(Cpu(*row) for row in value), memory)

    def kernel_view(self) -> dict:
        """What a sandbox lays over `/sys/devices/system` and `/proc`."""
        files: dict[str, str] = {}
        links: dict[str, str] = {}
        directories = []
        for name in ("online", "present", "possible"):
            files[f"cpu/{name}"] = _list(self.cpus)
        files["cpu/offline"] = files["cpu/isolated"] = ""
        files["cpu/kernel_max"] = "8191"
        smt = any(len(self._threads(cpu)) > 1 for cpu in self.cpus)
        files["cpu/smt/control"] = "on" if smt else "notsupported"
        files["cpu/smt/active"] = str(int(smt))

        for cpu in self.cpus:
            base = f"cpu/cpu{cpu.id}"
            files[f"{base}/online"] = "1"
            files[f"{base}/topology/core_id"] = str(cpu.core)
            files[f"{base}/topology/physical_package_id"] = str(cpu.socket)
            for name, siblings in (("thread", self._threads(cpu)), ("core", self._package(cpu))):
                files[f"{base}/topology/{name}_siblings"] = self._mask(siblings)
                files[f"{base}/topology/{name}_siblings_list"] = _list(siblings)
            directories.append(f"{base}/cache")
            links[f"{base}/node{cpu.numa}"] = f"../../node/node{cpu.numa}"
            links[f"node/node{cpu.numa}/cpu{cpu.id}"] = f"../../cpu/cpu{cpu.id}"

        numas = sorted({cpu.numa for cpu in self.cpus} | set(self.numa_memory))
        host_share = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // len(numas)
        kilobytes = {numa: self.numa_memory.get(numa, host_share) // 1024 for numa in numas}
        files["node/online"] = files["node/possible"] = _ranges(numas)
        for numa in numas:
            members = [cpu for cpu in self.cpus if cpu.numa == numa]
            files[f"node/node{numa}/cpulist"] = _list(members)
            files[f"node/node{numa}/cpumap"] = self._mask(members)
            files[f"node/node{numa}/distance"] = " ".join("10" if other == numa else "21" for other in numas)
            files[f"node/node{numa}/meminfo"] = "\n".join(
                f"Node {numa} {name}: {kilobytes[numa]:>14} kB" for name in ("MemTotal", "MemFree")
            )

        proc = {"cpuinfo": "".join(map(self._cpuinfo, self.cpus))}
        if self.numa_memory:
            total = sum(kilobytes.values())
            sizes = {"MemTotal": total, "MemFree": total, "MemAvailable": total, "SwapTotal": 0, "SwapFree": 0}
            proc["meminfo"] = "".join(f"{name}: {size:>14} kB\n" for name, size in sizes.items())
        return {"files": files, "links": links, "directories": directories, "proc": proc}

    def _package(self, cpu: Cpu) -> list[Cpu]:
        return [other for other in self.cpus if other.socket == cpu.socket]

    def _threads(self, cpu: Cpu) -> list[Cpu]:
        return [other for other in self._package(cpu) if other.core == cpu.core]

    def _mask(self, cpus: Iterable[Cpu]) -> str:
        bits = sum(1 << cpu.id for cpu in cpus)
        words = max(cpu.id for cpu in self.cpus) // 32 + 1
        return ",".join(f"{bits >> 32 * word & 0xFFFFFFFF:08x}" for word in reversed(range(words)))

    def _cpuinfo(self, cpu: Cpu) -> str:
        package = self._package(cpu)
        fields = {
            "processor": cpu.id,
            "model name": "Lab CPU",
            "cpu MHz": "2400.000",
            "physical id": cpu.socket,
            "siblings": len(package),
            "core id": cpu.core,
            "cpu cores": len({other.core for other in package}),
        }
        return "".join(f"{name}\t: {value}\n" for name, value in fields.items()) + "\n"


def _list(cpus: Iterable[Cpu]) -> str:
    return _ranges(cpu.id for cpu in cpus)


def _ranges(numbers: Iterable[int]) -> str:
    runs: list[list[int]] = []
    for number in sorted(numbers):
        if runs and runs[-1][1] == number - 1:
            runs[-1][1] = number
        else:
            runs.append([number, number])
    return ",".join(str(first) if first == last else f"{first}-{last}" for first, last in runs)
