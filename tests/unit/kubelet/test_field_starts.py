"""Starts after public reports, and others of their kind."""

import json
import random
from collections import Counter
from pathlib import Path

import pytest
from ansible.errors import AnsibleFilterError
from ansible_collections.nodeops.cpu_manager.plugins.filter.pin_verdict import pin_verdict
from ansible_collections.nodeops.cpu_manager.plugins.filter.start_verdict import start_verdict
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._kubelet.cpuset import format_cpuset, parse_cpuset

from tests.differential.remedies import ways_to_follow
from tests.unit.kubelet.starts import STATIC, codes, judge, rows, static_state, words

CASES = json.loads((Path(__file__).parent / "fixtures/field-cases.json").read_text())
HYBRID = CASES["hybrid-cores"]["cpus"]
STRICT = {**STATIC, "cpuManagerPolicyOptions": {"strict-cpu-reservation": "true"}}
PARTITIONED = {"distribution": "openshift", "workload_partitioning": True}


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("unknown-flag", 'no flag "--cpu-manager"'),
        ("comma-splits-argument", "a part of --kube-reserved"),
        ("remedy-removes-cgroup", "kubeReservedCgroup is not set"),
    ],
)
def test_a_fatal_configuration(name, said):
    verdict = start_verdict(CASES[name])
    assert (verdict["starts"], verdict["reset_fixes"]) == (False, False)
    assert said in words(verdict)


def test_hybrid_cores():
    verdict = start_verdict(CASES["hybrid-cores"])
    assert (verdict["starts"], {finding["severity"] for finding in verdict["findings"]}) == (True, {"warning"})
    assert "Threads per core are uneven, so the kubelet can hand the reserved CPUs 0 to" in words(verdict)


@pytest.mark.parametrize(
    ("cpus", "reserved", "safe"),
    [
        (HYBRID, "0", "0-1"),
        (HYBRID, "0-1", None),
        (HYBRID, "4", None),
        (rows()[:-1], "0", "0,4"),
        (rows()[:-1], "0,4", None),
        (rows(), "0", None),
        (rows(2, 4, 1)[:-1], "0", "0-1"),
        (rows(2, 4, 1)[:-1], "4", None),
    ],
    ids=range(8),
)
def test_which_reservations_are_exposed(cpus, reserved, safe):
    config = {**STATIC, "reservedSystemCPUs": reserved}
    findings = judge(config, cpus=cpus)["findings"]
    remedies = [ways_to_follow(found["remedy"]) for found in findings if found["code"] == "reserved_cpus_exposed"]
    assert remedies == ([[{"reservedSystemCPUs": safe}]] if safe else [])
    assert judge(config, "1.21", cpus=cpus)["findings"] == []


@pytest.mark.parametrize(
    ("config", "cpus", "state", "changes"),
    [
        (STATIC, HYBRID, static_state("2-7", {"pod": {"app": "0-1"}}), {"reservedSystemCPUs": "0-1"}),
        (
            {**STRICT, "reservedSystemCPUs": "0,8"},
            rows(1, 8),
            static_state("", {"big": {"app": "1-7,9-15"}}),
            {"cpuManagerPolicyOptions.strict-cpu-reservation": None},
        ),
    ],
    ids=["hybrid cores", "empty shared pool"],
)
def test_a_state_that_would_come_back_after_a_reset(config, cpus, state, changes):
    verdict = judge(config, cpus=cpus, state=state)
    assert (verdict["starts"], verdict["resets"]) == (False, ["cpu_manager_state"])
    (error,) = (finding for finding in verdict["findings"] if finding["severity"] == "error")
    assert ways_to_follow(error["remedy"]) == [changes]


@pytest.mark.parametrize(
    ("version", "config", "flags", "starts"),
    [
        ("1.34", {"enforceNodeAllocatable": ["pods", "kube-reserved"]}, ["--kube-reserved-cgroup=/k"], True),
        ("1.34", {"kubeReservedCgroup": "/k"}, ["--enforce-node-allocatable=pods,system-reserved"], False),
        ("1.34", {"enforceNodeAllocatable": ["kube-reserved"]}, ["--enforce-node-allocatable=pods"], True),
        ("1.34", {}, ["--cgroups-per-qos=false"], False),
        ("1.34", {}, ["--cgroups-per-qos=false", "--enforce-node-allocatable="], True),
        ("1.34", {"enforceNodeAllocatable": ["none", "pods"]}, [], False),
        ("1.30", {"enforceNodeAllocatable": ["none"], "cgroupsPerQOS": False}, [], False),
        ("1.31", {"enforceNodeAllocatable": ["none"], "cgroupsPerQOS": False}, [], True),
        ("1.30", {"enforceNodeAllocatable": ["pods", "pods"]}, [], True),
        ("1.31", {"enforceNodeAllocatable": ["pods", "pods"]}, [], False),
        ("1.31", {"enforceNodeAllocatable": ["kube-reserved-compressible"], "kubeReservedCgroup": "/k"}, [], False),
        ("1.32", {"enforceNodeAllocatable": ["kube-reserved-compressible"], "kubeReservedCgroup": "/k"}, [], True),
    ],
)
def test_enforcement(version, config, flags, starts):
    verdict = judge(config, version, flags=flags)
    assert (verdict["starts"], codes(verdict)) == (starts, [] if starts else ["enforcement_invalid"])


@pytest.mark.parametrize(
    ("config", "unused"),
    [
        ({**STATIC, "kubeReserved": {"cpu": "2"}}, "kubeReserved.cpu"),
        ({"reservedSystemCPUs": "0", "systemReserved": {"cpu": "500m"}}, "systemReserved.cpu"),
        ({"topologyManagerScope": "pod"}, "topologyManagerScope"),
        ({"reservedMemory": [{"numaNode": 0, "limits": {"memory": "1Gi"}}]}, "reservedMemory"),
        ({**STATIC, "kubeReserved": {"memory": "1Gi"}, "topologyManagerScope": "container"}, None),
    ],
)
def test_a_setting_without_effect(config, unused):
    verdict = judge(config)
    assert verdict["starts"] is True
    found = [(finding["code"], finding["severity"], finding["message"].split()[0]) for finding in verdict["findings"]]
    assert found == ([("setting_without_effect", "warning", unused)] if unused else [])


@pytest.mark.parametrize("config", [STATIC, STRICT], ids=["plain", "strict"])
def test_workload_partitioning_keeps_the_reserved_cpus_out_of_the_state(config):
    without_reserved = static_state("1,3-7", {"pod": {"app": "2"}})
    assert judge(config, state=without_reserved, **PARTITIONED)["findings"] == []
    assert judge(config, state=without_reserved, distribution="openshift")["starts"] is False
    for state in (static_state("0-7"), static_state("2-7")):
        verdict = judge(config, state=state, **PARTITIONED)
        assert (verdict["starts"], verdict["reset_fixes"]) == (False, True)


def test_workload_partitioning_elsewhere():
    assert judge(STATIC, "1.26", state=static_state("1-7"), **PARTITIONED)["starts"] is None
    assert judge(STATIC, "1.26", state=static_state("2-7"), **PARTITIONED)["starts"] is False
    with pytest.raises(AnsibleFilterError, match="distribution: openshift"):
        judge(STATIC, workload_partitioning=True)


def test_even_cores_get_no_warning():
    assert [codes(judge(STATIC, cpus=cpus)) for cpus in (rows(), rows(2, 3), rows(2, 4, 1))] == [[], [], []]


def test_no_pod_gets_a_reserved_or_pinned_cpu_without_a_warning():
    """The admission model, which real kubelets judge, is the witness."""
    draw, seen = random.Random(1), Counter()
    for _ in range(200):
        cpus = [row for row in rows(draw.choice((1, 2)), 3) if row[0] == 0 or draw.random() < 0.8]
        reserved = frozenset(draw.sample([row[0] for row in cpus], min(draw.randint(1, 3), len(cpus))))
        case = {"kubelet_version": "1.34.3", "cpus": cpus}
        case["config"] = {**STATIC, "reservedSystemCPUs": format_cpuset(reserved)}
        limits = [{"cpu": str(draw.randint(1, 6)), "memory": "1Mi"} for _ in range(5)]
        pods = [{"spec": {"containers": [{"name": "app", "resources": {"limits": each}}]}} for each in limits]
        verdicts = pin_verdict({**case, "pods": pods})["pods"]
        pinned = [parse_cpuset(each["cpus"] or "") for pod in verdicts for each in pod["containers"].values()]
        holders = Counter(cpu for cpus in pinned for cpu in cpus)
        due = {"reserved_cpus_exposed"} if reserved & set(holders) else set()
        due |= {"uneven_cores"} if any(holders[cpu] > 1 for cpu in set(holders) - reserved) else set()
        assert due <= set(codes(start_verdict(case))), case
        seen.update(due)
    assert min(seen["reserved_cpus_exposed"], seen["uneven_cores"]) > 10
