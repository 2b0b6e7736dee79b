"""`memory_manager_state` in every format, and which kubelet accepts which."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sized
from dataclasses import dataclass
from typing import Any, NamedTuple

from .._common.wording import shown
from .checksum import BadState, WrongChecksum, dump_map, fnv32a, load_struct, payload_of, struct, typed, unsigned
from .limits import MOST_NUMA_NODES

MEMORY_STATE_FILE = "memory_manager_state"

_WIDEST_GROUP = 64  # the kubelet keeps a set of NUMA nodes in 64 bits
_MOST_RESOURCES = 16  # memory, and each size of huge page


class MemoryTable(NamedTuple):
    total: int
    system_reserved: int
    allocatable: int
    assigned: int
    free: int


class Block(NamedTuple):
    numa_nodes: tuple[int, ...]
    resource: str
    size: int


@dataclass(frozen=True)
class NumaState:
    assignments: int
    tables: dict[str, MemoryTable]
    cells: tuple[int, ...]


@dataclass(frozen=True)
class MemoryState:
    policy: str
    numa_nodes: dict[int, NumaState]
    entries: dict[str, dict[str, tuple[Block, ...]]]
    pod_entries: dict[str, tuple[Block, ...]]


def read_memory_state(text: str) -> MemoryState:
    """The content, whatever the checksum."""
    fields = load_struct(text)
    data = typed(fields.get("data"), str)
    return _content(load_struct(data) if data else fields)


def restore_memory_state(text: str, minor: int, pod_level: bool = False) -> MemoryState:
    """The content as kubelet 1.`minor` loads it, or the reason why it does not."""
    fields = load_struct(text)
    if minor >= 37 and (payload := payload_of(fields)) is not None:
        return _content(payload)
    state, checksum = _content(fields), unsigned(fields.get("checksum"))
    accepted = {memory_checksum(state)}
    if minor >= 36:
        accepted.add(0)
    if minor >= 37 or pod_level:
        accepted.add(memory_checksum(state, with_pods=True))
    if checksum not in accepted:
        raise WrongChecksum(f"has the checksum {checksum}, which does not match its content")
    return state


def memory_checksum(state: MemoryState, with_pods: bool = False) -> int:
    """For verifying only: a state file is never written, only moved aside."""
    entries = dump_map(state.entries, lambda containers: dump_map(containers, _dump_blocks))
    if with_pods:
        pods = dump_map(state.pod_entries, lambda blocks: f"{{MemoryBlocks:([]state.Block){_dump_blocks(blocks)}}}")
        entries += f" PodEntries:(state.PodMemoryAssignments){pods}"
    return fnv32a(
        f"(*state.MemoryManagerCheckpoint){{PolicyName:(string){state.policy}"
        f" MachineState:(state.NUMANodeMap){dump_map(state.numa_nodes, _dump_numa)}"
        f" Entries:(state.ContainerMemoryAssignments){entries} Checksum:(checksum.Checksum)0}}"
    )


def _dump_list(items: Iterable[object]) -> str:
    return f"[{' '.join(map(str, items))}]"


def _dump_numa(numa: NumaState) -> str:
    return (
        f"<*>{{NumberOfAssignments:(int){numa.assignments}"
        f" MemoryMap:(map[v1.ResourceName]*state.MemoryTable){dump_map(numa.tables, _dump_table)}"
        f" Cells:([]int){_dump_list(numa.cells)}}}"
    )


def _dump_table(table: MemoryTable) -> str:
    names = ("TotalMemSize", "SystemReserved", "Allocatable", "Reserved", "Free")
    return "<*>{" + " ".join(f"{name}:(uint64){size}" for name, size in zip(names, table, strict=True)) + "}"


def _dump_blocks(blocks: Iterable[Block]) -> str:
    return _dump_list(
        f"{{NUMAAffinity:([]int){_dump_list(nodes)} Type:(v1.ResourceName){resource} Size:(uint64){size}}}"
        for nodes, resource, size in blocks
    )


def _require_few(items: Sized, most: int, what: str) -> None:
    if len(items) > most:
        raise BadState(f"has more {what} than the limit of {most}")


def _content(fields: Mapping[str, Any]) -> MemoryState:
    _require_few(typed(fields.get("machinestate"), dict), MOST_NUMA_NODES, "NUMA nodes")
    return MemoryState(
        typed(fields.get("policyname"), str),
        {_numa_id(key): _numa(struct(numa)) for key, numa in typed(fields.get("machinestate"), dict).items()},
        {
            uid: {name: _blocks(blocks) for name, blocks in typed(pod, dict).items()}
            for uid, pod in typed(fields.get("entries"), dict).items()
        },
        {uid: _blocks(struct(pod).get("memoryblocks")) for uid, pod in typed(fields.get("podentries"), dict).items()},
    )


def _numa_id(key: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", key):
        raise BadState(f"has {shown(key)} in place of a NUMA node")
    return int(key)


def _numa(fields: Mapping[str, Any]) -> NumaState:
    _require_few(typed(fields.get("memorymap"), dict), _MOST_RESOURCES, "kinds of memory")
    keys = ("total", "systemreserved", "allocatable", "reserved", "free")
    tables = {
        resource: MemoryTable(*(unsigned(struct(table).get(key)) for key in keys))
        for resource, table in typed(fields.get("memorymap"), dict).items()
    }
    return NumaState(typed(fields.get("numberofassignments"), int), tables, _ids(fields.get("cells")))


def _blocks(value: Any) -> tuple[Block, ...]:
    return tuple(
        Block(_ids(block.get("numaaffinity")), typed(block.get("type"), str), unsigned(block.get("size")))
        for block in map(struct, typed(value, list))
    )


def _ids(value: Any) -> tuple[int, ...]:
    _require_few(typed(value, list), _WIDEST_GROUP, "NUMA nodes in a group")
    return tuple(typed(item, int) for item in typed(value, list))
