"""One file for each distribution. A subclass of `Flavor` that declares a `name` is found by itself."""

from __future__ import annotations

import importlib
import pkgutil
from functools import cache
from pathlib import Path

from .._errors import CpuManagerError
from .._findings import Code
from .base import Choices, Flavor
from .snapshot import Probe, Snapshot

NO_KUBELET = Code("no_kubelet", "error", "The host has no kubelet that we can find.")
WRONG_FLAVOR = Code("flavor_mismatch", "error", "The host is not laid out as the flavor that was asked for.")


@cache
def all_flavors() -> dict[str, type[Flavor]]:
    """By name, in the order of detection."""
    found = {
        member
        for module in pkgutil.iter_modules([str(Path(__file__).parent)])
        for member in vars(importlib.import_module(f"{__name__}.{module.name}")).values()
        if isinstance(member, type) and issubclass(member, Flavor) and vars(member).get("name")
    }
    return {flavor.name: flavor for flavor in sorted(found, key=lambda flavor: (flavor.rank, flavor.name))}


def probe_of_all() -> Probe:
    return sum((flavor.probe for flavor in all_flavors().values()), Probe())


def flavor_named(name: str) -> type[Flavor]:
    if name not in all_flavors():
        raise CpuManagerError(f'"{name}" is not a flavor.', f"Use one of auto, {', '.join(all_flavors())}.")
    return all_flavors()[name]


def detect(snapshot: Snapshot, choices: Choices) -> Flavor:
    if choices.flavor != "auto":
        chosen = flavor_named(choices.flavor).detect(snapshot, choices)
        if chosen is None:
            raise CpuManagerError(
                f"This host's kubelet is not laid out as {choices.flavor} does it.",
                "Leave the flavor at auto.",
                WRONG_FLAVOR,
            )
        return chosen
    for flavor in all_flavors().values():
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
