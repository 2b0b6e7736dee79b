"""Real kubelets judge the list of flags, the states that a kubelet writes and then refuses, and our remedies.

DIFFERENTIAL_VERSIONS (with commas) widens the run.
"""

import json
import os
import re

import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._kubelet.known_flags import (
    BOOLEAN_FLAGS,
    LIFETIMES,
    flags_of,
)
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._kubelet.memory_checkpoint import (
    memory_checksum,
    read_memory_state,
)

from tests.differential.remedies import followed, ways_to_follow
from tests.differential.test_kubelet_starts import KEY_OF_FILE, start_and_compare
from tests.lab.start_probe import try_start
from tests.unit.kubelet.starts import STATIC, rows, static_state

VERSIONS = os.environ.get("DIFFERENTIAL_VERSIONS", "1.34.3").split(",")

MIB = 2**20
HYBRID = [[0, 0, 0, 0], [1, 0, 0, 0], [2, 0, 1, 0], [3, 0, 1, 0], [4, 0, 2, 0], [5, 0, 3, 0]]
STRICT = {**STATIC, "cpuManagerPolicyOptions": {"strict-cpu-reservation": "true"}}
CGROUP = {"kubeReservedCgroup": "/kube"}
NO_CGROUPS = {"cgroupsPerQOS": False}
STATIC_MEMORY = {"memoryManagerPolicy": "Static", "reservedMemory": [{"numaNode": 0, "limits": {"memory": "100Mi"}}]}

# Values that parse, for the flags whose type is not a number, a duration or a string.
_SAMPLES = {
    r".*address": "127.0.0.1",
    r"feature-gates": "AllAlpha=false",
    r"eviction-(hard|soft)": "a<1",
    r"reserved-memory": "0:memory=1",
    r"register-with-taints": "a=b:NoSchedule",
    r"manifest-url-header": "a:b",
    r"log-backtrace-at": "a.go:1",
    r".*(reserved|options|labels|reclaim)|eviction-soft-grace-period|vmodule": "a=1",
}


def minor_of(version):
    return int(version.split(".")[1])


def start(version, config, **more):
    return {"kubelet_version": version, "cpus": rows(), "config": config, **more}


@pytest.mark.parametrize("version", VERSIONS)
def test_a_kubelet_parses_every_flag_that_we_list_for_it(version):
    flags = []
    for name in sorted(set(flags_of(minor_of(version))) - {"h"}):
        value = next((value for pattern, value in _SAMPLES.items() if re.fullmatch(pattern, name)), "0")
        flags += [f"--{name}"] if name in BOOLEAN_FLAGS else [f"--{name}", value]
    # Parsing ends at the first fault, so an error about the last flag clears all before it.
    log = try_start(start(version, {}, flags=[*flags, "--the-last-flag"]))["error"]
    assert "unknown flag: --the-last-flag" in log


@pytest.mark.parametrize("version", VERSIONS)
def test_a_kubelet_refuses_the_flags_of_the_versions_next_to_it(version):
    minor = minor_of(version)
    for name in (name for name, life in LIFETIMES.items() if minor in (life.start - 1, life.stop)):
        _, observed = start_and_compare(start(version, {}, flags=[f"--{name}=0"]))
        assert f"unknown flag: --{name}" in observed["error"]


def spanning_memory_state(held):
    """One container's 64Mi on both NUMA nodes, of which the tables book `held` on each."""
    nodes = {}
    for numa, kept in enumerate((100 * MIB, 0)):
        room, used = 2048 * MIB - kept, held[numa] * MIB
        table = {"total": 2048 * MIB, "systemReserved": kept, "allocatable": room, "reserved": used}
        tables = {"memory": {**table, "free": room - used}}
        nodes[str(numa)] = {"numberOfAssignments": 1, "memoryMap": tables, "cells": [0, 1]}
    block = {"numaAffinity": [0, 1], "type": "memory", "size": 64 * MIB}
    state = {"policyName": "Static", "machineState": nodes, "entries": {"pod": {"app": [block]}}}
    return json.dumps({**state, "checksum": memory_checksum(read_memory_state(json.dumps(state)))})


TWO_NUMA_NODES = {"cpus": rows(2, 2), "numa_memory": {0: 2048 * MIB, 1: 2048 * MIB}}
WRITTEN_STATES = {
    "a reserved CPU is pinned": (STATIC, {"cpus": HYBRID, "state": static_state("2-5", {"pod": {"app": "0-1"}})}),
    "the same, strict": (STRICT, {"cpus": HYBRID, "state": static_state("2-5", {"pod": {"app": "0-1"}})}),
    "that pod is gone, strict": (STRICT, {"cpus": HYBRID, "state": static_state("0-5")}),
    "a CPU is pinned twice": (
        STATIC,
        {"cpus": HYBRID, "state": static_state("0-1,4-5", {"one": {"app": "2"}, "other": {"app": "2-3"}})},
    ),
    "one of those pods is gone": (STATIC, {"cpus": HYBRID, "state": static_state("0-2,4-5", {"pod": {"app": "2-3"}})}),
    "no shared CPU": (STRICT, {"state": static_state("", {"pod": {"app": "1-7"}})}),
    "one shared CPU": (STRICT, {"state": static_state("1", {"pod": {"app": "2-7"}})}),
    "only the reserved CPU is shared": (STATIC, {"state": static_state("0", {"pod": {"app": "1-7"}})}),
    "memory booked in order": (STATIC_MEMORY, {**TWO_NUMA_NODES, "memory_state": spanning_memory_state((64, 0))}),
    "memory booked out of order": (STATIC_MEMORY, {**TWO_NUMA_NODES, "memory_state": spanning_memory_state((0, 64))}),
}


@pytest.mark.parametrize("name", WRITTEN_STATES)
@pytest.mark.parametrize("version", VERSIONS)
def test_states_that_a_kubelet_writes(version, name):
    config, more = WRITTEN_STATES[name]
    start_and_compare(start(version, config, **more))


FAULTS = {
    "reserved_cpus_with_cgroup": ({**STATIC, **CGROUP}, {}),
    "reservation_missing": ({"cpuManagerPolicy": "static", **CGROUP}, {}),
    "reservation_too_large": ({"cpuManagerPolicy": "static", "systemReserved": {"cpu": "9"}}, {}),
    "reserved_cpus_offline": ({**STATIC, "reservedSystemCPUs": "9-15"}, {}),
    "reserved_cpus_exposed": (
        {"cpuManagerPolicy": "static", "kubeReserved": {"cpu": "2"}, **CGROUP},
        {"cpus": rows()[:-1]},
    ),
    "option_conflict": ({"cpuManagerPolicyOptions": {"full-pcpus-only": "true"}}, {}),
    "gate_off": ({**STATIC, "cpuManagerPolicyOptions": {"align-by-socket": "true"}}, {}),
    "gate_unknown": ({"featureGates": {"CpuManager": True}}, {}),
    "reserved_memory_sum": ({**STATIC_MEMORY, "kubeReserved": {"memory": "200Mi"}}, TWO_NUMA_NODES),
    "enforcement_invalid": ({**NO_CGROUPS, "enforceNodeAllocatable": ["kube-reserved"]}, {}),
    "state_reserved_conflict": WRITTEN_STATES["a reserved CPU is pinned"],
    "state_inconsistent": WRITTEN_STATES["no shared CPU"],
}


@pytest.mark.parametrize("code", FAULTS)
@pytest.mark.parametrize("version", [version for version in VERSIONS if minor_of(version) >= 33])
def test_a_kubelet_starts_once_the_remedy_is_followed(version, code):
    case = start(version, FAULTS[code][0], **FAULTS[code][1])
    verdict, _ = start_and_compare(case)
    (remedy,) = {finding["remedy"] for finding in verdict["findings"] if finding["code"] == code}
    ways = ways_to_follow(remedy)
    assert ways, remedy
    for changes in ways:
        reset = {KEY_OF_FILE[name]: None for name in verdict["resets"]}
        after, observed = start_and_compare({**followed(case, changes), **reset})
        assert observed["starts"], remedy
        assert {finding["code"] for finding in after["findings"]} <= {"uneven_cores"}, remedy
