"""RKE2 and K3s. Both make the kubelet's arguments from config.yaml, once for each start of their unit."""

from __future__ import annotations

import json
import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..._common.errors import CpuManagerError
from ..._common.findings import Finding
from ..._formats.text import NOT_EDITABLE
from ..._kubelet.checkpoint import CPU_STATE_FILE
from ..._kubelet.effective import KubeletInputs
from ..._kubelet.flags import last_value, parse_flags, settings_from_flags
from ..._kubelet.memory_checkpoint import MEMORY_STATE_FILE
from ..._kubelet.settings import Settings
from ..._kubelet.version import Version
from ..._node.flavor import DEFAULT_ROOT_DIRECTORY, ApiReader, Edit
from ..._node.protocol import Service
from ..._node.snapshot import NotInSnapshot, Probe, Snapshot
from ..._node.start_evidence import compare_with_start
from ..systemd.supervised import Supervised, has_switch, require_version_of
from . import edit as k3s_edit
from .files import DropIn, Installation, Item, swallowed
from .lookalikes import lookalike_keys

_RUNNING_KUBELET = re.compile(r'msg=("Running kubelet --(?:[^"\\]|\\.)*")')
_BUILT_IN_GATES = {"CloudDualStackNodeIPs", "DevicePlugins", "KubeletCredentialProviders"}


def _probe(program: str, *directories_of_program: str) -> Probe:
    return Probe(
        files=(f"/etc/rancher/{program}/config.yaml",),
        directories=(f"/etc/rancher/{program}/config.yaml.d", f"/var/lib/rancher/{program}/agent/etc/kubelet.conf.d"),
        root_directories=(DEFAULT_ROOT_DIRECTORY,),
        binaries=tuple(f"{directory}/{program}" for directory in directories_of_program),
    )


@dataclass(frozen=True)
class _K3sFamily(Supervised):
    """The flavor's name is also that of its program."""

    def installation(self, snapshot: Snapshot) -> Installation:
        return Installation(self.name, self.command(snapshot), snapshot)

    def has_kubelet(self, snapshot: Snapshot) -> bool:
        argv = self.command(snapshot).argv
        if self._program(snapshot) is None or {"server", "agent"}.isdisjoint(argv) or has_switch(argv, "disable-agent"):
            return False
        try:
            return self.installation(snapshot).option("disable-agent") is not True
        except CpuManagerError:
            return True  # reading the node says what is wrong with its configuration

    def version(self, snapshot: Snapshot) -> Version:
        program = self._program(snapshot) or self.name
        require_version_of(snapshot, program)
        return self.version_of(snapshot, [program])

    def flags(self, snapshot: Snapshot) -> Sequence[str]:
        is_managed = self._is_managed(snapshot)
        own = [item.flag for item in self._items(snapshot)]
        if is_managed:  # these two are copied into the managed directory instead of being passed on
            own = [flag for flag in own if not flag.startswith(("--config=", "--config-dir="))]
        built_in = self.installation(snapshot).built_in_flags(is_managed)
        return [*(flag for flag in built_in if last_value(own, flag.partition("=")[0]) is None), *own]

    def inputs(self, snapshot: Snapshot, flags: Sequence[str] | None = None) -> KubeletInputs:
        installation = self.installation(snapshot)
        is_next_start = flags is None
        flags = self.flags(snapshot) if flags is None else flags
        if last_value(flags, "config-dir") != installation.managed_directory:
            return super().inputs(snapshot, flags)
        if is_next_start:
            drop_ins = installation.managed_drop_ins([item.flag for item in self._items(snapshot)])
        else:
            drop_ins = self._drop_ins_of_process(snapshot)
        return KubeletInputs(
            self.version(snapshot), tuple(flags), None, tuple(drop_ins), environment=self.environment(snapshot)
        )

    def running_flags(self, snapshot: Snapshot) -> Sequence[str] | None:
        flags = self._flags_of_process(snapshot)
        if flags is None:
            return None
        # Gates that the program adds by itself are no setting of this node's.
        own = self.flags(snapshot)
        return [flag for flag in flags if flag in own or not _has_only_built_in_gates(flag)]

    def origin_of_flag(self, snapshot: Snapshot, flag: str) -> str | None:
        paths = [item.path for item in self._items(snapshot) if parse_flags([item.flag])[0].name == flag]
        return paths[-1] if paths else None

    def ignored_keys(self, snapshot: Snapshot) -> Sequence[Finding]:
        return list(lookalike_keys(self.installation(snapshot)))

    def edits(self, snapshot: Snapshot, patch: Settings) -> Iterator[Edit]:
        if not self.version(snapshot).at_least(1, 21):
            raise CpuManagerError(
                f"{self.name} {self.version(snapshot)} reads no config.yaml.d: that exists from 1.21.",
                "Upgrade it, or edit its config.yaml with kubelet_args_file.",
                NOT_EDITABLE,
            )
        yield k3s_edit.plan_edit(self.installation(snapshot), self.inputs(snapshot), patch)

    def from_platform(self, snapshot: Snapshot, api: ApiReader) -> tuple[Snapshot, str, str] | None:
        installation = self.installation(snapshot)
        if not k3s_edit.needs_rancher(installation):
            return None
        states = [posixpath.join(self.root_directory(snapshot), name) for name in (CPU_STATE_FILE, MEMORY_STATE_FILE)]
        new_machine = snapshot.with_files(dict.fromkeys([k3s_edit.our_file(installation), *states]))
        return new_machine, "Rancher replaces the machine", k3s_edit.rancher_remedy(installation)

    def _flags_of_process(self, snapshot: Snapshot) -> Sequence[str] | None:
        return super().running_flags(snapshot)

    def _drop_ins_of_process(self, snapshot: Snapshot) -> list[DropIn]:
        """The copies as they lie there. The start writes them, so their age must not count against the process."""
        installation = self.installation(snapshot)
        drop_ins = self.installation(snapshot.tracked()).managed_drop_ins([])
        copies = tuple(f"{installation.managed_directory}/{name}" for name in ("10-cli-config.", "20-cli-config-dir/"))
        snapshot.used.update(
            path for path, __ in drop_ins if path != installation.defaults_file and not path.startswith(copies)
        )
        return drop_ins

    def _items(self, snapshot: Snapshot) -> list[Item]:
        items = self.installation(snapshot).items
        lost = swallowed(items) if self._is_managed(snapshot) else {}
        return [item for index, item in enumerate(items) if index not in lost]

    def _is_managed(self, snapshot: Snapshot) -> bool:
        return self.version(snapshot).at_least(1, 32)

    def _program(self, snapshot: Snapshot) -> str | None:
        words = self.command(snapshot).argv
        return next((word for word in words if posixpath.basename(word).startswith(self.name)), None)


@dataclass(frozen=True)
class Rke2(_K3sFamily):
    """It starts a kubelet that has ended again and again, so its unit says nothing about the kubelet."""

    name = "rke2"
    rank = 30
    probe = _probe("rke2", "/usr/local/bin", "/usr/bin", "/opt/rke2/bin") + Probe(
        units=("rke2-server", "rke2-agent"), logs=("/var/lib/rancher/rke2/agent/logs/kubelet.log",)
    )

    def service(self, snapshot: Snapshot) -> Service:
        return {**super().service(snapshot), "log_file": self._log_file(snapshot)}

    def log(self, snapshot: Snapshot) -> str:
        try:
            path = self._log_file(snapshot)
        except CpuManagerError:
            return super().log(snapshot)  # RKE2 cannot read its configuration either, and says so in the journal
        if path not in snapshot.raw["logs"]:
            raise NotInSnapshot(Probe(logs=(path,)))
        return f"{super().log(snapshot)}\n{snapshot.raw['logs'][path]}"

    def _log_file(self, snapshot: Snapshot) -> str:
        usual = f"{self.installation(snapshot).agent_directory}/logs/kubelet.log"
        return last_value(self.flags(snapshot), "log-file") or usual


@dataclass(frozen=True)
class K3s(_K3sFamily):
    """The kubelet is inside its process, and takes all of it down when it fails."""

    name = "k3s"
    rank = 35
    probe = _probe("k3s", "/usr/local/bin", "/usr/bin", "/opt/bin") + Probe(units=("k3s", "k3s-.+"))
    embedded = True
    starting_seconds = 120  # the kubelet waits for the API server

    def flag_files(self, snapshot: Snapshot) -> Sequence[str]:
        return [*self.files_of_unit(snapshot), *self.installation(snapshot).files]

    def _flags_of_process(self, snapshot: Snapshot) -> Sequence[str] | None:
        """K3s hides its command line, and the log line that has the kubelet's soon scrolls away."""
        process = self.process(snapshot)
        if process is None or not compare_with_start(snapshot, process, self.flag_files(snapshot)).changed:
            return self.flags(snapshot)
        lines = _RUNNING_KUBELET.findall(self.log(snapshot))
        try:
            return re.split(r" (?=--)", json.loads(lines[-1]))[1:] if lines else None
        except ValueError:
            return None


def _has_only_built_in_gates(flag: str) -> bool:
    gates = settings_from_flags([flag]).get("featureGates")
    return bool(gates) and _BUILT_IN_GATES.issuperset(gates or ())
