import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._change import diagnosis
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._change.plan import Wanted, plan_change, require_start
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._common.errors import CpuManagerError
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._host import smt
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._kubelet.settings import needed_changes
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._kubelet.version import Version
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._node.flavor import Choices
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tests.unit.snapshots import CONFIG, DEFAULT_ENV, FLAGS_ENV, HEADER, STATE, UNIT, node

STATIC = {"cpuManagerPolicy": "static", "reservedSystemCPUs": "0"}
OPTIONS = {"cpuManagerPolicyOptions": {"full-pcpus-only": "true"}}
DIRECTORY = "/etc/kubernetes/kubelet.conf.d"
OURS = f"{DIRECTORY}/99-nodeops-cpu-manager.conf"
STATIC_CONFIG = HEADER + 'cpuManagerPolicy: static\nreservedSystemCPUs: "0"\n'
STATIC_STATE = '{"policyName":"static","defaultCpuSet":"0-7"}'


def planned(reading, wanted):
    return require_start(plan_change(reading, Wanted(wanted)))


def codes(findings):
    return [finding.code for finding in findings]


def test_kubeadm_gets_the_drop_in_before_the_flag_that_needs_it():
    change = planned(node(), STATIC)
    assert change.paths == [OURS, DEFAULT_ENV]
    assert change.resets == ("cpu_manager_state",)


def test_a_first_drop_in_carries_the_empty_list_that_the_kubelet_would_forget():
    change = planned(node({CONFIG: HEADER + "enforceNodeAllocatable: []\n"}), STATIC)
    assert "enforceNodeAllocatable: []" in dict(change.writes)[OURS]


def test_files_that_no_kubelet_reads_today_are_not_switched_on():
    change = planned(node({f"{DIRECTORY}/10-old.conf": HEADER + "maxPods: 1\n"}), STATIC)
    assert change.paths[0].startswith("/etc/kubernetes/nodeops-cpu-manager.conf.d/")


def test_a_drop_in_that_sorts_after_ours_is_edited_in_place():
    later = f"{DIRECTORY}/zz.conf"
    files = {DEFAULT_ENV: f"KUBELET_EXTRA_ARGS=--config-dir={DIRECTORY}\n", later: HEADER + "cpuManagerPolicy: none\n"}
    assert planned(node(files), STATIC).paths == [OURS, later]


def test_before_1_30_a_new_map_flag_brings_the_files_other_keys_along():
    reading = node({CONFIG: HEADER + "kubeReserved: {memory: 1Gi}\n"}, version="1.29.4")
    change = planned(reading, {"kubeReserved": {"cpu": "1"}})
    assert change.paths == [DEFAULT_ENV]
    assert change.after.settings["kubeReserved"] == {"memory": "1Gi", "cpu": "1"}


def test_the_main_file_is_edited_on_request_with_a_warning():
    change = planned(node(choices=Choices(edit_main_file=True)), STATIC)
    assert change.paths == [CONFIG]
    assert "update_platform_source" in codes(change.findings)


def test_what_config_yaml_says_already_is_also_written_where_an_upgrade_keeps_it():
    change = planned(node({CONFIG: HEADER + 'reservedSystemCPUs: "0"\n'}), STATIC)
    assert "reservedSystemCPUs" in dict(change.writes)[OURS]


def test_a_flag_that_hides_the_file_is_what_gets_changed():
    files = {FLAGS_ENV: 'KUBELET_KUBEADM_ARGS="--cpu-manager-policy none"\n', CONFIG: STATIC_CONFIG}
    assert planned(node(files), {"cpuManagerPolicy": "static"}).paths == [FLAGS_ENV]


def test_a_flag_and_options_that_cannot_start_apart_go_into_one_file():
    reading = node(
        {FLAGS_ENV: 'KUBELET_KUBEADM_ARGS="--cpu-manager-policy=none"\n', DEFAULT_ENV: None}, version="1.29.4"
    )
    assert planned(reading, {**STATIC, **OPTIONS}).paths == [FLAGS_ENV]


def test_a_removal_reaches_every_layer():
    files = {DEFAULT_ENV: "KUBELET_EXTRA_ARGS=--reserved-cpus=1\n", CONFIG: HEADER + 'reservedSystemCPUs: "0"\n'}
    change = planned(node(files), {"reservedSystemCPUs": None})
    assert sorted(change.paths) == [DEFAULT_ENV, CONFIG]
    assert "reservedSystemCPUs" not in change.after.settings


def test_an_empty_variable_in_the_env_file_beats_a_drop_in():
    drop_in = "/etc/systemd/system/kubelet.service.d/20.conf"
    reading = node({drop_in: '[Service]\nEnvironment="KUBELET_EXTRA_ARGS=--reserved-cpus=3"\n'}, version="1.29.4")
    assert "reservedSystemCPUs" not in reading.settings
    assert planned(reading, STATIC).paths == [DEFAULT_ENV]


def test_systemd_reloads_only_if_a_unit_changed():
    in_unit = node({UNIT: "[Service]\nExecStart=/usr/bin/kubelet --max-pods=9\n"})
    for reading, reloads in ((in_unit, True), (node(), False)):
        assert reading.flavor.needs_reload(reading.snapshot, planned(reading, STATIC).paths) is reloads


def test_a_converged_node_needs_nothing():
    assert not planned(node({CONFIG: STATIC_CONFIG, STATE: STATIC_STATE}), STATIC).restart_required


def test_files_newer_than_the_process_mean_a_restart_but_no_write():
    change = planned(node({CONFIG: STATIC_CONFIG, STATE: STATIC_STATE}, newer=[CONFIG]), STATIC)
    assert change.restart_required and not change.alters_node


def test_state_is_kept_when_the_kubelet_would_accept_it():
    change = planned(node({CONFIG: STATIC_CONFIG, STATE: STATIC_STATE}), {"reservedSystemCPUs": "0-1"})
    assert change.writes and not change.resets


@pytest.mark.parametrize(
    ("files", "wanted"),
    [
        ({}, {"cpuManagerPolicy": "static"}),
        ({}, {**STATIC, "reservedSystemCPUs": "9-15"}),
        ({CONFIG: HEADER + "kubeReservedCgroup: /kube\n"}, STATIC),
    ],
)
def test_what_a_reset_cannot_fix_is_refused(files, wanted):
    with pytest.raises(CpuManagerError):
        planned(node(files), wanted)


def test_smt_off_corrects_the_state_and_counts_cores_on_the_new_topology():
    change = plan_change(
        node({CONFIG: STATIC_CONFIG, STATE: STATIC_STATE}), Wanted(reserved_cores=2, host={"smt": "off"})
    )
    assert change.after.settings["reservedSystemCPUs"] == "0-1"
    assert (change.after.allocatable_millicores, change.resets) == (2000, ("cpu_manager_state",))
    assert {smt.UNIT, smt.WANTED_BY} < set(change.paths)
    assert plan_change(node(), Wanted(reserved_cores=2)).requested == {"reservedSystemCPUs": "0-1,4-5"}


def test_an_audit_sees_smt_that_was_turned_off_by_hand_come_back_at_boot():
    reading = node({CONFIG: STATIC_CONFIG, STATE: STATIC_STATE.replace("0-7", "0-3")})
    reading = reading.edited(smt.SETTING.switch(reading.snapshot, smt.CONTROL, "off"))
    assert reading.verdict.starts is True
    assert diagnosis.after_reboot(reading)[0] is False


def test_an_audit_sees_a_gate_that_a_later_version_refuses():
    reading = node({CONFIG: HEADER + "featureGates: {CPUManager: true}\n"}, version="1.31.4")
    starts, findings = diagnosis.on_version(reading, Version(1, 33))
    assert (reading.verdict.starts, starts) == (True, False)
    assert findings[0].message.startswith("On kubelet 1.33")


def test_an_audit_sees_files_that_have_drifted_from_the_process():
    (finding,) = diagnosis.health(node({CONFIG: STATIC_CONFIG}, newer=[CONFIG]))
    assert 'cpuManagerPolicy is "none" in the process and "static" in the files' in finding.message


LAYERS = st.fixed_dictionaries(
    {
        FLAGS_ENV: st.sampled_from(["", "--cpu-manager-policy=none", "--kube-reserved=cpu=1"]).map(
            'KUBELET_KUBEADM_ARGS="{}"\n'.format
        ),
        DEFAULT_ENV: st.sampled_from(["", "--reserved-cpus=2", "--kube-reserved=memory=1Gi"]).map(
            "KUBELET_EXTRA_ARGS={}\n".format
        ),
        CONFIG: st.sampled_from(["", "kubeReserved: {cpu: 500m, pid: '9'}\n", 'reservedSystemCPUs: "1"\n']).map(
            HEADER.__add__
        ),
    }
)
WANTED = st.fixed_dictionaries(
    {},
    optional={
        "cpuManagerPolicy": st.sampled_from(["static", "none"]),
        "cpuManagerPolicyOptions": st.just({"full-pcpus-only": "true"}),
        "reservedSystemCPUs": st.sampled_from(["0", None]),
        "kubeReserved": st.sampled_from([{"cpu": "2"}, {"cpu": None}, None]),
    },
)


@settings(max_examples=100)
@given(LAYERS, WANTED, st.sampled_from(["1.29.4", "1.34.3"]))
def test_every_prefix_of_the_writes_boots_and_a_second_plan_is_empty(files, wanted, version):
    before = node(files, version=version)
    try:
        change = plan_change(before, Wanted(wanted))
    except CpuManagerError as refusal:
        assume(refusal.code.name != "no_safe_order")
        raise
    assert not needed_changes(change.after.settings, change.requested)
    assert not plan_change(change.after, Wanted(wanted)).writes
    if change.after.verdict.starts:
        start = before.without_state(change.resets)
        for count in range(len(change.writes) + 1):
            assert start.on(start.snapshot.with_files(dict(change.writes[:count]))).verdict.starts
