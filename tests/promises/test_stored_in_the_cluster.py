"""Today's code, on the annotations and the lock that a release left in a cluster."""

import json
import socket
from datetime import datetime

import pytest

from tests.promises import internals
from tests.promises.recorded_api import RecordedApi

IN_PROGRESS = "cpu-manager.nodeops/in-progress"
MOMENTS = ["cut_off", "finished"]


@pytest.mark.parametrize(("cordon", "stays"), [("ours", False), ("theirs", True), ("none", False)])
@pytest.mark.parametrize("resumed", [False, True])
def test_releasing_a_node_lifts_only_our_own_cordon(recorded, cordon, stays, resumed):
    node = recorded("cordon")[cordon]
    api, name = RecordedApi(node), node["metadata"]["name"]
    assert IN_PROGRESS in node["metadata"]["annotations"] and ("unschedulable" in node["spec"]) is (cordon != "none")

    if resumed:
        internals.cordon_node(api, name)
    internals.release_node(api, name)

    released = api.object("Node", name)
    assert IN_PROGRESS not in released["metadata"]["annotations"]
    assert released["spec"].get("unschedulable", False) is stays


def test_the_lock_keeps_others_out_until_it_expires(recorded, monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: "another-controller")  # which cannot see that the holder is dead
    lock = recorded("lock")
    stored, metadata = json.loads(lock["data"]["lock"]), lock["metadata"]
    expires = datetime.fromisoformat(stored["expires"]).timestamp()

    with pytest.raises(Exception, match=stored["holder"]["run_id"]) as refusal:
        internals.acquire_lock(RecordedApi(lock, now=expires - 1), metadata["namespace"])
    assert refusal.value.code.name == "lock_held"

    api = RecordedApi(lock, now=expires + 1)
    internals.acquire_lock(api, metadata["namespace"])
    assert json.loads(api.object("ConfigMap", metadata["name"])["data"]["lock"])["holder"]["run_id"] == "today"


def test_the_same_request_gives_the_same_rebooted_mark(recorded, tmp_path):
    marks = []
    for each in recorded("rebooted"):
        variables = each["variables"]
        if "cpu_manager_reboot_tasks" in variables:  # recorded as the file's text
            (tmp_path / "tasks.yml").write_text(variables["cpu_manager_reboot_tasks"])
            variables["cpu_manager_reboot_tasks"] = str(tmp_path / "tasks.yml")
        marks.append(internals.rebooted_mark(variables, each["boot_id"]))

    assert marks == [each["mark"] for each in recorded("rebooted")]


@pytest.mark.parametrize("moment", MOMENTS)
def test_a_rancher_cluster_gets_its_arguments_and_strategy_back(recorded, moment):
    before, changed = (recorded("rancher")[each]["cluster"] for each in ("before", moment))
    api, name = RecordedApi(changed), changed["metadata"]["name"]

    internals.rancher_rollback(api, name)

    assert api.object("Cluster", name)["spec"] == before["spec"] != changed["spec"]
    assert api.object("Cluster", name)["metadata"]["annotations"] == {}


def openshift4(recorded, moment):
    return RecordedApi(*(each for objects in recorded("openshift4")[moment].values() for each in objects))


def specs_before(recorded):
    """The run edited one object and created another."""
    edited = openshift4(recorded, "before").object("KubeletConfig", "max-pods")
    return {("KubeletConfig", "max-pods"): edited["spec"], ("MachineConfig", "99-worker-cpu-manager-nosmt"): None}


@pytest.mark.parametrize("moment", MOMENTS)
def test_an_openshift4_pool_gets_its_objects_back(recorded, moment):
    assert internals.pool_rollback(openshift4(recorded, moment), "worker") == specs_before(recorded)


@pytest.mark.parametrize("moment", MOMENTS)
def test_only_the_pool_that_was_cut_off_is_unfinished_and_its_pause_is_ours(recorded, moment):
    api, cut_off = openshift4(recorded, moment), moment == "cut_off"

    assert internals.pool_progress(api, "worker") == (cut_off, cut_off)
    assert internals.pool_rollout(api, "worker", recorded("openshift4")["variables"])[0] == []


def test_a_pool_that_is_resumed_with_more_settings_keeps_its_whole_way_back(recorded):
    variables = {**recorded("openshift4")["variables"], "cpu_manager_reserved_cpus": "0"}

    writes, way_back = internals.pool_rollout(openshift4(recorded, "cut_off"), "worker", variables)

    assert (writes, way_back) == ([("KubeletConfig", "max-pods")], specs_before(recorded))
