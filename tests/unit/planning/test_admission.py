import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._planning import NodeChange

from tests.unit.planning.manifests import (
    codes,
    message,
    node,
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
