import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._common.errors import CpuManagerError
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._planning.changes import (
    parse_changes,
    parse_pinned,
    reconciled,
)

from tests.unit.planning.manifests import incident_d, node, plan, pod

CPUS = [[0, 0, 0, 0], [1, 0, 1, 0], [2, 0, 0, 0], [3, 0, 1, 0]]


@pytest.mark.parametrize("reserved", ["0,2", "0, 2", [0, 2]])
def test_a_reserved_list_gives_the_allocatable(reserved):
    change = parse_changes({"a": {"cpus": CPUS, "reserved_cpus": reserved, "full_pcpus_only": True}})["a"]
    assert (change.allocatable_millicores, change.pinning.reserved_cpus) == (2000, {0, 2})
    assert change.pinning.full_pcpus_only and change.pinning.rules.topology_policy == "none"


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({}, "names no node"),
        ({"a": "500m"}, "changes.a is"),
        ({"a": {"allocatable_cpus": 1}}, "Did you mean allocatable_cpu?"),
        ({"a": {"allocatable_cpu": "half"}}, "changes.a.allocatable_cpu"),
        ({"a": {"allocatable_cpu": [1]}}, "changes.a.allocatable_cpu"),
        ({"a": {"allocatable_cpu": "-1"}}, "is negative"),
        ({"a": {"full_pcpus_only": True}}, "lacks cpus or reserved_cpus"),
        ({"a": {"cpus": CPUS, "reserved_cpus": "3-5"}}, "holds 4-5"),
        ({"a": {"cpus": CPUS, "reserved_cpus": 0, "pod_scope": "maybe"}}, "changes.a.pod_scope"),
    ],
)
def test_bad_changes_are_named(changes, words):
    with pytest.raises(CpuManagerError) as raised:
        parse_changes(changes)
    assert words in str(raised.value)


def capacity_info(tmp_path, options):
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": str(tmp_path),
        "LC_ALL": "C.UTF-8",
        "ANSIBLE_COLLECTIONS_PATH": str(Path(__file__).parents[3] / ".build" / "collections"),
    }
    command = [Path(sys.executable).with_name("ansible"), "localhost", "-m", "nodeops.cpu_manager.capacity_info"]
    done = subprocess.run(
        [*command, "-a", json.dumps(options)], input="", capture_output=True, text=True, cwd=tmp_path, env=environment
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout.partition("=>")[2])


def test_the_module_judges_a_file_with_no_cluster(tmp_path):
    (tmp_path / "cluster.yml").write_text(yaml.safe_dump({"kind": "List", "items": incident_d("1500m")}))
    options = {"cluster_file": "cluster.yml", "changes": dict.fromkeys(("w1", "w2", "w3"), {"allocatable_cpu": "500m"})}
    result = capacity_info(tmp_path, options)
    assert (result["changed"], result["verdict"]) == (False, "does_not_fit")
    assert [wave["nodes"] for wave in result["waves"]] == [["w1"], ["w2"], ["w3"]]
    assert result["findings"][0]["code"] == "pod_has_no_place"


@pytest.mark.parametrize(
    ("name", "verdict", "code"),
    [
        ("node-label-gone", "does_not_fit", "pod_would_be_rejected"),
        ("operator-lifts-budget", "unknown", "budget_of_operator"),
        ("init-container-numa", "does_not_fit", "pod_would_be_rejected"),
    ],
)
def test_cases_from_the_field(tmp_path, name, verdict, code):
    case = json.loads((Path(__file__).parent / "fixtures" / f"{name}.json").read_text())
    (tmp_path / "cluster.json").write_text(json.dumps(case["args"].pop("cluster_file_content")))
    result = capacity_info(tmp_path, {**case["args"], "cluster_file": "cluster.json"})
    assert (result["verdict"], result["findings"][0]["code"]) == (verdict, code)
    assert verdict in case["expected"]["verdict"]


def test_the_module_is_told_which_nodes_pin_today(tmp_path):
    objects = [node("a", "2"), node("b"), pod("solver-1", "a", "2", guaranteed=True)]
    (tmp_path / "cluster.json").write_text(json.dumps(objects))
    pinned = {"a": {"cpus": CPUS, "reserved_cpus": "0,2", "strict_cpu_reservation": True}}
    result = capacity_info(tmp_path, {"cluster_file": "cluster.json", "changes": {"a": {}}, "pinned": pinned})
    assert [each["code"] for each in result["findings"]] == ["shared_pool_may_empty", "pinning_at_risk"]


def test_a_numa_node_may_have_any_number():
    change = {"cpus": [[cpu, 0, cpu, -1] for cpu in range(4)], "reserved_cpus": "0", "single_numa_node": True}
    assert plan([node("a"), pod("solver-1", "a", "2", guaranteed=True)], parse_changes({"a": change})).verdict == "fits"


def test_a_kubelet_that_keeps_its_state_pins_today():
    static = {"cpus": CPUS, "reserved_cpus": "0"}
    assert list(reconciled(parse_changes({"a": static, "b": {**static, "resets_state": False}}), {})[1]) == ["b"]


@pytest.mark.parametrize(
    ("given", "words"), [({}, "pinned.a lacks cpus"), ({"hardware": "x"}, "pinned.a has the unknown")]
)
def test_a_bad_pinned_is_named(given, words):
    with pytest.raises(CpuManagerError, match=words):
        parse_pinned({"a": given})
