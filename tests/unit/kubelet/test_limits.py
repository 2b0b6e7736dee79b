"""A small input must not grow into a large one."""

import json
import tracemalloc

import pytest
from ansible.errors import AnsibleFilterError
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._common.errors import CpuManagerError
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._kubelet.settings import normalise_settings

from tests.unit.kubelet.starts import STATIC, codes, judge, words

HEADER = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"
ALL = "0-65535"
NAMES = [str(number) for number in range(2001)]


def doubled(levels):
    value = ["x"]
    for _ in range(levels):
        value = [value, value]
    return value


@pytest.mark.parametrize(
    ("version", "content"),
    [
        ("1.17", {"entries": dict.fromkeys(NAMES[:20], ALL)}),
        ("1.34", {"entries": {"pod": dict.fromkeys(NAMES[:20], ALL)}}),
        ("1.37", {"podEntries": dict.fromkeys(NAMES[:20], {"cpuSet": ALL})}),
    ],
    ids=["containers by id", "containers", "pods"],
)
def test_a_cpu_state_of_huge_ranges(version, content):
    state = json.dumps({"policyName": "static", "defaultCpuSet": "0", **content})
    tracemalloc.start()
    try:
        verdict = judge(STATIC, version, state=state)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 32 * 2**20
    assert (verdict["starts"], verdict["reset_fixes"]) == (False, True)


@pytest.mark.parametrize(
    "machine_state",
    [dict.fromkeys(NAMES), {"0": {"cells": [0] * 65}}, {"0": {"memoryMap": dict.fromkeys(NAMES[:17])}}],
    ids=["nodes", "group", "resources"],
)
def test_a_memory_state_that_no_machine_has(machine_state):
    verdict = judge({}, memory_state=json.dumps({"policyName": "None", "machineState": machine_state}))
    assert codes(verdict) == ["state_unreadable"]
    assert "than the limit of" in words(verdict)


@pytest.mark.parametrize(
    "more",
    [
        {"uncore_caches": [ALL] * 3},
        {"flags": ["--v=2"] * 2001},
        {"flags": ["--kube-reserved=" + ",".join(f"{name}=1" for name in NAMES)]},
        {"drop_ins": [{}] * 1001},
        {"drop_ins": [{"kubeReserved": dict.fromkeys(NAMES, "1")}]},
        {"drop_ins": [{"kubeReserved": dict.fromkeys(half, "1")} for half in (NAMES[:600], NAMES[600:1200])]},
        {"drop_ins": [{"other": doubled(60)}]},
        {"drop_ins": ["#" * 1_000_000] * 33},
        {"numa_memory": dict.fromkeys(NAMES, 1)},
    ],
    ids=range(9),
)
def test_input_to_the_filter_past_a_limit(more):
    with pytest.raises(AnsibleFilterError, match="the limit"):
        judge({}, **more)


def test_aliases_of_a_long_text():
    text = f"{HEADER}a: &a {'x' * 50_000}\nkubeReserved: [{', '.join(['*a'] * 100)}]\n"
    with pytest.raises(AnsibleFilterError, match="4194304 characters, counting what its aliases stand for"):
        judge(text)


@pytest.mark.parametrize("value", [doubled(60), dict.fromkeys(NAMES, True)], ids=["aliases", "entries"])
def test_settings_past_a_limit(value):
    with pytest.raises(CpuManagerError, match="the limit"):
        normalise_settings({"featureGates": value})
