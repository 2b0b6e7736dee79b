"""What may still run on the CPUs that are not reserved. Verification, `audit`, `explain` and the map all count so."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from .._common.errors import CpuManagerError
from .._kubelet.cpuset import format_cpuset, parse_cpuset
from .neighbours import cpus_of, device_of
from .protocol import Affinity, HostThreads, Isolation
from .reading import Reading


@dataclass(frozen=True)
class Census:
    unreserved_cpus: str
    threads: int  # of services, logins and init
    kernel_threads: int
    interrupts: int
    unmovable_interrupts: int  # those among them that the kernel has refused to move
    unmovable_devices: list[str]


def listed_cpus(reading: Reading) -> frozenset[int]:
    """Those of reservedSystemCPUs. What the kubelet picks by itself for a quantity may differ at its next start."""
    try:
        return parse_cpuset(str(reading.settings.get("reservedSystemCPUs") or ""))
    except CpuManagerError:
        return frozenset()  # the verdict says what is wrong with it


def threads_on(seen: Isolation, cpus: frozenset[int]) -> list[HostThreads]:
    return [each for each in seen["threads"] if cpus_of(each["cpus"]) & cpus]


def interrupts_on(seen: Isolation, cpus: frozenset[int]) -> list[Affinity]:
    return [each for each in seen["interrupts"] if cpus_of(each["cpus"]) & cpus]


def devices_of(interrupts: Iterable[Affinity]) -> list[str]:
    return list(dict.fromkeys(device_of(each["number"], each["handlers"]) for each in interrupts))


def census_of(reading: Reading) -> Census | None:
    """None if the node was not asked, or reserves no CPU."""
    seen = reading.snapshot.raw.get("isolation")
    try:
        reserved = seen and (listed_cpus(reading) or reading.verdict.reserved_cpus)
    except CpuManagerError:
        return None  # someone has broken a file meanwhile
    if not seen or not reserved:
        return None
    others = reading.topology.online - reserved
    threads, interrupts = threads_on(seen, others), interrupts_on(seen, others)
    refused = [each for each in interrupts if each["refused"]]
    return Census(
        format_cpuset(others),
        sum(each["count"] for each in threads if each["kind"] != "kernel"),
        sum(each["count"] for each in threads if each["kind"] == "kernel"),
        len(interrupts),
        len(refused),
        devices_of(refused),
    )
