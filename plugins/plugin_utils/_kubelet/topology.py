"""A machine's online CPUs, and the cores, sockets and NUMA nodes that they belong to."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeVar

from .._common.errors import CpuManagerError
from .._common.wording import counted, shown
from .cpuset import HIGHEST_CPU

_Key = TypeVar("_Key", bound=Hashable)
_REMEDY = "Give one [id, socket, core, numa] of whole numbers for each online CPU."


class Cpu(NamedTuple):
    id: int
    socket: int
    core: int
    numa: int


@dataclass(frozen=True)
class Topology:
    cpus: tuple[Cpu, ...]

    @classmethod
    def from_rows(cls, rows: Iterable[Sequence[int]]) -> Topology:
        """`core` is the kernel's `core_id`, which is unique only within a socket."""
        if not isinstance(rows, Iterable) or isinstance(rows, str):
            raise CpuManagerError(f"{shown(rows)} is not a list of CPUs.", _REMEDY)
        cpus = sorted(_cpu(row) for row in rows)
        if not cpus:
            raise CpuManagerError("The list of CPUs is empty.", _REMEDY)
        for cpu, following in zip(cpus, cpus[1:], strict=False):
            if cpu.id == following.id:
                raise CpuManagerError(f"CPU {cpu.id} is listed twice.", _REMEDY)
        return cls(tuple(cpus))

    @property
    def rows(self) -> list[list[int]]:
        return [list(cpu) for cpu in self.cpus]

    @cached_property
    def online(self) -> frozenset[int]:
        return frozenset(cpu.id for cpu in self.cpus)

    @cached_property
    def cores(self) -> tuple[frozenset[int], ...]:
        """In the order of their lowest CPUs. Some processors use the same core ids again on each NUMA node."""
        return tuple(self._grouped(lambda cpu: (cpu.socket, cpu.numa, cpu.core)).values())

    @cached_property
    def sockets(self) -> dict[int, frozenset[int]]:
        return dict(sorted(self._grouped(lambda cpu: cpu.socket).items()))

    @cached_property
    def numa_nodes(self) -> dict[int, frozenset[int]]:
        return dict(sorted(self._grouped(lambda cpu: cpu.numa).items()))

    @property
    def threads_per_core(self) -> int:
        """Rounded down where cores differ, as the kubelet does."""
        return len(self.cpus) // len(self.cores)

    @property
    def shape(self) -> str:
        return ", ".join(
            (
                counted(len(self.cpus), "CPU"),
                counted(len(self.cores), "core"),
                counted(len(self.sockets), "socket"),
                counted(len(self.numa_nodes), "NUMA node"),
            )
        )

    def first_cores(self, count: int) -> frozenset[int]:
        if not 0 <= count <= len(self.cores):
            raise CpuManagerError(
                f"{count} cores cannot be reserved on a machine with {counted(len(self.cores), 'core')}.",
                "Reserve fewer cores than the machine has.",
            )
        return frozenset().union(*self.cores[:count])

    def without_smt(self) -> Topology:
        """What `nosmt` leaves: the first thread of each core."""
        kept = {min(core) for core in self.cores}
        return Topology(tuple(cpu for cpu in self.cpus if cpu.id in kept))

    def _grouped(self, key: Callable[[Cpu], _Key]) -> dict[_Key, frozenset[int]]:
        groups: dict[_Key, list[int]] = {}
        for cpu in self.cpus:
            groups.setdefault(key(cpu), []).append(cpu.id)
        return {name: frozenset(ids) for name, ids in groups.items()}


def _cpu(row: object) -> Cpu:
    if (
        not isinstance(row, Sequence)
        or len(row) != len(Cpu._fields)
        or not all(isinstance(number, int) and not isinstance(number, bool) for number in row)
        or not 0 <= row[0] <= HIGHEST_CPU
    ):
        raise CpuManagerError(f"{shown(row)} does not describe a CPU.", _REMEDY)
    return Cpu(*map(int, row))
