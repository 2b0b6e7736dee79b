"""k0s, which is read but not changed. Each start writes the kubelet's file anew from a worker profile."""

from __future__ import annotations

import json
import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..._common.errors import CpuManagerError
from ..._kubelet.effective import KubeletInputs, resolve
from ..._kubelet.flags import last_value
from ..._kubelet.settings import Settings, merge_settings
from ..._kubelet.version import Version
from ..._node.flavor import OWNED_ELSEWHERE, ApiReader, Edit
from ..._node.snapshot import Probe, Snapshot
from ..systemd.supervised import Supervised, has_switch, option_values, require_version_of

_DATA_DIRECTORY = "/var/lib/k0s"
_GENERATED = "/run/k0s/kubelet/config.yaml"
_CONFIG_MAPS = "/api/v1/namespaces/kube-system/configmaps"
_KUBELET_LINE = re.compile(r'msg=("(?:[^"\\]|\\.)*") component=kubelet\b')


@dataclass(frozen=True)
class K0s(Supervised):
    name = "k0s"
    rank = 65
    probe = Probe(
        units=("k0sworker", "k0scontroller"),
        files=(_GENERATED,),
        root_directories=(f"{_DATA_DIRECTORY}/kubelet",),
        binaries=(f"{_DATA_DIRECTORY}/bin/kubelet",),
    )

    def has_kubelet(self, snapshot: Snapshot) -> bool:
        argv = self.command(snapshot).argv
        return "worker" in argv or has_switch(argv, "enable-worker", "single")

    def flags(self, snapshot: Snapshot) -> Sequence[str]:
        root = self._option(snapshot, "kubelet-root-dir") or f"{self._data_directory(snapshot)}/kubelet"
        extra = (self._option(snapshot, "kubelet-extra-args") or "").split()
        # k0s keeps the arguments in a map, so only the last of each name is passed on.
        flags = [f"--root-dir={root}", f"--config={self._generated_file(snapshot)}", *extra]
        return list({flag.partition("=")[0]: flag for flag in flags}.values())

    def inputs(self, snapshot: Snapshot, flags: Sequence[str] | None = None) -> KubeletInputs:
        # Only the unit counts as an input that may change: the generated file changes with every start.
        self.command(snapshot)
        return super().inputs(snapshot.tracked(), flags)

    def origin_of_flag(self, snapshot: Snapshot, flag: str) -> str | None:
        return super().origin_of_flag(snapshot, "kubelet-extra-args")

    def version(self, snapshot: Snapshot) -> Version:
        program = f"{self._data_directory(snapshot)}/bin/kubelet"
        require_version_of(snapshot, program)
        return self.version_of(snapshot, [program])

    def log(self, snapshot: Snapshot) -> str:
        """k0s quotes each line of the kubelet in one of its own."""
        return "\n".join(_unquoted(line) for line in _KUBELET_LINE.findall(super().log(snapshot)))

    def after_reboot(self, snapshot: Snapshot) -> Snapshot | None:
        return None  # the profile in the cluster decides; see `from_platform`

    def from_platform(self, snapshot: Snapshot, api: ApiReader) -> tuple[Snapshot, str, str] | None:
        profile = self._option(snapshot, "profile") or "default"
        name = f"worker-config-{profile}-1.{self.version(snapshot).minor}"
        text = (api.find(f"{_CONFIG_MAPS}/{name}") or {}).get("data", {}).get("kubeletConfiguration")
        if not text:
            return None
        remedy = f"Before k0s restarts on this node, take the edit of the worker profile {profile} back, or drain it."
        return snapshot.with_files({self._generated_file(snapshot): text}), "the next start of k0s", remedy

    def edits(self, snapshot: Snapshot, patch: Settings) -> Iterator[Edit]:
        values = merge_settings(resolve(self.inputs(snapshot)).settings, patch)
        raise CpuManagerError(
            "We do not change k0s: it writes the kubelet's configuration anew at each start, from a worker profile.",
            f"Add a new profile to spec.workerProfiles in k0s.yaml whose `values` hold {json.dumps(values)}; editing"
            f" one in use stops its nodes at their next restart. Then, node by node: drain, stop {self.unit}, name the"
            f" profile with --profile, move {self.root_directory(snapshot)}/cpu_manager_state away, and start.",
            OWNED_ELSEWHERE,
        )

    def _generated_file(self, snapshot: Snapshot) -> str:
        running = last_value(self.running_flags(snapshot) or (), "config")
        if running or snapshot.tracked().text(_GENERATED) is not None:
            return running or _GENERATED
        older = f"{self._data_directory(snapshot)}/kubelet-config.yaml"
        return _GENERATED if snapshot.tracked().text(older) is None else older

    def _data_directory(self, snapshot: Snapshot) -> str:
        return posixpath.normpath(self._option(snapshot, "data-dir") or _DATA_DIRECTORY)

    def _option(self, snapshot: Snapshot, name: str) -> str | None:
        values = option_values(self.command(snapshot).argv, name)
        return values[-1] if values else None


def _unquoted(quoted: str) -> str:
    try:
        return json.loads(quoted)
    except ValueError:  # Go has escapes that JSON lacks
        return quoted[1:-1]
