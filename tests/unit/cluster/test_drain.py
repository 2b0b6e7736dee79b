import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.budgets import budget_blockers, covering
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.drain import (
    DrainOptions,
    drain_blockers,
    eviction_version,
    must_leave,
    timeout_finding,
    tolerates_cordon,
)
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.own_pod import OwnPod, own_pod, pod_uid_in

from tests.unit.cluster.objects import budget, pod

SCRATCH = {"volumes": [{"name": "cache", "emptyDir": {}}]}
TERMINATING = {"deletionTimestamp": "1970-01-01T00:01:40Z"}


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
    found = drain_blockers([subject], DrainOptions(**options), OwnPod("automation-job-7"))
    assert [finding.code for finding in found] == codes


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
        (pod(), [budget("a"), budget("b")], ["drain_budgets_overlap"]),
        (pod(phase="Pending"), [budget("a"), budget("b")], []),
    ],
)
def test_slow_budgets_are_told_from_impossible_ones(subject, budgets, codes):
    assert [finding.code for finding in budget_blockers([subject], budgets)] == codes


def test_a_timeout_names_the_finalizer():
    stuck = pod(metadata={**TERMINATING, "finalizers": ["example.com/hold"]})
    assert "terminating, with the finalizers example.com/hold" in timeout_finding(stuck, None, [], 5).message
