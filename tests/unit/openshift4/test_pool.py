import base64
import gzip

import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._common.errors import CpuManagerError
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._distributions.openshift4 import audit, preflight
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._distributions.openshift4.change import plan_settings
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._distributions.openshift4.drop_ins import outlook_of
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._distributions.openshift4.machine_config import (
    file_text,
)
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._distributions.openshift4.planning import unhonoured
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._distributions.openshift4.pool import (
    degraded_lines,
    failure_of,
    is_updated,
    members,
)
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._distributions.openshift4.prediction import NodeView
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._distributions.openshift4.revisions import (
    unsettled_revision,
)
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._fleet.variables import Variables
from hypothesis import given
from hypothesis import strategies as st

from tests.unit.cluster.objects import pod
from tests.unit.openshift4.clusters import kubelet_config, pool, raw_node, raw_pool

STATIC = {"cpuManagerPolicy": "static"}


def with_file(**contents):
    return {
        "metadata": {"name": "m"},
        "spec": {"config": {"storage": {"files": [{"path": "/f", "contents": contents}]}}},
    }


def test_files_are_decoded_in_each_encoding():
    packed = base64.b64encode(gzip.compress(b"a: 1+1\n")).decode()
    assert file_text(with_file(source="data:,a%3A%201+1%0A"), "/f") == "a: 1+1\n"
    assert file_text(with_file(source=f"data:;base64,{packed}", compression="gzip"), "/f") == "a: 1+1\n"
    assert file_text(with_file(source="data:,"), "/other") is None


@given(st.sampled_from(["", "data:,", "data:;base64,"]), st.text(), st.sampled_from(["", "gzip"]))
def test_any_source_gives_text_or_an_error_that_does_not_quote_it(prefix, text, compression):
    try:
        assert isinstance(file_text(with_file(source=f"{prefix}hunter2{text}", compression=compression), "/f"), str)
    except CpuManagerError as error:
        assert "hunter2" not in str(error)


def test_a_node_is_in_one_pool():
    pools = [raw_pool(name) for name in ("worker", "infra", "master")]
    roles = {"a": ["worker"], "b": ["worker", "infra"], "c": ["worker", "infra", "master"], "windows": ["worker"]}
    nodes = [raw_node(name, own) for name, own in roles.items()]
    nodes[-1]["metadata"]["labels"]["kubernetes.io/os"] = "windows"
    assert [[node["metadata"]["name"] for node in members(each, pools, nodes)] for each in pools] == [
        ["a"],
        ["b"],
        ["c"],
    ]


def test_a_stale_updated_is_not_trusted():
    rerendered, edited = pool().raw, pool().raw
    assert is_updated(rerendered)
    rerendered["spec"]["configuration"] = {"name": "rendered-worker-next"}
    edited["metadata"]["generation"] = 2
    assert not is_updated(rerendered) and not is_updated(edited)


@pytest.mark.parametrize("status", ["True", "False"])
def test_only_the_last_outcome_of_a_kubelet_config_counts(status):
    failure, success = {"type": "Failure", "status": status, "message": "no"}, {"type": "Success", "status": "True"}
    assert failure_of({"status": {"conditions": [success, failure]}}) == "no"
    assert failure_of({"status": {"conditions": [failure, success]}}) is None


def test_every_degraded_line_is_kept():
    conditions = [
        {"type": "InstallerDegraded", "status": "True", "message": "one\ntwo"},
        {"type": "NodeDegraded", "status": "False", "message": "fine"},
    ]
    assert degraded_lines({"status": {"conditions": conditions}}) == [
        "InstallerDegraded: one",
        "InstallerDegraded: two",
    ]


def told(findings):
    return " ".join(f"{finding.severity} {finding.message}" for finding in findings)


def test_unsettled_pools():
    assert told(preflight.unsettled(pool(kubelet_config("c", STATIC)))) == ""
    cordoned, edited = pool(), pool(kubelet_config("c", {}))
    cordoned.nodes[0]["spec"] = {"unschedulable": True}
    edited.kubelet_configs[0]["spec"]["kubeletConfig"] = STATIC
    assert "Unavailable in the pool worker: n1 (cordoned)" in told(preflight.unsettled(cordoned))
    assert '"static" in the objects and unset as rendered' in told(preflight.unsettled(edited))


def test_a_pool_that_inherits_the_change_must_be_paused_or_have_its_own():
    def spill(of, *change):
        return told(preflight.other_pools(of, plan_settings(of, *change)))

    inheriting, own = pool(others=["infra", "master"]), pool(kubelet_config("c", {}, "infra"), others=["infra"])
    assert (
        spill(inheriting, STATIC) == "error The pool infra inherits from worker, so the change reaches its nodes too."
    )
    assert spill(own, STATIC) == ""
    assert spill(own, {}, "off").startswith("error") and spill(own, {"systemReserved": {"cpu": "1"}}).startswith(
        "error"
    )
    inheriting.pools[1]["spec"]["paused"] = True
    assert spill(inheriting, STATIC).startswith("warning")


def test_settings_that_a_later_object_drops_are_told():
    configs = kubelet_config("old", {"maxPods": 1, **STATIC}), kubelet_config("new", STATIC, suffix="1")
    assert "KubeletConfig/old has no effect on maxPods in" in told(preflight.shadowed(pool(*configs)))


def test_drift_of_the_running_kubelet():
    of = pool(kubelet_config("c", {"reservedSystemCPUs": "0"}))
    # A list of CPUs overwrites the cpu of both reservations.
    live = {"reservedSystemCPUs": "0", "kubeReserved": {}, "systemReserved": {"cpu": "1", "memory": "1Gi"}}

    def findings(live):
        return told(audit.live_findings(NodeView(of.nodes[0], outlook_of(of.rendered), {}, live)))

    assert findings({**live, "cpuManagerReconcilePeriod": "10s"}) == ""
    assert 'cpuManagerPolicy is "static", expected unset' in findings({**live, **STATIC})
    assert "/configz cannot be read" in findings(None)


@pytest.mark.parametrize(
    ("entry", "revision", "ready", "latest", "problem"),
    [
        ({"currentRevision": 7}, "7", True, True, None),
        ({"currentRevision": 6}, "6", True, False, None),
        ({"currentRevision": 6}, "6", True, True, "revision 7 is due, and the pod is at revision 6"),
        ({"currentRevision": 5, "targetRevision": 6}, None, True, True, "revision 6 is due, and there is no such pod"),
        ({"currentRevision": 6, "targetRevision": 7}, "7", True, False, "has not confirmed"),
        ({"currentRevision": 7}, "7", False, True, "not Ready"),
    ],
)
def test_revisions(entry, revision, ready, latest, problem):
    mirror = pod(ready=ready, metadata={"labels": {"revision": revision}}) if revision else None
    found = unsettled_revision({"status": {"latestAvailableRevision": 7}}, entry, mirror, latest)
    assert found is None if problem is None else problem in found


def test_controls_that_the_operator_cannot_honour():
    wide = pool()
    wide.raw["spec"]["maxUnavailable"] = 3
    assert told(unhonoured(Variables(), wide, limits_width=False)) == ""
    assert told(unhonoured(Variables(max_unavailable="3"), wide, limits_width=True)) == ""
    refused = told(unhonoured(Variables(max_nodes=1, drain=False, grace_period=0), wide, limits_width=True))
    for name in ("max_nodes", "drain", "grace_period", "max_unavailable"):
        assert f"cpu_manager_{name}." in refused
