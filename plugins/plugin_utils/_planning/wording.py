"""Small pieces that the planner's messages share."""

from __future__ import annotations

from collections.abc import Iterable

EXCLUSIVE = "exclusive CPUs"  # Counted like a resource in proofs.
# What a remedy can tell the user to set, in a playbook and in the module.
RESERVATION = "`cpu_manager_reserved_cpus` and the other reservations; in capacity_info, `changes`"
ALIGNMENT = "`cpu_manager_policy_options` and `cpu_manager_settings`; in capacity_info, `changes`"
POLICY_OPTIONS = "`cpu_manager_policy_options`; in capacity_info, `changes`"
MAX_UNAVAILABLE = "`cpu_manager_max_unavailable`; in capacity_info, `max_unavailable`"
DRAIN = "`cpu_manager_drain`; in capacity_info, `drain`"
_NAMED = 8


def listed(things: Iterable[object]) -> str:
    names = list(dict.fromkeys(map(str, things)))
    rest = f" and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
    return ", ".join(names[:_NAMED]) + rest


def quantity(resource: str, amount: int) -> str:
    if resource == "cpu":
        return f"{amount}m CPU"
    if resource in ("memory", "ephemeral-storage") or resource.startswith("hugepages-"):
        return f"{-(-amount // 2**20)}Mi {resource}"
    return f"{amount} {'pod slots' if resource == 'pods' else resource}"
