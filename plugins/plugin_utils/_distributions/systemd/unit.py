"""What all flavors share whose kubelet is started by a systemd unit."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from ..._common.errors import CpuManagerError
from ..._formats.service_command import Command, ServiceFiles, environment_file_paths, read_command
from ..._kubelet.flags import parse_flags
from ..._kubelet.version import Version
from ..._node.flavor import NO_VERSION, Flavor
from ..._node.protocol import Process, Service
from ..._node.snapshot import Snapshot
from .removals import removes

_Pairs = tuple[tuple[str, str], ...]


def unit_texts(snapshot: Snapshot, unit: str) -> _Pairs:
    return tuple((path, snapshot.text(path) or "") for path in snapshot.unit_files(unit))


def service_files(snapshot: Snapshot, unit: str) -> ServiceFiles:
    units = unit_texts(snapshot, unit)
    specifiers = _specifiers(snapshot, unit)
    paths = [path for pattern in _environment_files(units, specifiers) for path in snapshot.matching(pattern)]
    return ServiceFiles(units, {path: snapshot.text(path) for path in paths}, dict(specifiers))


def _specifiers(snapshot: Snapshot, unit: str) -> _Pairs:
    return tuple(snapshot.units[unit].get("specifiers", {}).items()) if unit in snapshot.units else ()


@lru_cache(maxsize=32)
def _environment_files(units: _Pairs, specifiers: _Pairs) -> tuple[str, ...]:
    return tuple(environment_file_paths(units, dict(specifiers)))


@lru_cache(maxsize=32)
def _command(units: _Pairs, env_files: tuple[tuple[str, str | None], ...], specifiers: _Pairs) -> Command:
    return read_command(ServiceFiles(units, dict(env_files), dict(specifiers)))


def full_unit_name(unit: str) -> str:
    return unit if unit.endswith(".service") else f"{unit}.service"


def unit_of_process(snapshot: Snapshot, process: Process) -> str | None:
    for name, unit in snapshot.units.items():
        if unit["main"] and unit["main"]["identity"][0] in process["ancestors"]:
            return name
    return None


@dataclass(frozen=True)
class UnitFlavor(Flavor):
    unit: str

    def command(self, snapshot: Snapshot) -> Command:
        files = service_files(snapshot, self.unit)
        return _command(tuple(files.units), tuple(files.env_files.items()), tuple(files.specifiers.items()))

    def environment(self, snapshot: Snapshot) -> Mapping[str, str]:
        return self.command(snapshot).environment

    def origin_of_flag(self, snapshot: Snapshot, flag: str) -> str | None:
        command = self.command(snapshot)
        indexes = [found.index for found in parse_flags(command.argv) if found.name == flag]
        return command.origins[indexes[-1]].path if indexes else None

    def service(self, snapshot: Snapshot) -> Service:
        return {"kind": "systemd", "unit": self.unit}

    def log(self, snapshot: Snapshot) -> str:
        return snapshot.units[self.unit]["log"]

    def removes_at_start(self, snapshot: Snapshot, path: str) -> bool:
        return removes(unit_texts(snapshot, self.unit), "ExecStartPre", path, _specifiers(snapshot, self.unit))

    def starts_at_boot(self, snapshot: Snapshot) -> bool | None:
        properties = snapshot.units[self.unit]["properties"]
        state = properties.get("UnitFileState")
        if state not in ("disabled", "static", "linked", "enabled-runtime", "linked-runtime"):
            return True
        if not any(properties.get(name) for name in ("WantedBy", "RequiredBy", "BoundBy")):
            return False
        # Another unit pulls it in. That is how a static unit is meant to start; of any other it proves little.
        return True if state == "static" else None

    def needs_reload(self, snapshot: Snapshot, written: Sequence[str]) -> bool:
        # Only when it must: a reload can take GPUs away from containers that are running.
        unit = snapshot.units[self.unit]
        return unit["properties"].get("NeedDaemonReload") == "yes" or any(path in unit["files"] for path in written)

    def version_of(self, snapshot: Snapshot, programs: Sequence[str]) -> Version:
        """From the first of these programs that told the node its version, or else from the running process."""
        process = self.process(snapshot)
        running = [f"/proc/{process['identity'][0]}/exe"] if process else []
        for program in [*programs, *running]:
            for word in snapshot.raw["versions"].get(program, "").split():
                if word.startswith("v1."):
                    return Version.parse(word)
        raise CpuManagerError(
            f"The kubelet of {self.unit} does not tell its version.",
            "Check that the program that the unit starts exists and answers --version.",
            NO_VERSION,
        )
