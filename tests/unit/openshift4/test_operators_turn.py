"""Would the operator take each node to the settings? The stand-in's `scheduling` says what it does."""

import itertools
from dataclasses import replace

import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.client import ApiError
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.objects import timestamp
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.waiting import Tick
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._distributions.openshift4.annotations import (
    Progress,
    progress_annotation,
)
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._distributions.openshift4.change import (
    plan_rollback,
    plan_settings,
)
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._distributions.openshift4.down_nodes import down_nodes
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._distributions.openshift4.drop_ins import outlook_of
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._distributions.openshift4.planning import (
    PoolPlan,
    pool_findings,
)
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._distributions.openshift4.pool import (
    members,
    read_pool,
)
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._distributions.openshift4.pool_watch import (
    PoolWatch,
    Timeouts,
)
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._distributions.openshift4.prediction import NodeView

from tests.lab.layouts.openshift4 import KUBELET_CONF, SIZING_FILE
from tests.lab.stand_ins.openshift4 import scheduling
from tests.lab.stand_ins.openshift4.crds import GROUP, new
from tests.promises.recorded_api import RecordedApi
from tests.sequencing.memory_cluster import MemoryClock
from tests.unit.openshift4.clusters import kubelet_config, machine_config, pool, raw_node, raw_pool
from tests.unit.openshift4.test_change import STATIC, changed, refusal
from tests.unit.openshift4.test_who_wins import DROP_INS, with_drop_in

NOW = 1_800_000_000


def findings(of, change, *objects, undoes=False, api=None, live=None, allow_unknown=False):
    def view(node):
        running = of.machine_configs[scheduling.told(node, "currentConfig")]
        return NodeView(node, outlook_of(running), {}, live)

    plan = PoolPlan(of, change, {}, [], down_nodes(of.nodes, NOW) if undoes else {})
    found = pool_findings(api or RecordedApi(*objects, now=NOW), plan, list(map(view, of.nodes)), undoes, allow_unknown)
    return " ".join(f"{each.severity} {each.code}: {each.message} {each.remedy}" for each in found)


def test_membership_is_the_operators_for_every_set_of_roles():
    names = ("master", "worker", "infra", "gpu")
    pools = [raw_pool(name) for name in names]
    for roles in (roles for count in range(5) for roles in itertools.combinations(names, count)):
        node = raw_node(roles=roles)
        ours = [name for name, each in zip(names, pools, strict=True) if members(each, pools, [node])]
        assert ours == list(filter(None, [scheduling.pool_of(node, pools)])), roles


@pytest.mark.parametrize(("target", "refused"), [("infra", True), ("worker", False)])
def test_a_node_in_two_custom_pools_is_named_before_any_write(target, refused):
    made = pool(name=target, others=["infra", "gpu"], roles=("worker", target))
    nodes = [{"kind": "Node", **each} for each in (*made.nodes, raw_node("both", ("worker", "infra", "gpu")))]
    of = read_pool(RecordedApi(*made.pools, *made.machine_configs.values(), *nodes), target)
    said = findings(of, plan_settings(of, STATIC))
    assert ("error node_in_two_pools: The custom pools gpu and infra select both" in said) is refused


def policy(path, *actions):
    return {"path": path, "actions": [{"type": each} for each in actions]}


def in_effect(*files):
    status = {"nodeDisruptionPolicyStatus": {"clusterPolicies": {"files": files}}}
    return {**new("MachineConfiguration", "cluster", {}), "status": status}


@pytest.mark.parametrize(
    "files",
    [
        [],
        [policy(KUBELET_CONF, "Restart")],
        [policy(KUBELET_CONF, "None")],
        [policy(KUBELET_CONF, "Reboot")],
        [policy("/etc/kubernetes/", "Drain", "Restart")],
        [policy("/etc/kube", "None")],
        [policy("/etc", "None"), policy(KUBELET_CONF, "Reboot")],
        [policy(SIZING_FILE, "None")],
        [policy(SIZING_FILE, "None"), policy(KUBELET_CONF, "Restart")],
    ],
)
def test_a_change_is_refused_exactly_where_the_operator_would_not_reboot(files):
    of, sizing = pool(kubelet_config("c", {})), {"systemReserved": {"cpu": "1"}}
    nosmt = [machine_config("99-nosmt", arguments=["nosmt"])]
    for settings, smt in [(STATIC, None), (sizing, None), ({**STATIC, **sizing}, None), (STATIC, "off")]:
        after = pool(kubelet_config("c", settings), *(nosmt if smt else ()))
        reboots = scheduling.actions(of.rendered, after.rendered, files) == scheduling.REBOOT
        said = findings(of, plan_settings(of, settings, smt), in_effect(*files))
        assert ("error disruption_policy_skips_reboot" not in said) is reboots, (settings, smt)


def test_a_policy_counts_before_the_status_has_it_and_for_a_rollback():
    asked = new("MachineConfiguration", "cluster", {"nodeDisruptionPolicy": {"files": [policy("/etc", "None")]}})
    said = findings(changed(), plan_rollback(changed()), asked, undoes=True)
    assert "(None for /etc)" in said and f"give {KUBELET_CONF} the action Reboot" in said


@pytest.mark.parametrize(("version", "told"), [("v1.30.1", "warning disruption_policies_unread"), ("v1.28.1", "")])
def test_the_role_of_0_1_0_still_serves(version, told):
    class Forbidding(RecordedApi):
        def find(self, path):
            raise ApiError("It is forbidden.", "Ask.", 403)

    of = pool(version=version)
    assert findings(of, plan_settings(of, STATIC), api=Forbidding()).partition(":")[0] == told


def test_a_drop_in_put_on_a_node_by_hand_shows_in_its_live_settings():
    of = with_drop_in({})
    change = plan_settings(of, {"reservedSystemCPUs": "0"})
    assert findings(of, change, live={"topologyManagerPolicy": "restricted"}) == ""
    said = findings(of, change, live={"reservedSystemCPUs": "1"})
    assert said.startswith("error") and DROP_INS in said
    assert findings(of, change, live={"reservedSystemCPUs": "1"}, allow_unknown=True).startswith("warning")


def unwell(node, how, since=NOW - 3600):
    if how == "cordoned":
        node["spec"] = {"unschedulable": True}
    elif how == "Ready":
        node["status"]["conditions"] = [{"type": how, "status": "Unknown", "lastTransitionTime": timestamp(since)}]
    else:
        node["status"]["conditions"].append({"type": how, "status": "True"})
    return node


def with_a_node_down(of, how, width=1):
    of.raw["spec"]["maxUnavailable"] = width
    of.raw["status"]["conditions"] = [{"type": "Updated", "status": "False"}]
    return replace(of, nodes=[*of.nodes, unwell(raw_node("n2", config=of.rendered["metadata"]["name"]), how)])


@pytest.mark.parametrize("how", ["cordoned", "Ready", "DiskPressure", "NetworkUnavailable"])
@pytest.mark.parametrize("width", [1, 2])
@pytest.mark.parametrize("progress", [None, Progress("rollout", 0, True, "it failed")])
def test_a_rollback_with_a_node_down_is_refused_exactly_where_nothing_would_move(how, width, progress):
    of = with_a_node_down(changed(progress=progress), how, width)
    moves = scheduling.next_nodes({"spec": {**of.raw["spec"], "configuration": {"name": "earlier"}}}, of.nodes)
    said = findings(of, plan_rollback(of), undoes=True)
    assert said == "" if moves else "used up by n2" in said and "spec.maxUnavailable to 2" in said


def test_a_rollback_needs_no_room_if_only_the_node_that_is_down_has_the_change():
    of, earlier = with_a_node_down(changed(progress=Progress("rollout", 0, True, "x")), "Ready"), pool().rendered
    of.machine_configs[earlier["metadata"]["name"]] = earlier
    of.nodes[0] = raw_node(config=earlier["metadata"]["name"])
    assert findings(of, plan_rollback(of), undoes=True) == ""


@pytest.mark.parametrize("returns", [False, True])
def test_a_node_that_is_passed_over_is_waited_for_only_if_it_returns(returns):
    of = with_a_node_down(pool(), "Ready", width=2)
    target = of.rendered["metadata"]["name"]
    nodes = [of.nodes[0], raw_node("n2", config=target) if returns else of.nodes[1]]
    api = RecordedApi(pool().raw if returns else of.raw, *({"kind": "Node", **each} for each in nodes))
    watch = PoolWatch(api, of, target, Timeouts(60, 60, 60), Tick(print, MemoryClock()), ["n2"])
    assert list(watch.finished_nodes()) == [["n1", "n2"] if returns else ["n1"]]
    assert (watch.down, watch.remaining) == ({} if returns else {"n2": "not Ready"}, [])


def test_a_pod_of_which_only_finalizers_remain_holds_the_operators_drain():
    of = pool()
    node = unwell(of.nodes[0], "cordoned")
    going = {"deletionTimestamp": timestamp(NOW), "deletionGracePeriodSeconds": 0, "finalizers": ["example.com/hold"]}
    ended = {"spec": {"nodeName": "n1"}, "status": {"phase": "Succeeded"}}
    pod = {"kind": "Pod", "metadata": {"name": "held", "namespace": "shop", **going}, **ended}
    of.raw["spec"]["configuration"] = {"name": "next"}
    api = RecordedApi(of.raw, {"kind": "Node", **node}, pod)
    watch = PoolWatch(api, of, "next", Timeouts(600, 60, 60), Tick(print, MemoryClock()))
    said = refusal(list, watch.finished_nodes())
    assert "shop/held is still on n1 after 60 s" in said and "example.com/hold" in said


def test_a_node_that_the_operator_drains_or_reboots_is_not_down():
    nodes = [
        unwell(raw_node("draining"), "cordoned"),
        unwell(raw_node("rebooting"), "Ready", NOW - 300),
        unwell(raw_node("dead"), "Ready"),
        unwell(raw_node("degraded"), "cordoned"),
    ]
    for node, state in zip(nodes, ["Working"] * 3 + ["Degraded"], strict=True):
        node["metadata"]["annotations"].update({f"{GROUP}/desiredConfig": "next", f"{GROUP}/state": state})
    assert down_nodes(nodes, NOW) == {"dead": "not Ready", "degraded": "cordoned"}


def test_a_rollout_neither_begins_nor_resumes_with_a_node_down():
    fresh = with_a_node_down(pool(), "DiskPressure", width=2)
    halted = pool(kubelet_config("c", STATIC), annotations=progress_annotation(Progress("rollout", 0, True, "x")))
    halted.raw["spec"]["paused"] = True
    for of in (fresh, with_a_node_down(halted, "DiskPressure", width=2)):
        assert "Unavailable in the pool worker: n2 (short of disk)" in findings(of, plan_settings(of, STATIC))


@pytest.mark.parametrize("pools", [[], [raw_pool("worker")]])
def test_a_hosted_cluster_is_refused_with_or_without_the_pool_api(pools):
    hosted = {**new("Infrastructure", "cluster", {}), "status": {"controlPlaneTopology": "External"}}
    said = refusal(read_pool, RecordedApi(hosted, *pools), "worker")
    assert said.startswith("managed_elsewhere") and "NodePool's spec.config" in said
