"""How RKE2 and K3s get from their unit and config.yaml to the kubelet's arguments and drop-ins."""

from __future__ import annotations

import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from ..._common.errors import CpuManagerError
from ..._formats.documents import load_map, load_pairs
from ..._formats.service_command import Command
from ..._formats.text import NOT_EDITABLE
from ..._kubelet.documents import HEADER
from ..._kubelet.effective import drop_in_order
from ..._kubelet.flags import last_value
from ..._node.flavor import drop_in_paths, required_text
from ..._node.snapshot import NotInSnapshot, Probe, Snapshot
from ..systemd.supervised import option_values
from . import k3s_config

DropIn = tuple[str, Mapping[str, Any] | None]

_EVICTION = {"imagefs.available": "5%", "nodefs.available": "5%"}
# The generated file spells out this default, which nobody has chosen.
_SPELT_DEFAULT = ("cpuManagerReconcilePeriod", "10s")


class Item(NamedTuple):
    """One `kubelet-arg` as written, and the file that holds it."""

    text: str
    path: str

    @property
    def flag(self) -> str:
        """`name+=value` and `name-=value` add to a built-in flag."""
        name, __, value = k3s_config.as_argument(self.text).partition("=")
        return f"{name.rstrip('+-')}={value}"


@dataclass(frozen=True)
class Installation:
    """`program` is "rke2" or "k3s"."""

    program: str
    command: Command
    snapshot: Snapshot = field(repr=False)

    @property
    def main_file(self) -> str:
        given = [self._variable("CONFIG_FILE"), *option_values(self.command.argv, "config", "c")]
        path = next(filter(None, given), f"/etc/rancher/{self.program}/config.yaml")
        if not path.startswith("/"):
            # Not shown: a URL may hold a password.
            raise CpuManagerError(
                f"{self.program} takes its configuration from a URL or a relative path, which we cannot read.",
                f"Give --config or {self.program.upper()}_CONFIG_FILE the absolute path of a file on the node.",
                NOT_EDITABLE,
            )
        return path

    @property
    def drop_in_directory(self) -> str:
        return f"{self.main_file}.d"

    @cached_property
    def files(self) -> dict[str, str]:
        """The text of each configuration file, in reading order."""
        if self.drop_in_directory not in self.snapshot.raw["directories"]:  # one more visit brings both
            raise NotInSnapshot(Probe(files=(self.main_file,), directories=(self.drop_in_directory,)))
        drop_ins = [
            path
            for path in self.snapshot.directory(self.drop_in_directory) or ()
            if posixpath.dirname(path) == self.drop_in_directory and path.lower().endswith((".yaml", ".yml"))
        ]
        texts = {path: self.snapshot.text(path) for path in [self.main_file, *sorted(drop_ins)]}
        return {path: text for path, text in texts.items() if text is not None}

    def option(self, name: str, *aliases: str) -> Any:
        """The command line beats the files, and they beat the environment."""
        in_files = [value for path, text in self.files.items() for key, value in load_pairs(text, path) if key == name]
        values = [*in_files, *option_values(self.command.argv, name, *aliases)]
        return values[-1] if values else self._variable(name.upper().replace("-", "_"))

    @cached_property
    def items(self) -> list[Item]:
        """The files' list is put before the command line's, which so adds to it."""
        items = [Item(*found) for found in k3s_config.all_items(list(self.files.items()))]
        argv = self.command.argv
        for index, word in enumerate(argv):
            if word.lstrip("-").partition("=")[0] == "kubelet-arg":
                text = option_values(argv[index : index + 2], "kubelet-arg")[:1]
                items += [Item(value, self.command.origins[index].path) for value in text if value]
        return items

    @cached_property
    def agent_directory(self) -> str:
        data = str(self.option("data-dir", "d") or f"/var/lib/rancher/{self.program}")
        return posixpath.normpath(posixpath.join("/", data, "agent"))

    @property
    def managed_directory(self) -> str:
        """The kubelet's --config-dir from 1.32."""
        return f"{self.agent_directory}/etc/kubelet.conf.d"

    @property
    def defaults_file(self) -> str:
        return f"{self.managed_directory}/00-{self.program}-defaults.conf"

    def built_in_flags(self, is_managed: bool) -> list[str]:
        """Those that bear on the CPU and memory managers, or on finding the Node and its static pods."""
        name = self.option("node-name")
        flags = [f"--hostname-override={name}"] if name else []
        if is_managed:
            return [*flags, f"--config-dir={self.managed_directory}"]
        eviction = ",".join(f"{signal}<{amount}" for signal, amount in _EVICTION.items())
        return [*flags, f"--eviction-hard={eviction}", f"--pod-manifest-path={self.agent_directory}/pod-manifests"]

    def managed_drop_ins(self, own_flags: Sequence[str]) -> list[DropIn]:
        """The managed directory once a start has copied into it what `config` and `config-dir` of these flags name.

        A copy goes by the name of its source, which is the file to edit.
        """
        directory = self.managed_directory
        sources = {path: path for path in self.snapshot.directory(directory) or () if path != self.defaults_file}
        config, config_dir = last_value(own_flags, "config"), last_value(own_flags, "config-dir")
        if config and not config.startswith(directory):
            required_text(self.snapshot, config, "kubelet-arg config")
            sources[f"{directory}/10-cli-config.conf"] = config
        if config_dir and not config_dir.startswith(directory):
            for path in drop_in_paths(self.snapshot, own_flags):
                sources[f"{directory}/20-cli-config-dir/{posixpath.relpath(path, config_dir)}"] = path
        return [
            (self.defaults_file, self._defaults())
            if path == self.defaults_file
            else _read(self.snapshot, sources[path])
            for path in drop_in_order([self.defaults_file, *sources])
        ]

    def _defaults(self) -> dict[str, Any]:
        # Each start writes it anew, so it is read on a snapshot of its own and never counts as an input that changed.
        __, document = _read(self.snapshot.tracked(), self.defaults_file)
        pairs = (document or {**HEADER, "evictionHard": _EVICTION}).items()
        return {key: value for key, value in pairs if (key, value) != _SPELT_DEFAULT}

    def _variable(self, name: str) -> str | None:
        return self.command.environment.get(f"{self.program.upper()}_{name}")


def swallowed(items: Sequence[Item]) -> dict[int, Item]:
    """From 1.32 an item without `=` makes the next one vanish. By index, each lost item's culprit."""
    lost: dict[int, Item] = {}
    for index, item in enumerate(items[:-1]):
        if "=" not in item.text and index not in lost:
            lost[index + 1] = item
    return lost


def _read(snapshot: Snapshot, path: str) -> DropIn:
    text = snapshot.text(path)
    return path, load_map(text, path) if text else None
