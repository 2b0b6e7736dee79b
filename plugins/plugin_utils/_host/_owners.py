"""Others that decide where the host or the pods run. We do not fight them."""

from __future__ import annotations

import re

from .._common.errors import CpuManagerError
from .._kubelet.cpuset import format_cpuset
from .._node.flavor import OWNED_ELSEWHERE
from .._node.protocol import IsolatedPart, Isolation

_FROM_PERFORMANCE_PROFILE = "openshift-node-performance"
_PARTITIONING_PROFILES = ("cpu-partitioning", "realtime")
# What a tuned profile of any other name says, if it sets the part. None of tuned's plugins sets AllowedCPUs.
_TUNED_KEYS = {
    "interrupts": re.compile(r"^\s*(isolated_cores|banned_cpus|default_irq_smp_affinity)\s*=|^\s*\[irq\]", re.M),
    "workqueues": re.compile(r"^\s*/sys/\S*workqueue/\S*cpumask\s*=", re.M),
}


def require_no_other_owner(
    part: IsolatedPart, seen: Isolation, reserved: frozenset[int], online: frozenset[int]
) -> None:
    if found := _owner(part, seen, format_cpuset(reserved), format_cpuset(online - reserved)):
        owner, setting, left_to_us = found
        raise CpuManagerError(
            f"On this node {owner}.",
            f"Set {setting}. Then run the playbook with cpu_manager_isolate={left_to_us}.",
            OWNED_ELSEWHERE,
        )


def _owner(part: IsolatedPart, seen: Isolation, reserved: str, others: str) -> tuple[str, str, str] | None:
    """What it does, what to set there, and which parts stay ours."""
    if any(name.startswith(_FROM_PERFORMANCE_PROFILE) for name in seen["tuned"]):
        setting = f"spec.cpu.reserved to {reserved} and spec.cpu.isolated to {others} in the PerformanceProfile"
        return "a PerformanceProfile isolates the host, through tuned", setting, "false"
    for plugin in seen["cpu_plugins"]:
        if plugin.startswith("dra"):
            return "the DRA CPU driver hands out the CPUs", f"the driver's --reserved-cpus to {reserved}", "false"
        setting = f"reservedResources.cpu to cpuset:{reserved} in the plugin's policy"
        return f"the NRI plugin {plugin} places containers and interrupts", setting, "false"
    for name, text in seen["tuned"].items() if part in _TUNED_KEYS else ():
        if name.startswith(_PARTITIONING_PROFILES) or _TUNED_KEYS[part].search(text):
            is_stock = name.startswith(_PARTITIONING_PROFILES)
            place = f"/etc/tuned/{name}-variables.conf" if is_stock else "that profile"
            return f"tuned's profile {name} places the {part}", f"isolated_cores={others} in {place}", "services"
    return None
