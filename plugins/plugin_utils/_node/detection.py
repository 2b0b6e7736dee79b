"""Which flavor a node has."""

from __future__ import annotations

from collections.abc import Sequence

from .._common.errors import CpuManagerError
from .._common.findings import Code
from .flavor import Choices, Flavor
from .snapshot import Snapshot

NO_KUBELET = Code("no_kubelet", "error", "The host has no kubelet that we can find.")
WRONG_FLAVOR = Code("flavor_mismatch", "error", "The host is not laid out as the flavor that was asked for.")


def flavor_named(flavors: Sequence[type[Flavor]], name: str) -> type[Flavor]:
    by_name = {flavor.name: flavor for flavor in flavors}
    if name not in by_name:
        raise CpuManagerError(f'"{name}" is not a flavor.', f"Use one of auto, {', '.join(by_name)}.")
    return by_name[name]


def detect(flavors: Sequence[type[Flavor]], snapshot: Snapshot, choices: Choices) -> Flavor:
    if choices.flavor != "auto":
        chosen = flavor_named(flavors, choices.flavor).detect(snapshot, choices)
        if chosen is None:
            raise CpuManagerError(
                f"This host's kubelet is not laid out as {choices.flavor} does it.",
                "Leave the flavor at auto.",
                WRONG_FLAVOR,
            )
        return chosen
    for flavor in flavors:
        if detected := flavor.detect(snapshot, choices):
            return detected
    if snapshot.kubelets:
        raise CpuManagerError(
            "A kubelet runs on this host, but no systemd unit or container that we know starts it.",
            "Name its unit with cpu_manager_unit (the modules' `unit`), or edit its file with kubelet_args_file.",
            NO_KUBELET,
        )
    raise CpuManagerError(
        f"This host has no kubelet: no such process runs, and there is no unit {choices.unit or 'kubelet.service'}.",
        "Leave the host out of the target, or name the kubelet's unit with cpu_manager_unit (the modules' `unit`).",
        NO_KUBELET,
    )
