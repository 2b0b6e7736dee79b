import re

import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.baseline import PodsBefore
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.budgets import budget_blockers, covering
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.connection import connect
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.drain import (
    DrainOptions,
    drain,
    drain_blockers,
    eviction_version,
    must_leave,
    timeout_finding,
    tolerates_cordon,
)
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.own_pod import OwnPod, own_pod, pod_uid_in
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.waiting import silent
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.workloads import wait_for_pods

from tests.unit.cluster.local_server import serving, status
from tests.unit.cluster.objects import budget, node, owner, pod, waiting

SCRATCH = {"volumes": [{"name": "cache", "emptyDir": {}}]}
TERMINATING = {"deletionTimestamp": "1970-01-01T00:01:40Z"}
HELD = {**TERMINATING, "deletionGracePeriodSeconds": 0, "finalizers": ["example.com/hold"]}


@pytest.mark.parametrize(
    ("subject", "options", "codes"),
    [
        (pod(), {}, []),
        (pod(kind=None), {}, ["drain_bare_pod"]),
        (pod(kind=None), {"force": True}, []),
        (pod(spec=SCRATCH), {"force": True}, ["drain_emptydir"]),
        (pod(kind=None, spec=SCRATCH), {"delete_emptydir_data": True}, ["drain_bare_pod"]),
        (pod(kind=None, spec=SCRATCH, phase="Succeeded"), {}, []),
        (pod(kind=None, metadata=TERMINATING), {}, []),
        (pod(kind="DaemonSet", spec=SCRATCH), {}, []),
        (pod(kind=None, metadata={"annotations": {"kubernetes.io/config.mirror": "hash"}}), {}, []),
        (pod("automation-job-7", kind=None), {"force": True}, ["drain_own_pod"]),
    ],
)
def test_blockers(subject, options, codes):
    found = drain_blockers([subject], DrainOptions(**options), OwnPod("automation-job-7"), now=100)
    assert [finding.code for finding in found] == codes


@pytest.mark.parametrize(
    ("subject", "options", "overdue", "named"),
    [
        (pod(metadata=TERMINATING), {}, 121, True),
        (pod(metadata=TERMINATING), {}, 119, False),
        (pod(metadata=TERMINATING), {"timeout": 12}, 13, True),
        (pod(metadata=TERMINATING), {"skip_wait_for_delete_timeout": 60}, 121, False),
        (pod(metadata=TERMINATING), {"skip_wait_for_delete_timeout": 300}, 121, False),
        (pod(metadata=TERMINATING), {"skip_wait_for_delete_timeout": 3600}, 121, True),
        (pod(metadata=TERMINATING, kind="DaemonSet"), {}, 121, False),
        (pod(metadata=HELD), {}, 121, True),  # deleted by force, and still running
        (pod(metadata=HELD, phase="Succeeded"), {}, 121, False),
        (pod(metadata={**HELD, "deletionGracePeriodSeconds": 30}, phase="Succeeded"), {}, 121, True),
    ],
)
def test_a_pod_stuck_terminating_is_named_unless_the_drain_will_pass_it(subject, options, overdue, named):
    found = drain_blockers([subject], DrainOptions(**options), None, now=100 + overdue)
    assert [finding.code for finding in found] == ["drain_pod_stuck_terminating"] * named


def test_a_pod_that_only_finalizers_hold_stops_no_drain_but_a_platforms():
    on_an_old_kubelet = pod(metadata=HELD, containerStatuses=[{"state": {"terminated": {}}}])
    for held in (pod(metadata=HELD, phase="Succeeded"), on_an_old_kubelet):
        assert not must_leave(held)
        (finding,) = drain_blockers([held], DrainOptions(), None, now=999, platform_drains=True)
        assert "899 s ago" in finding.message and "example.com/hold" in finding.message


def test_remedies_name_a_variable_and_the_modules_option():
    stuck = pod(metadata=TERMINATING)
    findings = drain_blockers([pod(kind=None, spec=SCRATCH), stuck], DrainOptions(), None, now=999)
    remedies = " ".join(finding.remedy for finding in [*findings, timeout_finding(stuck, None, [], 5)])
    named = dict(re.findall(r"(cpu_manager_\w+)\S* \(the module's `(\w+)`\)", remedies))
    assert named == {
        "cpu_manager_drain_force": "force",
        "cpu_manager_drain_timeout": "timeout",
        "cpu_manager_delete_emptydir_data": "delete_emptydir_data",
        "cpu_manager_skip_wait_for_delete_timeout": "skip_wait_for_delete_timeout",
    }


@pytest.mark.parametrize(("retry_after", "evictions"), [({"Retry-After": 3600}, 1), ({}, 3)])
def test_an_eviction_is_not_asked_for_again_before_its_retry_after(retry_after, evictions):
    listings = [[pod()]] * 3

    def answer(request):
        if request.method == "POST":
            return status(429, retry_after)
        if request.target.startswith("/api/v1/pods"):
            return {"items": listings.pop() if listings else []}
        return node()

    with serving(answer) as server:
        drain(connect({"host": server.url, "api_key": "t"}, {}), ["w1"], DrainOptions(), silent, {})
    assert sum(request.method == "POST" for request in server.requests) == evictions


def test_an_awx_job_pod_knows_itself_by_its_host_name():
    assert own_pod({"KUBERNETES_SERVICE_HOST": "192.0.2.1", "HOSTNAME": "automation-job-7"}).name == "automation-job-7"
    assert OwnPod("x" * 63).matches(pod("x" * 70))
    assert not OwnPod("web-aaaaa", "other").matches(pod())


def test_a_pod_on_the_hosts_network_knows_itself_by_its_mounts():
    uid = "0b5f6a0e-3f0c-4c57-9c35-0d6a3c1f7e11"
    assert pod_uid_in(f"9 8 8:1 /var/lib/kubelet/pods/{uid}/etc-hosts /etc/hosts rw - ext4 /dev/sda1 rw") == uid
    assert pod_uid_in(f"9 8 0:5 / /var/lib/kubelet/pods/{uid}/volumes/token rw - tmpfs tmpfs rw") is None
    assert OwnPod("w1", uid=uid).matches(pod(metadata={"uid": uid}))


def test_a_long_terminating_pod_is_skipped_only_on_request():
    stuck, skipping = pod(metadata=TERMINATING), DrainOptions(skip_wait_for_delete_timeout=60)
    assert must_leave(stuck, DrainOptions(), 9999) and must_leave(stuck, skipping, 150)
    assert not must_leave(stuck, skipping, 161)


def test_an_evicted_pod_is_waited_for_after_its_containers_end():
    assert must_leave(pod(phase="Succeeded", metadata=TERMINATING))
    assert not must_leave(pod(phase="Succeeded"))


def test_tolerations_that_ignore_a_cordon():
    assert tolerates_cordon(pod(spec={"tolerations": [{"operator": "Exists"}]}))
    assert not tolerates_cordon(pod(spec={"tolerations": [{"operator": "Exists", "effect": "NoExecute"}]}))
    assert not tolerates_cordon(pod(spec={"tolerations": [{"key": "gpu", "operator": "Exists"}]}))


@pytest.mark.parametrize("version", ["v1", "v1beta1"])
def test_discovery_names_the_eviction_version(version):
    resources = [{"name": "pods"}, {"name": "pods/eviction", "group": "policy", "version": version}]
    assert eviction_version({"resources": resources}) == f"policy/{version}"


@pytest.mark.parametrize(
    ("selector", "version", "covered"),
    [
        ({}, "policy/v1", True),
        ({}, "policy/v1beta1", False),
        ({"matchLabels": {"app": "db"}}, "policy/v1", False),
        ({"matchExpressions": [{"key": "tier", "operator": "NotIn", "values": ["a"]}]}, "policy/v1", True),
        ({"matchExpressions": [{"key": "app", "operator": "DoesNotExist"}]}, "policy/v1", False),
    ],
)
def test_budget_selectors(selector, version, covered):
    assert bool(covering([budget(selector=selector, version=version)], pod())) == covered


@pytest.mark.parametrize(
    ("subject", "budgets", "codes"),
    [
        (pod(), [budget()], []),
        (pod(), [budget(desired=2)], ["drain_budget_forbids"]),
        (pod(kind="StatefulSet"), [budget(desired=2)], ["drain_budget_forbids"]),
        (pod(kind=None), [budget(desired=2)], ["drain_budget_forbids"]),
        (pod(kind="InstanceManager"), [budget(desired=2)], []),
        (
            pod(metadata={"ownerReferences": [{**owner("StatefulSet"), "apiVersion": "a.io/v1"}]}),
            [budget(desired=2)],
            [],
        ),
        (pod(), [budget("a"), budget("b")], ["drain_budgets_overlap"]),
        (pod(phase="Pending"), [budget("a"), budget("b")], []),
    ],
)
def test_slow_budgets_are_told_from_impossible_ones(subject, budgets, codes):
    assert [finding.code for finding in budget_blockers([subject], budgets)] == codes


@pytest.mark.parametrize(("kind", "refused"), [("CephCluster", False), ("Deployment", True)])
def test_a_budget_that_an_operator_owns_is_waited_for(kind, refused):
    impossible = budget(desired=2)
    impossible["metadata"]["ownerReferences"] = [owner(kind)]
    assert bool(budget_blockers([pod()], [impossible])) == refused


def test_a_timeout_names_the_finalizer():
    stuck = pod(metadata={**TERMINATING, "finalizers": ["example.com/hold"]})
    assert "terminating, with the finalizers example.com/hold" in timeout_finding(stuck, None, [], 5).message


def test_a_stuck_pod_is_explained_by_its_own_newest_warning():
    """The kubelet's first two attempts at a volume can fall in one second, and fail for different reasons."""
    stuck = pod("db-0", phase="Pending", containerStatuses=waiting("ContainerCreating"))
    warnings = [
        ("db-0.1", "uid-of-an-earlier-pod", "09", "an earlier pod's trouble"),
        ("db-0.2", "uid-db-0", "05", "failed to sync configmap cache"),
        ("db-0.3", "uid-db-0", "05", "configmap not found"),
    ]

    def answer(request):
        selector = dict(term.split("=") for term in request.query.get("fieldSelector", "a=b").split(","))
        if "involvedObject.name" not in selector:
            return {"items": [stuck] if "spec.nodeName" in selector else [], **node()}
        events = [
            {
                "metadata": {"name": name},
                "lastTimestamp": f"2030-01-01T00:00:{at}Z",
                "reason": "Failed",
                "message": text,
            }
            for name, uid, at, text in warnings
            if selector.get("involvedObject.uid", uid) == uid
        ]
        return {"items": events}

    with serving(answer) as server:
        api = connect({"host": server.url, "api_key": "t"}, {})
        (finding,) = wait_for_pods(api, ["w1"], PodsBefore(), 0, silent)
    assert finding.message.endswith("Its last warning is Failed: configmap not found.")
