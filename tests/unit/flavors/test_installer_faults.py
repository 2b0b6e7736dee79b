"""One small node for each way in which an installer's layout can mislead us, read by the real snapshot code."""

import json
import re

import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._change.diagnosis import after_reboot, health
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._common.errors import CpuManagerError

from tests.unit.flavors.tree_node import HOSTNAME, KUBELET_PID, TreeNode
from tests.unit.snapshots import CONFIG, DEFAULT_ENV, FLAGS_ENV, HEADER, KUBEADM, UNIT

STATIC = {"cpuManagerPolicy": "static", "reservedSystemCPUs": "0"}
K3S_CONFIG = "/etc/rancher/k3s/config.yaml"
INSTALLERS_DROP_IN = "/etc/systemd/system/kubelet.service.d/10-kubeadm.conf"
SIZING_UNIT = {f"{UNIT}.d/11-sizing.conf": "[Service]\nExecStartPre=/usr/libexec/kubelet-resource-sizing.sh\n"}


def service(command, *lines):
    return "\n".join(["[Service]", *lines, f"ExecStart={command}", ""])


def refusal(node, settings=STATIC):
    with pytest.raises(CpuManagerError) as caught:
        node.change(settings)
    return caught.value


def k3s(root, files, arguments="", program="k3s", unit="k3s"):
    text = service(f"/usr/bin/{program} agent {arguments}", "EnvironmentFile=-/etc/default/%N")
    return TreeNode(root, {f"/etc/systemd/system/{unit}.service": text, **files}, unit)


def test_specifiers_are_followed_in_one_visit_and_stay_as_written(tmp_path):
    command = "/usr/bin/kubelet --config=%E/%p/%l.yaml --hostname-override=%H --node-labels=a=5%%N $ARGS"
    files = {
        UNIT: service(f"{command} --reserved-cpus=1", "EnvironmentFile=/etc/default/%N", "ExecStartPre=rm %S/%N/x"),
        "/etc/default/kubelet": "ARGS=--topology-manager-scope=pod --cert-dir=%N\n",
        "/etc/kubelet/w1.yaml": f"{HEADER}topologyManagerPolicy: restricted\n",
    }
    node = TreeNode(tmp_path, files)
    reading = node.study(lambda reading: reading)
    assert {f"--hostname-override={HOSTNAME}", "--node-labels=a=5%N", "--cert-dir=%N"} < set(reading.inputs.flags)
    assert set(reading.settings) == {"topologyManagerScope", "topologyManagerPolicy", "reservedSystemCPUs"}
    assert reading.flavor.removes_at_start(reading.snapshot, "/var/lib/kubelet/x")
    node.change({"reservedSystemCPUs": "0"})
    assert node.read(UNIT) == files[UNIT].replace("cpus=1", "cpus=0") and node.visits == 2


@pytest.mark.parametrize(("program", "unit"), [("k3s", "k3s-edge"), ("rke2", "rke2-agent")])
def test_an_environment_file_moves_the_configuration_and_the_data(tmp_path, program, unit):
    files = {
        f"/etc/default/{unit}": f"{program.upper()}_CONFIG_FILE=/srv/c.yaml\n{program.upper()}_DATA_DIR=/data\n",
        "/srv/c.yaml": "kubelet-arg: [reserved-cpus=1]\n",
        "/data/agent/etc/kubelet.conf.d/50-site.conf": f"{HEADER}topologyManagerScope: pod\n",
    }
    node = k3s(tmp_path, files, program=program, unit=unit)
    found = node.study(lambda reading: (reading.settings, reading.own_error))
    assert found == ({"reservedSystemCPUs": "1", "topologyManagerScope": "pod"}, None)
    assert node.change(STATIC).paths == ["/srv/c.yaml.d/zz-nodeops-cpu-manager.yaml"]


def test_a_reservation_in_the_unit_counts_and_the_remedy_for_changing_it_works(tmp_path):
    item, wanted = "kube-reserved=cpu=200m,memory=1Gi", {"kubeReserved": {"cpu": "1"}}
    node = k3s(tmp_path, {}, f"--kubelet-arg={item}")
    node.change({"cpuManagerPolicy": "static"})
    assert f'Move "{item}" from there to the list `kubelet-arg` in {K3S_CONFIG}' in refusal(node, wanted).remedy
    node.write({"/etc/systemd/system/k3s.service": service("/usr/bin/k3s agent"), K3S_CONFIG: f"kubelet-arg: {item}"})
    assert node.change(wanted).after.settings["kubeReserved"] == {"cpu": "1", "memory": "1Gi"}


@pytest.mark.parametrize(
    ("line", "is_reported", "settings"),
    [
        ("kubelet-args: [reserved-cpus=1]", True, {}),
        ("kubelet_arg: [reserved-cpus=1]", True, {}),
        ("cpu-manager-policy: static", True, {}),
        ("cpuManagerPolicy: static", True, {}),
        ('"kubelet-arg=kube-reserved": "cpu=400m"', True, {"kubeReserved": {"cpu": "400m"}}),
        ("kubelet-arg+: [reserved-cpus=1]\nkubelet-path: /k\nkube-proxy-arg: []", False, {"reservedSystemCPUs": "1"}),
    ],
)
def test_a_lookalike_key_is_reported(tmp_path, line, is_reported, settings):
    node = k3s(tmp_path, {K3S_CONFIG: f"{line}\n"})
    assert [each.code for each in node.study(health)].count("config_key_ignored") == is_reported
    assert node.settings() == settings


def test_a_key_that_is_joined_to_its_flag_can_override_us(tmp_path):
    node = k3s(tmp_path, {K3S_CONFIG: "kubelet-arg: [v=2]\nkubelet-arg=reserved-cpus: 1\n"})
    assert refusal(node).code.name == "setting_overridden"
    assert "outside the list" in refusal(node, {"reservedSystemCPUs": None}).message


@pytest.mark.parametrize(
    ("files", "flavor", "place"),
    [
        (
            {
                UNIT: service('/usr/local/bin/kubelet "$DAEMON_ARGS"'),
                "/lib/systemd/system/kops-configuration.service": "",
            },
            "kops",
            'set {"cpuManagerPolicy": "static", "kubeReserved": {"cpu": "1"}}',
        ),
        (
            {UNIT: service("/home/kubernetes/bin/kubelet $KUBELET_OPTS")},
            "gce",
            f"{json.dumps(STATIC)} in kubelet-config",
        ),
    ],
)
def test_files_that_a_boot_writes_anew_are_not_changed(tmp_path, files, flavor, place):
    node = TreeNode(tmp_path, files)
    assert node.study(lambda reading: (reading.flavor.name, after_reboot(reading)[0])) == (flavor, None)
    assert place in refusal(node).remedy
    assert node.change(STATIC, flavor="systemd").after.settings == STATIC


def test_a_file_under_run_is_not_changed(tmp_path):
    files = {UNIT: service("/usr/bin/kubelet --config=/run/k.yaml"), "/run/k.yaml": HEADER}
    assert "/run/k.yaml, which is gone after a reboot" in refusal(TreeNode(tmp_path, files)).message


def test_our_drop_in_outranks_that_of_the_sizing_script(tmp_path):
    sized = {"/k.d/kubelet-resource-sizing.conf": f"{HEADER}systemReserved: {{cpu: 90m, memory: 1Gi}}\n"}
    node = TreeNode(
        tmp_path, {**KUBEADM, **SIZING_UNIT, **sized, DEFAULT_ENV: "KUBELET_EXTRA_ARGS=--config-dir=/k.d\n"}
    )
    assert "anew at each start" in refusal(node, {"systemReserved": None}).message
    node.change({"systemReserved": {"cpu": "1"}})
    node.write(sized)
    assert node.settings() == {"systemReserved": {"cpu": "1", "memory": "1Gi"}}


def test_the_older_sizing_script_owns_the_extra_arguments(tmp_path):
    sized = {"/run/kubelet/extra-args.env": "KUBELET_EXTRA_ARGS= --system-reserved=cpu=90m\n"}
    unit = {path: f"{text}EnvironmentFile=-/run/kubelet/extra-args.env\n" for path, text in SIZING_UNIT.items()}
    node = TreeNode(tmp_path, {**KUBEADM, **unit, **sized})
    assert "/etc/sysconfig/kubelet" in refusal(node, {"systemReserved": {"cpu": "1"}}).remedy
    node.change(STATIC)
    node.write(sized)
    assert node.settings() == {**STATIC, "systemReserved": {"cpu": "90m"}}


@pytest.mark.parametrize("version", ["1.28.9", "1.33.2"])
def test_extra_arguments_move_out_of_the_installers_drop_in(tmp_path, version):
    installed = {INSTALLERS_DROP_IN: '[Service]\nEnvironment="KUBELET_EXTRA_ARGS=--hostname-override=w9"\n'}
    node = TreeNode(tmp_path, {**KUBEADM, DEFAULT_ENV: None, **installed}, version=version)
    node.change(STATIC)
    assert node.read(INSTALLERS_DROP_IN) == installed[INSTALLERS_DROP_IN]
    assert node.settings() == STATIC and "--hostname-override=w9" in node.read(DEFAULT_ENV)


def test_without_an_environment_file_the_edit_of_the_installers_drop_in_comes_with_a_warning(tmp_path):
    files = {
        UNIT: KUBEADM[UNIT].replace(f"EnvironmentFile=-{DEFAULT_ENV}\n", ""),
        INSTALLERS_DROP_IN: "[Service]\nEnvironment=KUBELET_EXTRA_ARGS=--v=2\n",
    }
    change = TreeNode(tmp_path, {**KUBEADM, **files}).change(STATIC)
    assert FLAGS_ENV not in change.paths and "update_platform_source" in [each.code for each in change.findings]


POLICY = {"kubelet_cpu_manager_policy": "static"}
RESERVED = {"kubeReserved": {"cpu": "1"}}
SPELT_OUT = "kubeReserved: {pid: '9'}\nsystemReserved: {pid: '9'}\n"


@pytest.mark.parametrize(
    ("version", "config", "flag", "variables"),
    [
        ("1.33.2", "", "", {**POLICY, "kube_cpu_reserved": "1"}),
        ("1.29.5", SPELT_OUT, "", {**POLICY, "kube_cpu_reserved": "1", "kube_pid_reserved": "9"}),
        ("1.29.5", "", "", {**POLICY, "kubelet_config_extra_args": RESERVED}),
        (
            "1.29.5",
            "kubeReservedCgroup: /k\n",
            "",
            {**POLICY, "kube_cpu_reserved": "1", "kube_master_cpu_reserved": "1"},
        ),
        ("1.26.13", "", "", {"kubelet_config_extra_args": {"cpuManagerPolicy": "static", **RESERVED}}),
        ("1.33.2", "", "--kube-reserved=cpu=2", {**POLICY, "kubelet_custom_flags": ["--kube-reserved=cpu=1"]}),
    ],
)
def test_kubespray_is_given_the_variables_of_its_release(tmp_path, version, config, flag, variables):
    files = {
        UNIT: service("/usr/bin/kubelet $KUBELET_ARGS $KUBELET_CLOUDPROVIDER", "EnvironmentFile=-/opt/k/kubelet.env"),
        "/opt/k/kubelet.env": f'KUBELET_ARGS="--config={CONFIG} {flag}"\n',
        CONFIG: HEADER + config,
    }
    change = TreeNode(tmp_path, files, version=version).change({"cpuManagerPolicy": "static", **RESERVED})
    (remedy,) = (each.remedy for each in change.findings if each.code == "update_platform_source")
    assert json.loads(re.search(r"set (\{.*\})", remedy)[1]) == variables


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("/usr/bin/docker run --name kubelet -v /srv:/var/lib/kubelet image /hyperkube kubelet", "in a container"),
        ("/usr/lib/coreos/kubelet-wrapper --root-dir /var/lib/kubelet", "in a container"),
        ("/usr/bin/snap run kubelet.daemon", "starts a snap"),
        ("/opt/start.sh --root-dir /var/lib/kubelet", "cannot be read from the unit"),
    ],
)
def test_a_kubelet_that_the_unit_does_not_start_on_the_host_is_refused(tmp_path, command, cause):
    assert cause in refusal(TreeNode(tmp_path, {UNIT: service(command)})).message


def test_a_script_named_kubelet_that_starts_a_container_is_told_by_the_process(tmp_path):
    node = TreeNode(tmp_path, KUBEADM, argv=["/usr/bin/kubelet", f"--config={CONFIG}"])
    inside = node.path(f"/proc/{KUBELET_PID}/root/var/lib/kubelet")
    inside.parent.mkdir(parents=True)
    inside.symlink_to(node.path("/var/lib/kubelet"))  # mounted at the same path
    assert node.settings() == {}
    inside.unlink()
    inside.mkdir()
    assert "where /var/lib/kubelet is not the host's" in refusal(node).message
