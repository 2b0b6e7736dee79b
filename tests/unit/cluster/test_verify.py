import json

import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.baseline import (
    PodBefore,
    PodsBefore,
    Workload,
)
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.client import ApiError
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.displaced import shortfall
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.probe import judge_probe
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.rejections import Rejection
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.static_pods import unsettled_static_pods
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.verification import Expectation
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.verification.kubelet_checks import (
    judge_allocatable,
    judge_configuration,
    judge_ready,
)
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.workloads import (
    being_created,
    new_rejections,
    not_back,
)

from tests.unit.cluster.objects import node, owner, pod, waiting


@pytest.mark.parametrize(
    ("expected", "result"),
    [(Expectation(99.5), "passed"), (Expectation(101), "failed"), (Expectation(99, boot_id="boot-2"), "failed")],
)
def test_ready_must_be_newer_than_the_restart(expected, result):
    assert judge_ready(node(), expected).result == result


@pytest.mark.parametrize(
    ("version", "seen_started", "result"),
    [("v1.32.2+k3s1", True, "passed"), ("v1.32.0", False, "not_checked"), ("v1.32.21", True, "failed")],
)
def test_an_old_heartbeat_is_excused_only_where_the_kubelet_posts_none(version, seen_started, result):
    silent = node()
    silent["status"]["nodeInfo"]["kubeletVersion"] = version
    assert judge_ready(silent, Expectation(200, seen_started=seen_started)).result == result


@pytest.mark.parametrize(("millicores", "result"), [(3500, "passed"), (3000, "failed"), (None, "not_checked")])
def test_allocatable(millicores, result):
    assert judge_allocatable(node(), Expectation(allocatable_millicores=millicores)).result == result


@pytest.mark.parametrize(
    ("answer", "result"),
    [
        ({"kubeletconfig": {"cpuManagerPolicy": "static"}}, "passed"),
        ({"kubeletconfig": {"cpuManagerPolicy": "none"}}, "failed"),
        (ApiError("refused", "", 502), "failed"),
        (ApiError("forbidden", "", 403), "not_checked"),
    ],
)
def test_live_configuration(answer, result):
    assert judge_configuration(answer, Expectation(settings={"cpuManagerPolicy": "static"})).result == result


def before(*pods, excused=()):
    return PodsBefore(("w1",), tuple(map(PodBefore.of, pods)), (Workload("shop", owner(), "w1", 2),), excused)


def rejected(name, kind=None):
    return pod(name, kind, "Failed", reason="OutOfcpu", message="Pod was rejected: requested: 20000")


def test_the_record_survives_json():
    record = before(pod(), excused=("uid",))
    assert PodsBefore.from_dict(json.loads(json.dumps(record.as_dict()))) == record


def test_only_new_rejections_are_blamed():
    earlier = before(pod("big", None), rejected("old"), rejected("loop-aaaaa", "DaemonSet"), excused=("uid-old",))
    now = [rejected("big"), rejected("old"), rejected("loop-bbbbb", "DaemonSet")]
    replaced = Rejection("uid-gone", "shop/agent-aaaaa", "w1", "SMTAlignmentError: odd")
    found = new_rejections(earlier, now, [replaced])
    assert [rejection.pod for rejection in found] == ["shop/agent-aaaaa", "shop/big"]
    assert "OutOfcpu: Pod was rejected: requested: 20000" in found[1].finding().message


@pytest.mark.parametrize(
    ("earlier", "now", "missing"),
    [
        (pod(), [], False),
        (pod(), [pod(ready=False)], True),
        (pod(ready=False), [pod(ready=False)], False),
        (pod("job-a", "Job"), [pod("job-a", "Job", "Succeeded", spec={"restartPolicy": "Never"})], False),
        (pod("agent-a", "DaemonSet"), [], True),
        (pod("agent-a", "DaemonSet"), [pod("agent-b", "DaemonSet")], False),
    ],
)
def test_pods_that_stayed_must_be_back(earlier, now, missing):
    assert bool(not_back(before(earlier).pods, now, {})) == missing


@pytest.mark.parametrize(
    ("boot_id", "container", "missing"), [("first", "old", False), ("second", "old", True), ("second", "new", False)]
)
def test_ready_from_before_a_reboot_does_not_count(boot_id, container, missing):
    earlier, now = (pod(containerStatuses=[{"containerID": name}]) for name in ("old", container))
    assert bool(not_back([PodBefore.of(earlier, "first")], [now], {"w1": boot_id})) == missing


def test_only_newly_stuck_pods_are_waited_for():
    old, new = (pod(name, phase="Pending", containerStatuses=waiting("ContainerCreating")) for name in ("a-1", "a-2"))
    no_image = pod("a-3", phase="Pending", containerStatuses=waiting("ImagePullBackOff"))
    assert being_created(before(old), [old, new, no_image]) == [new]


HOMELESS = pod(phase="Pending", conditions=[{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}])


@pytest.mark.parametrize(
    ("kind", "pods", "replicas", "cordoned", "severity"),
    [
        ("ReplicaSet", [pod(), pod()], 2, [], None),
        ("ReplicaSet", [pod()], 1, [], None),
        ("ReplicaSet", [pod(), pod(ready=False)], 2, ["w1"], "error"),
        ("ReplicaSet", [pod(), HOMELESS], 2, ["w1"], "warning"),
        ("ReplicaSet", [pod(), HOMELESS], 2, [], "error"),
        ("ReplicaSet", [HOMELESS], 2, ["w1"], "error"),
        ("StatefulSet", [HOMELESS], 2, ["w1"], "warning"),
    ],
)
def test_displaced_workloads(kind, pods, replicas, cordoned, severity):
    finding = shortfall(Workload("shop", owner(kind), "w1", 2), pods, replicas, cordoned)
    assert (finding and finding.severity) == severity


ETCD = pod("etcd-w1", None)
WITHOUT_STATUS = {**ETCD, "status": {"phase": "Pending"}}


@pytest.mark.parametrize(
    ("own", "mirrors", "running", "seen"),
    [
        ([ETCD], [ETCD], [], None),
        ([ETCD], [], [], None),
        ([WITHOUT_STATUS], [ETCD], [ETCD], None),
        ([WITHOUT_STATUS], [ETCD], [], "it is Pending"),
        ([pod("etcd-w1", containerStatuses=waiting("CrashLoopBackOff"))], [ETCD], [], "it is CrashLoopBackOff"),
        ([ETCD], [rejected("etcd-w1")], [], "its mirror pod is Failed"),
        ([], [ETCD], [], "it has a mirror pod, but"),
        ([], [], [], "its manifest is on the node"),
    ],
)
def test_static_pods_are_judged_by_the_kubelet(own, mirrors, running, seen):
    problems = unsettled_static_pods("w1", own, mirrors, ["shop/etcd"], running)
    assert problems["shop/etcd-w1"].startswith(seen) if seen else problems == {}


@pytest.mark.parametrize(
    ("output", "result"),
    [
        ("allowed=2\ncgroup=yes\n", "passed"),
        ("allowed=0-3\ncgroup=yes\n", "failed"),
        ("allowed=0\ncgroup=yes\n", "failed"),
        ("allowed=2\n", "not_checked"),
        ("", "not_checked"),
    ],
)
def test_the_probe_is_judged_by_its_own_output(output, result):
    ended = pod(phase="Succeeded", containerStatuses=[{"state": {"terminated": {"message": output}}}])
    assert judge_probe(ended, 1, 4, reserved={0}).result == result
