"""A node and its pods as plain data, and their verdicts as plain data: the two sides of the filter `pin_verdict`."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from ..._common.errors import CpuManagerError
from ..._common.findings import Code, Finding, errors_in
from ..._common.numbers import is_whole
from ..._common.wording import counted, nearest, shown
from ..case import Loader, read_start
from ..checkpoint import restore_cpu_state
from ..cpuset import format_cpuset
from ..effective import Effective, KubeletInputs, resolve
from ..fields import go_boolean
from ..flags import last_value
from ..machine import Machine
from ..memory_checkpoint import restore_memory_state
from ..options import UNCORE
from ..quantity import parse_quantity
from ..verdict import Verdict, predict_start
from .kubelet import DEFAULT_MAX_PODS, ContainerVerdict, Kubelet, PodVerdict, allocatable_of
from .managers import Managers
from .manifests import check_manifest
from .outcome import UNFORESEEABLE
from .pods import Pod, read_pod
from .rules import CLOSEST, Rules, rules_of

LAYOUT_ASSUMED = Code("layout_assumed", "info", "The CPUs that pods get rest on a guess about caches or distances.")

MOST_CONTAINERS = 2000
_OWN_KEYS = ("pods", "allocatable_memory", "numa_distances", "present_at_start")


def judge_pods(case: Any, load: Loader) -> dict[str, Any]:
    if not isinstance(case, dict):
        raise CpuManagerError("The input is not a map.", "Give a map with at least kubelet_version, cpus and pods.")
    for key in case:
        if key not in _OWN_KEYS and (meant := nearest(str(key), _OWN_KEYS, cutoff=0.8)):
            raise CpuManagerError(f"{shown(key)} is not a key of the input.", f"Did you mean {meant}?")
    inputs, machine, *states = read_start({key: case[key] for key in case if key not in _OWN_KEYS}, load)
    pods = _pods(case.get("pods"), inputs.minor)
    start = predict_start(inputs, machine, states[0], states[1])
    if start.starts is False:
        raise _does_not_start(errors_in(start.findings))
    if start.starts is None:
        return _answer(case, [_untold(pod) for pod in pods], start, ())

    effective = resolve(inputs)
    rules = rules_of(effective, machine, _distances(case.get("numa_distances"), machine))
    managers = _managers(rules, effective, *states)
    kubelet = Kubelet(managers, _allocatable(case, inputs, effective, machine))
    kubelet.count_unlisted(pod.key for pod in pods)
    present = _present_at_start(case.get("present_at_start"), pods, managers)
    verdicts = kubelet.start(pods[:present]) + [kubelet.offer(pod) for pod in pods[present:]]
    return _answer(case, verdicts, start, _assumptions(rules, effective, machine))


def _untold(pod: Pod) -> PodVerdict:
    doubt = UNFORESEEABLE.finding("Whether this kubelet starts cannot be told.", "See the findings about the node.")
    containers = {name: ContainerVerdict(None, doubt.code) for name, *__ in pod.containers}
    return PodVerdict(None, None, containers, doubt=doubt)


def _answer(
    case: Mapping[str, Any], verdicts: Sequence[PodVerdict], start: Verdict, notes: Iterable[Finding]
) -> dict[str, Any]:
    return {
        "pods": [_plain(manifest, verdict) for manifest, verdict in zip(case["pods"], verdicts, strict=True)],
        "reserved_cpus": None if start.reserved_cpus is None else format_cpuset(start.reserved_cpus),
        "findings": [finding.as_dict() for finding in (*start.findings, *notes)],
    }


def _does_not_start(errors: Sequence[Finding]) -> CpuManagerError:
    return CpuManagerError(f"This kubelet does not start, so it admits no pod. {errors[0].message}", errors[0].remedy)


def _pods(manifests: Any, minor: int) -> list[Pod]:
    if not isinstance(manifests, list):
        problem = "The input lacks pods." if manifests is None else "pods has the wrong type."
        raise CpuManagerError(problem, "Give a list of pod manifests, in the order of their arrival.")
    pods: dict[str, Pod] = {}
    containers = 0
    for index, manifest in enumerate(manifests):
        place = f"pods[{index}]"
        check_manifest(manifest, place)
        containers += sum(len(manifest["spec"].get(field) or ()) for field in ("initContainers", "containers"))
        if containers > MOST_CONTAINERS:
            raise CpuManagerError(f"pods has more than {MOST_CONTAINERS} containers.", "Give the pods of one node.")
        pod = read_pod(manifest, place, minor)
        if pod.key in pods:
            raise CpuManagerError(f"{place} has the UID of an earlier pod.", "Give each pod once, or leave UIDs out.")
        pods[pod.key] = pod
    return list(pods.values())


def _distances(given: Any, machine: Machine) -> list[list[int]]:
    count = len(machine.numa_ids)

    def is_row(row: Any) -> bool:
        return isinstance(row, list) and len(row) == count and all(is_whole(item) and item >= 0 for item in row)

    if given is not None and not (isinstance(given, list) and len(given) == count and all(map(is_row, given))):
        raise CpuManagerError(
            f"numa_distances does not describe {counted(count, 'NUMA node')}.",
            "Give one list of whole numbers for each node, as in /sys/devices/system/node/node*/distance.",
        )
    return given or []


def _managers(rules: Rules, effective: Effective, cpu_text: str | None, memory_text: str | None) -> Managers:
    layout = effective.minor, rules.pod_level_managers_gate
    return Managers(
        rules,
        restore_cpu_state(cpu_text, *layout) if cpu_text and rules.reserved_cpus is not None else None,
        restore_memory_state(memory_text, *layout) if memory_text and rules.memory is not None else None,
    )


def _allocatable(
    case: Mapping[str, Any], inputs: KubeletInputs, effective: Effective, machine: Machine
) -> dict[str, int]:
    most = _count(inputs, "maxPods", "max-pods") or DEFAULT_MAX_PODS
    if per_core := _count(inputs, "podsPerCore", "pods-per-core"):
        most = min(most, per_core * len(machine.topology.online))
    allocatable = allocatable_of(effective, machine, most)
    if (given := case.get("allocatable_memory")) is not None:
        try:
            allocatable["memory"] = math.ceil(parse_quantity(given))
        except CpuManagerError as error:
            raise CpuManagerError(f"allocatable_memory: {error.message}", error.remedy) from None
        if allocatable["memory"] < 0:
            raise CpuManagerError(f"allocatable_memory is {shown(given)}.", "Give zero or more.")
    return allocatable


def _count(inputs: KubeletInputs, field: str, flag: str) -> int:
    """A setting that the start's model passes over. 0 if it is not set."""
    value: Any = None
    for document in (inputs.config, *(document for __, document in inputs.drop_ins)):
        value = document.get(field, value) if document else value
    if (text := last_value(inputs.flags, flag)) is not None:
        value = int(text) if text.isascii() and text.isdigit() and len(text) < 10 else text
    if value is not None and (not is_whole(value) or value < 0):
        raise CpuManagerError(f"{field} is {shown(value)}.", "Give a whole number, without quotes.")
    return value or 0


def _present_at_start(given: Any, pods: Sequence[Pod], managers: Managers) -> int:
    if given is None:
        known = set(managers.holders)
        return max((number for number, pod in enumerate(pods, start=1) if pod.key in known), default=0)
    if not is_whole(given) or not 0 <= given <= len(pods):
        raise CpuManagerError(f"present_at_start is {shown(given)}.", f"Give a whole number from 0 to {len(pods)}.")
    return given


def _assumptions(rules: Rules, effective: Effective, machine: Machine) -> Iterator[Finding]:
    if UNCORE in rules.cpu_options and not machine.uncore_caches:
        yield LAYOUT_ASSUMED.finding("Each socket is taken to have one L3 cache.", "Give uncore_caches.")
    closest = go_boolean(effective.config.get("topologyManagerPolicyOptions", {}).get(CLOSEST))
    if closest and not rules.distances and len(rules.numa_nodes) > 2:
        yield LAYOUT_ASSUMED.finding("All NUMA nodes are taken to be equally far apart.", "Give numa_distances.")


def _plain(manifest: Mapping[str, Any], verdict: PodVerdict) -> dict[str, Any]:
    return {
        "name": (manifest.get("metadata") or {}).get("name"),
        "admitted": verdict.admitted,
        "reason": verdict.reason,
        "containers": {
            name: {"cpus": _cpuset(container.cpus), "why_not": container.why_not}
            for name, container in verdict.containers.items()
        },
        "pod_cpus": _cpuset(verdict.pod_cpus),
        "doubt": verdict.doubt.as_dict() if verdict.doubt else None,
    }


def _cpuset(cpus: frozenset[int] | None) -> str | None:
    return None if cpus is None else format_cpuset(cpus)
