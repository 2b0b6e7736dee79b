"""Editing a PerformanceProfile. The stand-in's `tuning` says what the node tuning operator makes of the edit."""

import copy
import json
from dataclasses import replace

import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.client import ApiError
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._common.errors import CpuManagerError
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._distributions.openshift4 import audit, preflight
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._distributions.openshift4.annotations import (
    Progress,
    last_change_annotation,
    progress_annotation,
)
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._distributions.openshift4.change import (
    outlook_differences,
    plan_rollback,
    plan_settings,
)
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._distributions.openshift4.drop_ins import outlook_of
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._distributions.openshift4.pool import read_pool
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._distributions.openshift4.pool_update import diff_of
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._distributions.openshift4.prediction import predict
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._distributions.openshift4.profile import (
    patch_for,
    profile_path,
)
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._distributions.openshift4.sizing import plan_sized
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._kubelet.settings import needed_changes
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.lab.layouts.openshift4 import KUBELET_CONF
from tests.lab.stand_ins.openshift4 import tuning
from tests.promises.recorded_api import RecordedApi
from tests.unit.openshift4.clusters import kubelet_config, made_of, pool, profile
from tests.unit.openshift4.test_change import STATIC, refusal
from tests.unit.openshift4.test_machine import view
from tests.unit.openshift4.test_operators_turn import findings, in_effect, policy, with_a_node_down
from tests.unit.sizing import cases

MORE_CPUS = {"reservedSystemCPUs": "0-3"}
ONE_NUMA_NODE = {"topologyManagerPolicy": "single-numa-node"}
MIXED = {"cpu": {"isolated": "2-6", "shared": "7"}, "workloadHints": {"mixedCpus": True}}
STRICT = {"cpuManagerPolicyOptions": {"strict-cpu-reservation": "true"}}
RUNNING = progress_annotation(Progress("rollout", 0, True))


def tuned(of_profile, *more, gate=False, **keywords):
    """A pool in which the operators have applied the profile."""
    return pool(of_profile, *made_of(of_profile, gate), *more, **keywords)


def patched(of_profile, change):
    (write,) = change.writes
    stored = {**copy.deepcopy(of_profile), "metadata": {**of_profile["metadata"], "resourceVersion": "1"}}
    result = RecordedApi(stored).patch(profile_path(write.name), patch_for(stored, write.after))
    del result["metadata"]["resourceVersion"]
    return result


def after(wanted, of_profile=None, *more, annotations=None):
    """A pool after our edit."""
    of_profile = of_profile or profile()
    change = plan_settings(tuned(of_profile), wanted)
    recorded = {**last_change_annotation(change.record), **(annotations or {})}
    return tuned(patched(of_profile, change), *more, annotations=recorded)


def some_of(**choices):
    return st.fixed_dictionaries({}, optional={name: st.sampled_from(values) for name, values in choices.items()})


POLICIES = ["none", "best-effort", "restricted", "single-numa-node"]
MEMORY = [{"numaNode": 0, "limits": {"memory": "1100Mi"}}]
SNIPPETS = some_of(
    maxPods=[9],
    cpuManagerPolicy=["none"],
    reservedSystemCPUs=["5"],
    kubeReserved=[{"cpu": "1"}, {"memory": "1Gi"}],
    systemReserved=[{"memory": "2Gi"}],
    evictionHard=[{"memory.available": "1Gi"}],
    cpuManagerPolicyOptions=[{"full-pcpus-only": "false"}],
    memoryManagerPolicy=["None", "Static"],
    reservedMemory=[MEMORY],
)
REQUESTS = some_of(
    reservedSystemCPUs=["0", "0,1,7", "2,7", "0-6"],
    topologyManagerPolicy=[*POLICIES, None],
    topologyManagerScope=["pod"],
    kubeReserved=[{"memory": "700Mi"}, {"cpu": None}],
    systemReserved=[{"memory": "3Gi"}, {"cpu": "500m"}],
    cpuManagerPolicyOptions=[{"full-pcpus-only": "true"}, {"full-pcpus-only": "false"}],
    memoryManagerPolicy=["Static"],
    reservedMemory=[MEMORY],
)


@settings(max_examples=100)
@given(st.none() | SNIPPETS, st.sampled_from([None, *POLICIES]), st.sampled_from([{}, MIXED]), st.booleans(), REQUESTS)
def test_the_operators_make_what_was_planned_and_a_rollback_restores_the_profile(snippet, topology, more, gate, wanted):
    before = profile(snippet, topology=topology, **more)
    try:
        change = plan_settings(tuned(before, gate=gate), wanted)
    except CpuManagerError as error:
        assert more and "cannot give reservedSystemCPUs" in error.message
        return
    edited = patched(before, change) if change.writes else before
    assert tuning.objection(edited) is None
    done = tuned(edited, gate=gate, annotations=last_change_annotation(change.record or ()))
    rendered = outlook_of(done.rendered)
    assert outlook_differences(change.outlook, rendered, "planned", "rendered") == ""
    assert needed_changes(rendered.all_settings, wanted) == needed_changes(rendered.all_settings, change.expected) == {}
    assert plan_settings(done, wanted).writes == ()
    if change.writes:
        back = plan_rollback(done)
        assert patched(edited, back) == before
        assert outlook_differences(back.outlook, outlook_of(tuned(before, gate=gate).rendered), "a", "b") == ""


def test_cpus_move_between_the_two_lists_and_the_diff_shows_it():
    before = profile({"maxPods": 9}, cpu={"isolated": "2-6", "offlined": "7"})
    change = plan_settings(tuned(before), {"reservedSystemCPUs": "0,4", "topologyManagerScope": "pod"})
    assert patched(before, change)["spec"]["cpu"] == {"reserved": "0,4", "isolated": "1-3,5-6", "offlined": "7"}
    assert "retunes all nodes" in change.findings[0].message
    diff = diff_of(tuned(before), change)
    assert "spec.cpu.isolated: 2-6" in diff["before"] and "spec.cpu.isolated: 1-3,5-6" in diff["after"]
    assert "patched: PerformanceProfile/fast" in diff["after"] and "maxPods" not in diff["after"]


def test_the_annotation_keeps_its_other_keys_and_their_order():
    before = profile('{\n  "maxPods": 9,\n  "allowedUnsafeSysctls": ["net.*"]\n}\n')
    text = patched(before, plan_settings(tuned(before), STRICT))["metadata"]["annotations"][tuning.SNIPPET]
    assert list(json.loads(text).items()) == [("maxPods", 9), ("allowedUnsafeSysctls", ["net.*"]), *STRICT.items()]
    assert text.startswith('{\n  "maxPods"')


def test_what_a_topology_policy_brings_along_is_told_predicted_and_verified():
    of = tuned(profile())
    change = plan_settings(of, ONE_NUMA_NODE)
    along = {"memoryManagerPolicy": "Static", "reservedMemory": MEMORY}
    assert change.expected == {**ONE_NUMA_NODE, **along, "cpuManagerPolicyOptions": {"full-pcpus-only": "true"}}
    (finding,) = change.findings
    assert all(part in finding.message for part in ("memoryManagerPolicy to Static", "1100Mi", "full-pcpus-only"))
    assert predict(view(of, cores=4), change).change.pinning.full_pcpus_only
    (finding,) = plan_settings(after(ONE_NUMA_NODE), {"topologyManagerPolicy": "none"}).findings
    assert "memoryManagerPolicy to its default" in finding.message


def test_a_reserved_memory_that_no_longer_adds_up_stops_the_kubelet():
    wanted = {"kubeReserved": {"memory": "1Gi"}}
    for snippet, starts in [(None, True), ({"reservedMemory": MEMORY}, False)]:
        of = tuned(profile(snippet, topology="restricted"))
        assert predict(view(of), plan_settings(of, wanted)).starts is starts


@pytest.mark.parametrize(
    ("made", "wanted", "told"),
    [
        ({}, {"cpuManagerPolicy": "none"}, "cpuManagerPolicy, since it fixes it at static"),
        ({}, {"cpuManagerReconcilePeriod": "1s"}, "cpuManagerReconcilePeriod, since it fixes it at 5s"),
        ({}, {**ONE_NUMA_NODE, "memoryManagerPolicy": "None"}, "memoryManagerPolicy, since it forces Static"),
        ({}, {**ONE_NUMA_NODE, "reservedMemory": None}, "reservedMemory, since"),
        ({}, {**ONE_NUMA_NODE, "cpuManagerPolicyOptions": None}, "full-pcpus-only to false"),
        ({}, {"kubeReserved": {"memory": None}}, "kubeReserved, since"),
        ({}, {"reservedSystemCPUs": None}, "spec.cpu.reserved would be empty"),
        ({}, {"reservedSystemCPUs": "0-7"}, "spec.cpu.isolated would be empty"),
        ({"cpu": {"isolated": "2-6", "offlined": "7"}}, {"reservedSystemCPUs": "7"}, "spec.cpu.offlined has 7"),
        (MIXED, {"reservedSystemCPUs": "7"}, "spec.cpu.shared has 7"),
        ({"cpu": {"isolated": "2-6", "ovsDpdk": "7"}, "snippet": STRICT}, MORE_CPUS, "reserves 7 too"),
        (
            {"cpu": {"isolated": "2-6", "ovsDpdk": "7"}, "snippet": STRICT},
            {"cpuManagerPolicyOptions": None},
            "needs strict-cpu-reservation",
        ),
        ({"annotations": {"performance.openshift.io/dra-resource-management": "True"}}, MORE_CPUS, "dynamic resource"),
    ],
)
def test_what_a_profile_cannot_express_is_refused_by_name(made, wanted, told):
    said = refusal(plan_settings, tuned(profile(**made)), wanted)
    assert said.startswith("profile_cannot_express") and told in said


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("maxPods: 9", "not a JSON object"),
        ("[]", "not a JSON object"),
        ('{"KubeReserved": {"cpu": "1"}}', "spells kubeReserved as KubeReserved"),
        ('{"kubeReserved": "cpu=1"}', "no map under kubeReserved"),
        ('{"evictionHard": {"memory.available": "5%"}}', "not a percentage"),
    ],
)
def test_an_annotation_that_cannot_be_used_stops_only_a_change(text, told):
    of = pool(profile(text), *made_of(profile()))
    said = refusal(plan_settings, of, ONE_NUMA_NODE)
    assert said.startswith("profile_unreadable") and told in said
    assert plan_settings(of, STATIC).writes == ()


def test_sizing_needs_a_list_of_cpus_under_a_profile():
    of = tuned(profile())
    nodes = [view(of, cores=4)]
    assert "cpu_manager_reserved_cpus" in refusal(plan_sized, of, cases.wanted(profile="pinned"), nodes)
    change = plan_sized(of, cases.wanted(profile="numa", reserved_cpus="0,4"), nodes)
    assert change.writes[0].after["spec.numa.topologyPolicy"] == "single-numa-node"
    assert predict(nodes[0], change).starts is True


def test_a_profile_that_the_operator_is_not_applying_is_left_alone():
    paused = {"annotations": {tuning.PAUSE: "true"}}
    assert tuning.PAUSE in refusal(plan_settings, tuned(profile(**paused)), MORE_CPUS)
    of = after(MORE_CPUS)
    of.profiles[0]["metadata"].update(paused)
    assert tuning.PAUSE in refusal(plan_rollback, of)

    ahead = profile(topology="restricted")
    ahead["status"] = {"conditions": [{"type": "Degraded", "status": "True", "message": "no such pool"}]}
    said = refusal(plan_settings, pool(ahead, *made_of(profile())), MORE_CPUS)
    assert said.startswith("profile_not_applied") and "topologyManagerPolicy" in said and "no such pool" in said

    without_arguments = pool(profile(), *made_of(profile())[:2])
    assert "lack rcu_nocbs=2-7" in refusal(plan_settings, without_arguments, MORE_CPUS)
    assert plan_settings(without_arguments, ONE_NUMA_NODE).writes
    assert "has no node" in refusal(plan_settings, replace(tuned(profile()), nodes=[]), MORE_CPUS)


def test_a_profile_that_is_not_the_pools_own_is_left_alone():
    said = refusal(plan_settings, tuned(profile(), name="infra"), MORE_CPUS)
    assert said.startswith("managed_elsewhere") and "target the pool worker" in said
    owned = profile()
    owned["metadata"]["ownerReferences"] = [{"kind": "Site", "name": "edge"}]
    assert "Site/edge owns PerformanceProfile/fast" in refusal(plan_settings, tuned(owned), MORE_CPUS)


@pytest.mark.parametrize("allowed", [True, False])
def test_without_the_right_to_read_profiles_only_a_change_is_refused(allowed):
    class Guarded(RecordedApi):
        def find(self, path):
            if "performanceprofiles" in path and not allowed:
                raise ApiError("It is forbidden.", "Ask.", 403)
            return super().find(path)

    made = after(MORE_CPUS)
    objects = [*made.pools, *made.machine_configs.values(), *made.kubelet_configs, *made.profiles]
    of = read_pool(Guarded(*objects, {"kind": "Node", **made.nodes[0]}), "worker")
    assert plan_settings(of, MORE_CPUS).writes == ()
    if allowed:
        assert plan_settings(of, ONE_NUMA_NODE).writes and plan_rollback(of).writes
    else:
        for said in (refusal(plan_settings, of, ONE_NUMA_NODE), refusal(plan_rollback, of)):
            assert said.startswith("managed_elsewhere") and "`patch` on performanceprofiles" in said


@pytest.mark.parametrize("written", [0, 1, 2, 3])
def test_a_resumed_run_waits_for_all_that_the_operator_writes_and_the_kernel_arguments_come_last(written):
    wanted = {**MORE_CPUS, **ONE_NUMA_NODE}
    done = after(wanted, annotations=RUNNING)
    objects = [*made_of(done.profiles[0])[:written], *made_of(profile())[written:]]
    cut_off = pool(done.profiles[0], *objects, annotations=done.raw["metadata"]["annotations"])
    change = plan_settings(cut_off, wanted)
    assert change.writes == () and change.expected["memoryManagerPolicy"] == "Static"
    assert bool(outlook_differences(change.outlook, outlook_of(cut_off.rendered), "a", "b")) is (written < 3)
    assert audit.is_converged(view(cut_off), change) is (written == 3)


def test_a_run_that_takes_over_keeps_the_way_back_to_the_first_profile():
    (write,) = plan_settings(after(MORE_CPUS, annotations=RUNNING), ONE_NUMA_NODE).record
    assert (write.before["spec.cpu.reserved"], write.after["spec.numa.topologyPolicy"]) == ("0-1", "single-numa-node")


def test_rollback_minds_only_the_parts_that_we_write():
    of = after(MORE_CPUS)
    of.profiles[0]["spec"]["realTimeKernel"] = {"enabled": True}
    change = plan_rollback(of)
    assert patched(of.profiles[0], change) == profile(realTimeKernel={"enabled": True})
    assert change.expected["reservedSystemCPUs"] == "0-1"
    of.profiles[0]["spec"]["cpu"]["isolated"] = "4-6"
    assert "PerformanceProfile/fast was edited" in refusal(plan_rollback, of)
    overridden = after(MORE_CPUS, None, kubelet_config("later", {}, suffix="1"))
    assert "later has overridden PerformanceProfile/fast" in refusal(plan_rollback, overridden)


@pytest.mark.parametrize(
    ("wanted", "how", "refused"),
    [(MORE_CPUS, "Ready", True), (MORE_CPUS, "cordoned", False), (ONE_NUMA_NODE, "Ready", False)],
)
def test_cpu_lists_cannot_go_back_while_a_nodes_tuned_is_silent(wanted, how, refused):
    of = with_a_node_down(after(wanted), how, width=2)
    said = findings(of, plan_rollback(of), undoes=True)
    assert "No answer would come from n2" in said if refused else said == ""


@pytest.mark.parametrize(("wanted", "beyond_kubelet_conf"), [(MORE_CPUS, True), (ONE_NUMA_NODE, False)])
def test_cpu_lists_always_reboot_and_reach_an_heir_with_its_own_kubelet_config(wanted, beyond_kubelet_conf):
    of = tuned(profile(), kubelet_config("own", {}, "infra"), others=["infra"])
    change = plan_settings(of, wanted)
    assert bool(list(preflight.other_pools(of, change))) is beyond_kubelet_conf
    said = findings(of, change, in_effect(policy(KUBELET_CONF, "Restart")))
    assert ("disruption_policy_skips_reboot" in said) is not beyond_kubelet_conf


def test_a_profile_that_argo_cd_tracks_is_told():
    of = tuned(profile(annotations={"argocd.argoproj.io/tracking-id": "x"}))
    assert "Argo CD tracks PerformanceProfile/fast" in plan_settings(of, STRICT).findings[0].message


def test_a_damaged_record_of_a_profile_is_our_own_error():
    entry = {"kind": "PerformanceProfile", "name": "fast", "before": {}, "after": None}
    annotations = {"cpu-manager.nodeops/last-change": json.dumps({"version": 1, "objects": [entry]})}
    assert refusal(plan_rollback, tuned(profile(), annotations=annotations)).startswith("pool_record_unreadable")
