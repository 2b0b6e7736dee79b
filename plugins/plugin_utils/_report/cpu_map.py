"""Lays a node's CPUs out by socket, NUMA node and core, and says who has each."""

from __future__ import annotations

import string
from collections import defaultdict
from dataclasses import dataclass

from .._common.errors import CpuManagerError
from .._common.wording import census_text
from .._kubelet.cpuset import parse_cpuset
from .grouping import reserved_cpus_of
from .model import LEFT_AS_FOUND, NodeFigures, NodeReport


@dataclass(frozen=True)
class Thread:
    id: int
    reserved: bool
    holder: str | None  # the label of the container that has it to itself


@dataclass(frozen=True)
class Domain:
    """The cores of one socket that share a NUMA node."""

    socket: int
    numa: int
    cores: list[list[Thread]]


@dataclass(frozen=True)
class Holder:
    label: str
    pod: str
    container: str
    cpus: str


@dataclass(frozen=True)
class CpuMap:
    moment: str
    domains: list[Domain]
    holders: list[Holder]
    counts: dict[str, int]  # reserved, exclusive and shared; a CPU that is both of the first two counts as reserved
    contested: int
    unreadable: list[str]  # cpusets that could not be drawn
    census: str | None  # what may run on the unreserved CPUs


def cpu_map_of(node: NodeReport) -> CpuMap:
    moment, figures = _figures_to_draw(node)
    unreadable: list[str] = []

    def members(cpuset: str) -> frozenset[int]:
        # A report is most needed when a node holds nonsense, so nonsense must not stop it.
        try:
            return frozenset(parse_cpuset(cpuset))
        except CpuManagerError:
            unreadable.append(cpuset)
            return frozenset()

    reserved = members(reserved_cpus_of(figures) if figures else "")
    holders = [
        Holder(_label(index), held["pod"], held["container"], held["cpus"]) for index, held in enumerate(node.exclusive)
    ]
    labels = {cpu: holder.label for holder in holders for cpu in members(holder.cpus)}

    layout: dict[tuple[int, int], dict[int, list[Thread]]] = defaultdict(lambda: defaultdict(list))
    for cpu, socket, core, numa in sorted(node.cpus):
        layout[socket, numa][core].append(Thread(cpu, cpu in reserved, labels.get(cpu)))

    online = {cpu for cpu, *__ in node.cpus}
    return CpuMap(
        moment=moment,
        domains=[Domain(socket, numa, list(cores.values())) for (socket, numa), cores in sorted(layout.items())],
        holders=holders,
        counts={
            "reserved": len(online & reserved),
            "exclusive": len(online.intersection(labels) - reserved),
            "shared": len(online.difference(labels) - reserved),
        },
        contested=len(online.intersection(labels) & reserved),
        unreadable=unreadable,
        census=census_text(node.isolation) if node.isolation else None,
    )


def _figures_to_draw(node: NodeReport) -> tuple[str, NodeFigures | None]:
    if node.after is None or node.status in LEFT_AS_FOUND:
        return "as found", node.before
    return "as planned, with today's pods" if node.status == "planned" else "after the run", node.after


def _label(index: int) -> str:
    """a to z, then aa, ab and so on."""
    rounds, letter = divmod(index, len(string.ascii_lowercase))
    return (_label(rounds - 1) if rounds else "") + string.ascii_lowercase[letter]
