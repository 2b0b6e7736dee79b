"""Who may run on some CPUs, and who has the other threads of their cores. Nothing is judged here."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache

from .._kubelet.cpuset import parse_cpuset
from .._kubelet.topology import Topology
from .protocol import Interrupt, Neighbours

SAMPLE_SECONDS = 1.0  # for a snapshot's `neighbours_seconds`

# What drivers add to a device's name for each of its queues: eth0-TxRx-3, virtio1-req.0, nvme0q3, mlx5_comp3@pci:...
_QUEUE = re.compile(r"(?i)-(txrx|tx-rx|tx|rx|input|output|req|request|config|comp|msix)\b.*|(?<=\d)q\d+$|^\w+@(?=pci:)")

# Thousands of threads share a few lists.
cpus_of = lru_cache(maxsize=4096)(parse_cpuset)


@dataclass(frozen=True)
class Neighbour:
    """A service, container, process, kind of kernel thread, or the interrupts of one device."""

    kind: str
    name: str
    count: int  # threads or interrupts
    cpus: frozenset[int]  # those of the CPUs asked about
    millicores: int = 0  # used by those threads, on whichever CPU
    per_second: int = 0  # interrupts that those CPUs handled


def neighbours_on(seen: Neighbours, cpus: frozenset[int]) -> list[Neighbour]:
    """The busiest first."""
    threads = (
        Neighbour(each["kind"], each["name"], each["count"], cpus_of(each["cpus"]) & cpus, each["millicores"])
        for each in seen["threads"]
    )
    found = _merged(each for each in (*threads, *_interrupts(seen["interrupts"], cpus)) if each.cpus)
    return sorted(found, key=lambda each: (-each.millicores, -each.per_second, each.kind, each.name))


def siblings_of(topology: Topology, cpus: frozenset[int]) -> frozenset[int]:
    return frozenset().union(*(core for core in topology.cores if core & cpus)) - cpus


def device_of(interrupt: int, handlers: Iterable[str]) -> str:
    return ", ".join(dict.fromkeys(_QUEUE.sub("", name) for name in handlers)) or f"IRQ {interrupt}"


def _interrupts(interrupts: Iterable[Interrupt], cpus: frozenset[int]) -> Iterator[Neighbour]:
    for each in interrupts:
        device = device_of(each["number"], each["handlers"])
        rate = sum(count for cpu, count in each["per_second"] if cpu in cpus)
        yield Neighbour("interrupt", device, 1, cpus_of(each["cpus"]) & cpus, per_second=rate)


def _merged(neighbours: Iterable[Neighbour]) -> Iterator[Neighbour]:
    groups: dict[tuple[str, str], list[Neighbour]] = {}
    for each in neighbours:
        groups.setdefault((each.kind, each.name), []).append(each)
    for (kind, name), parts in groups.items():
        yield Neighbour(
            kind,
            name,
            sum(part.count for part in parts),
            frozenset().union(*(part.cpus for part in parts)),
            sum(part.millicores for part in parts),
            sum(part.per_second for part in parts),
        )
