"""RKE2, K3s and the flavors that are only read. Each test goes on from where the one before left the nodes."""

import pytest

from tests.lab.evidence import STATIC, findings, nothing_changes, report_of, statuses
from tests.lab.waiting import wait_until

TOKEN = "planted-token-9c4b7a"
CONFIG = "/etc/rancher/rke2/config.yaml"
KUBELET_LOG = "/var/lib/rancher/rke2/agent/logs/kubelet.log"
UNITS = {"rke2": "rke2-agent", "rancher": "rke2-agent", "k3s": "k3s-agent"}
OTHERS = {
    "microk8s": ("snap.microk8s.daemon-kubelite", "/var/snap/microk8s/common/var/lib/kubelet"),
    "k0s": ("k0sworker", "/var/lib/k0s/kubelet"),
    "eks": ("kubelet", "/var/lib/kubelet"),
}
WANTED = {**STATIC, "cpu_manager_settings": {"systemReserved": None}}
# Only the kubelet knows how large its disk is.
FAILS_ANYWAY = {**STATIC, "cpu_manager_kube_reserved": "ephemeral-storage=9999Ti"}


@pytest.fixture(scope="module")
def original(site):
    return {name: configuration(site.node(name)) for name in UNITS}


def configuration(node) -> str:
    return node.run("find /etc/rancher -type f | sort | xargs tail -v -n +1").stdout


def play(site, playbook, hosts, variables=None):
    variables = {"cpu_manager_hosts": hosts, "cpu_manager_report_dir": str(site.directory), **(variables or {})}
    result = site.playbook(playbook, "--diff", "-vvv", vars=variables)
    report = report_of(result)
    assert TOKEN not in result.output + str(report)
    return result, report


def told(site, report, code) -> dict[str, str]:
    """By host, all that the findings of this code say."""
    texts: dict[str, str] = {}
    for finding in findings(report, code):
        host = finding["node"].removeprefix(f"{site.name}-")
        texts[host] = f"{texts.get(host, '')}{finding['message']} {finding['remedy']}\n"
    return texts


def test_an_override_and_the_flavors_that_are_only_read_are_refused(site, original):
    later = f"{CONFIG}.d/zzz-site.yaml"
    site.node("rke2").write(later, "kubelet-arg: [max-pods=90]\n")
    with nothing_changes(site):
        result, report = play(site, "rollout", "rke2:others", STATIC)
    site.node("rke2").run(["rm", later])

    assert result.rc != 0
    assert statuses(report) == dict.fromkeys(["rke2", *OTHERS], "refused")
    assert later in told(site, report, "setting_overridden")["rke2"]
    where = told(site, report, "managed_elsewhere")
    assert "args/kubelet, set --cpu-manager-policy=static" in where["microk8s"]
    assert "spec.workerProfiles" in where["k0s"]
    assert "spec.kubelet.config" in where["eks"]
    assert configuration(site.node("rke2")) == original["rke2"]


def test_a_failing_kubelet_is_rolled_back_though_its_unit_never_fails(site, original):
    node = site.node("rke2")
    result, report = play(site, "rollout", "rke2", FAILS_ANYWAY)

    assert result.rc != 0 and statuses(report) == {"rke2": "rolled_back"}
    assert "invalid Node Allocatable configuration" in told(site, report, "rolled_back")["rke2"]
    journal = node.journal("rke2-agent")
    assert "Kubelet exited" in journal
    assert "invalid Node Allocatable" not in journal and "Main process exited" not in journal
    assert configuration(node) == original["rke2"]
    assert node.live_config()["cpuManagerPolicy"] == "none"
    assert not node.is_cordoned()


def test_a_kubelet_that_takes_k3s_down_is_rolled_back(site, original):
    node = site.node("k3s")
    result, report = play(site, "rollout", "k3s", FAILS_ANYWAY)

    assert result.rc != 0 and statuses(report) == {"k3s": "rolled_back"}
    assert "invalid Node Allocatable configuration" in told(site, report, "rolled_back")["k3s"]
    assert configuration(node) == original["k3s"]
    assert node.live_config()["cpuManagerPolicy"] == "none"
    assert not node.is_cordoned()


def test_one_rollout_converts_all_three(site, original):
    before = site.node("rke2").read(CONFIG)
    result, report = play(site, "rollout", "workers", WANTED)

    assert result.rc == 0 and statuses(report) == dict.fromkeys(UNITS, "changed")
    for name, own_max_pods in {"rke2": 90, "rancher": 80, "k3s": 70}.items():
        node = site.node(name)
        live = node.live_config()
        assert (live["cpuManagerPolicy"], live["reservedSystemCPUs"], live["maxPods"]) == ("static", "0", own_max_pods)
        assert node.cpu_manager_state()["policyName"] == "static"
        assert not node.is_cordoned()
    assert site.node("rke2").read(CONFIG) == before.replace("- system-reserved=cpu=100m\n", "")
    assert configuration(site.node("rancher")).startswith(original["rancher"])
    reminders = told(site, report, "update_platform_source")
    assert list(reminders) == ["rancher"]
    assert '["cpu-manager-policy=static", "reserved-cpus=0"]' in reminders["rancher"]


def test_a_second_run_touches_nothing(site):
    pids = [site.node(name).unit(unit)["MainPID"] for name, unit in UNITS.items()]
    with nothing_changes(site):
        result, _ = play(site, "rollout", "workers", WANTED)
    assert (result.rc, result.changed) == (0, 0)
    assert [site.node(name).unit(unit)["MainPID"] for name, unit in UNITS.items()] == pids


def test_audit_knows_each_flavor_and_finds_only_what_rancher_lacks(site):
    result, report = play(site, "audit", "workers:others")

    assert (result.rc, result.changed) == (0, 0)
    flavors = {node["host"]: node["flavor"] for node in report["nodes"]}
    assert flavors == {"rancher": "rke2", **{name: name for name in ("rke2", "k3s", *OTHERS)}}
    assert all(node["starts"]["now"] for node in report["nodes"])
    assert [(finding["code"], finding["node"]) for finding in report["findings"]] == [
        ("platform_drift", site.node("rancher").node_name)
    ]


def test_repair_brings_back_kubelets_that_loop(site):
    broken = {"rke2": ("rke2-agent", "/var/lib/kubelet"), "k3s": ("k3s-agent", "/var/lib/kubelet"), **OTHERS}
    for name, (unit, root) in broken.items():
        site.node(name).run(f"systemctl stop {unit} && echo '{{' >{root}/cpu_manager_state && systemctl start {unit}")
    for name, (unit, _) in broken.items():
        logs = f"{{ journalctl -u {unit} --no-pager; cat {KUBELET_LOG}; }} | grep -q 'could not restore state'"
        wait_until(lambda name=name, logs=logs: site.node(name).run(logs, check=False).returncode == 0, name, 180)
    assert site.node("rke2").unit("rke2-agent")["ActiveState"] == "active"

    result, report = play(site, "repair", "workers:others")

    assert result.rc == 0
    assert statuses(report) == {"rancher": "unchanged", **dict.fromkeys(broken, "repaired")}
    causes = told(site, report, "kubelet_down")
    for name, (_, root) in broken.items():
        assert "could not restore state" in causes[name]
        policy = site.node(name).cpu_manager_state(f"{root}/cpu_manager_state")["policyName"]
        assert policy == ("static" if name in UNITS else "none")


def test_rollback_restores_every_byte(site, original):
    result, _ = play(site, "rollback", "rke2:k3s")

    assert result.rc == 0
    for name in ("rke2", "k3s"):
        assert configuration(site.node(name)) == original[name]
        assert site.node(name).live_config()["cpuManagerPolicy"] == "none"
        assert not site.node(name).is_cordoned()
