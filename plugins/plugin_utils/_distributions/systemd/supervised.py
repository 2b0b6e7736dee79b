"""What distributions share whose unit starts their own program, which runs the kubelet as a child or inside itself."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import ClassVar

from ..._node.flavor import Choices, Flavor
from ..._node.protocol import Process, Service, Unit
from ..._node.snapshot import NotInSnapshot, Probe, Snapshot
from .unit import UnitFlavor, full_unit_name, unit_of_process


class _Use(IntEnum):
    INSTALLED = 0
    WANTED = 1
    STARTING = 2
    RUNNING = 3


@dataclass(frozen=True)
class Supervised(UnitFlavor):
    embedded: ClassVar[bool] = False  # the kubelet has no process of its own

    @classmethod
    def detect(cls, snapshot: Snapshot, choices: Choices) -> Flavor | None:
        """Packages install units that are never used, so a unit must be in use unless the user names it."""
        names = [name for name in snapshot.units if re.fullmatch(rf"(?:{'|'.join(cls.probe.units)})\.service", name)]
        if choices.unit:
            names = [name for name in names if name == full_unit_name(choices.unit)]
        is_chosen = bool(choices.unit) or choices.flavor == cls.name
        for name in sorted(names, key=lambda name: _use_of(snapshot.units[name]), reverse=True):
            flavor = cls(choices, name)
            if snapshot.units[name]["files"] and (is_chosen or _leads(snapshot, name)) and flavor.has_kubelet(snapshot):
                return flavor
        return None

    def has_kubelet(self, snapshot: Snapshot) -> bool:
        return True

    def process(self, snapshot: Snapshot) -> Process | None:
        if self.embedded:
            return snapshot.units[self.unit]["main"]
        return next((found for found in snapshot.kubelets if unit_of_process(snapshot, found) == self.unit), None)

    def service(self, snapshot: Snapshot) -> Service:
        return {**super().service(snapshot), "embedded": self.embedded}

    def files_of_unit(self, snapshot: Snapshot) -> list[str]:
        """Environment files included."""
        read = snapshot.tracked()
        self.command(read)
        return sorted(read.used)


def require_version_of(snapshot: Snapshot, program: str) -> None:
    if program not in snapshot.raw["versions"]:
        raise NotInSnapshot(Probe(binaries=(program,)))


def option_values(argv: Sequence[str], *names: str) -> list[str]:
    """The values of a Go program's option, given as `--name value` or `--name=value`, with one dash or two."""
    values = []
    words = iter(argv)
    for word in words:
        name, equals, value = word.lstrip("-").partition("=")
        if word.startswith("-") and name in names:
            values.append(value if equals else next(words, ""))
    return values


def has_switch(argv: Sequence[str], *names: str) -> bool:
    return any(word in (f"--{name}", f"--{name}=true") for word in argv for name in names)


def _use_of(unit: Unit) -> _Use:
    state = unit["properties"].get("ActiveState")
    if state == "active" and unit["main"]:
        return _Use.RUNNING
    if state in ("activating", "deactivating", "reloading"):
        return _Use.STARTING
    return _Use.WANTED if state == "failed" or unit["properties"].get("UnitFileState") == "enabled" else _Use.INSTALLED


def _leads(snapshot: Snapshot, name: str) -> bool:
    """Does nothing else on the node have a better claim to its kubelet?"""
    use = _use_of(snapshot.units[name])
    owners = [unit_of_process(snapshot, process) for process in snapshot.kubelets]
    if use == _Use.RUNNING or name in owners:
        return True
    return use > _Use.INSTALLED and not owners and use == max(map(_use_of, snapshot.units.values()))
