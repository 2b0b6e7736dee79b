"""A start described as plain data, and its verdict as plain data: the two sides of the filter `start_verdict`."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Callable, Mapping
from typing import Any

from .._common.errors import CpuManagerError
from .._common.wording import nearest, shown
from .cpuset import CpuLists, format_cpuset
from .documents import HEADER
from .effective import DROP_IN_VARIABLE, KubeletInputs, drop_in_order, resolve
from .flags import last_value
from .limits import MOST_NUMA_NODES, require_few
from .no_effect import no_effect_findings
from .quantity import parse_quantity
from .topology import Topology
from .verdict import Machine, predict_start
from .version import Version

# Takes a file's text and name. Passed in, because the model does not depend on the file formats.
Loader = Callable[[str, str], Any]

_REQUIRED = ("kubelet_version", "cpus")
_TYPES: dict[str, tuple[tuple[type, ...], str]] = {
    "kubelet_version": ((str,), 'a quoted string, such as "1.30"'),
    "cpus": ((list,), "a list of [id, socket, core, numa]"),
    "config": ((dict, str), "a map, or the text of the file"),
    "flags": ((list,), "a list of strings"),
    "state": ((str, dict), "the text of the file"),
    "drop_ins": ((dict, list), "a map from file names to documents, or a list of documents"),
    "memory_state": ((str, dict), "the text of the file"),
    "numa_memory": ((dict,), "a map from NUMA nodes to sizes"),
    "hugepages": ((dict,), "a map from NUMA nodes to maps of sizes"),
    "uncore_caches": ((list,), "a list of CPU lists"),
    "environment": ((dict,), "a map of variables"),
    "distribution": ((str,), "a name"),
    "workload_partitioning": ((bool,), "true or false"),
}


def judge_case(case: Any, load: Loader) -> dict[str, Any]:
    _check(case)
    inputs = _inputs(case, load)
    root_dir = last_value(inputs.flags, "root-dir") or "/var/lib/kubelet"
    states = _state_text(case.get("state")), _state_text(case.get("memory_state"))
    verdict = predict_start(inputs, _machine(case), *states, root_dir)
    findings = list(verdict.findings)
    if verdict.starts or verdict.reset_fixes:
        effective = resolve(inputs)
        findings += no_effect_findings(effective, effective.settings)
    return {
        "starts": verdict.starts,
        "reserved_cpus": None if verdict.reserved_cpus is None else format_cpuset(verdict.reserved_cpus),
        "reset_fixes": verdict.reset_fixes,
        "resets": list(verdict.resets),
        "findings": [finding.as_dict() for finding in findings],
    }


def read_start(case: Any, load: Loader) -> tuple[KubeletInputs, Machine, str | None, str | None]:
    """The arguments of `predict_start`, for another filter that takes a start's keys."""
    _check(case)
    return _inputs(case, load), _machine(case), _state_text(case.get("state")), _state_text(case.get("memory_state"))


def _check(case: Any) -> None:
    if not isinstance(case, dict):
        raise CpuManagerError("The input is not a map.", f"Give a map with at least {' and '.join(_REQUIRED)}.")
    for key, value in case.items():
        if key not in _TYPES:
            meant = nearest(str(key), _TYPES)
            remedy = f"Did you mean {meant}?" if meant else f"Use {', '.join(_TYPES)}."
            raise CpuManagerError(f"{shown(key)} is not a key of the input.", remedy)
        if value is not None and not isinstance(value, _TYPES[key][0]):
            raise _wrong_type(key)
    for key in _REQUIRED:
        if case.get(key) is None:
            raise CpuManagerError(f"The input lacks {key}.", f"Give {_TYPES[key][1]}.")
    for key, kind in (("flags", str), ("uncore_caches", str), ("hugepages", dict)):
        items = case.get(key) or []
        if not all(isinstance(item, kind) for item in (items.values() if isinstance(items, dict) else items)):
            raise _wrong_type(key)


def _wrong_type(key: str) -> CpuManagerError:
    # The value is not shown: files and flags can hold secrets.
    return CpuManagerError(f"{key} has the wrong type.", f"Give {_TYPES[key][1]}.")


def _inputs(case: Mapping[str, Any], load: Loader) -> KubeletInputs:
    given = case.get("drop_ins") or {}
    require_few(given, "drop-ins")
    if isinstance(given, list):
        named = [(f"drop-in {number}", content) for number, content in enumerate(given, start=1)]
    else:
        named = [(name, given[name]) for name in drop_in_order(map(str, given))]
    config, environment, flags = case.get("config"), case.get("environment"), case.get("flags") or []
    if given and last_value(flags, "config-dir") is None:
        flags = [*flags, "--config-dir=drop_ins"]
    inputs = KubeletInputs(
        Version.parse(case["kubelet_version"]),
        flags,
        None if config is None else _document(config, "config", load) or {},
        [(name, _document(content, name, load)) for name, content in named],
        "config",
        {DROP_IN_VARIABLE: "on"} if environment is None else environment,
        case.get("distribution") or "kubernetes",
        bool(case.get("workload_partitioning")),
    )
    if inputs.workload_partitioning and not inputs.is_openshift4:
        raise CpuManagerError("Only OpenShift 4 has workload_partitioning.", "Give `distribution: openshift` with it.")
    return inputs


def _document(content: Any, name: str, load: Loader) -> Any:
    """Text is a whole file. A map may leave out the lines that every file starts with."""
    if isinstance(content, str):
        return load(content, name)
    return {**HEADER, **content} if isinstance(content, dict) else content


def _state_text(state: Any) -> str | None:
    # Before 2.19 Ansible turns a template's result into a map if it looks like JSON.
    return json.dumps(state) if isinstance(state, dict) else state


def _machine(case: Mapping[str, Any]) -> Machine:
    memory = {_numa(numa): _size(size) for numa, size in (case.get("numa_memory") or {}).items()}
    hugepages = {
        _numa(numa): {str(resource): _size(size) for resource, size in pools.items()}
        for numa, pools in (case.get("hugepages") or {}).items()
    }
    topology = Topology.from_rows(case["cpus"])
    if memory and (missing := sorted(set(topology.numa_nodes) - set(memory))):
        raise CpuManagerError(f"numa_memory lacks NUMA node {missing[0]}.", "Give the size of each node, or of none.")
    require_few({*topology.numa_nodes, *memory, *hugepages}, "NUMA nodes", MOST_NUMA_NODES)
    lists = CpuLists()
    caches = {cpu: cache for cache, cpus in enumerate(case.get("uncore_caches") or []) for cpu in lists.parse(cpus)}
    return Machine(topology, memory or None, hugepages, sum(memory.values()) if memory else None, caches or None)


def _numa(key: Any) -> int:
    if not re.fullmatch(r"[0-9]{1,4}", str(key)):
        raise CpuManagerError(f"{shown(key)} is not a NUMA node.", "Use the node's number.")
    return int(key)


def _size(value: Any) -> int:
    size = math.ceil(parse_quantity(value))
    if not 0 <= size < 2**63:
        raise CpuManagerError(f"{shown(value)} is not a size of memory.", 'Give bytes, or a quantity such as "64Gi".')
    return size
