import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._common.errors import CpuManagerError
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._distributions.openshift4.annotations import (
    Progress,
    last_change_annotation,
    progress_annotation,
)
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._distributions.openshift4.change import (
    plan_rollback,
    plan_settings,
)

from tests.lab.layouts.openshift4 import DEFAULT_SIZING, KUBELET_CONF
from tests.lab.stand_ins.openshift4.operator import pool_selector
from tests.unit.openshift4.clusters import kubelet_config, machine_config, pool

STATIC = {"cpuManagerPolicy": "static"}
AUTOMATIC = DEFAULT_SIZING.replace("false", "true")
OUR_NOSMT = machine_config("99-worker-cpu-manager-nosmt", arguments=["nosmt"])


def refusal(call, *arguments):
    with pytest.raises(CpuManagerError) as caught:
        call(*arguments)
    return f"{caught.value.code.name}: {caught.value}"


def test_without_a_kubelet_config_one_is_created():
    (write,) = plan_settings(pool(), STATIC).writes
    assert (write.name, write.before) == ("cpu-manager-worker", None)
    assert write.after == {"kubeletConfig": STATIC, "machineConfigPoolSelector": pool_selector("worker")}


def test_the_highest_suffix_is_patched_whatever_the_names():
    configs = kubelet_config("a-new", {"maxPods": 2}, suffix="1"), kubelet_config("z-old", {"maxPods": 1})
    (write,) = plan_settings(pool(*configs), STATIC).writes
    assert (write.name, write.after["kubeletConfig"]) == ("a-new", {"maxPods": 2, **STATIC})


def test_a_custom_pool_gets_its_own_with_all_that_it_inherited():
    inherited = kubelet_config("workers", {"maxPods": 9, "kubeReserved": {"memory": "1Gi"}}, spec={"logLevel": 4})
    (write,) = plan_settings(pool(inherited, name="infra"), {"kubeReserved": {"cpu": "1"}}).writes
    assert write.name == "cpu-manager-infra"
    assert write.after == {
        "kubeletConfig": {"maxPods": 9, "kubeReserved": {"memory": "1Gi", "cpu": "1"}},
        "logLevel": 4,
        "machineConfigPoolSelector": pool_selector("infra"),
    }


def test_one_that_also_selects_another_pool_is_copied_and_not_patched():
    everywhere = pool(kubelet_config("shared", {"maxPods": 9}), others=["master"])
    everywhere.pools[1]["metadata"]["labels"].update(pool_selector("worker")["matchLabels"])
    assert "no label of its own" in refusal(plan_settings, everywhere, STATIC)
    everywhere.raw["metadata"]["labels"] = {**everywhere.raw["metadata"]["labels"], "only": "here"}
    (write,) = plan_settings(everywhere, STATIC).writes
    assert write.before is None and write.after["kubeletConfig"]["maxPods"] == 9
    assert write.after["machineConfigPoolSelector"] == {"matchLabels": {"only": "here"}}


def test_before_4_15_a_name_that_would_lose_is_refused():
    inherited = kubelet_config("workers", {"maxPods": 9})
    assert "would override" in refusal(plan_settings, pool(inherited, name="infra", version="v1.27.6"), STATIC)
    assert plan_settings(pool(inherited, name="worker-rt", version="v1.27.6"), STATIC).writes


def test_ours_is_used_before_the_operator_has_rendered_it():
    cut_off = pool()
    cut_off.kubelet_configs.append(kubelet_config("cpu-manager-worker", STATIC))
    change = plan_settings(cut_off, STATIC)
    assert (change.writes, change.outlook.settings) == ((), STATIC)


@pytest.mark.parametrize(
    "settings",
    [
        {"reservedSystemCPUs": "0,1"},
        {"systemReserved": {"cpu": "0.5"}},
        {"systemReserved": {"cpu": None}},
        {"cpuManagerReconcilePeriod": "10s"},
    ],
)
def test_what_is_in_effect_already_reboots_nothing(settings):
    assert plan_settings(pool(kubelet_config("c", {"reservedSystemCPUs": "0-1"})), settings).writes == ()


def test_going_to_none_drops_the_options():
    current = kubelet_config("c", {**STATIC, "cpuManagerPolicyOptions": {"full-pcpus-only": "true"}})
    (write,) = plan_settings(pool(current), {"cpuManagerPolicy": "none"}).writes
    assert write.after["kubeletConfig"] == {"cpuManagerPolicy": "none"}


def test_a_removed_reservation_falls_back_to_an_older_objects():
    old = kubelet_config("old", {"systemReserved": {"cpu": "2"}})
    new = kubelet_config("new", {"systemReserved": {"cpu": "3"}}, suffix="1")
    assert plan_settings(pool(old, new), {"systemReserved": {"cpu": None}}).expected == {"systemReserved": {"cpu": "2"}}


def test_ending_the_automatic_reservation_is_told():
    (finding,) = plan_settings(pool(sizing=AUTOMATIC), {"systemReserved": {"cpu": "1"}}).findings
    assert finding.code == "automatic_sizing_ends" and "memory=1Gi" in finding.message


PROFILE = {"ownerReferences": [{"kind": "PerformanceProfile", "name": "fast"}]}


@pytest.mark.parametrize(
    ("objects", "settings", "smt", "told"),
    [
        ([kubelet_config("p", STATIC, **PROFILE)], {"reservedSystemCPUs": "0"}, None, "spec.cpu.reserved"),
        ([kubelet_config("p", STATIC, **PROFILE)], {}, "off", "additionalKernelArgs"),
        ([kubelet_config("c", {}, ownerReferences=[{"kind": "Tuner", "name": "t"}])], STATIC, None, "Tuner/t owns"),
        ([machine_config("99-raw", files={KUBELET_CONF: "maxPods: 1"})], STATIC, None, "99-raw writes all"),
        ([machine_config("50-cve", arguments=["mitigations=auto,nosmt"])], {}, "on", "50-cve"),
        ([], {"featureGates": {"A": True}}, None, "FeatureGate named cluster"),
        ([], {"systemReserved": {"pid": "9"}}, None, "would hide pid"),
        (
            [kubelet_config("c", {}, spec={"autoSizingReserved": True})],
            {"systemReserved": {"cpu": "1"}},
            None,
            "beside",
        ),
    ],
)
def test_refusals(objects, settings, smt, told):
    assert told in refusal(plan_settings, pool(*objects), settings, smt)


def test_a_profile_that_gives_what_is_asked_is_no_obstacle():
    assert plan_settings(pool(kubelet_config("p", STATIC, **PROFILE)), STATIC).writes == ()


def test_smt():
    assert [write.after for write in plan_settings(pool(), {}, "off").writes] == [{"kernelArguments": ["nosmt"]}]
    assert [write.after for write in plan_settings(pool(OUR_NOSMT), {}, "on").writes] == [None]
    assert plan_settings(pool(machine_config("50-own", arguments=["quiet nosmt"])), {}, "off").writes == ()
    assert plan_settings(pool(), {}, "on").writes == ()


def changed(*more, settings=None, progress=None):
    """A pool after we have added the static policy to its KubeletConfig."""
    record = plan_settings(pool(kubelet_config("c", {"maxPods": 9})), STATIC).record
    annotations = {**last_change_annotation(record), **(progress_annotation(progress) if progress else {})}
    return pool(kubelet_config("c", settings or {"maxPods": 9, **STATIC}), *more, annotations=annotations)


def test_rollback_restores_once():
    change = plan_rollback(changed())
    assert [write.after["kubeletConfig"] for write in change.writes] == [{"maxPods": 9}]
    assert (change.expected, change.record) == ({"cpuManagerPolicy": None}, None)
    assert plan_rollback(changed(settings={"maxPods": 9})).writes == ()
    assert plan_rollback(pool()).findings[0].code == "nothing_to_roll_back"


def test_rollback_of_a_custom_pool_expects_the_inherited_settings():
    inherited = kubelet_config("workers", {"reservedSystemCPUs": "0"})
    record = plan_settings(pool(inherited, name="infra"), {"reservedSystemCPUs": "1"}).record
    ours = kubelet_config("cpu-manager-infra", {"reservedSystemCPUs": "1"}, "infra")
    change = plan_rollback(pool(inherited, ours, name="infra", annotations=last_change_annotation(record)))
    assert ([write.after for write in change.writes], change.expected) == ([None], {"reservedSystemCPUs": "0"})


def test_rollback_refuses_after_an_edit_or_an_override():
    assert refusal(plan_rollback, changed(settings={"maxPods": 10, **STATIC})).startswith("edited_since")
    assert "later has overridden" in refusal(plan_rollback, changed(kubelet_config("later", {}, suffix="1")))


def test_a_run_that_takes_over_keeps_the_first_runs_way_back():
    more = {"reservedSystemCPUs": "0"}
    unfinished = plan_settings(changed(progress=Progress("rollout", 0, True)), more, "off").record
    assert [write.before and write.before["kubeletConfig"] for write in unfinished] == [{"maxPods": 9}, None]
    assert plan_settings(changed(), more).record[0].before["kubeletConfig"] == {"maxPods": 9, **STATIC}


@pytest.mark.parametrize(
    "text",
    ["{", "[]", '{"version": 2, "objects": []}', '{"version": 1}', '{"version": 1, "objects": [3]}']
    + ['{"version": 1, "objects": [{"kind": "Secret", "name": "a", "before": null, "after": {}}]}'],
)
def test_a_damaged_record_is_our_own_error(text):
    damaged = pool(annotations={"cpu-manager.nodeops/last-change": text})
    assert refusal(plan_rollback, damaged).startswith("pool_record_unreadable")
