"""A pod on the map of its node's CPUs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from .._kubelet.cpuset import parse_cpuset
from .cpu_map import CpuMap, cpu_map_of
from .model import Report
from .pinning import PodReport
from .pinning_text import pods_in_order

MAX_MAPS = 100


@dataclass(frozen=True)
class PodView:
    report: PodReport
    cpu_map: CpuMap | None  # None if its node was not read, and past MAX_MAPS
    marks: dict[int, str]  # the CSS classes of a CPU


def pod_views(report: Report) -> list[PodView]:
    maps = {node.node: cpu_map_of(node) for node in report.nodes if report.pods and node.cpus}
    return [
        PodView(pod, maps.get(pod["node"]) if number < MAX_MAPS else None, _marks(pod))
        for number, pod in enumerate(pods_in_order(report.pods))
    ]


def _marks(pod: PodReport) -> dict[int, str]:
    marks: dict[int, list[str]] = {}
    for mark, cpusets in (("own", _own(pod)), ("stray", _stray(pod)), ("busy", _busy(pod))):
        for cpu in frozenset().union(*map(parse_cpuset, cpusets)):
            marks.setdefault(cpu, []).append(mark)
    return {cpu: " ".join(names) for cpu, names in marks.items()}


def _own(pod: PodReport) -> Iterable[str]:
    return (container["assigned_cpus"] or "" for container in pod["containers"])


def _stray(pod: PodReport) -> Iterator[str]:
    """Where a container really runs, if the state file says otherwise."""
    for container in pod["containers"]:
        if container["assigned_cpus"] and container["real_cpus"] not in (None, container["assigned_cpus"]):
            yield container["real_cpus"] or ""


def _busy(pod: PodReport) -> Iterator[str]:
    for container in pod["containers"]:
        neighbours = container["surroundings"]["neighbours"] if container["surroundings"] else None
        yield from (each["cpus"] for each in neighbours or () if each["busy"] or each["kind"] == "container")
