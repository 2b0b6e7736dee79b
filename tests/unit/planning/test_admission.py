from dataclasses import replace

import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._planning import NodeChange, Pinning

from tests.unit.planning.manifests import (
    codes,
    message,
    node,
    on_nodes,
    pinning,
    plan,
    pod,
)

MANAGEMENT = "management.workload.openshift.io/cores"


def alone(cpus, pins, version="v1.34.3", resets_state=True):
    pods = [pod(f"app-{number}", "a", str(cpu), guaranteed=True) for number, cpu in enumerate(cpus)]
    return plan([node("a", "16", version=version), *pods], {"a": NodeChange(pinning=pins, resets_state=resets_state)})


def test_without_a_drain_the_youngest_pod_is_rejected():
    pods = [pod("young-1", "a", "2"), pod("old-1", "a", "2")]
    for each, year in zip(pods, (2026, 2020), strict=True):
        each["metadata"]["creationTimestamp"] = f"{year}-01-01T00:00:00Z"
    result = plan([node("a"), node("b"), *pods], {"a": 3000}, drain=False)
    assert "1000m CPU is missing. Its kubelet would reject shop/young-1 (OutOfcpu)" in message(
        result, "pod_would_be_rejected"
    )
    assert plan([node("a"), node("b"), *pods], {"a": 3000}).verdict == "fits"


@pytest.mark.parametrize("owner", ["DaemonSet", "Node"])
def test_daemon_and_static_pods_stay_through_a_drain(owner):
    assert codes(plan([node("a"), node("b"), pod("agent", "a", "1", owner)], {"a": 500})) == ["pod_would_be_rejected"]


def test_less_memory_rejects_a_pod():
    result = plan([node("a"), pod("web-1", "a")], {"a": NodeChange(allocatable_memory=2**20)})
    assert "OutOfmemory" in message(result, "pod_would_be_rejected")


@pytest.mark.parametrize(
    ("cpus", "pins", "reason"),
    [
        ([7, 7], pinning(8, {0, 8}), None),
        ([7, 8], pinning(8, {0, 8}), "UnexpectedAdmissionError"),
        ([3], pinning(8, {0, 8}, full_pcpus_only=True), "SMTAlignmentError"),
        ([3], pinning(16, {0}, threads=1, full_pcpus_only=True), None),
        ([14], pinning(8, {0, 8}, full_pcpus_only=True), None),
        ([14], pinning(8, {0, 1}, full_pcpus_only=True), "SMTAlignmentError"),
        ([6, 8], pinning(8, {0, 8}, numa_nodes=2, single_numa_node=True), None),
        ([9], pinning(8, {0, 8}, numa_nodes=2, single_numa_node=True), "TopologyAffinityError"),
    ],
)
def test_exclusive_cpus_must_be_there(cpus, pins, reason):
    result = alone(cpus, pins)
    assert result.verdict == ("does_not_fit" if reason else "fits")
    assert not reason or reason in message(result, "pod_would_be_rejected")


def test_a_numa_fit_that_depends_on_the_order_is_a_doubt():
    result = alone([2, 6, 6], pinning(8, {0, 8}, numa_nodes=2, single_numa_node=True))
    assert (result.verdict, codes(result)) == ("unknown", ["admission_in_doubt"])


@pytest.mark.parametrize(("pod_scope", "verdict"), [(False, "fits"), (True, "does_not_fit")])
def test_pod_scope_keeps_all_containers_on_one_numa_node(pod_scope, verdict):
    pair = pod("pair-1", "a", "5", guaranteed=True)
    pair["spec"]["containers"] *= 2
    pins = pinning(8, {0, 8}, numa_nodes=2, single_numa_node=True, pod_scope=pod_scope)
    assert plan([node("a", "16"), pair], {"a": NodeChange(pinning=pins, resets_state=True)}).verdict == verdict


def test_a_plain_restart_rejects_a_pod_larger_than_the_free_cores():
    pins = pinning(8, {0, 8}, full_pcpus_only=True)
    assert "shop/app-0 (SMTAlignmentError)" in message(alone([8], pins, resets_state=False), "pod_would_be_rejected")
    assert alone([6], pins, resets_state=False).verdict == "fits"
    for version in ("v1.26.0", "v1.37.0"):
        assert alone([8], pins, version, resets_state=False).verdict == "fits"


def test_management_cores_are_not_cpu_and_are_weighed_against_the_reserved_cpus():
    objects = [node("a", "14", allocatable={MANAGEMENT: "16k"}), pod("etcd", "a", "0", requests={MANAGEMENT: "3000"})]
    for reserved, severity in (({0, 8}, "warning"), ({0, 1, 8, 9}, "info")):
        result = plan(objects, {"a": NodeChange(pinning=pinning(8, reserved))})
        assert result.verdict == "fits"
        assert [(each.code, each.severity) for each in result.findings] == [("workload_partitioning", severity)]


NO_EXECUTE = {"taints": [{"key": "broken", "effect": "NoExecute"}]}
PORT = {"ports": [{"hostPort": 80}]}


@pytest.mark.parametrize(
    ("machine", "spec", "reason"),
    [
        ({}, {"nodeSelector": {"tier": "blue"}}, "NodeAffinity"),
        ({"labels": {"tier": "blue"}}, {"nodeSelector": {"tier": "blue"}}, None),
        ({"labels": {"tier": "blue"}}, {"affinity": on_nodes(("tier", "NotIn", ["blue"]))}, "NodeAffinity"),
        (NO_EXECUTE, {}, "TaintToleration"),
        (NO_EXECUTE, {"tolerations": [{"key": "broken", "operator": "Exists", "tolerationSeconds": 60}]}, None),
        (NO_EXECUTE, {"owner": "Node"}, None),
        ({**NO_EXECUTE, "version": "v1.21.0"}, {}, None),
        ({"taints": [{"key": "dedicated", "effect": "NoSchedule"}]}, {}, None),
        ({}, {"ports": [{"hostPort": 80, "hostIP": "10.0.0.1"}]}, "NodePorts"),
        ({}, {"ports": [{"hostPort": 80, "protocol": "UDP"}]}, None),
        ({"allocatable": {"pods": "1"}}, {}, "OutOfpods"),
        ({"allocatable": {"hugepages-2Mi": "0"}}, {"requests": {"hugepages-2Mi": "2Mi"}}, "OutOfhugepages-2Mi"),
        ({"allocatable": {"example.com/gpu": "0"}}, {"requests": {"example.com/gpu": "1"}}, None),
    ],
)
def test_a_restart_checks_each_pod_against_the_node_again(machine, spec, reason):
    result = plan(
        [node("a", **machine), pod("proxy", "a", owner="Node", **PORT), pod("web-1", "a", **spec)], {"a": None}
    )
    assert result.verdict == ("does_not_fit" if reason else "fits")
    assert not reason or f"shop/web-1 ({reason})" in message(result, "pod_would_be_rejected")


def resizing(on, desired, allocated, reason="Deferred", **spec):
    manifest = pod("web-1", on, desired, **spec)
    granted = {"cpu": allocated, "memory": "64Mi"}
    status = {"name": "main", "allocatedResources": granted, "resources": {"requests": granted}}
    manifest["status"]["containerStatuses"] = [status]
    manifest["status"]["conditions"].append({"type": "PodResizePending", "status": "True", "reason": reason})
    return manifest


@pytest.mark.parametrize(("desired", "allocated", "verdict"), [("3", "1", "fits"), ("1", "3", "does_not_fit")])
def test_the_kubelet_admits_again_what_it_had_allocated_and_not_a_pending_resize(desired, allocated, verdict):
    assert plan([node("a"), resizing("a", desired, allocated)], {"a": 2000}).verdict == verdict


def test_a_pinned_pod_keeps_its_cpus_through_an_infeasible_resize():
    change = NodeChange(pinning=pinning(8, {0, 8}, full_pcpus_only=True), resets_state=True)
    assert (
        plan([node("a", "16"), resizing("a", "3", "2", "Infeasible", guaranteed=True)], {"a": change}).verdict == "fits"
    )


@pytest.mark.parametrize(("reason", "verdict"), [("Deferred", "does_not_fit"), ("Infeasible", "fits")])
def test_the_scheduler_keeps_capacity_free_for_a_deferred_resize(reason, verdict):
    objects = [node("a"), node("b"), pod("db-1", "a", "2"), resizing("b", "3", "1", reason)]
    assert plan(objects, {"a": 500}).verdict == verdict


def test_the_replacement_of_a_pod_in_a_resize_may_have_either_size():
    assert plan([node("a"), node("b", "2"), resizing("a", "3", "1")], {"a": 500}).verdict == "unknown"


@pytest.mark.parametrize(
    ("cpus", "others", "strict", "warns"),
    [
        ([14], [], True, True),
        ([14], [], False, False),
        ([12], [], True, False),
        ([6, 5, 8], [], True, True),
        ([6, 6, 6], [], True, False),
        ([14], [pod("agent", "a", "10m", "DaemonSet")], True, False),
        ([12], [pod("agent", "a", "2", "DaemonSet", guaranteed=True)], True, True),
    ],
)
def test_pinned_pods_that_can_empty_the_shared_pool_are_named(cpus, others, strict, warns):
    pods = [pod(f"big-{number}", "a", str(count), guaranteed=True) for number, count in enumerate(cpus)]
    change = NodeChange(14000, pinning=pinning(8, {0, 8}, strict_cpu_reservation=strict), resets_state=True)
    result = plan([node("a", "32"), node("b", "32"), *pods, *others], {"a": change})
    assert (result.verdict, "shop/big-0" in message(result, "shared_pool_may_empty")) == ("fits", warns)


def test_the_shared_pool_can_also_empty_without_a_drain():
    assert "shared_pool_may_empty" in codes(alone([14], pinning(8, {0, 8}, strict_cpu_reservation=True)))


TWO_NUMA_NODES = pinning(8, {0, 8}, numa_nodes=2, single_numa_node=True)


def with_rules(**changes):
    return Pinning(replace(TWO_NUMA_NODES.rules, minor=34, **changes))


@pytest.mark.parametrize(("cpus", "verdict"), [((2, 6, 6), "does_not_fit"), ((6, 2, 6), "fits")])
def test_pods_of_different_ages_are_admitted_in_a_known_order(cpus, verdict):
    pods = [pod(f"app-{number}", "a", str(cpu), guaranteed=True) for number, cpu in enumerate(cpus)]
    for year, each in enumerate(pods, 2020):
        each["metadata"]["creationTimestamp"] = f"{year}-01-01T00:00:00Z"
    change = NodeChange(pinning=TWO_NUMA_NODES, resets_state=True)
    assert plan([node("a", "16"), *reversed(pods)], {"a": change}).verdict == verdict


def test_pods_of_the_same_age_may_come_in_the_worse_order():
    assert alone([6, 6, 2], TWO_NUMA_NODES).verdict == "unknown"


def test_a_pod_that_an_empty_node_rejects_is_not_refused_if_a_fuller_one_admits_it():
    """Its init container goes to the first NUMA node with a free CPU, and the next container must follow."""
    solver = pod("solver-1", "a", "8", guaranteed=True)
    solver["spec"]["initContainers"] = [{"name": "init", "resources": {"limits": {"cpu": "1", "memory": "64Mi"}}}]
    objects, changes = [node("a", "16"), node("b", "14"), solver], {"a": 0}
    assert plan(objects, changes, pinned={"b": TWO_NUMA_NODES}).verdict == "unknown"
    assert (
        plan([*objects, pod("db-1", "b", "6", guaranteed=True)], changes, pinned={"b": TWO_NUMA_NODES}).verdict
        == "fits"
    )


@pytest.mark.parametrize(("memory", "verdict"), [("1Gi", "fits"), ("5Gi", "does_not_fit")])
def test_the_static_memory_manager_has_a_say(memory, verdict):
    pins = with_rules(memory=tuple((numa, (("memory", 4 * 2**30),)) for numa in (0, 1)))
    cache = pod("cache-1", "a", "500m", guaranteed=True, requests={"memory": memory})
    assert plan([node("a", "16"), cache], {"a": NodeChange(pinning=pins, resets_state=True)}).verdict == verdict


@pytest.mark.parametrize(("drain", "code"), [(True, "constraint_not_modelled"), (False, "admission_in_doubt")])
def test_alignment_with_devices_is_a_doubt(drain, code):
    gpu = {"example.com/gpu": "1"}
    objects = [
        *(node(name, "16", allocatable=gpu) for name in "ab"),
        pod("train-1", "a", "2", guaranteed=True, requests=gpu),
    ]
    result = plan(objects, {"a": NodeChange(pinning=TWO_NUMA_NODES, resets_state=True)}, drain=drain)
    assert (result.verdict, codes(result)) == ("unknown", [code])
    assert "devices" in message(result, code)


@pytest.mark.parametrize(("today", "verdict"), [("none", "unknown"), ("single-numa-node", "fits")])
def test_a_new_topology_policy_can_reject_the_cpus_that_a_pod_has_already(today, verdict):
    objects = [node("a", "16"), pod("app-1", "a", "4", guaranteed=True)]
    result = plan(objects, {"a": NodeChange(pinning=with_rules())}, pinned={"a": with_rules(topology_policy=today)})
    assert result.verdict == verdict
