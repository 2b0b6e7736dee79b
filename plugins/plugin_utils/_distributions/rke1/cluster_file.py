"""RKE's cluster.yml on the controller."""

from __future__ import annotations

import os
from dataclasses import dataclass

from ....module_utils._node.errors import NodeError
from ....module_utils._node.files import decode, encode, read_bytes, write_atomically
from ..._common.errors import CpuManagerError
from ..._common.findings import Code
from ..._formats.documents import load_map
from . import fleet, rke_cluster, windows
from .arguments import ours, with_flags

CLUSTER_FILE_UNUSABLE = Code("cluster_file_unusable", "error", "RKE's cluster.yml cannot be read or written.")


@dataclass(frozen=True)
class Goal:
    """All nodes and cluster.yml are to have exactly `flags` for `names`."""

    names: frozenset[str]
    flags: list[str]
    others: list[str]  # Nodes outside the target


@dataclass(frozen=True)
class ClusterFile:
    """On the controller. Its text holds secrets."""

    path: str

    def read(self) -> str:
        if self.path.endswith(".rkestate"):
            raise self._unusable(f"{self.path} is RKE's state file, which we never open.")
        try:
            content = read_bytes(os.path.expanduser(self.path))
        except NodeError as error:
            raise self._unusable(error.message) from None
        if content is None:
            raise self._unusable(f"{self.path} does not exist on the controller.")
        return decode(content)

    def flags(self, hosts: fleet.KnownAs) -> list[str]:
        text = self.read()
        flags = rke_cluster.kubelet_flags(text, self.path)
        document = load_map(text, self.path)
        if not {"nodes", "services", rke_cluster.RANCHER_KEY} & set(document):
            raise self._unusable(f"{self.path} has neither `nodes` nor `services`, so it is not RKE's cluster.yml.")
        remedy = "Give this cluster's file in cpu_manager_rke_cluster_file."
        fleet.require_same_cluster(document.get("nodes"), "hostname_override", hosts, self.path, remedy)
        return ours(flags)

    def edited(self, goal: Goal) -> str | None:
        """None if it is as it should be."""
        text = self.read()
        sections = with_flags(*rke_cluster.read_extra_args(text, self.path), goal.names, goal.flags)
        new = rke_cluster.with_extra_args(text, self.path, *sections)
        return None if new == text else new

    def require_windows_apart(self, goal: Goal, workers: str) -> None:
        text = self.read()
        sections = rke_cluster.read_extra_args(text, self.path), rke_cluster.read_windows_args(text, self.path)
        windows.require_own_arguments(*sections, goal.names, goal.flags, self.path, workers)

    def require_writable(self) -> None:
        real = os.path.realpath(os.path.expanduser(self.path))
        if not (os.access(real, os.W_OK) and os.access(os.path.dirname(real), os.W_OK)):
            raise self._unusable(f"{self.path} or its directory is read-only.")

    def write(self, text: str) -> None:
        try:
            write_atomically(os.path.expanduser(self.path), encode(text))
        except NodeError as error:
            raise self._unusable(error.message) from None

    def _unusable(self, message: str) -> CpuManagerError:
        remedy = "Give the path of a writable cluster.yml on the controller in cpu_manager_rke_cluster_file."
        return CpuManagerError(message, remedy, CLUSTER_FILE_UNUSABLE)
