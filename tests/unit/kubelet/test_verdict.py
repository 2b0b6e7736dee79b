"""Cases from the field, and rules of versions that no recording covers."""

import json

import pytest
from ansible.errors import AnsibleFilterError
from ansible_collections.nodeops.cpu_manager.plugins.filter.start_verdict import start_verdict
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._kubelet.memory_checkpoint import (
    memory_checksum,
    read_memory_state,
)

from tests.unit.kubelet.starts import NONE_STATE, STATIC, codes, judge, rows, static_state, words

STRICT = {**STATIC, "cpuManagerPolicyOptions": {"strict-cpu-reservation": "true"}}
STATIC_MEMORY = {"memoryManagerPolicy": "Static", "reservedMemory": [{"numaNode": 0, "limits": {"memory": "100Mi"}}]}


def test_openshift_3_10_and_its_file_without_a_checksum():
    flags = [
        "--cpu-manager-policy=static",
        "--kube-reserved=cpu=500m",
        "--feature-gates=X=true,CPUManager=true",
        "--root-dir=/origin",
    ]
    verdict = judge(None, "v1.10.0+b81c8f8", flags=flags, state='{"policyName":"none","defaultCpuSet":""}')
    assert (verdict["starts"], verdict["reset_fixes"], verdict["resets"]) == (False, True, ["cpu_manager_state"])
    assert "/origin/cpu_manager_state" in words(verdict)
    assert judge(None, "1.10", flags=flags, state="")["starts"] is True


@pytest.mark.parametrize("key", ["reservedCpus", "reservedSystemCpus", "reserved-cpus"])
def test_a_misspelt_key_is_ignored_and_the_real_one_named(key):
    verdict = judge({key: "0,1"})
    assert (verdict["starts"], codes(verdict)) == (True, ["config_key_ignored"])
    assert "the real one is reservedSystemCPUs" in words(verdict)


@pytest.mark.parametrize(
    ("config", "flags", "code", "said"),
    [
        ({**STATIC, "kubeReserved": {"cpu": 1}}, [], "config_wrong_type", "bare number"),
        ({"cpuManagerPolicy": "static"}, [], "reservation_missing", "no CPU is reserved"),
        ({**STATIC, "reservedSystemCPUs": "9-15"}, [], "reserved_cpus_offline", "0-7"),
        ({**STATIC, "kubeReservedCgroup": "/k"}, [], "reserved_cpus_with_cgroup", "kubeReservedCgroup"),
        (STATIC, ["\N{EN DASH}cpu-manager-policy=static"], "flag_wrong_dash", "en dash (U+2013)"),
        (STATIC, ["--\N{EN DASH}cpu-manager-policy=static"], "flag_wrong_dash", "en dash"),
        (STATIC, ['--cpu-manager-policy="static"'], "flag_literal_quotes", "quotation mark"),
        (STATIC, ["--cpu-manager-policy-options=a=true,b=true"], "flag_invalid", "repeat the flag"),
        (STATIC, ["--reserved-cpu=1"], "flag_invalid", "--reserved-cpus"),
        (STRICT, ["--cpu-manager-policy=none"], "option_conflict", "under the policy none"),
        ({**STATIC, **STATIC_MEMORY}, ["--kube-reserved=memory=1Gi"], "reserved_memory_sum", "1124Mi"),
    ],
)
def test_a_reset_does_not_help_a_fatal_configuration(config, flags, code, said):
    verdict = judge(config, flags=flags, state=NONE_STATE)
    assert (verdict["starts"], verdict["reset_fixes"], verdict["reserved_cpus"]) == (False, False, None)
    assert code in codes(verdict)
    assert said in words(verdict)


def test_a_stray_argument_is_not_shown():
    verdict = judge({}, flags=["--v=2", "s3cret"])
    assert verdict["starts"] is False
    assert "s3cret" not in json.dumps(verdict)


def test_reserved_cpus_are_compared_as_sets_from_1_22():
    cpus = [[cpu, 0, cpu, 0] for cpu in (*range(12), *range(24, 36))]
    config = {**STATIC, "reservedSystemCPUs": "28-35"}
    assert judge(config, cpus=cpus)["reserved_cpus"] == "28-35"
    assert judge(config, "1.21.2", cpus=cpus)["starts"] is False


def test_a_start_that_spoils_the_next_one():
    cpus = [[cpu, 0, cpu, 0] for cpu in (0, 2, 3)]
    config = {**STATIC, "reservedSystemCPUs": "1"}
    first = judge(config, "1.21.2", cpus=cpus)
    assert first["starts"] is True
    assert "second_start_fails" in codes(first)
    assert judge(config, "1.21.2", cpus=cpus, state=static_state("0,2-3"))["starts"] is False


def test_what_an_upgrade_makes_fatal():
    gate = {"featureGates": {"CPUManager": True}}
    assert [judge(gate, version)["starts"] for version in ("1.32", "1.33")] == [True, False]
    old = '{"policyName":"none","defaultCpuSet":"","checksum":3242152201}'
    assert judge({}, "1.36", state=old)["starts"] is True
    after = judge({}, "1.37", state=old)
    assert (after["starts"], after["reset_fixes"]) == (False, True)
    assert "fatal from 1.37" in words(after)


def test_more_cpus_than_the_state_knows():
    verdict = judge(STATIC, state=static_state("0-3"))
    assert (codes(verdict), verdict["reset_fixes"]) == (["state_cpus_changed"], True)
    assert judge({}, state='{"policyName":"none","defaultCpuSet":"0-3"}')["starts"] is True


def test_ordinary_entries_raise_no_alarm():
    verdict = judge(STATIC, state=static_state("0,4-7", {"gone": {"init": "1-2", "app": "1-3"}}))
    assert (verdict["starts"], verdict["findings"]) == (True, [])


def test_pod_entries_count_on_1_37_only_with_their_gate():
    state = static_state("0,4-7", {"pod": {"app": "1"}}, "v3", podEntries={"pod": {"cpuSet": "1-3"}})
    assert judge({**STATIC, "featureGates": {"PodLevelResourceManagers": True}}, "1.37", state=state)["starts"] is True
    assert codes(judge(STATIC, "1.37", state=state)) == ["state_cpus_changed"]


def test_entries_of_1_17_depend_on_the_containers():
    state = static_state("0,2-7", {"abc": "1"}, "v1")
    assert judge(STATIC, "1.17", state=state)["starts"] is True
    verdict = judge(STATIC, "1.18", state=state)
    assert (verdict["starts"], verdict["reset_fixes"], codes(verdict)) == (None, True, ["state_undecided"])


def test_openshift_4():
    assert judge({"featureGates": {"CPUManager": True}}, distribution="openshift")["starts"] is True
    assert codes(judge(STRICT, distribution="openshift")) == ["second_start_fails"]
    assert codes(judge(STRICT)) == []


def test_versions_beyond_the_rules():
    newer = judge(STRICT, "1.50.0")
    assert (newer["starts"], codes(newer)) == (True, ["version_newer"])
    assert judge(STATIC, "1.8.1")["starts"] is None


def test_an_unknown_policy_means_none_before_1_16():
    assert [judge({"cpuManagerPolicy": "Static"}, version)["starts"] for version in ("1.15", "1.16")] == [True, False]


def test_drop_ins_by_version_and_form():
    text = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\nreservedSystemCPUs: '2'\n"
    named = {"9.conf": text, "10.conf": {"reservedSystemCPUs": "1"}, "z.yaml": ""}
    assert judge(STATIC, drop_ins=named)["reserved_cpus"] == "2"
    assert judge(STATIC, drop_ins=[text, named["10.conf"]])["reserved_cpus"] == "1"
    starts = [judge(STATIC, version, drop_ins=named)["starts"] for version in ("1.27", "1.28", "1.29")]
    assert starts == [False, None, True]
    assert judge(STATIC, "1.29", drop_ins=named, environment={})["starts"] is False
    assert codes(judge(STATIC, drop_ins={"a.conf": ""})) == ["config_invalid"]


def test_caches_steer_the_pick():
    config = {
        "cpuManagerPolicy": "static",
        "kubeReserved": {"cpu": "3"},
        "cpuManagerPolicyOptions": {"prefer-align-cpus-by-uncorecache": "true"},
    }
    assert judge(config, cpus=rows(1, 8, 1), uncore_caches=["0,2,4,6", "1,3,5,7"])["reserved_cpus"] == "0,2,4"
    assumed = judge(config, cpus=rows(1, 8, 1))
    assert (assumed["reserved_cpus"], codes(assumed)) == ("0-2", ["reserved_cpus_uncertain"])


def memory_state(total=2**30, reserved=100 * 2**20, huge=0):
    def table(size, kept, room):
        return {"total": size, "systemReserved": kept, "allocatable": room, "reserved": 0, "free": room}

    tables = {"memory": table(total, reserved, total - reserved - huge), "hugepages-2Mi": table(huge, 0, huge)}
    state = {"policyName": "Static", "machineState": {"0": {"memoryMap": tables, "cells": [0]}}}
    return json.dumps({**state, "checksum": memory_checksum(read_memory_state(json.dumps(state)))})


@pytest.mark.parametrize(
    ("state", "machine", "starts"),
    [
        (memory_state(), {"numa_memory": {0: "1Gi"}}, True),
        (memory_state(), {"numa_memory": {"0": 2**31}}, False),
        (memory_state(), {}, None),
        (memory_state(reserved=2**20), {}, False),
        (memory_state(huge=2**21), {"numa_memory": {0: "1Gi"}}, None),
        (memory_state(huge=2**21), {"numa_memory": {0: "1Gi"}, "hugepages": {0: {"hugepages-2Mi": "2Mi"}}}, True),
        (memory_state(), {"numa_memory": {0: "1Gi"}, "hugepages": {0: {"hugepages-2Mi": "2Mi"}}}, False),
    ],
    ids=range(7),
)
def test_memory_state(state, machine, starts):
    verdict = judge(STATIC_MEMORY, state=NONE_STATE, memory_state=state, **machine)
    assert verdict["starts"] is starts
    assert verdict["resets"] == ([] if starts else ["memory_manager_state"])


def test_a_share_of_unknown_memory_is_no_pass():
    verdict = judge({**STATIC_MEMORY, "evictionHard": {"memory.available": "5%"}})
    assert (verdict["starts"], codes(verdict)) == (None, ["memory_size_unknown"])


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"flag": []}, "Did you mean flags"),
        ({"cpus": None}, "lacks cpus"),
        ({"kubelet_version": 1.3}, "quoted"),
        ({"flags": "--v=2"}, "list of strings"),
        ({"numa_memory": {1: "1Gi"}}, "lacks NUMA node 0"),
        ({"drop_ins": {"a.conf": "a: [\n"}}, "a.conf"),
    ],
)
def test_bad_input_to_the_filter(change, said):
    with pytest.raises(AnsibleFilterError, match=said):
        start_verdict({"kubelet_version": "1.34", "cpus": rows(), **change})


def test_a_drop_in_directory_loses_the_empty_enforcement_list():
    config, flags = {"enforceNodeAllocatable": []}, ["--config-dir=/d"]
    changed = judge(config, flags=flags)
    assert (changed["starts"], codes(changed)) == (True, ["drop_in_loses_empty_list"])
    assert judge({**config, "cgroupsPerQOS": False}, flags=flags)["starts"] is False
    assert codes(judge(config, "1.31", flags=flags)) == codes(judge(config, drop_ins=[config])) == []
