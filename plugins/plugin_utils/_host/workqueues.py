"""The kernel's unbound workqueues, writeback among them. Work that belongs to one CPU stays there."""

from __future__ import annotations

from collections.abc import Iterator

from .._kubelet.cpuset import format_cpuset
from .._node.reading import Reading
from .._node.snapshot import Snapshot
from ._boot_job import BootJob
from ._confinement import Confinement, mask_of, probe_of

_UNBOUND = "/sys/devices/virtual/workqueue/cpumask"
_MASKS = (_UNBOUND, "/sys/bus/workqueue/devices/writeback/cpumask")
_JOB = BootJob("workqueues")


class Workqueues(Confinement):
    name, part, lever = "isolate.workqueues", "workqueues", "/sys/devices/virtual/workqueue"
    probe = probe_of(*_JOB.files)

    def texts(self, node: Reading, cpus: frozenset[int]) -> dict[str, str]:
        return _JOB.texts(node, " ".join(_MASKS), "".join(f"echo {mask_of(cpus)} >{path}\n" for path in _MASKS))

    def obstacle(self, node: Reading) -> str | None:
        seen = node.snapshot.isolation
        return None if _UNBOUND in seen["masks"].keys() - seen["read_only"] else f"{_UNBOUND} cannot be written"

    def strays(self, snapshot: Snapshot, others: frozenset[int]) -> Iterator[str]:
        for path in _MASKS:
            if allowed := others.intersection(snapshot.isolation["masks"].get(path, ())):
                yield f"{path} allows CPUs {format_cpuset(allowed)}"


SETTING = Workqueues()
