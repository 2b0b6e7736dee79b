import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._change.diagnosis import after_reboot
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._change.plan import Wanted, plan_change
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._common.errors import CpuManagerError
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._distributions.openshift3.flavor import LAST_DOWNLOAD

from tests.unit.flavors.openshift3_nodes import NODE_CONFIG, STATE, STATIC, SYSCONFIG, TEXT, node

ALL_IN_ONE = "/usr/bin/openshift start node --config=${CONFIG_FILE} $OPTIONS"


def node_3_9(sysconfig=f"CONFIG_FILE={NODE_CONFIG}\n", **options):
    return node({SYSCONFIG: sysconfig, **options.pop("files", {})}, None, ALL_IN_ONE, **options)


def test_incident_a_s_conflict_is_predicted_and_the_other_gates_survive():
    change = plan_change(node(), Wanted({**STATIC, "featureGates": {"CPUManager": True}}))
    assert change.before.flavor.name == "openshift3"
    assert (change.resets, change.after.verdict.starts) == (("cpu_manager_state",), True)
    assert change.before.state_path("cpu_manager_state") == STATE
    assert "RotateKubeletClientCertificate=true,CPUManager=true" in dict(change.writes)[NODE_CONFIG]


@pytest.mark.parametrize(
    ("written", "directory"), [("/data/volumes/", "/data/volumes"), ("volumes", "/etc/origin/node/volumes")]
)
def test_the_state_is_under_volume_directory(written, directory):
    assert node({NODE_CONFIG: f"volumeDirectory: {written}\n"}).root_directory == directory


def test_the_bootstrap_file_is_the_fallback():
    bootstrap = {"/etc/origin/node/bootstrap-node-config.yaml": "kubeletArguments: {kube-reserved: [cpu=1]}\n"}
    assert "kubeReserved" not in node(bootstrap).settings
    assert node({**bootstrap, NODE_CONFIG: None}).settings == {"kubeReserved": {"cpu": "1"}}


@pytest.mark.parametrize("command", ["/usr/bin/docker run --name node image", "/bin/runc --systemd-cgroup run 'node'"])
def test_a_container_s_version_is_that_of_its_image(command):
    files = {SYSCONFIG: None, "/etc/sysconfig/origin-node": "IMAGE_VERSION=v3.11.0\n"}
    assert str(node(files, None, command, unit="origin-node.service").inputs.version) == "1.11.0"


@pytest.mark.parametrize(
    ("wanted", "remedy"),
    [
        (Wanted({**STATIC, "reservedSystemCPUs": "0"}), "cpu_manager_kube_reserved"),
        (Wanted(STATIC, reserved_cores=1), "cpu_manager_kube_reserved"),
        (Wanted({**STATIC, "cpuManagerPolicyOptions": {"full-pcpus-only": "true"}}), "Leave it out"),
    ],
)
def test_a_setting_that_the_kubelet_lacks_is_refused(wanted, remedy):
    with pytest.raises(CpuManagerError) as refusal:
        plan_change(node(), wanted)
    assert refusal.value.code.name == "setting_not_in_openshift3" and remedy in refusal.value.remedy


def test_only_a_node_in_no_group_may_be_edited_alone():
    alone = node({SYSCONFIG: "#BOOTSTRAP_CONFIG_NAME=compute\n"})
    alone.flavor.require_local_change(alone.snapshot)
    with pytest.raises(CpuManagerError, match="node group compute"):
        node().flavor.require_local_change(node().snapshot)


def test_a_reboot_brings_the_sync_pod_s_download():
    by_hand = dict(plan_change(node(), Wanted(STATIC)).writes)
    files = {**by_hand, STATE: '{"policyName":"static","defaultCpuSet":"0-3"}', LAST_DOWNLOAD: TEXT}
    assert node(files).verdict.starts is True
    assert after_reboot(node(files))[0] is False
    assert after_reboot(node(files, newer=[SYSCONFIG]))[0] is None
    assert after_reboot(node({**files, LAST_DOWNLOAD: None}))[0] is None


def test_3_9_is_edited_in_the_file_that_its_unit_names():
    path = "/etc/origin/node/other.yaml"
    reading = node_3_9(f"CONFIG_FILE={path}\n", files={path: TEXT}, argv=["openshift", "start", "node", "--config=x"])
    change = plan_change(reading, Wanted({**STATIC, "featureGates": {"CPUManager": True}}))
    assert (change.paths, change.resets, change.after.verdict.starts) == ([path], ("cpu_manager_state",), True)
    assert reading.running.unverified_files == (path,)
    assert 'openshift_node_kubelet_args for these nodes, set {"feature-gates"' in change.findings[0].remedy


def test_3_9_needs_the_gate():
    with pytest.raises(CpuManagerError, match="without the feature gate CPUManager"):
        plan_change(node_3_9(), Wanted(STATIC))


def test_a_3_9_bootstrap_node_is_refused():
    with pytest.raises(CpuManagerError, match="downloads its configuration"):
        plan_change(node_3_9("BOOTSTRAP_CONFIG_NAME=compute\n"), Wanted({"kubeReserved": {"cpu": "1"}}))
