"""A flag that we do not know is no reason for doubt if the same kubelet is running with it."""

from __future__ import annotations

from dataclasses import replace

from .._kubelet.effective import KubeletInputs, RunningKubelet
from .._kubelet.flags import parse_flags
from .._kubelet.version import Version
from .flavor import Flavor
from .snapshot import Snapshot


def with_running_kubelet(inputs: KubeletInputs, flavor: Flavor, snapshot: Snapshot) -> KubeletInputs:
    build = inputs.build
    if all(build.has(flag.name) for flag in parse_flags(inputs.flags)):
        return inputs
    process, flags = flavor.process(snapshot), flavor.running_flags(snapshot)
    if process is None or flags is None:
        return inputs
    started = process["started"]
    if snapshot.raw["socket_made"] < started and snapshot.raw["now"] - started < flavor.starting_seconds:
        return inputs  # it may be about to refuse them
    told = snapshot.raw["versions"].get(f"/proc/{process['identity'][0]}/exe", "")
    version = next((Version.parse(word) for word in told.split() if word.startswith("v1.")), None)
    if version is None and process in snapshot.kubelets:
        version = inputs.version  # a container keeps its image; only a program that embeds the kubelet is not asked
    return replace(inputs, running=RunningKubelet(flags, version))
