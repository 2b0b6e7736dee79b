"""What a setting of the machine must answer. Each lies in one file of `_host`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from .._common.findings import Finding
from .flavor import Edit
from .protocol import KernelValueSwitch, Overrides
from .snapshot import Probe, Snapshot

if TYPE_CHECKING:
    from .reading import Reading


@dataclass(frozen=True)
class HostSetting(ABC):
    """Its files and kernel values change in the kubelet's transaction, and go back with it."""

    name: ClassVar[str]  # its key in `Wanted.host` and in the diff
    variable: ClassVar[str]  # without the prefix; settings may share one, and each then parses its own part
    doc: ClassVar[str]  # of the variable
    added: ClassVar[str | None] = None  # the release that brought the variable, if it is not the first
    probe: ClassVar[Probe] = Probe()
    # A setting that decides which CPUs exist is planned before the kubelet's, and any other after them.
    changes_cpus: ClassVar[bool] = False
    isolates: ClassVar[bool] = False  # it is proven by the check `isolation`, and the kubelet starts without it

    @abstractmethod
    def parse(self, typed: Any) -> Any:
        """From what a user gave for the variable to plain JSON data. Raises on a bad value."""

    @abstractmethod
    def edit(self, node: Reading, wanted: Any) -> Edit:
        """`node` has every edit that is planned before this one, so it tells which CPUs will be reserved.

        `wanted` is None if the variable is not given: a setting that is in place may still have to follow those CPUs.
        """

    @abstractmethod
    def after_reboot(self, snapshot: Snapshot) -> Snapshot:
        """The node with this setting as its next boot will leave it."""

    @abstractmethod
    def describe(self, snapshot: Snapshot) -> Any:
        """Its value, as the diff shows it."""

    def switched(self, snapshot: Snapshot, path: str, value: str) -> Overrides:
        """What differs once one of its kernel values is written, on the way there or back."""
        return {"kernel_values": {**snapshot.raw["kernel_values"], path: value}}

    def departures(self, snapshot: Snapshot) -> list[str]:
        """How the running machine differs from what our files on it say."""
        return []

    def findings(self, node: Reading) -> list[Finding]:
        """For `audit` and `explain`."""
        return []

    def leftovers(self, snapshot: Snapshot) -> list[Finding]:
        """About what is beyond its reach, once it is in place."""
        return []

    def keeps_cpus_offline(self, snapshot: Snapshot) -> bool:
        return False

    def switch(self, snapshot: Snapshot, path: str, value: str) -> Edit:
        """The edit that writes a kernel value; empty if it is so already."""
        now = snapshot.kernel_value(path)
        if now == value:
            return Edit()
        switch = KernelValueSwitch(kind="kernel_value", setting=self.name, path=path, before=now, after=value)
        return Edit(switches=(switch,), overrides=self.switched(snapshot, path, value))
