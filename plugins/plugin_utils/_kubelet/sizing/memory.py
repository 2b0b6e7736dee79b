"""The `reservedMemory` that adds up to what the kubelet demands."""

from __future__ import annotations

from ..._common.errors import CpuManagerError
from ..._common.findings import Code
from ..cpuset import format_cpuset
from ..fields import SINCE_MINOR
from ..machine import Machine
from ..quantity import format_bytes, parse_quantity
from ..remedies import set_to
from ..reservation import reserved_memory_bytes
from .draft import NOT_POSSIBLE, TOO_SMALL, Draft

SIZED_MEMORY = Code("sized_memory", "info", "How reservedMemory was worked out for the node.")
FOLLOWS_TOTAL = Code(
    "reserved_memory_fragile", "warning", "reservedMemory fits only as long as the node's total memory stays the same."
)

_MIB = 2**20
_SYSTEM = "systemReserved.memory"
_THRESHOLD = "evictionHard.memory.available"
_PARTS = ("kubeReserved.memory", _SYSTEM, _THRESHOLD)
# For a node that keeps no memory at all, with which the Static policy would not start.
_LEAST = 256 * _MIB


def reserve_memory(draft: Draft) -> None:
    if draft.minor < SINCE_MINOR["reservedMemory"]:
        raise CpuManagerError(
            f"Kubelet 1.{draft.minor} has no reservedMemory: it exists from 1.{SINCE_MINOR['reservedMemory']}.",
            "Give the playbook no cpu_manager_reserved_memory for this node.",
            NOT_POSSIBLE,
        )
    if _needs_least(draft):
        draft.choose(_SYSTEM, format_bytes(_LEAST))
        message = f"{_SYSTEM} is {format_bytes(_LEAST)}: the memory manager needs some, and nothing else reserves any."
        draft.explain(SIZED_MEMORY, message)
    total = _total(draft)
    if not total:
        message = "There is no reservedMemory to work out: no memory is reserved, and none is kept by eviction."
        raise CpuManagerError(message, set_to({_SYSTEM: format_bytes(_LEAST)}), NOT_POSSIBLE)

    shares = _shares(total, draft.machine)
    entries = [{"numaNode": numa, "limits": {"memory": format_bytes(share)}} for numa, share in shares.items()]
    draft.choose("reservedMemory", entries)
    parts = " + ".join(f"{name} {draft.value(name)}" for name in _PARTS if draft.value(name))
    follows_total = reserved_memory_bytes(draft.after) is None
    # The bytes then differ from node to node; the plan's table has them.
    amount = "" if follows_total else f" {format_bytes(total)},"
    place = "in equal shares on NUMA nodes" if len(shares) > 1 else "on NUMA node"
    message = f"reservedMemory is{amount} {place} {format_cpuset(shares)}. The kubelet demands the sum: {parts}."
    draft.explain(SIZED_MEMORY, message)
    if follows_total and draft.value("memoryManagerPolicy") == "Static":
        draft.explain(
            FOLLOWS_TOTAL,
            f"{_THRESHOLD} is a share of the node's memory. If a boot changes that total,"
            " reservedMemory no longer adds up and the kubelet does not start.",
            "By hand, make the threshold an amount, and run again. Until then use the playbooks `reboot` and `repair`.",
        )


def _total(draft: Draft) -> int:
    total = reserved_memory_bytes(draft.after, draft.machine.memory_bytes)
    if total is None:
        raise CpuManagerError(
            "The eviction threshold is a share of the node's memory, whose size cannot be read.",
            "Give reservedMemory yourself.",
            NOT_POSSIBLE,
        )
    return total


def _needs_least(draft: Draft) -> bool:
    """Also once the node has it, so that a platform which keeps the settings is always told."""
    if draft.is_given(_SYSTEM) or draft.value("memoryManagerPolicy") != "Static":
        return False
    system = parse_quantity(draft.value(_SYSTEM) or 0)
    return _total(draft) == system and system in (0, _LEAST)


def _shares(total: int, machine: Machine) -> dict[int, int]:
    """Equal, and not by size: sizes shift from boot to boot. The first NUMA node also takes what does not divide."""
    room = _room(machine, total)
    holders = sorted(room)
    while holders:
        share = total // len(holders) // _MIB * _MIB
        shares = {**dict.fromkeys(holders if share else (), share), holders[0]: total - share * (len(holders) - 1)}
        if all(amount < room[numa] for numa, amount in shares.items()):
            return shares
        holders.remove(min(holders, key=room.__getitem__))
    has = ", ".join(f"{max(amount, 0) // _MIB}Mi" for amount in room.values())
    raise CpuManagerError(
        f"The kubelet must reserve {-(-total // _MIB)}Mi of memory, which does not fit in equal shares."
        f" Beside huge pages, the NUMA nodes with CPUs have {has}.",
        "Give less memory in kubeReserved and systemReserved, or give reservedMemory yourself.",
        TOO_SMALL,
    )


def _room(machine: Machine, total: int) -> dict[int, int]:
    """Ordinary memory on the NUMA nodes that have CPUs: the others are often a device's or a slower tier."""
    if machine.numa_memory is None:  # a kernel without NUMA
        return dict.fromkeys(machine.topology.numa_nodes, machine.memory_bytes or total + 1)
    return {
        numa: machine.numa_memory.get(numa, 0) - sum(machine.hugepages.get(numa, {}).values())
        for numa in machine.topology.numa_nodes
    }
