"""Settings that are worked out for each node, from its hardware and its kubelet.

No value depends on what an earlier run has chosen, so a second run asks for the same again.
"""

from __future__ import annotations

from ..._common.findings import Finding
from ..effective import Effective
from ..fields import Settings
from ..machine import Machine
from .cores import reserve_for_profile, reserve_on_each_numa_node
from .draft import Draft
from .memory import reserve_memory
from .profiles import choose_policies, open_gates
from .request import AUTO, PROFILES, Sizing

__all__ = ["AUTO", "PROFILES", "Sizing", "size"]


def size(
    sizing: Sizing, given: Settings, effective: Effective, machine: Machine, in_pool: bool = False
) -> tuple[Settings, list[Finding]]:
    """The `given` settings with those that were chosen, and the reasons. Raises if the node cannot have them.

    `in_pool` is for OpenShift 4: the machine's CPU numbers and NUMA nodes are made up, and the gates are not ours.
    """
    draft = Draft(given, effective, machine, knows_layout=not in_pool)
    if sizing.profile:
        choose_policies(draft, sizing.profile)
    if sizing.profile and not in_pool:
        open_gates(draft, sizing.profile)
    if sizing.reserved_cores_per_numa:
        reserve_on_each_numa_node(draft, sizing.reserved_cores_per_numa)
    elif sizing.profile:
        reserve_for_profile(draft, sizing.profile)
    is_due = sizing.profile == "numa" and draft.value("memoryManagerPolicy") == "Static"
    if sizing.reserved_memory or (is_due and not draft.is_given("reservedMemory")):
        reserve_memory(draft)
    return draft.settings, draft.findings
