"""MicroK8s, which is read but not changed. Its kubelet is inside `kubelite`, with the node's control plane."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from string import Template

from ..._common.errors import CpuManagerError
from ..._formats.flag_list import flag_edits
from ..._kubelet.flags import FLAG_OF_FIELD, last_value
from ..._kubelet.settings import Settings
from ..._kubelet.version import Version
from ..._node.flavor import NO_VERSION, OWNED_ELSEWHERE, Edit, required_text
from ..._node.snapshot import Probe, Snapshot
from ..systemd.supervised import Supervised

_VARIABLES = {
    "SNAP": "/snap/microk8s/current",
    "SNAP_DATA": "/var/snap/microk8s/current",
    "SNAP_COMMON": "/var/snap/microk8s/common",
}
_ARGUMENTS = f"{_VARIABLES['SNAP_DATA']}/args/kubelet"
_MANIFEST = f"{_VARIABLES['SNAP']}/meta/snap.yaml"
_ROOT_DIRECTORY = f"{_VARIABLES['SNAP_COMMON']}/var/lib/kubelet"


@dataclass(frozen=True)
class MicroK8s(Supervised):
    name = "microk8s"
    rank = 60
    probe = Probe(
        units=(r"snap\.microk8s\.daemon-kubelite",), files=(_ARGUMENTS, _MANIFEST), root_directories=(_ROOT_DIRECTORY,)
    )
    embedded = True
    starting_seconds = 120  # the kubelet waits for the API server

    def flags(self, snapshot: Snapshot) -> Sequence[str]:
        lines = [line.strip() for line in required_text(snapshot, _ARGUMENTS, self.unit).splitlines()]
        # kubelite is no shell: it deletes every quote, and splits at every space.
        words = [word for line in lines if not line.startswith("#") for word in re.sub("[\"']", "", line).split()]
        return [Template(word).safe_substitute(_VARIABLES) for word in words]

    def running_flags(self, snapshot: Snapshot) -> Sequence[str] | None:
        return self.flags(snapshot)

    def flag_files(self, snapshot: Snapshot) -> Sequence[str]:
        return [_ARGUMENTS]

    def origin_of_flag(self, snapshot: Snapshot, flag: str) -> str | None:
        return None if last_value(self.flags(snapshot), flag) is None else _ARGUMENTS

    def version(self, snapshot: Snapshot) -> Version:
        found = re.search(r"^version:\s*['\"]?(v1\.[0-9.]+)", snapshot.text(_MANIFEST) or "", re.MULTILINE)
        if not found:
            raise CpuManagerError(f"{_MANIFEST} names no version.", "Check `snap list microk8s`.", NO_VERSION)
        return Version.parse(found[1])

    def edits(self, snapshot: Snapshot, patch: Settings) -> Iterator[Edit]:
        flags = self.flags(snapshot)
        edits = flag_edits(flags, patch)
        after = edits.kept(flags) + edits.added
        lines = [flag for flag in after if flag not in flags]
        gone = [FLAG_OF_FIELD[name] for name in patch if last_value(after, FLAG_OF_FIELD[name]) is None]
        steps = [f"set {' '.join(lines)} (one flag a line)"] if lines else []
        steps += [f"remove {', '.join(gone)}"] if gone else []
        raise CpuManagerError(
            "We do not change MicroK8s: restarting its kubelet also restarts the node's control plane.",
            f"Drain the node and stop {self.unit}. In {_ARGUMENTS}, {' and '.join(steps) or 'make the change'}."
            " Then run the module cpu_manager_state, and start the unit.",
            OWNED_ELSEWHERE,
        )
