"""`cpu_manager_state` in every format, and which kubelet accepts which."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from .._common.errors import CpuManagerError
from .._common.wording import shown
from .checksum import BadState, WrongChecksum, dump_map, fnv32a, load_struct, payload_of, struct, typed, unsigned
from .cpuset import CpuLists, TooManyCpus
from .limits import MOST_LISTED_CPUS

CPU_STATE_FILE = "cpu_manager_state"


@dataclass(frozen=True)
class CpuState:
    """`format` is plain, v1, v2, v3 or v4. The first two know no pods: their entries are {id: {id: cpus}}."""

    policy: str
    default_cpus: frozenset[int]
    entries: dict[str, dict[str, frozenset[int]]]
    format: str
    pod_entries: dict[str, frozenset[int]] = field(default_factory=dict)

    @property
    def assigned_cpus(self) -> frozenset[int]:
        return self.container_cpus.union(*self.pod_entries.values())

    @property
    def container_cpus(self) -> frozenset[int]:
        return frozenset().union(*(cpus for pod in self.entries.values() for cpus in pod.values()))

    @property
    def by_container_id(self) -> bool:
        return self.format in ("plain", "v1")


def read_cpu_state(text: str) -> CpuState:
    """The content, whatever the checksum."""
    fields = load_struct(text)
    if data := typed(fields.get("data"), str):
        return _content(load_struct(data), "v4")
    checksum = unsigned(fields.get("checksum"))
    entries = typed(fields.get("entries"), dict)
    if any(isinstance(entry, str) for entry in entries.values()) or not (entries or checksum):
        return _content(fields, "v1" if checksum else "plain")
    if not entries and checksum == cpu_checksum(fields, "v1"):
        return _content(fields, "v1")
    return _content(fields, "v3" if "podentries" in fields or checksum == cpu_checksum(fields, "v3") else "v2")


def restore_cpu_state(text: str, minor: int, pod_level: bool = False) -> CpuState:
    """The content as kubelet 1.`minor` loads it, or the reason why it does not."""
    fields = load_struct(text)
    if minor < 12:
        return _content(fields, "plain")
    if minor >= 37 and (payload := payload_of(fields)) is not None:
        return _content(payload, "v4")
    checksum = unsigned(fields.get("checksum"))
    for layout, suffix in _accepted_layouts(minor, pod_level):
        try:
            expected = cpu_checksum(fields, layout, suffix)
        except BadState:
            continue
        if checksum == expected or (checksum == 0 and layout != "v3"):
            return _content(fields, layout)
    found = read_cpu_state(text).format
    if found in ("plain", "v1") and minor >= 37:
        raise WrongChecksum("is in the format of kubelet 1.17 and older, which is fatal from 1.37")
    if found != "v1" and (minor < 18 or (found == "v3" and minor < 37 and not pod_level)):
        raise WrongChecksum(f"has a wrong checksum for kubelet 1.{minor}: it is damaged, or a newer kubelet wrote it")
    raise WrongChecksum(f"has the checksum {checksum}, which does not match its content")


def _accepted_layouts(minor: int, pod_level: bool) -> list[tuple[str, str]]:
    """Each with the suffix that the Go type's name has in the hashed text."""
    if minor < 18:
        return [("v1", "")]
    if minor < 36:
        return [("v1", ""), ("v2", "")]
    if minor == 36:
        return [("v3", ""), ("v2", ""), ("v1", "")] if pod_level else [("v2", ""), ("v2", "V2"), ("v1", "")]
    return [("v3", ""), ("v3", "V3"), ("v2", ""), ("v2", "V2")]


def cpu_checksum(document: Mapping[str, Any], layout: str, suffix: str = "") -> int:
    """For verifying only: a state file is never written, only moved aside."""
    fields = struct(dict(document))
    entries = fields.get("entries", {})
    typed(entries, dict)
    if layout == "v1":
        dumped = "(map[string]string)" + dump_map(entries, _text)
    else:
        dumped = "(map[string]map[string]string)" + dump_map(entries, _dump_containers)
    if layout == "v3":
        dumped += " PodEntries:(state.PodCPUAssignments)" + dump_map(_pod_entries(fields, CpuLists()), _dump_pod)
    return fnv32a(
        f"(*state.CPUManagerCheckpoint{suffix}){{PolicyName:(string){_text(fields.get('policyname'))}"
        f" DefaultCPUSet:(string){_text(fields.get('defaultcpuset'))} Entries:{dumped} Checksum:(checksum.Checksum)0}}"
    )


def _dump_containers(containers: Any) -> str:
    return dump_map(None if containers is None else typed(containers, dict), _text)


def _dump_pod(cpus: frozenset[int]) -> str:
    return f"{{CPUSet:(cpuset.CPUSet){{elems:(map[int]struct {{}}){dump_map(dict.fromkeys(cpus, '{}'))}}}}}"


def _content(fields: Mapping[str, Any], layout: str) -> CpuState:
    lists = CpuLists()
    state = CpuState(_text(fields.get("policyname")), _cpus(fields.get("defaultcpuset"), lists), {}, layout)
    entries = typed(fields.get("entries"), dict)
    if state.by_container_id:
        return replace(state, entries={name: {name: _cpus(cpus, lists)} for name, cpus in entries.items()})
    return replace(
        state,
        entries={
            uid: {name: _cpus(cpus, lists) for name, cpus in typed(pod, dict).items()} for uid, pod in entries.items()
        },
        pod_entries={} if layout == "v2" else _pod_entries(fields, lists),
    )


def _pod_entries(fields: Mapping[str, Any], lists: CpuLists) -> dict[str, frozenset[int]]:
    pods = typed(fields.get("podentries"), dict)
    return {uid: _cpus(struct(entry).get("cpuset"), lists) for uid, entry in pods.items()}


def _text(value: Any) -> str:
    return typed(value, str)


def _cpus(value: Any, lists: CpuLists) -> frozenset[int]:
    text = _text(value)
    try:
        return lists.parse(text)
    except TooManyCpus:
        raise BadState(f"names more CPUs than the limit of {MOST_LISTED_CPUS}, counting all its lists") from None
    except CpuManagerError:
        raise BadState(f"has {shown(text)} in place of a CPU list") from None
