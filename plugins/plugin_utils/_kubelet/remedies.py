"""The wording of remedies that change settings. Only the fields that this collection manages can be named."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from .fields import FIELDS

RESERVED_CGROUP_FIELDS = ("kubeReservedCgroup", "systemReservedCgroup")


def set_to(changes: Mapping[str, Any]) -> str:
    """A name is a field or `field.key`. None removes it, as in the settings themselves."""
    if unmanaged := [name for name in changes if name.partition(".")[0] not in FIELDS]:
        raise ValueError(f"A user cannot set {unmanaged[0]}.")
    return "Set " + " and ".join(f"{name} to {json.dumps(value)}" for name, value in changes.items()) + "."


def can_list_cpus(config: Mapping[str, Any], minor: int) -> bool:
    """Would this kubelet start with `reservedSystemCPUs`?"""
    return minor >= 17 and not any(config.get(field) for field in RESERVED_CGROUP_FIELDS)


def reserve_quantity(config: Mapping[str, Any], count: int) -> dict[str, Any]:
    """The changes after which exactly `count` CPUs are reserved, and the kubelet picks them."""
    changes: dict[str, Any] = {"reservedSystemCPUs": None} if config.get("reservedSystemCPUs") else {}
    changes["kubeReserved.cpu"] = str(count)
    if "cpu" in config.get("systemReserved", {}):
        changes["systemReserved.cpu"] = None
    return changes
