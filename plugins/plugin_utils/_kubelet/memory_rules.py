"""What the memory manager demands of its configuration and of `memory_manager_state`."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator

from .._common.errors import CpuManagerError
from .._common.findings import Code, Finding
from .._common.wording import shown
from .checksum import RESET_REMEDY, BadState
from .cpu_rules import RESERVATION_INVALID, RESERVATION_TOO_LARGE, choice_findings, manager_off
from .cpu_state_rules import INCONSISTENT, UNDECIDED, policy_mismatch
from .effective import Effective
from .fields import CHOICES
from .machine import Machine
from .memory_checkpoint import MemoryState, restore_memory_state
from .quantity import format_bytes, parse_quantity
from .reservation import eviction_bytes, reserved_memory_bytes

RESERVED_MEMORY_INVALID = Code("reserved_memory_invalid", "error", "An entry of reservedMemory cannot be used.")
RESERVED_MEMORY_SUM = Code("reserved_memory_sum", "error", "reservedMemory does not add up to the other reservations.")
MEMORY_UNKNOWN = Code("memory_size_unknown", "warning", "The answer depends on the machine's memory, which is unknown.")
MEMORY_CHANGED = Code("state_memory_changed", "error", "Memory or its reservation is not what the state file says.")

_SUM = "kubeReserved.memory, systemReserved.memory and the hard eviction threshold memory.available"


def memory_findings(effective: Effective, machine: Machine) -> Iterator[Finding]:
    yield from _entry_findings(effective)
    try:
        eviction_bytes(effective.config.get("evictionHard", {}).get("memory.available"), machine.memory_bytes)
    except CpuManagerError as error:
        yield RESERVATION_INVALID.finding(f"{effective.where('evictionHard')}: {error.message}", error.remedy)
    try:
        kept = reserved_memory_bytes(effective, machine.memory_bytes)
    except CpuManagerError:
        return  # Each malformed amount has its own finding.
    if kept is not None and machine.memory_bytes is not None and kept > machine.memory_bytes:
        message = f"{_SUM} come to {format_bytes(kept)}; the machine has {format_bytes(machine.memory_bytes)}."
        yield RESERVATION_TOO_LARGE.finding(message, "Reserve less.")

    policy = effective.config["memoryManagerPolicy"]
    if not effective.gate("MemoryManager"):
        if policy != "None":
            yield manager_off(effective, "memoryManagerPolicy", "MemoryManager")
    elif policy == "Static":
        yield from _static_findings(effective, machine, kept)
    else:
        yield from choice_findings(effective, "memoryManagerPolicy")


def _limits(effective: Effective) -> list[tuple[int, str, int]]:
    return [
        (item.get("numaNode") or 0, str(resource), math.ceil(parse_quantity(amount)))
        for item in effective.config.get("reservedMemory", [])
        for resource, amount in (item.get("limits") or {}).items()
    ]


def _entry_findings(effective: Effective) -> Iterator[Finding]:
    """These are fatal under either policy."""
    seen = set()
    for numa, resource, amount in _limits(effective):
        subject = f"{effective.where('reservedMemory')} names {shown(resource)} on NUMA node {numa}"
        if resource != "memory" and not resource.startswith("hugepages-"):
            yield RESERVED_MEMORY_INVALID.finding(f"{subject}, which is no kind of memory.", "Use memory.")
        elif amount == 0:
            yield RESERVED_MEMORY_INVALID.finding(f"{subject} with an amount of zero.", "Leave that entry out.")
        elif (numa, resource) in seen:
            yield RESERVED_MEMORY_INVALID.finding(f"{subject} twice.", "Keep one entry.")
        seen.add((numa, resource))


def _static_findings(effective: Effective, machine: Machine, kept: int | None) -> Iterator[Finding]:
    subject = effective.where("reservedMemory")
    named = {item.get("numaNode") or 0 for item in effective.config.get("reservedMemory", [])}
    for numa in sorted(named - machine.numa_ids):
        message = f"{subject} names NUMA node {numa}; the machine has {shown(sorted(machine.numa_ids))}."
        yield RESERVED_MEMORY_INVALID.finding(message, "Reserve memory on NUMA nodes that exist.")
    totals: Counter[str] = Counter()
    for _, resource, amount in _limits(effective):
        totals[resource] += amount
    memory = totals.pop("memory", 0)
    for resource in totals:
        message = f"{subject} names {shown(resource)}, which kubeReserved and systemReserved cannot match."
        yield RESERVED_MEMORY_SUM.finding(message, "Reserve only memory.")
    if kept is None and memory > 0:
        message = f"{subject} must equal {_SUM}, and that threshold is a share of the machine's memory."
        yield MEMORY_UNKNOWN.finding(message, "Write the threshold as an amount, or give the memory's size.")
    elif memory != kept or memory <= 0:
        needed = "" if kept is None else f", which come to {format_bytes(kept)}"
        yield RESERVED_MEMORY_SUM.finding(
            f"{subject} adds up to {format_bytes(memory)}. Under the memory policy Static it must be above zero"
            f" and equal {_SUM}{needed}.",
            "Change reservedMemory together with the other reservations.",
        )


def check_memory_state(text: str | None, path: str, effective: Effective, machine: Machine) -> list[Finding]:
    policy = effective.config["memoryManagerPolicy"]
    if text is None or not effective.gate("MemoryManager") or policy not in CHOICES["memoryManagerPolicy"]:
        return []
    try:
        state = restore_memory_state(text, effective.minor, effective.gate("PodLevelResourceManagers"))
    except BadState as error:
        return [error.code.finding(f"{path} {error.problem}.", RESET_REMEDY)]
    if state.policy != policy:
        return [policy_mismatch(path, state.policy, policy)]
    problem = next(_static_problems(state, effective, machine), None) if policy == "Static" else None
    return [problem[0].finding(f"{path} {problem[1]}.", RESET_REMEDY)] if problem else []


def _static_problems(state: MemoryState, effective: Effective, machine: Machine) -> Iterator[tuple[Code, str]]:
    """The certain problems come first."""
    if not state.numa_nodes:
        if state.entries:
            yield INCONSISTENT, "has entries and no machine state"
        return
    stored = frozenset(state.numa_nodes)
    if machine.numa_ids - stored or (machine.numa_memory is not None and stored != machine.numa_ids):
        yield MEMORY_CHANGED, f"has the NUMA nodes {sorted(stored)}, and the machine has {sorted(machine.numa_ids)}"
    reserved = {(numa, resource): amount for numa, resource, amount in _limits(effective)}
    for numa, node in state.numa_nodes.items():
        sizes = _sizes(machine, numa)
        for resource in sorted({"memory", *node.tables, *sizes}):
            table = node.tables.get(resource)
            subject = f"{shown(resource)} on NUMA node {numa}"
            was, now = table.system_reserved if table else 0, reserved.get((numa, resource), 0)
            if was != now:
                yield MEMORY_CHANGED, f"reserves {format_bytes(was)} of {subject}, and now it is {format_bytes(now)}"
            was = table.total if table else 0
            if was != sizes.get(resource, 0 if machine.hugepages and resource != "memory" else was):
                now = sizes.get(resource, 0)
                yield MEMORY_CHANGED, f"has {format_bytes(was)} of {subject}, and the machine has {format_bytes(now)}"
    # How pod-level entries are counted is not modelled.
    if not state.pod_entries and not _books_balance(state):
        yield INCONSISTENT, "has entries that do not add up to its machine state"
    pools = (
        table.total for node in state.numa_nodes.values() for name, table in node.tables.items() if name != "memory"
    )
    if machine.numa_memory is None or (any(pools) and not machine.hugepages):
        yield UNDECIDED, "is fatal if memory or huge pages have changed, and their sizes are not known"


def _sizes(machine: Machine, numa: int) -> dict[str, int]:
    sizes = dict(machine.hugepages.get(numa, {}))
    if machine.numa_memory and numa in machine.numa_memory:
        sizes["memory"] = machine.numa_memory[numa]
    return sizes


def _books_balance(state: MemoryState) -> bool:
    """Do the tables show what the entries hold? Nodes that share a block are counted together."""
    blocks = [block for pod in state.entries.values() for blocks in pod.values() for block in blocks]
    nodes = state.numa_nodes
    if any(
        numa not in nodes or block.resource not in nodes[numa].tables for block in blocks for numa in block.numa_nodes
    ):
        return False
    for numa, node in nodes.items():
        own = [block for block in blocks if numa in block.numa_nodes]
        cells = own[-1].numa_nodes if own else (numa,)
        if node.assignments != len(own) or sorted(node.cells) != sorted(cells):
            return False
        huge = sum(table.total for resource, table in node.tables.items() if resource != "memory")
        for resource, table in node.tables.items():
            allocatable = table.total - table.system_reserved - (huge if resource == "memory" else 0)
            group = [nodes[cell].tables[resource] for cell in cells if resource in nodes[cell].tables]
            room = sum(member.allocatable for member in group)
            held = min(sum(block.size for block in own if block.resource == resource), room)
            booked = (sum(member.assigned for member in group), sum(member.free for member in group))
            if table.allocatable != allocatable % 2**64 or booked != (held, room - held):
                return False
    return True
