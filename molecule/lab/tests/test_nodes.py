"""Nodes are what the scenarios take them for."""

import json
from pathlib import Path

import pytest

from tests.lab import workloads
from tests.lab.errors import LabError
from tests.lab.waiting import wait_until

STATE = "/var/lib/kubelet/cpu_manager_state"


def test_converge_ran_as_root(host):
    converged = host.file("/etc/converged")
    assert converged.user == "root"
    assert host.check_output("hostname") == f"lab-{converged.content_string}"
    assert host.service("kubelet").is_running


def test_login_is_not_root(site):
    play = {"hosts": "bare", "gather_facts": False, "become": False, "tasks": [{"command": "cat /etc/converged"}]}
    result = site.playbook([play], vars={"ansible_become": False})
    assert result.recap["bare"]["failed"] == 1
    assert "Permission denied" in result.output


def test_nodes_are_separate_machines_with_no_way_out(site):
    assert len({node.boot_id() for node in site.nodes}) == 4
    assert len({node.read("/etc/machine-id") for node in site.nodes}) == 4
    for node in site.nodes:
        assert node.run("ip route show default").stdout == ""
        assert node.read("/proc/self/uid_map").split()[1] != "0"


def test_node_parameters_reach_the_cluster(site):
    w1, w2, w3 = site.get("nodes")
    assert (w1["status"]["capacity"]["cpu"], w1["status"]["allocatable"]["cpu"]) == ("16", "15")
    assert w2["status"]["nodeInfo"]["kubeletVersion"] == "v1.29.4"
    assert w3["metadata"]["labels"]["topology.kubernetes.io/zone"] == "b"


def test_guaranteed_pod_gets_its_own_core(site):
    (pod,) = site.pods("db")
    assert site.node("w1").cpu_manager_state()["entries"][pod["metadata"]["uid"]] == {"app": "1,9"}


def test_static_pod_runs(site):
    site.node("w2").write("/etc/kubernetes/manifests/still.json", json.dumps(workloads.pod("still")))
    wait_until(lambda: any(map(workloads.is_ready, site.get("pods", namespace="default", labels="app=still"))))


def test_writes_with_the_sites_kubeconfig_are_recorded(site):
    assert site.writes() == []
    site.kubectl(f"--kubeconfig={site.kubeconfig}", "drain", "lab-w3", "--ignore-daemonsets")
    assert site.node("w3").is_cordoned()
    assert {(write["resource"], write["subresource"]) for write in site.writes()} == {
        ("nodes", None),
        ("pods", "eviction"),
    }


def test_rollout_user_starts_with_no_rights(site):
    assert "Forbidden" in site.kubectl(f"--kubeconfig={site.rollout_kubeconfig}", "get", "secrets", check=False)


@pytest.mark.parametrize(("volume", "path"), [("/", "/etc/default/new"), ("/var/lib", "/var/lib/kubelet/new")])
def test_disk_fills_and_empties(site, volume, path):
    node = site.node("bare")  # where no pod can end and free some space
    with node.disk_full(volume), pytest.raises(LabError, match="No space left"):
        node.write(path, "text")
    node.write(path, "text")


def test_directory_turns_read_only_and_back(site):
    node = site.node("w3")
    with node.read_only("/var/lib/kubelet"), pytest.raises(LabError, match="Read-only"):
        node.write("/var/lib/kubelet/new", "text")
    node.write("/var/lib/kubelet/new", "text")


def test_killed_playbook_does_no_more(site):
    tasks = [{"command": "touch /run/first"}, {"name": "Wait", "raw": "sleep 600"}]
    run = site.start_playbook([{"hosts": "bare", "gather_facts": False, "tasks": tasks}])
    wait_until(lambda: site.node("bare").run("pgrep -x sleep", check=False).stdout)
    assert run.kill().rc == -9
    assert not [path for path in Path("/proc").glob("[0-9]*/cmdline") if _mentions(path, run.process.args[1])]


def _mentions(cmdline, text):
    try:
        return text.encode() in cmdline.read_bytes()
    except OSError:
        return False


def test_reboot_from_inside_keeps_files_and_brings_pods_back(site):
    node = site.node("w1")
    before = node.boot_id()
    node.write("/run/volatile", "")
    node.run("systemctl reboot")
    node.wait_for_boot(before)
    node.wait_ready()
    assert node.exists("/etc/converged")
    assert not node.exists("/run/volatile")
    wait_until(lambda: site.pods("db")[0]["status"]["containerStatuses"][0]["restartCount"] == 1)


def test_reboot_with_fewer_cpus_makes_the_kubelet_loop(site):
    node = site.node("w1")
    node.reboot(topology="2x4x1", wait=False)
    wait_until(lambda: int(node.unit()["NRestarts"]) >= 2)
    assert "doesn't match with CPUs in state" in node.journal()
    node.run(f"rm {STATE}")
    wait_until(lambda: node.object()["status"]["capacity"]["cpu"] == "8")
