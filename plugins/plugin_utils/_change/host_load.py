"""Would the host's own services fit on the reserved CPUs? Judged by counters that the kernel keeps since the boot."""

from __future__ import annotations

import math
import re

from .._common.findings import Code, Finding
from .._common.wording import counted
from .._node.isolation import listed_cpus
from .._node.reading import Reading
from .._node.snapshot import Probe, Snapshot

HOST_TOO_BUSY = Code("host_exceeds_reservation", "warning", "The host's own CPU use does not fit the reserved CPUs.")

# Where systemd, the installers and Docker put what is not a pod.
_CGROUPS = ("system.slice", "user.slice", "init.scope", "runtime.slice", "podruntime.slice", "kube.slice", "docker")
_V2 = tuple(f"/sys/fs/cgroup/{name}/cpu.stat" for name in _CGROUPS)
_V1 = tuple(f"/sys/fs/cgroup/cpuacct/{name}/cpuacct.usage" for name in _CGROUPS)
_UPTIME = "/proc/uptime"
LOAD_PROBE = Probe(kernel_values=(_UPTIME, *_V2, *_V1))

_LEAST_UPTIME = 600  # seconds; before that the boot itself is most of the average
_FULL = 0.8  # an average needs room for peaks, and services that are confined to the reservation never exceed it


def load_findings(reading: Reading) -> list[Finding]:
    reserved, used = reading.verdict.reserved_cpus, average_cpus(reading.snapshot) or 0
    since, effect = "its boot", "takes time from pods, pinned ones too"
    if _is_confined(reading):
        reserved, effect = listed_cpus(reading), "will wait, the kubelet and the container runtime too"
        # This also shows a service that started lately, and needs no long uptime.
        seen = reading.snapshot.raw.get("isolation")
        if seen and seen["millicores"] / 1000 > used:
            since, used = "they started", seen["millicores"] / 1000
    if not reserved or used <= _FULL * len(reserved):
        return []
    return [
        HOST_TOO_BUSY.finding(
            f"Since {since} the host's own services have used {used:.1f} CPUs on average, and the reservation is"
            f" {counted(len(reserved), 'CPU')}. What does not fit there {effect}.",
            f"Reserve at least {counted(math.ceil(used / _FULL), 'CPU')}, or find the busy service with systemd-cgtop.",
        )
    ]


def _is_confined(reading: Reading) -> bool:
    files = (path for setting in reading.host_settings if setting.isolates for path in setting.probe.files)
    return any(reading.snapshot.text(path) for path in files if ".slice." in path)


def average_cpus(snapshot: Snapshot) -> float | None:
    """None if the kernel does not count it, or not for long enough yet."""
    uptime = re.match(r"\d+(\.\d+)?", snapshot.raw["kernel_values"].get(_UPTIME, ""))  # not worth another visit
    if not uptime or float(uptime[0]) < _LEAST_UPTIME:
        return None
    seconds = _counters(snapshot, _V2, r"^usage_usec (\d+)$", 1e6) or _counters(snapshot, _V1, r"^(\d+)$", 1e9)
    return sum(seconds) / float(uptime[0]) if seconds else None


def _counters(snapshot: Snapshot, paths: tuple[str, ...], pattern: str, per_second: float) -> list[float]:
    matches = (re.search(pattern, snapshot.kernel_value(path), re.MULTILINE) for path in paths)
    return [int(match[1]) / per_second for match in matches if match]
