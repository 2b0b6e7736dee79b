"""The checksums here come from real files, public samples and upstream's tests."""

import json

import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._common.errors import CpuManagerError
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._kubelet.checkpoint import (
    cpu_checksum,
    read_cpu_state,
    restore_cpu_state,
)
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._kubelet.checksum import (
    LONGEST_STATE,
    payload_checksum,
)
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._kubelet.memory_checkpoint import (
    read_memory_state,
    restore_memory_state,
)

POD = {"pod": {"container1": "4-6", "container2": "1-3"}}
V4_DATA = '{"policyName":"none","defaultCpuSet":""}'
FILES = {
    "plain": {"policyName": "none", "defaultCpuSet": ""},
    "v1": {"policyName": "none", "defaultCpuSet": "", "checksum": 3242152201},
    "v2": {"policyName": "none", "defaultCpuSet": "1-3", "entries": POD, "checksum": 3610638499},
    "v3": {
        "policyName": "none",
        "defaultCPUSet": "1-3",
        "entries": POD,
        "podEntries": {"pod": {"cpuSet": "4-6"}},
        "checksum": 2649431787,
    },
    "v4": {
        "policyName": "none",
        "defaultCpuSet": "",
        "checksum": 1353318690,
        "data": V4_DATA,
        "dataChecksum": 3028111495,
    },
}


@pytest.mark.parametrize(
    ("layout", "policy", "shared", "entries", "checksum"),
    [
        ("v1", "none", "", {}, 3242152201),
        ("v1", "none", "1-3", {}, 1694838852),
        ("v1", "none", "1-3", {"containerID1": "4-6", "containerID2": "1-3"}, 3680390589),
        ("v2", "none", "", {}, 1353318690),
        ("v2", "none", "4-6", {}, 354655845),
        ("v2", "none", "1.3", {}, 3021697696),
        ("v2", "none", "1-3", POD, 3610638499),
        ("v2", "none", "1-3", {"pod": {"container1": "4-6", "container2": "asd"}}, 962272150),
        ("v2", "static", "0-1", {}, 1636926438),
        ("v2", "static", "0-63", {}, 1058907510),
        ("v2", "static", "0-79", {}, 1241370203),
        ("v2", "static", "2-15,17-31,34-47,49-63", {}, 4141502832),
        ("v2", "static", "1,3-15,17,19-31", {}, 1902567528),
        ("v2", "static", "0,2-12,14-23", {"235148fe-393f-47a8-a17d-bd55bc1a836b": {"cgroup1-0": "1,13"}}, 1552716370),
        (
            "v2",
            "static",
            "0-1,6-13,18-23",
            {"28c11c89-3493-4972-bb67-7090b9d75e0d": {"mytestclient": "2-3,14-15", "mytestclient2": "4-5,16-17"}},
            1684933537,
        ),
        (
            "v2",
            "static",
            "0,10-15,25-31",
            {
                "fb15e10a-b6a5-4aaa-8fcd-76c1aa64e6fd": {"container-1": "1-9"},
                "777870b5-c64f-42f5-9296-688b9dc212ba": {"container-1": "16-24"},
            },
            318470969,
        ),
    ],
)
def test_checksums(layout, policy, shared, entries, checksum):
    assert cpu_checksum({"policyName": policy, "defaultCpuSet": shared, "entries": entries}, layout) == checksum


@pytest.mark.parametrize(
    ("data", "checksum"),
    [
        (V4_DATA, 3028111495),
        ('{"policyName":"none","defaultCPUSet":"4-6"}', 657950972),
        (
            '{"policyName":"static","defaultCPUSet":"7-9","entries":{"pod":{"container1":"4-6","container2":"1-3"}}}',
            1420829534,
        ),
    ],
)
def test_payload_checksums(data, checksum):
    assert payload_checksum(data) == checksum


def accepts(restore, document, minor, pod_level=False):
    try:
        restore(json.dumps(document), minor, pod_level)
    except CpuManagerError:
        return False
    return True


@pytest.mark.parametrize(
    ("name", "minors"),
    [
        ("plain", range(10, 38)),
        ("v1", range(10, 37)),
        ("v2", range(18, 38)),
        ("v3", [37]),
        ("v4", [10, 11, *range(18, 38)]),
    ],
)
def test_which_version_reads_which_format(name, minors):
    assert read_cpu_state(json.dumps(FILES[name])).format == name
    assert [minor for minor in range(10, 38) if accepts(restore_cpu_state, FILES[name], minor)] == list(minors)


def test_pod_entries_need_their_gate_on_1_36():
    assert restore_cpu_state(json.dumps(FILES["v3"]), 36, pod_level=True).pod_entries == {"pod": {4, 5, 6}}


def test_1_37_trusts_the_payload_alone():
    assert restore_cpu_state(json.dumps({**FILES["v4"], "policyName": "static"}), 37).policy == "none"
    assert not accepts(restore_cpu_state, {**FILES["v4"], "dataChecksum": 0}, 37)


def test_the_content_is_read_whatever_the_checksum():
    state = read_cpu_state(json.dumps({**FILES["v2"], "checksum": 1}))
    assert (state.policy, state.default_cpus) == ("none", {1, 2, 3})
    assert state.entries == {"pod": {"container1": {4, 5, 6}, "container2": {1, 2, 3}}}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "is empty"),
        ('{"policyName":"no', "cut off"),
        ("\0" * 60, "not JSON"),
        ("[" * 100_000, "not JSON"),
        ('{"checksum":NaN}', "not JSON"),
        ('{"policyName":1}', "another type"),
        ('{"defaultCpuSet":"0-4000000000"}', "in place of a CPU list"),
        ("{}" + " " * LONGEST_STATE, "limit"),
    ],
    ids=range(8),
)
def test_unreadable_files(text, said):
    with pytest.raises(CpuManagerError, match=said):
        read_cpu_state(text)


def test_memory_state():
    real = {"policyName": "None", "machineState": {}, "checksum": 4236770233}
    assert read_memory_state(json.dumps({**real, "checksum": 1})).policy == "None"
    assert accepts(restore_memory_state, real, 21)
    assert not accepts(restore_memory_state, {**real, "policyName": "Static"}, 34)
    assert [accepts(restore_memory_state, {**real, "checksum": 0}, minor) for minor in (35, 36)] == [False, True]


def test_memory_checksums_with_entries():
    table = {"total": 2048, "systemReserved": 512, "allocatable": 1536, "reserved": 512, "free": 1024}
    blocks = [{"numaAffinity": [0], "type": "memory", "size": 512}]
    v1 = {
        "policyName": "static",
        "machineState": {"0": {"numberOfAssignments": 0, "memoryMap": {"memory": table}, "cells": []}},
        "entries": {"pod": {"container1": blocks}},
        "checksum": 4215593881,
    }
    v2 = {**v1, "podEntries": {"pod": {"memoryBlocks": blocks}}, "checksum": 1278640530}
    assert accepts(restore_memory_state, v1, 34)
    assert [accepts(restore_memory_state, v2, 36, pod_level) for pod_level in (False, True)] == [False, True]
