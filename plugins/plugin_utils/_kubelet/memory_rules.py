"""What the memory manager demands of its configuration and of `memory_manager_state`."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from fractions import Fraction
from typing import Any

from .._common.errors import CpuManagerError
from .._common.findings import Code, Finding
from .._common.wording import shown
from .checksum import RESET_REMEDY, BadState
from .cpu_rules import RESERVATION_INVALID, RESERVATION_TOO_LARGE, choice_findings, manager_off
from .cpu_state_rules import INCONSISTENT, UNDECIDED, policy_mismatch
from .effective import Effective
from .fields import CHOICES
from .machine import Machine
from .memory_checkpoint import Block, MemoryState, restore_memory_state
from .quantity import format_bytes, parse_quantity
from .remedies import set_to
from .reservation import amounts_with_part_of_a_byte, eviction_bytes, reserved_memory_bytes

RESERVED_MEMORY_INVALID = Code("reserved_memory_invalid", "error", "An entry of reservedMemory cannot be used.")
RESERVED_MEMORY_SUM = Code("reserved_memory_sum", "error", "reservedMemory does not add up to the other reservations.")
MEMORY_UNKNOWN = Code("memory_size_unknown", "warning", "The answer depends on the machine's memory, which is unknown.")
MEMORY_CHANGED = Code("state_memory_changed", "error", "Memory or its reservation is not what the state file says.")
MEMORY_SPANS_NUMA = Code(
    "memory_state_fragile", "info", "Before 1.32 the Static memory manager can write a state that it then refuses."
)

# From this version the NUMA nodes that share a container's memory are compared together, not one by one.
_GROUPS_SINCE = 32
_SUM = "kubeReserved.memory, systemReserved.memory and the hard eviction threshold memory.available"


def memory_findings(effective: Effective, machine: Machine) -> Iterator[Finding]:
    yield from _entry_findings(effective, machine)
    try:
        eviction_bytes(effective.config.get("evictionHard", {}).get("memory.available"), machine.memory_bytes)
    except CpuManagerError as error:
        yield RESERVATION_INVALID.finding(
            f"{effective.where('evictionHard')}: {error.message}", f"Edit it by hand. {error.remedy}"
        )
    try:
        kept = reserved_memory_bytes(effective, machine.memory_bytes)
    except CpuManagerError:
        return  # Each malformed amount has its own finding.
    if kept is not None and machine.memory_bytes is not None and kept > machine.memory_bytes:
        message = f"{_SUM} come to {format_bytes(kept)}; the machine has {format_bytes(machine.memory_bytes)}."
        yield RESERVATION_TOO_LARGE.finding(message, "Give less memory in kubeReserved and systemReserved.")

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


def _matching_reservation(effective: Effective, machine: Machine) -> str:
    """The remedy for any fault in reservedMemory: correcting one entry alone would spoil the sum."""
    if effective.config["memoryManagerPolicy"] != "Static":
        return set_to({"reservedMemory": None})
    try:
        kept = reserved_memory_bytes(effective, machine.memory_bytes)
    except CpuManagerError:
        kept = None
    if kept is None:
        return f"Give reservedMemory one entry of memory for each NUMA node, which together equal {_SUM}."
    changes: dict[str, Any] = {}
    if not kept:
        kept, changes["systemReserved.memory"] = 2**28, format_bytes(2**28)
    named = {item.get("numaNode") or 0 for item in effective.config.get("reservedMemory", [])}
    first, *others = sorted(named & machine.numa_ids) or [min(machine.numa_ids)]
    share = kept // (len(others) + 1) // 2**20 * 2**20
    amounts = {first: kept - share * len(others), **dict.fromkeys(others if share else (), share)}
    entries = [{"numaNode": numa, "limits": {"memory": format_bytes(size)}} for numa, size in amounts.items()]
    return set_to({**changes, "reservedMemory": entries})


def _entry_findings(effective: Effective, machine: Machine) -> Iterator[Finding]:
    """These are fatal under either policy."""
    seen, remedy = set(), _matching_reservation(effective, machine)
    for numa, resource, amount in _limits(effective):
        subject = f"{effective.where('reservedMemory')} names {shown(resource)} on NUMA node {numa}"
        if resource != "memory" and not resource.startswith("hugepages-"):
            yield RESERVED_MEMORY_INVALID.finding(f"{subject}, which is no kind of memory.", remedy)
        elif amount == 0:
            yield RESERVED_MEMORY_INVALID.finding(f"{subject} with an amount of zero.", remedy)
        elif (numa, resource) in seen:
            yield RESERVED_MEMORY_INVALID.finding(f"{subject} twice.", remedy)
        seen.add((numa, resource))


def _static_findings(effective: Effective, machine: Machine, kept: int | None) -> Iterator[Finding]:
    subject, remedy = effective.where("reservedMemory"), _matching_reservation(effective, machine)
    named = {item.get("numaNode") or 0 for item in effective.config.get("reservedMemory", [])}
    for numa in sorted(named - machine.numa_ids):
        message = f"{subject} names NUMA node {numa}; the machine has {shown(sorted(machine.numa_ids))}."
        yield RESERVED_MEMORY_INVALID.finding(message, remedy)
    totals: Counter[str] = Counter()
    for __, resource, amount in _limits(effective):
        totals[resource] += amount
    memory = totals.pop("memory", 0)
    for resource in totals:
        message = f"{subject} names {shown(resource)}, which kubeReserved and systemReserved cannot match."
        yield RESERVED_MEMORY_SUM.finding(message, remedy)
    if kept is not None and (uneven := amounts_with_part_of_a_byte(effective)):
        yield _part_of_a_byte(uneven)
    elif kept is None and memory > 0:
        message = f"{subject} must equal {_SUM}, and that threshold is a share of the machine's memory."
        yield MEMORY_UNKNOWN.finding(message, "Have it judged with the size of the node's memory.")
    elif memory != kept or memory <= 0:
        needed = "" if kept is None else f", which come to {format_bytes(kept)}"
        yield RESERVED_MEMORY_SUM.finding(
            f"{subject} adds up to {format_bytes(memory)}. Under the memory policy Static it must be above zero"
            f" and equal {_SUM}{needed}.",
            remedy,
        )
    may_span = len(machine.numa_ids) > 1 and effective.config["topologyManagerPolicy"] != "single-numa-node"
    if may_span and effective.minor < _GROUPS_SINCE:
        yield MEMORY_SPANS_NUMA.finding(
            f"If two containers' memory spans the same NUMA nodes and one ends, kubelet 1.{effective.minor} can refuse"
            " its own memory_manager_state at its next start.",
            f"Keep each Guaranteed container's memory within one NUMA node until the kubelet is 1.{_GROUPS_SINCE}.",
        )


def _part_of_a_byte(amounts: Mapping[str, Fraction]) -> Finding:
    """The kubelet compares the sums exactly, and takes only whole bytes in reservedMemory."""
    rounded = {name: f"{math.ceil(amount / 2**20)}Mi" for name, amount in amounts.items()}
    threshold = rounded.pop("evictionHard.memory.available", None)
    steps = [set_to(rounded)] if rounded else []
    steps += [f"By hand, make the hard eviction threshold memory.available {threshold}."] if threshold else []
    return RESERVED_MEMORY_SUM.finding(
        f"There is a part of a byte in {' and '.join(amounts)}, so no reservedMemory can equal {_SUM}.",
        f"{' '.join(steps)} reservedMemory must then add up to the new sum.",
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
    if not _books_balance(state, effective):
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


def _blocks_in_use(state: MemoryState, effective: Effective) -> Iterator[Block]:
    """A pod's own blocks stand for those of its containers."""
    pod_level = state.pod_entries if effective.gate("PodLevelResourceManagers") else {}
    for uid, containers in state.entries.items():
        yield from pod_level.get(uid) or (block for blocks in containers.values() for block in blocks)


def _books_balance(state: MemoryState, effective: Effective) -> bool:
    """Do the tables show what the entries hold? The kubelet books each block again, filling one node after another."""
    nodes = state.numa_nodes
    assignments: Counter[int] = Counter()
    held: Counter[tuple[int, str]] = Counter()
    cells: dict[int, tuple[int, ...]] = {numa: (numa,) for numa in nodes}
    for block in _blocks_in_use(state, effective):
        left = block.size
        for numa in block.numa_nodes:
            if numa not in nodes or block.resource not in nodes[numa].tables:
                return False
            taken = min(left, nodes[numa].tables[block.resource].allocatable - held[numa, block.resource])
            left -= taken
            held[numa, block.resource] += taken
            assignments[numa] += 1
            cells[numa] = block.numa_nodes
    for numa, node in nodes.items():
        if node.assignments != assignments[numa] or sorted(node.cells) != sorted(cells[numa]):
            return False
        huge = sum(table.total for resource, table in node.tables.items() if resource != "memory")
        for resource, table in node.tables.items():
            allocatable = table.total - table.system_reserved - (huge if resource == "memory" else 0)
            compared = cells[numa] if effective.minor >= _GROUPS_SINCE else (numa,)
            group = [nodes[cell].tables[resource] for cell in compared if resource in nodes[cell].tables]
            room = sum(member.allocatable for member in group)
            used = sum(held[cell, resource] for cell in compared)
            booked = (sum(member.assigned for member in group), sum(member.free for member in group))
            if table.allocatable != allocatable % 2**64 or booked != (used, room - used):
                return False
    return True
