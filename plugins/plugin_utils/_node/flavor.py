"""What a distribution must answer: is it you, what will your kubelet start with, where does a change go?"""

from __future__ import annotations

import posixpath
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol

from .._common.errors import CpuManagerError
from .._common.findings import Code, Finding
from .._formats.documents import load_map
from .._kubelet.effective import KubeletInputs, drop_in_order
from .._kubelet.flags import last_value
from .._kubelet.settings import Settings
from .._kubelet.version import Version
from .protocol import ContainerSwitch, Overrides, Process, Service, Switch
from .snapshot import Probe, Snapshot

MISSING_FILE = Code("config_file_missing", "error", "The kubelet's arguments name a file or directory that is missing.")
NO_VERSION = Code("kubelet_version_unknown", "error", "The kubelet's version cannot be read on the node.")
OWNED_ELSEWHERE = Code("managed_elsewhere", "error", "The platform owns this setting; it must be changed there.")
OVERRIDDEN = Code("setting_overridden", "error", "Something else would still decide a setting after our edit.")
UPDATE_OWNER = Code("update_platform_source", "warning", "The platform will undo the change unless it is told too.")
PLATFORM_DRIFT = Code("platform_drift", "warning", "The node's settings differ from the platform's own source.")

DEFAULT_ROOT_DIRECTORY = "/var/lib/kubelet"


class ApiReader(Protocol):
    def find(self, path: str) -> dict[str, Any] | None:
        """The object at this path of the cluster's API; None if there is none."""


@dataclass(frozen=True)
class Choices:
    """What the user says about a node instead of leaving it to detection."""

    flavor: str = "auto"
    unit: str | None = None
    edit_main_file: bool = False


@dataclass(frozen=True)
class Edit:
    """One way to make a change. `texts` are whole files, None to remove one; the planner finds a safe order.

    `switches` are changes that are not files, and `overrides` the parts of a snapshot that they alter.
    """

    texts: Mapping[str, str | None] = field(default_factory=dict, repr=False)
    switches: tuple[Switch, ...] = field(default=(), repr=False)
    overrides: Overrides = field(default_factory=Overrides, repr=False)
    findings: tuple[Finding, ...] = ()

    def __add__(self, later: Edit) -> Edit:
        return Edit(
            {**self.texts, **later.texts},
            self.switches + later.switches,
            {**self.overrides, **later.overrides},
            tuple(dict.fromkeys(self.findings + later.findings)),
        )

    def applied_to(self, snapshot: Snapshot) -> Snapshot:
        return snapshot.with_files(self.texts).assuming(self.overrides)


@dataclass(frozen=True)
class Flavor(ABC):
    """Every method takes the snapshot, because the planner also asks about snapshots that do not exist yet."""

    name: ClassVar[str] = ""
    rank: ClassVar[int] = 100  # detection tries low ranks first
    probe: ClassVar[Probe] = Probe()
    distribution: ClassVar[str] = "kubernetes"
    default_root_directory: ClassVar[str] = DEFAULT_ROOT_DIRECTORY
    starting_seconds: ClassVar[int] = 10  # how long a process may live before its kubelet refuses to start
    allowed_exits: ClassVar[int] = 0  # how often the platform itself may end a kubelet that was just started
    # The module of `_run/platforms` that takes part in a rollout, if the setting has an owner outside the node.
    platform: ClassVar[str | None] = None

    choices: Choices

    @classmethod
    @abstractmethod
    def detect(cls, snapshot: Snapshot, choices: Choices) -> Flavor | None:
        """None if the node is not laid out so."""

    @abstractmethod
    def flags(self, snapshot: Snapshot) -> Sequence[str]:
        """The kubelet's arguments at its next start."""

    @abstractmethod
    def version(self, snapshot: Snapshot) -> Version:
        """Of the kubelet that would start next."""

    @abstractmethod
    def edits(self, snapshot: Snapshot, patch: Settings) -> Iterator[Edit]:
        """Ways to apply the patch, best first. Raises where the node is not the place to change it."""

    @abstractmethod
    def service(self, snapshot: Snapshot) -> Service:
        """How the node's transaction stops and starts the kubelet."""

    @abstractmethod
    def log(self, snapshot: Snapshot) -> str:
        """The end of the kubelet's log; may be empty while it is healthy."""

    def environment(self, snapshot: Snapshot) -> Mapping[str, str]:
        return {}

    def process(self, snapshot: Snapshot) -> Process | None:
        return snapshot.kubelets[0] if snapshot.kubelets else None

    def running_flags(self, snapshot: Snapshot) -> Sequence[str] | None:
        """None if they cannot be known."""
        process = self.process(snapshot)
        return process["argv"][1:] if process else None

    def flag_files(self, snapshot: Snapshot) -> Sequence[str]:
        """If the process hides the kubelet's arguments, the files from which `running_flags` works them out."""
        return ()

    def unread_files(self, snapshot: Snapshot) -> Sequence[str]:
        """Files of ours that lie on the node, and that its next start would not read."""
        return ()

    def ignored_keys(self, snapshot: Snapshot) -> Sequence[Finding]:
        """About keys in the distribution's own files that only look like settings of the kubelet."""
        return ()

    def starts_at_boot(self, snapshot: Snapshot) -> bool | None:
        """Does anything start the kubelet after a boot? None if that cannot be told."""
        return True

    def origin_of_flag(self, snapshot: Snapshot, flag: str) -> str | None:
        """The file that gives this flag its value."""
        return None

    def require_local_change(self, snapshot: Snapshot) -> None:
        """Raises if an edit made on this node alone, outside a rollout, would soon be undone."""
        return

    def needs_reload(self, snapshot: Snapshot, written: Sequence[str]) -> bool:
        """Must systemd read its units again before the start?"""
        return False

    def undone(self, snapshot: Snapshot, switch: ContainerSwitch) -> Overrides:
        """The parts of the snapshot as they are once this switch of ours is back at `before`."""
        raise CpuManagerError(
            f"Our last change here was to a kubelet container, and the node is now laid out as {self.name}.",
            "Use `rollout` with the earlier settings instead.",
        )

    def removes_at_start(self, snapshot: Snapshot, path: str) -> bool:
        """Does the platform delete this state file before every start of the kubelet?"""
        return False

    def after_reboot(self, snapshot: Snapshot) -> Snapshot | None:
        """The node once the platform has done what it does at boot; None if that cannot be told."""
        return snapshot

    def from_platform(self, snapshot: Snapshot, api: ApiReader) -> tuple[Snapshot, str, str] | None:
        """The node once the platform has written its own source over it, with what does that and a remedy."""
        return None

    def root_directory(self, snapshot: Snapshot) -> str:
        return posixpath.normpath(last_value(self.flags(snapshot), "root-dir") or self.default_root_directory)

    def inputs(self, snapshot: Snapshot, flags: Sequence[str] | None = None) -> KubeletInputs:
        """All that the kubelet reads when it starts with these flags, by default those of its next start."""
        flags = tuple(self.flags(snapshot) if flags is None else flags)
        config_path = last_value(flags, "config") or ""
        config = None
        if config_path:
            config = load_map(required_text(snapshot, config_path, "--config"), config_path)
        return KubeletInputs(
            version=self.version(snapshot),
            flags=flags,
            config=config,
            drop_ins=tuple(
                (path, load_map(text, path) if (text := snapshot.text(path)) else None)
                for path in drop_in_paths(snapshot, flags)
            ),
            config_path=config_path,
            environment=self.environment(snapshot),
            distribution=self.distribution,
        )


def required_text(snapshot: Snapshot, path: str, named_by: str) -> str:
    text = snapshot.text(path)
    if text is None:
        raise _missing(path, named_by)
    return text


def drop_in_paths(snapshot: Snapshot, flags: Sequence[str]) -> list[str]:
    directory = last_value(flags, "config-dir")
    if not directory:
        return []
    paths = snapshot.directory(directory)
    if paths is None:
        raise _missing(directory, "--config-dir")
    return list(drop_in_order(path for path in paths if path.endswith(".conf")))


def _missing(path: str, named_by: str) -> CpuManagerError:
    return CpuManagerError(
        f"{path} does not exist, and the kubelet cannot start without it ({named_by}).",
        "Restore it, or join the node to its cluster first.",
        MISSING_FILE,
    )
