"""RKE2 and K3s."""

import json

import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._common.errors import CpuManagerError

from tests.unit.flavors.supervised_nodes import HEADER, STATIC, Node

CONFIG = "/etc/rancher/k3s/config.yaml"
OURS = f"{CONFIG}.d/zz-nodeops-cpu-manager.yaml"
RANCHER = f"{CONFIG}.d/50-rancher.yaml"
MANAGED = "/var/lib/rancher/k3s/agent/etc/kubelet.conf.d"
DEFAULTS = f"{MANAGED}/00-k3s-defaults.conf"
UNIT = "/etc/systemd/system/k3s.service"
CONVERTED = "kubelet-arg+: [cpu-manager-policy=static, reserved-cpus=0]\n"
FATAL = 'E0101 10:00:00.000000 7 kubelet.go:1] "Failed to start ContainerManager" err="no"'


def k3s(files=None, arguments="", version="v1.34.3+k3s1", **unit):
    return Node(files, version).unit("k3s", f"/usr/local/bin/k3s server {arguments}", **unit)


def detected(node, **choices):
    return node.study(lambda reading: (reading.flavor.name, reading.flavor.unit), **choices)


def settings(node):
    return node.study(lambda reading: reading.settings)


def refusal(node, wanted=STATIC):
    with pytest.raises(CpuManagerError) as caught:
        node.plan(wanted)
    return caught.value


@pytest.mark.parametrize("agent", [{}, {"state": "activating"}, {"state": "inactive", "enabled": True}])
def test_of_two_installed_units_the_one_in_use_is_taken(agent):
    node = Node().unit("rke2-server", "/usr/bin/rke2 server", "inactive")
    assert detected(node.unit("rke2-agent", "/usr/bin/rke2 agent", **agent)) == ("rke2", "rke2-agent.service")


@pytest.mark.parametrize(
    ("leftover", "kubelet"),
    [
        ({"state": "inactive"}, {"state": "inactive"}),
        ({"state": "inactive", "enabled": True}, {"state": "activating"}),
        ({"state": "activating"}, {"kubelet": []}),
        ({"arguments": "--disable-agent"}, {"kubelet": []}),
        ({"files": {CONFIG: "disable-agent: true\n"}}, {"kubelet": []}),
    ],
)
def test_a_leftover_unit_does_not_win(leftover, kubelet):
    assert detected(k3s(**leftover).unit("kubelet", "/usr/bin/kubelet", **kubelet)) == ("systemd", "kubelet.service")


def test_a_unit_of_a_custom_name_is_told_from_other_units_with_that_prefix():
    node = Node().unit("k3s-backup", "/usr/local/bin/k3s etcd-snapshot save").unit("k3s-edge", "/opt/bin/k3s agent")
    assert detected(node) == ("k3s", "k3s-edge.service")


@pytest.mark.parametrize("choice", [{"flavor": "k3s"}, {"unit": "k3s"}])
def test_a_unit_that_is_not_in_use_can_be_named(choice):
    assert detected(k3s(state="inactive"), **choice) == ("k3s", "k3s.service")


def test_files_merge_in_order_and_the_command_line_comes_last():
    files = {
        CONFIG: "kubelet-arg: [topology-manager-scope=pod]\n",
        f"{CONFIG}.d/10-a.YML": "kubelet-arg: [cpu-manager-policy=none, kube-reserved=cpu=1]\n",
        f"{CONFIG}.d/20-b.yaml": "kubelet-arg+: kube-reserved+=memory=1Gi\n",
        f"{CONFIG}.d/30-c.yaml.bak": "kubelet-arg: []\n",
        f"{CONFIG}.d/old/40-d.yaml": "kubelet-arg: []\n",
    }
    assert settings(k3s(files, "--kubelet-arg cpu-manager-policy=static")) == {
        "cpuManagerPolicy": "static",
        "kubeReserved": {"cpu": "1", "memory": "1Gi"},
    }


@pytest.mark.parametrize(
    "how",
    [{"arguments": "-c /srv/k.yaml"}, {"arguments": "-c /x", "lines": "Environment=K3S_CONFIG_FILE=/srv/k.yaml\n"}],
)
def test_a_moved_configuration_takes_our_drop_in_along(how):
    assert k3s(**how).plan(STATIC).paths == ["/srv/k.yaml.d/zz-nodeops-cpu-manager.yaml"]


def test_a_url_for_a_configuration_is_refused_and_not_shown():
    error = refusal(k3s(arguments="--config https://user:secret@host.invalid/c"))
    assert "URL" in error.message and "secret" not in error.message


def test_values_go_to_our_drop_in_alone_and_then_nothing_is_left_to_do():
    node = k3s({CONFIG: "kubelet-arg: [cpu-manager-policy=none]\n"})
    writes = dict(node.plan(STATIC).writes)
    assert list(writes) == [OURS]
    assert writes[OURS].endswith("kubelet-arg+:\n  - cpu-manager-policy=static\n  - reserved-cpus=0\n")
    node.files.update(writes)
    assert not node.plan(STATIC).restart_required


@pytest.mark.parametrize(
    ("node", "culprit"),
    [
        (k3s({f"{CONFIG}.d/zzz.yaml": "kubelet-arg: [v=2]\n"}), "zzz.yaml is read after"),
        (k3s({f"{CONFIG}.d/zzz.yaml": "kubelet-arg+: [reserved-cpus=1]\n"}), "zzz.yaml sets reserved-cpus"),
        (k3s(arguments="--kubelet-arg=cpu-manager-policy=none"), f"{UNIT} sets cpu-manager-policy"),
        (k3s({CONFIG: "kubelet-arg: [fail-swap-on]\n"}), f"{CONFIG} has no value"),
    ],
)
def test_what_would_override_us_is_named(node, culprit):
    error = refusal(node)
    assert error.code.name == "setting_overridden" and culprit in error.message


@pytest.mark.parametrize(
    "node",
    [k3s(arguments="--kubelet-arg=reserved-cpus=0"), k3s({CONFIG: "kubelet-arg: fail-swap-on\n"}, version="v1.31.4")],
)
def test_what_does_not_override_us_is_accepted(node):
    assert node.plan(STATIC).after.settings == STATIC


def test_a_removal_goes_to_each_source_and_keeps_every_other_byte():
    text = "token: &t secret # mine\nagent-token: *t\nkubelet-arg:\n- v=2 # why\n- kube-reserved=cpu=1,memory=1Gi\n"
    node = k3s({CONFIG: text, f"{MANAGED}/50-site.conf": f"{HEADER}systemReserved: {{cpu: '1'}}\n"})
    change = node.plan({"kubeReserved": {"cpu": None}, "systemReserved": None})
    assert dict(change.writes) == {CONFIG: text.replace("cpu=1,", ""), f"{MANAGED}/50-site.conf": HEADER}


def test_reserved_memory_is_not_given_twice():
    node = k3s({CONFIG: "kubelet-arg: ['reserved-memory=0:memory=1Gi']\n"})
    wanted = {"reservedMemory": [{"numaNode": 0, "limits": {"memory": "2Gi"}}]}
    assert node.plan(wanted).after.settings == wanted


def test_what_rancher_sets_is_not_removed_on_the_node():
    error = refusal(k3s({RANCHER: json.dumps({"kubelet-arg": ["reserved-cpus=1"]})}), {"reservedSystemCPUs": None})
    assert error.code.name == "managed_elsewhere" and "provisioning Cluster" in error.remedy


def test_rancher_is_mentioned_until_it_has_the_settings():
    def drift(items):
        node = k3s({RANCHER: json.dumps({"kubelet-arg": items}), OURS: CONVERTED})
        return node.study(lambda reading: reading.flavor.from_platform(reading.snapshot, None))

    assert '["cpu-manager-policy=static", "reserved-cpus=0"]' in drift(["v=2"])[2]
    assert drift(["cpu-manager-policy=static", "reserved-cpus=0"]) is None


def test_a_version_without_drop_ins_is_refused():
    assert "from 1.21" in refusal(k3s(version="v1.20.15+k3s1")).message


def test_generated_files_are_neither_a_change_nor_an_input():
    source, copy = "/etc/kubelet.yaml", f"{MANAGED}/10-cli-config.conf"
    document = f"{HEADER}kubeReserved: {{cpu: '1'}}\n"
    files = {CONFIG: f"kubelet-arg: config={source}\n", OURS: CONVERTED, source: document, copy: document}
    node = k3s({**files, DEFAULTS: f"{HEADER}cpuManagerReconcilePeriod: 10s\n"})
    node.written_since_start = {DEFAULTS, copy}
    change = node.plan(STATIC)
    assert not change.restart_required
    assert change.before.settings == {**STATIC, "kubeReserved": {"cpu": "1"}}
    assert set(change.before.source_hashes()) == {UNIT, CONFIG, OURS, source}


def test_a_copy_is_replaced_by_its_source_and_outlives_its_argument():
    files = {f"{MANAGED}/20-cli-config-dir/a.conf": f"{HEADER}reservedSystemCPUs: '1'\n"}
    assert settings(k3s(files)) == {"reservedSystemCPUs": "1"}
    files["/etc/k.d/a.conf"] = f"{HEADER}reservedSystemCPUs: '2'\n"
    assert settings(k3s(files, "--kubelet-arg config-dir=/etc/k.d")) == {"reservedSystemCPUs": "2"}


@pytest.mark.parametrize(
    ("log", "running"),
    [
        ("", None),
        (
            'time="x" level=info msg="Running kubelet --feature-gates=CloudDualStackNodeIPs=true --reserved-cpus=1"',
            {"reservedSystemCPUs": "1"},
        ),
    ],
)
def test_after_an_edit_only_the_log_tells_what_k3s_runs_with(log, running):
    node = k3s({OURS: CONVERTED}, version="v1.29.4+k3s1", log=log)
    node.written_since_start = {OURS}
    assert node.study(lambda reading: reading.running and reading.running.settings) == running
    assert node.plan(STATIC).restart_required


def test_rke2_is_down_while_its_unit_is_active_and_its_log_follows_the_data_directory():
    node = Node({"/etc/rancher/rke2/config.yaml": "data-dir: /data\n"}).unit("rke2-agent", "/usr/bin/rke2 agent")
    node.logs["/data/agent/logs/kubelet.log"] = FATAL
    is_down, error, root = node.study(lambda reading: (reading.is_down, reading.own_error, reading.root_directory))
    assert is_down and "Failed to start ContainerManager" in error
    assert root == "/var/lib/kubelet"
