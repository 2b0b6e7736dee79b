"""RKE1: a Docker container with all its arguments in the entrypoint, alone or under Rancher."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Final

from ..._common.errors import CpuManagerError
from ..._common.findings import Code
from ..._formats.flag_list import patch_flags
from ..._formats.text import NOT_EDITABLE
from ..._kubelet.effective import KubeletInputs
from ..._kubelet.flags import parse_flags
from ..._kubelet.settings import Settings
from ..._kubelet.version import Version
from ..._node.flavor import NO_VERSION, OWNED_ELSEWHERE, UPDATE_OWNER, Choices, Edit, Flavor
from ..._node.protocol import ContainerSwitch, KubeletContainer, Overrides, Service
from ..._node.snapshot import UNREADABLE, NotInSnapshot, Probe, Snapshot
from ..systemd.layers import spread
from .arguments import NAMES, as_yaml, ours, spelled_differently

NOT_MOUNTED = Code("path_not_mounted", "error", "A path in the kubelet's container is not one of the host's.")
ARGUMENTS_EDITED = Code("arguments_edited_since", "error", "The kubelet's arguments changed after our last change.")
CANNOT_COPY = Code("container_not_replaceable", "error", "Docker lacks something that a new kubelet container needs.")

SWITCH: Final = "container"
_VERSION_IN_TAG = re.compile(r":(v1\.[0-9]+\.[0-9]+)[^:/]*(?:@.*)?$")


def container_of(snapshot: Snapshot) -> KubeletContainer:
    found = snapshot.raw["kubelet_container"]
    if not found or "error" in found:
        message = found["error"] if found else "The kubelet container is gone, or Docker is not running."
        raise CpuManagerError(message, "Look at the node with `docker ps -a`, and run again.", UNREADABLE)
    return found


def arguments_of(snapshot: Snapshot) -> list[str]:
    """Our flags in the container."""
    return ours(container_of(snapshot)["entrypoint"])


def switch_to(snapshot: Snapshot, flags: Sequence[str]) -> Edit:
    """The edit that gives the container exactly these in place of our flags."""
    before = arguments_of(snapshot)
    if not spelled_differently(before, flags):
        return Edit()
    switch = ContainerSwitch(kind=SWITCH, names=sorted(NAMES), before=before, after=list(flags))
    return Edit(switches=(switch,), overrides=_with_arguments(snapshot, flags))


def _with_arguments(snapshot: Snapshot, flags: Sequence[str]) -> Overrides:
    container = container_of(snapshot)
    named = [flag for flag in parse_flags(container["entrypoint"]) if flag.name in NAMES]
    dropped = {index for flag in named for index in range(flag.index, flag.index + flag.width)}
    others = [word for index, word in enumerate(container["entrypoint"]) if index not in dropped]
    return {"kubelet_container": {**container, "entrypoint": [*others, *flags]}}


@dataclass(frozen=True)
class Rke1(Flavor):
    name = "rke1"
    rank = 11
    platform = "rke1"

    @classmethod
    def detect(cls, snapshot: Snapshot, choices: Choices) -> Flavor | None:
        found = snapshot.raw.get("kubelet_container")
        if choices.unit or not found or ("error" in found and choices.flavor == "auto"):
            return None
        # A host that has moved on to another distribution may still hold the stopped container.
        in_a_unit = any(unit["main"] for unit in snapshot.units.values())
        return None if in_a_unit and not container_of(snapshot)["running"] else cls(choices)

    def flags(self, snapshot: Snapshot) -> Sequence[str]:
        container = container_of(snapshot)
        words = [*container["entrypoint"], *container["cmd"]]
        return words[next((index for index, word in enumerate(words) if word.startswith("-")), len(words)) :]

    def version(self, snapshot: Snapshot) -> Version:
        image, process = container_of(snapshot)["image"], self.process(snapshot)
        if tagged := _VERSION_IN_TAG.search(image):
            return Version.parse(tagged[1])
        if process:
            program = f"/proc/{process['identity'][0]}/exe"
            if program not in snapshot.raw["versions"]:
                raise NotInSnapshot(Probe(binaries=(program,)))
            if told := re.search(r"v1\.\S+", snapshot.raw["versions"][program]):
                return Version.parse(told[0])
        raise CpuManagerError(
            f"The tag of the kubelet's image {image} holds no version, and no running kubelet tells one.",
            "Use an image with a tag such as v1.31.4-rancher1.",
            NO_VERSION,
        )

    def root_directory(self, snapshot: Snapshot) -> str:
        return _on_host(snapshot, super().root_directory(snapshot))

    def inputs(self, snapshot: Snapshot, flags: Sequence[str] | None = None) -> KubeletInputs:
        words = list(self.flags(snapshot) if flags is None else flags)
        for flag in reversed(parse_flags(words)):
            if flag.name in ("config", "config-dir") and flag.value:
                words[flag.index : flag.index + flag.width] = [f"--{flag.name}={_on_host(snapshot, flag.value)}"]
        return super().inputs(snapshot, words)

    def edits(self, snapshot: Snapshot, patch: Settings) -> Iterator[Edit]:
        if ours(container_of(snapshot)["cmd"]):
            raise CpuManagerError(
                "The kubelet container has settings in its command, where RKE puts none.",
                "Run `rke up` to make the container anew, then `repair` if it loops.",
                NOT_EDITABLE,
            )
        before = arguments_of(snapshot)
        after = patch_flags(before, spread(self.inputs(snapshot), patch, None).flags)
        reminder = UPDATE_OWNER.finding(
            "The next `rke up` would put the old arguments back, and the kubelet might then not start.",
            f"Before anyone runs it, put this in cluster.yml:\n{as_yaml(spelled_differently(before, after), after)}",
        )
        edit = switch_to(snapshot, after)
        if edit.switches and self.platform == "rke1":
            _require_copy(snapshot)
            edit = replace(edit, findings=(reminder,))
        yield edit

    def service(self, snapshot: Snapshot) -> Service:
        return {"kind": "docker"}

    def log(self, snapshot: Snapshot) -> str:
        return container_of(snapshot)["log"]

    def undone(self, snapshot: Snapshot, switch: ContainerSwitch) -> Overrides:
        # A change that took over an interrupted one has several switches.
        record = snapshot.journal["last_change"]
        steps = [each for each in record["switches"] if each["kind"] == "container"] if record else [switch]
        now = arguments_of(snapshot)
        if not spelled_differently(now, steps[0]["before"]):
            return {}
        if all(spelled_differently(now, step["after"]) for step in steps):
            raise CpuManagerError(
                "The kubelet container's arguments changed after our last change, and going back would lose that.",
                "Use `rollout` with the earlier settings instead: it changes only those.",
                ARGUMENTS_EDITED,
            )
        _require_copy(snapshot)
        return _with_arguments(snapshot, switch["before"])


@dataclass(frozen=True)
class Rke1UnderRancher(Rke1):
    """Its edits are only predictions: Rancher makes them."""

    name = "rke1_rancher"
    rank = 10
    platform = "rancher"

    @classmethod
    def detect(cls, snapshot: Snapshot, choices: Choices) -> Flavor | None:
        flavor = super().detect(snapshot, choices)
        return flavor if flavor and (container_of(snapshot)["has_agent"] or choices.flavor == cls.name) else None

    def require_local_change(self, snapshot: Snapshot) -> None:
        raise CpuManagerError(
            "Rancher owns this kubelet's arguments, and would put them back within minutes.",
            "Use `rollout`. If the kubelet is down, correct them in Rancher, then run `repair` without settings.",
            OWNED_ELSEWHERE,
        )

    def undone(self, snapshot: Snapshot, switch: ContainerSwitch) -> Overrides:
        return {}  # the way back is on the Cluster object


def _require_copy(snapshot: Snapshot) -> None:
    if obstacle := container_of(snapshot)["cannot_copy"]:
        message, remedy = obstacle
        raise CpuManagerError(message, remedy, CANNOT_COPY)


def _on_host(snapshot: Snapshot, path: str) -> str:
    mounts = container_of(snapshot)["mounts"]
    path = posixpath.normpath(path)
    holders = [place for place in mounts if posixpath.join(path, "").startswith(posixpath.join(place, ""))]
    if not holders:
        raise CpuManagerError(
            f"The kubelet uses {path}, which its container does not take from the host.",
            "Add it to services.kubelet.extra_binds.",
            NOT_MOUNTED,
        )
    nearest = max(holders, key=len)
    return posixpath.normpath(posixpath.join(mounts[nearest], posixpath.relpath(path, nearest)))
