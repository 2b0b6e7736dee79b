"""What no recording can show: the codes, the doubts, and the rules of versions that the lab has no kubelet of."""

import json
from pathlib import Path

import pytest
import yaml
from ansible_collections.nodeops.cpu_manager.plugins.filter import pin_verdict as plugin
from ansible_collections.nodeops.cpu_manager.plugins.filter.pin_verdict import pin_verdict

from tests.unit.admission.cases import STATIC_MEMORY, case, container, fates, machine, pod

WHOLE_CORES = {"cpuManagerPolicyOptions": {"full-pcpus-only": "true"}}
ONE_NODE = {"topologyManagerPolicy": "single-numa-node"}
POD_MANAGERS = {"featureGates": {"PodLevelResourceManagers": True}, **ONE_NODE}
GPU = container("c0", 2, **{"example.com/gpu": 1})
UNFORESEEABLE = (None, "admission_unforeseeable")


def state(shared: str, **entries: dict) -> str:
    return json.dumps({"policyName": "static", "defaultCpuSet": shared, "entries": entries, "checksum": 0})


def budget(cpu, memory="1Gi") -> dict:
    return dict.fromkeys(("requests", "limits"), {"cpu": cpu, "memory": memory})


def test_the_documented_example_holds():
    (task,) = yaml.safe_load(yaml.safe_load(Path(plugin.__file__).with_suffix(".yml").read_text())["EXAMPLES"])
    assert pin_verdict(task["vars"]["node"])["pods"][0]["containers"] == {
        "database": {"cpus": "1,3", "why_not": None},
        "exporter": {"cpus": None, "why_not": "fractional_cpu"},
    }


def test_each_shared_container_says_why():
    assert fates(pod(2, "1500m"), pod(2, container("bare")), pod(2, resources=budget(2))) == [
        ["2-3", "fractional_cpu"],
        ["not_guaranteed", "not_guaranteed"],
        ["pod_level_resources"],
    ]
    assert fates(pod(2), config={"cpuManagerPolicy": "none"}) == [["policy_none"]]
    assert pin_verdict(case(pod(15)))["pods"][0]["containers"] == {"c0": {"cpus": None, "why_not": "not_admitted"}}


def test_flags_and_drop_ins_count():
    given = {"flags": ["--reserved-cpus=2-3", "--max-pods=1"], "drop_ins": [WHOLE_CORES]}
    assert fates(pod(1), pod(2), pod(2), **given) == ["SMTAlignmentError", ["0-1"], "OutOfpods"]


def test_overhead_counts_towards_the_node_and_is_not_pinned():
    assert fates(pod(14, overhead={"cpu": "100m"}), pod(2, overhead={"cpu": "1"})) == ["OutOfcpu", ["2-3"]]


def test_a_pending_resize_is_admitted_with_what_was_granted():
    status = {"containerStatuses": [{"name": "c0", "allocatedResources": {"cpu": "2", "memory": "64Mi"}}]}
    assert fates({**pod(20), "status": status}) == [["2-3"]]


def test_the_pods_of_a_state_file_keep_their_cpus_and_their_share_of_the_node():
    shared = pod({"name": "c0", "resources": {"requests": {"cpu": 9}}})
    assert fates(pod(2), shared, state=state("0-1,6-15", other={"app": "2-5"})) == [["6-7"], "OutOfcpu"]


def test_a_static_pod_is_found_in_the_state_under_its_own_uid():
    mirror = {**pod(2), "metadata": {"uid": "mirror", "annotations": {"kubernetes.io/config.mirror": "own"}}}
    assert fates(mirror, state=state("0-13", own={"c0": "14-15"})) == [["14-15"]]


@pytest.mark.parametrize(
    ("version", "fate"),
    [("1.26", ["4-15"]), ("1.27", "SMTAlignmentError"), ("1.36", "SMTAlignmentError"), ("1.37", ["4-15"])],
)
def test_a_restart_measures_a_running_container_against_the_free_cores(version, fate):
    given = {"version": version, "config": WHOLE_CORES, "state": state("0-3", big={"c0": "4-15"})}
    assert fates(pod(12, uid="big"), **given) == [fate]


def test_at_a_start_a_rejected_pod_holds_on_to_its_cpus():
    pods = pod(8, 8), pod(8)
    assert fates(*pods)[1] == ["8-15"]
    assert fates(*pods, pod(8), present_at_start=2) == ["UnexpectedAdmissionError"] * 2 + [["8-15"]]


@pytest.mark.parametrize(
    ("version", "gates", "fate"),
    [
        ("1.27", {}, ["2-3", "2-3"]),
        ("1.28", {}, "InitContainerRestartPolicyForbidden"),
        ("1.28", {"SidecarContainers": True}, ["2-3", "2-3"]),
        ("1.29", {}, ["2-3", "4-5"]),
    ],
)
def test_sidecars_keep_their_cpus_from_1_29(version, gates, fate):
    manifest = pod(2, initContainers=[container("side", 2, sidecar=True)])
    assert fates(manifest, version=version, config={"featureGates": gates}) == [fate]


@pytest.mark.parametrize("version", ["1.36", "1.37"])
class TestPodLevelResourceManagers:
    def test_the_pod_gets_a_pool_that_its_containers_divide(self, version):
        config = {**POD_MANAGERS, "topologyManagerScope": "pod"}
        pods = pod(2, container("helper"), resources=budget(4)), pod(2)
        assert fates(*pods, version=version, config=config) == [["2-3", "pod_shared_pool"], ["6-7"]]
        assert pin_verdict(case(*pods, version=version, config=config))["pods"][0]["pod_cpus"] == "2-5"

    def test_under_the_container_scope_only_guaranteed_containers_are_pinned(self, version):
        manifest = pod(2, {"name": "c1", "resources": {"requests": {"cpu": 1}}}, resources=budget(4))
        assert fates(manifest, version=version, config=POD_MANAGERS) == [["2-3", "pod_level_resources"]]

    @pytest.mark.parametrize(
        ("policy", "reason"), [("best-effort", "EmptyPodSharedPoolError"), ("restricted", "TopologyAffinityError")]
    )
    @pytest.mark.parametrize("own", [container("c0", 4), container("c0", 2, "1Gi")], ids=["cpus", "memory"])
    def test_a_pool_that_leaves_a_container_nothing_is_rejected(self, version, policy, reason, own):
        config = {**POD_MANAGERS, **STATIC_MEMORY, "topologyManagerScope": "pod", "topologyManagerPolicy": policy}
        assert fates(pod(own, container("helper"), resources=budget(4)), version=version, config=config) == [reason]


def test_from_1_37_a_missing_pod_level_limit_follows_from_the_containers():
    manifest = pod(2, resources={"requests": {"cpu": 2}})
    assert fates(manifest, version="1.36", config=POD_MANAGERS) == [["not_guaranteed"]]
    assert fates(manifest, version="1.37", config=POD_MANAGERS) == [["2-3"]]


def test_from_1_37_distributed_cpus_stay_on_one_socket_if_asked():
    options = dict.fromkeys(("distribute-cpus-across-numa", "align-by-socket"), "true")
    config = {
        "cpuManagerPolicyOptions": options,
        "featureGates": {"CPUManagerPolicyAlphaOptions": True},
        "reservedSystemCPUs": "0-1,16-17",
    }
    given = {"config": config, **machine(4, sockets=2)}
    assert fates(pod(12), version="1.36", **given) == [["8-13,24-29"]]
    assert fates(pod(12), version="1.37", **given) == [["2-13"]]


@pytest.mark.parametrize("manifest", [pod(GPU), pod(2, resourceClaims=[{"name": "gpu"}])], ids=["plugin", "claim"])
def test_devices_put_in_doubt_only_what_depends_on_them(manifest):
    doubt = None, "depends_on_devices"
    later = pod("500m"), pod("12500m"), pod(2), pod("14500m")
    assert fates(pod(2), manifest, *later[:1], config=ONE_NODE) == [["2-3"], doubt, ["fractional_cpu"]]
    assert fates(manifest, *later[1:], config=ONE_NODE) == [doubt, doubt, doubt, "OutOfcpu"]


def test_an_unknown_gate_of_the_managers_gives_no_verdict():
    assert fates(pod(2), config={"featureGates": {"CPUManagerNewThing": True}}) == [(None, "gate_not_modelled")]
    assert fates(pod(2), config={"featureGates": {"CPUManagerNewThing": False, "Other": True}}) == [["2-3"]]


def test_static_memory_of_unknown_size_gives_no_verdict():
    assert fates(pod(2), config=STATIC_MEMORY, numa_memory=None) == [(None, "memory_size_unknown")]


def test_a_start_that_cannot_be_told_gives_no_verdict():
    assert fates(pod("500m"), version="1.28", drop_ins=[WHOLE_CORES]) == [UNFORESEEABLE]


def test_up_to_1_17_cpus_are_picked_after_admission():
    assert fates(pod(2), pod(13), version="1.17") == [["admission_unforeseeable"], UNFORESEEABLE]


def test_a_pick_by_chance_leaves_the_verdict_standing():
    given = {"version": "1.21", "config": {"reservedSystemCPUs": "8-9"}}
    assert fates(pod(2), pod(2), pod(11), **given) == [["admission_unforeseeable"]] * 2 + ["UnexpectedAdmissionError"]


def test_a_critical_pod_evicts_others_or_is_rejected():
    critical = {"priorityClassName": "system-node-critical"}
    assert fates(pod("9500m"), pod("9500m", **critical), pod("9500m", **critical), pod("500m")) == [
        ["fractional_cpu"],
        ["fractional_cpu"],
        "UnexpectedAdmissionError",
        UNFORESEEABLE,
    ]


@pytest.mark.parametrize(
    ("config", "given"),
    [
        ({"cpuManagerPolicyOptions": {"prefer-align-cpus-by-uncorecache": "true"}}, {"uncore_caches": ["0-31"]}),
        ({"topologyManagerPolicyOptions": {"prefer-closest-numa-nodes": "true"}}, {"numa_distances": [[10] * 4] * 4}),
    ],
)
def test_a_guess_about_the_hardware_is_named(config, given):
    def codes(**more):
        return [finding["code"] for finding in pin_verdict(case(config=config, **machine(4), **more))["findings"]]

    assert (codes(), codes(**given)) == (["layout_assumed"], [])


def test_many_numa_nodes_are_answered_until_the_sets_become_too_many():
    config = {
        "topologyManagerPolicy": "best-effort",
        "topologyManagerPolicyOptions": {"max-allowable-numa-nodes": "32"},
    }
    large = {**machine(32, cores=16, sockets=4), "config": {**config, **STATIC_MEMORY}}
    assert fates(pod(32), pod(320), pod(2), **large) == [["32-63"], UNFORESEEABLE, UNFORESEEABLE]
