"""A node as one visit found it, or as it would be after some writes."""

from __future__ import annotations

import glob
import posixpath
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import lru_cache
from pathlib import PurePosixPath

from .._common.errors import CpuManagerError
from .._common.findings import Code
from .._kubelet.topology import Topology
from .._kubelet.verdict import Machine
from .protocol import Directory, File, Isolation, Journal, Overrides, Process, RawSnapshot, SnapshotRequest, Unit

UNREADABLE = Code("file_unreadable", "error", "A file that the kubelet reads cannot be read.")


@dataclass(frozen=True)
class Probe:
    """What a snapshot looks at. The node also follows what units, `files` and kubelet processes mention."""

    units: tuple[str, ...] = ()  # regular expressions, without `.service`
    files: tuple[str, ...] = ()
    directories: tuple[str, ...] = ()  # listed recursively; .conf, .yaml and .yml files are read
    root_directories: tuple[str, ...] = ()  # the state files in each are read
    markers: tuple[str, ...] = ()  # only whether they exist
    binaries: tuple[str, ...] = ()  # run with --version
    logs: tuple[str, ...] = ()  # only their end is read
    kernel_values: tuple[str, ...] = ()  # files of /sys and /proc
    isolation_if: tuple[str, ...] = ()  # the host's threads and interrupts are counted if one of these exists

    def __add__(self, other: Probe) -> Probe:
        names = [part.name for part in fields(self)]
        return Probe(*(tuple(dict.fromkeys(getattr(self, name) + getattr(other, name))) for name in names))

    def request(self, wait_for_transaction: float) -> SnapshotRequest:
        return {
            "units": self.units,
            "files": self.files,
            "directories": self.directories,
            "root_directories": self.root_directories,
            "markers": self.markers,
            "binaries": self.binaries,
            "logs": self.logs,
            "kernel_values": self.kernel_values,
            "isolation_if": self.isolation_if,
            "wait_for_transaction": wait_for_transaction,
        }


WITH_ISOLATION = Probe(isolation_if=("/",))


class NotInSnapshot(Exception):
    """The node did not foresee that we need this, so it must be asked again."""

    def __init__(self, probe: Probe) -> None:
        super().__init__(probe)
        self.probe = probe


@dataclass(frozen=True)
class Snapshot:
    """`raw` is the node's answer and holds secrets. `used` collects the paths of the files that were looked at."""

    raw: RawSnapshot = field(repr=False)
    used: set[str] = field(default_factory=set, compare=False)

    def text(self, path: str) -> str | None:
        """None if the file does not exist."""
        self.used.add(path)
        return self._file(path)["text"]

    def sha256(self, path: str) -> str | None:
        return self._file(path).get("sha256")

    def modified(self, path: str) -> float:
        return self._file(path).get("modified") or 0

    def directory(self, path: str) -> list[str] | None:
        """Every file below it; None if it does not exist."""
        if path not in self.raw["directories"]:
            raise NotInSnapshot(Probe(directories=(path,)))
        listing = self.raw["directories"][path]
        return None if listing is None else list(listing["files"])

    def is_missing_from_listing(self, path: str) -> bool:
        return any(
            _is_below(path, directory) and path not in (listing["files"] if listing else ())
            for directory, listing in self.raw["directories"].items()
        )

    def matching(self, pattern: str) -> list[str]:
        """The files that a wildcard in a unit stands for, or the path itself."""
        if not glob.has_magic(pattern):
            return [pattern]
        return sorted(path for path in self.raw["files"] if PurePosixPath(path).match(pattern))

    def kernel_value(self, path: str) -> str:
        """Empty if the kernel has no such file."""
        if path not in self.raw["kernel_values"]:
            raise NotInSnapshot(Probe(kernel_values=(path,)))
        return self.raw["kernel_values"][path]

    def unit_files(self, name: str) -> list[str]:
        """The unit's file and its drop-ins; empty if there is no such unit."""
        return self.units[name]["files"] if name in self.units else []

    def has_marker(self, path: str) -> bool:
        return path in self.raw["markers"]

    @property
    def units(self) -> Mapping[str, Unit]:
        """By full name."""
        return self.raw["units"]

    @property
    def kubelets(self) -> list[Process]:
        return self.raw["kubelets"]

    @property
    def journal(self) -> Journal:
        return self.raw["journal"]

    @property
    def isolation(self) -> Isolation:
        if "isolation" not in self.raw:
            raise NotInSnapshot(WITH_ISOLATION)
        return self.raw["isolation"]

    @property
    def machine(self) -> Machine:
        hardware = self.raw["hardware"]
        memory = {numa["id"]: numa["memory_bytes"] for numa in hardware["numa"] if numa["memory_bytes"] is not None}
        caches = {cpu: cache for cpu, cache in hardware["uncore_caches"] if cpu is not None and cache is not None}
        return Machine(
            topology=_topology(tuple(map(tuple, hardware["cpus"]))),
            numa_memory=memory or None,
            hugepages={numa["id"]: _hugepages(numa["pages"]) for numa in hardware["numa"] if numa["id"] in memory},
            memory_bytes=hardware["memory_bytes"],
            uncore_caches=caches if len(caches) == len(hardware["uncore_caches"]) else None,
        )

    def tracked(self) -> Snapshot:
        return replace(self, used=set())

    def assuming(self, overrides: Overrides) -> Snapshot:
        return Snapshot({**self.raw, **overrides})

    def with_files(self, texts: Mapping[str, str | None]) -> Snapshot:
        """As if these files were written, or removed for None."""
        files = {**self.raw["files"], **{path: File(text=text) for path, text in texts.items()}}
        directories = {path: _listing(path, listing, texts) for path, listing in self.raw["directories"].items()}
        return self.assuming({"files": files, "directories": directories})

    def _file(self, path: str) -> File:
        found = self.raw["files"].get(path)
        if found is None:
            if self.is_missing_from_listing(path):
                return {"text": None}
            raise NotInSnapshot(Probe(files=(path,)))
        if "error" in found:
            raise CpuManagerError(found["error"], found["remedy"], UNREADABLE)
        return found


_topology = lru_cache(maxsize=64)(Topology.from_rows)  # a fleet has few kinds of machine


def _is_below(path: str, directory: str) -> bool:
    return path.startswith(posixpath.join(directory, ""))


def _listing(directory: str, listing: Directory | None, texts: Mapping[str, str | None]) -> Directory | None:
    inside = {path: text for path, text in texts.items() if _is_below(path, directory)}
    if listing is None and all(text is None for text in inside.values()):
        return None
    present = {*(listing["files"] if listing else ()), *inside}
    return {"files": sorted(path for path in present if inside.get(path, "") is not None)}


def _hugepages(pages: Iterable[list[int]]) -> dict[str, int]:
    return {f"hugepages-{_page_size(kibibytes)}": kibibytes * 1024 * count for kibibytes, count in pages}


def _page_size(kibibytes: int) -> str:
    for unit, size in (("Gi", 1024**2), ("Mi", 1024)):
        if kibibytes % size == 0:
            return f"{kibibytes // size}{unit}"
    return f"{kibibytes}Ki"
