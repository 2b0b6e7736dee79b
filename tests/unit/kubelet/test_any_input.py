"""Whatever comes in, each parser gives a result or our own error."""

import contextlib
import json

import pytest
from ansible.errors import AnsibleFilterError
from ansible_collections.nodeops.cpu_manager.plugins.filter.start_verdict import start_verdict
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._common.errors import CpuManagerError
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._kubelet.checkpoint import (
    read_cpu_state,
    restore_cpu_state,
)
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._kubelet.cpuset import format_cpuset, parse_cpuset
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._kubelet.fields import (
    FIELDS,
    FLAG_OF_FIELD,
    MODELLED_FIELDS,
)
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._kubelet.flags import parse_flags, settings_from_flags
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._kubelet.log_lines import (
    fatal_line,
    state_file_blamed,
)
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._kubelet.machine import Machine
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._kubelet.memory_checkpoint import (
    read_memory_state,
    restore_memory_state,
)
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._kubelet.picking import pick_reserved
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._kubelet.quantity import millicores, parse_duration
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._kubelet.settings import (
    configz_differences,
    merge_settings,
    needed_changes,
    normalise_settings,
)
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._kubelet.topology import Topology
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._kubelet.version import Version
from hypothesis import given
from hypothesis import strategies as st

from tests.unit.kubelet.starts import STATIC, judge, rows

KEYS = st.sampled_from(
    [
        "cpu",
        "memory",
        "numaNode",
        "limits",
        "CPUManager",
        "full-pcpus-only",
        "memory.available",
        "0",
        "policyName",
        "defaultCpuSet",
        "entries",
        "podEntries",
        "checksum",
        "data",
        "dataChecksum",
        "machineState",
        "memoryMap",
        "cells",
    ]
)
WORDS = st.sampled_from(["static", "Static", "none", "true", "0-1", "1Gi", "5%", "cpu=1", "0:memory=1Gi", "5s", ""])
TEXT = WORDS | st.text("0129,-=:;.%<eEmi ", max_size=8) | st.text(max_size=8)
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | TEXT
DATA = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS | st.integers(), inner, max_size=3),
    max_leaves=5,
)
STATES = st.dictionaries(KEYS, DATA, max_size=3).map(json.dumps) | TEXT
ARGS = st.lists(
    st.builds("--{}={}".format, st.sampled_from([*FLAG_OF_FIELD.values(), "eviction-hard"]), TEXT) | TEXT, max_size=3
)
CONFIGS = st.dictionaries(st.sampled_from(sorted(MODELLED_FIELDS)), DATA, max_size=2)
MINORS = st.integers(10, 38)


@pytest.mark.parametrize("parse", [parse_cpuset, millicores, parse_duration, Version.parse, Topology.from_rows])
@given(DATA)
def test_values(parse, value):
    with contextlib.suppress(CpuManagerError):
        assert parse(value) is not None


@given(st.frozensets(st.integers(0, 40)))
def test_cpusets_survive_formatting(cpus):
    assert parse_cpuset(format_cpuset(cpus)) == cpus


@pytest.mark.parametrize(
    ("read", "restore"), [(read_cpu_state, restore_cpu_state), (read_memory_state, restore_memory_state)]
)
@given(STATES, MINORS)
def test_state_files(read, restore, text, minor):
    with contextlib.suppress(CpuManagerError):
        assert isinstance(read(text).policy, str)
    with contextlib.suppress(CpuManagerError):
        assert isinstance(restore(text, minor).policy, str)


@given(ARGS)
def test_flags(args):
    assert all(flag.index + flag.width <= len(args) for flag in parse_flags(args))
    assert set(settings_from_flags(args)) <= set(FIELDS)


@given(CONFIGS, st.sampled_from(FIELDS), DATA)
def test_one_patch_reaches_any_settings(current, field, value):
    with contextlib.suppress(CpuManagerError):
        wanted = normalise_settings({field: value})
        assert normalise_settings(wanted) == wanted
        assert needed_changes(merge_settings(current, needed_changes(current, wanted)), wanted) == {}
        assert all(line.startswith(field) for line in configz_differences(wanted, current))


@given(CONFIGS, st.lists(CONFIGS, max_size=1), ARGS, st.none() | STATES, MINORS)
def test_any_configuration_gets_a_verdict(config, drop_ins, flags, state, minor):
    verdict = judge({**STATIC, **config}, f"1.{minor}", drop_ins=drop_ins, flags=flags, state=state, memory_state=state)
    has_error = any(finding["severity"] == "error" for finding in verdict["findings"])
    assert verdict["starts"] is None or verdict["starts"] is not has_error


@given(
    st.sampled_from(["cpus", "config", "flags", "state", "drop_ins", "numa_memory", "hugepages", "uncore_caches"]), DATA
)
def test_any_input_to_the_filter(key, value):
    with contextlib.suppress(AnsibleFilterError):
        assert "starts" in start_verdict({"kubelet_version": "1.34", "cpus": rows(), key: value})


@given(
    st.lists(st.tuples(st.integers(0, 2), st.integers(0, 9)), min_size=1, max_size=40),
    st.integers(1, 40),
    MINORS,
    st.sampled_from(
        ["", "distribute-cpus-across-numa", "distribute-cpus-across-cores", "prefer-align-cpus-by-uncorecache"]
    ),
)
def test_a_pick_has_the_size_asked_for(places, count, minor, option):
    topology = Topology.from_rows([[cpu, socket, core, socket] for cpu, (socket, core) in enumerate(places)])
    count = min(count, len(places))
    picked = pick_reserved(Machine(topology), count, minor, [option])
    assert (picked is None and minor < 22) or (len(picked) == count and picked <= topology.online)


@given(st.sampled_from(["", "{", '{"err":', "panic: "]), TEXT)
def test_logs(start, rest):
    line = fatal_line(start + rest)
    assert line is None or "\n" not in line
    assert state_file_blamed(line) is None
