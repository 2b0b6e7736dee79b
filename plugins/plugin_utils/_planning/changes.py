"""Reads the options `changes` and `pinned` of `capacity_info`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from .._common.errors import CpuManagerError
from .._common.wording import nearest, shown
from .._kubelet.cpuset import format_cpuset, parse_cpuset
from .._kubelet.normalise import normalise_settings
from .._kubelet.quantity import parse_quantity
from .._kubelet.topology import Topology
from .interface import NodeChange, Pinning
from .requests import amount

_Value = TypeVar("_Value")
_SWITCHES = ("full_pcpus_only", "single_numa_node", "pod_scope", "strict_cpu_reservation")
_POLICY = ("cpus", "reserved_cpus", *_SWITCHES)
_PINNING = (*_POLICY, "resets_state")
_KEYS = ("allocatable_cpu", "allocatable_memory", "hardware", *_PINNING)
_EXAMPLE = 'For example: `changes: {worker-1: {allocatable_cpu: "500m"}}`.'


def parse_changes(raw: Mapping[Any, Any]) -> dict[str, NodeChange]:
    if not raw:
        raise CpuManagerError("changes names no node.", f"Name each node that is to change. {_EXAMPLE}")
    return {str(name): _change(f"changes.{name}", {} if given is None else given) for name, given in raw.items()}


def parse_pinned(raw: Mapping[Any, Any]) -> dict[str, Pinning]:
    pinned = {}
    for name, given in raw.items():
        pinning = _change(f"pinned.{name}", {} if given is None else given, _POLICY).pinning
        if pinning is None:
            raise CpuManagerError(f"pinned.{name} lacks cpus and reserved_cpus.", "Give both.")
        pinned[str(name)] = pinning
    return pinned


def reconciled(
    changes: Mapping[str, NodeChange], pinned: Mapping[str, Pinning]
) -> tuple[dict[str, NodeChange], dict[str, Pinning]]:
    """A kubelet that keeps its state pins today. A change that says nothing of the policy leaves it as it is."""
    keeping_state = {name: each.pinning for name, each in changes.items() if each.pinning and not each.resets_state}
    kept = {
        name: replace(change, pinning=pinned[name], resets_state=False)
        for name, change in changes.items()
        if name in pinned and not change.pinning
    }
    return {**changes, **kept}, {**keeping_state, **pinned}


def _change(place: str, given: object, keys: tuple[str, ...] = _KEYS) -> NodeChange:
    if not isinstance(given, dict):
        raise CpuManagerError(f"{place} is {shown(given)}, not a mapping.", _EXAMPLE)
    for key in given:
        if key not in keys:
            similar = nearest(str(key), keys)
            hint = f"Did you mean {similar}?" if similar else f"The keys are {', '.join(keys)}."
            raise CpuManagerError(f"{place} has the unknown key {shown(key)}.", hint)

    def read(key: str, parse: Callable[[Any], _Value]) -> _Value | None:
        try:
            return None if given.get(key) is None else parse(given[key])
        except CpuManagerError as error:
            raise CpuManagerError(f"{place}.{key}: {error.message}", error.remedy) from None

    pinning = None
    if any(given.get(key) is not None for key in _PINNING):
        topology, reserved = read("cpus", _topology), read("reserved_cpus", _cpuset)
        if topology is None or not reserved:
            raise CpuManagerError(
                f"{place} describes the static policy, but lacks cpus or reserved_cpus.",
                "Give both, or leave out all keys but allocatable_cpu, allocatable_memory and hardware.",
            )
        if not reserved <= topology.online:
            raise CpuManagerError(
                f"{place}.reserved_cpus holds {format_cpuset(reserved - topology.online)}, which cpus does not list.",
                "Reserve only CPUs that are online after the change.",
            )
        pinning = Pinning.from_switches(topology, frozenset(reserved), *(bool(read(key, _switch)) for key in _SWITCHES))
    cpu = read("allocatable_cpu", lambda value: _amount("cpu", value))
    if cpu is None and pinning:
        cpu = 1000 * len(pinning.topology.online - pinning.reserved_cpus)
    return NodeChange(
        allocatable_millicores=cpu,
        allocatable_memory=read("allocatable_memory", lambda value: _amount("memory", value)),
        hardware=read("hardware", str) or "",
        pinning=pinning,
        resets_state=read("resets_state", _switch) is not False,
    )


def _topology(rows: Any) -> Topology:
    """NUMA nodes are numbered from 0, as the model needs them. Some tools show -1 for a machine with only one."""
    given = Topology.from_rows(rows)
    numbers = {numa: number for number, numa in enumerate(given.numa_nodes)}
    return Topology(tuple(cpu._replace(numa=numbers[cpu.numa]) for cpu in given.cpus))


def _amount(resource: str, value: object) -> int:
    if parse_quantity(value) < 0:
        raise CpuManagerError(f"{shown(value)} is negative.", "Give what the node will have, not the difference.")
    return amount(resource, value)


def _cpuset(value: object) -> frozenset[int]:
    return parse_cpuset(normalise_settings({"reservedSystemCPUs": value}).get("reservedSystemCPUs") or "")


def _switch(value: object) -> bool:
    if not isinstance(value, bool):
        raise CpuManagerError(f"{shown(value)} is not true or false.", "Write one of those, without quotes.")
    return value
