"""RKE1's kubelet container loops on its old state. The tests tell one story, in order."""

import json

import pytest

from tests.lab import controllers, parts
from tests.lab.layouts.rke1 import REGISTRY_LOGINS, REGISTRY_PASSWORD
from tests.lab.stand_ins.rke import client as rke
from tests.lab.waiting import wait_until

REPORTED_ERROR = 'configured policy "static" differs from state checkpoint policy "none"'
STATIC = {"cpu_manager_policy": "static", "cpu_manager_reserved_cpus": 0}
TOKENS = ("planted-in-env-77ab", "planted-in-file-19cd", REGISTRY_PASSWORD, REGISTRY_LOGINS)
CLUSTER_YML = """\
# Production. Ask before you run rke up.
nodes:
  - {address: 192.0.2.1, hostname_override: incident-b-cp1, role: [controlplane, etcd]}
  - {address: 192.0.2.2, hostname_override: incident-b-w1, role: [worker]}
private_registries:
  - {url: registry.example, user: ci, password: planted-in-file-19cd}
services:
  scheduler:
    extra_args: &quiet
      v: 1   # less noise
  kubelet:
    extra_env: ["CLOUD_TOKEN=planted-in-env-77ab"]
    extra_args:
      v: 1
# The end.
"""
ADDED = '      cpu-manager-policy: static\n      reserved-cpus: "0"\n'
# Halts the transaction at the instant when no container is called kubelet and none would start at boot.
FREEZE_IN_MID_SWAP = """
import glob, json, os, signal, subprocess
with subprocess.Popen(["docker", "events", "--since=1s", "--filter=event=update"], stdout=subprocess.PIPE) as events:
    events.stdout.readline()
    records = [json.load(open(path)) for path in glob.glob("/var/lib/nodeops-cpu-manager/transactions/*/record.json")]
    os.kill(max(records, key=lambda record: record["sequence"])["owner"][0], signal.SIGSTOP)
    events.kill()
"""


@pytest.fixture(scope="module", autouse=True)
def cluster_file(site):
    path = site.directory / "cluster.yml"
    path.write_text(CLUSTER_YML)
    site.set_vars(cpu_manager_rke_cluster_file=str(path), cpu_manager_report_dir=str(site.directory))
    return path


@pytest.fixture(scope="module", autouse=True)
def stale_socket(site):
    """From before cp1 had a prefix_path. Its kubelet's own is inside the container."""
    site.node("cp1").run(
        "mkdir -p /var/lib/kubelet/device-plugins && touch /var/lib/kubelet/device-plugins/kubelet.sock"
    )


def oldest():
    """Options for a run on the oldest Ansible and node Python that we support, as on RHEL 7."""
    python = {"ansible_python_interpreter": str(parts.python("2.7"))}
    return {"bin_dir": controllers.bin_dir("2.16"), "vars": python}


def ids(site):
    return [rke.container(node)["Id"] for node in site.nodes]


def policies(site):
    return [node.cpu_manager_state(rke.state_path(node))["policyName"] for node in site.nodes]


def assert_rke_would_change_nothing(site, cluster_file):
    for node in site.nodes:
        assert rke.differences(node, rke.kubelet_service(cluster_file)) == []
        (only,) = rke.kubelet_containers(node)
        assert (only["Name"], only["HostConfig"]["RestartPolicy"]["Name"]) == ("/kubelet", "always")
        assert only["State"]["Running"] and only["RestartCount"] == 0
        assert not node.is_cordoned()


def unconverted(site):
    """Those of our nodes that the last rollout named as such. Other sites' nodes are in the cluster too."""
    findings = json.loads((site.directory / "rollout.json").read_text())["findings"]
    told = " ".join(finding["message"] for finding in findings if finding["code"] == "partly_converted")
    return [node.name for node in site.nodes if node.node_name in told]


def apply_on_worker(settings):
    return [{"hosts": "w1", "gather_facts": False, "tasks": [{"nodeops.cpu_manager.kubelet_apply": settings}]}]


def test_by_hand_every_container_loops_and_repair_recovers_it(site, cluster_file):
    original = rke.kubelet_service(cluster_file)
    guessed = {**original["extra_args"], "cpu-manager-policy": "static", "reserved-cpus": "0"}
    rke.up(site.nodes, {**original, "extra_args": guessed})
    for node in site.nodes:
        wait_until(lambda node=node: rke.container(node)["RestartCount"] >= 2, "the loop")
        assert REPORTED_ERROR in rke.log(node).replace('\\"', '"')

    result = site.playbook("repair", vars={"cpu_manager_kubeconfig": "/nonexistent"})

    assert result.rc == 0
    assert "differs from state checkpoint policy" in " ".join(result.output.split())
    assert policies(site) == ["static", "static"]
    assert all(map(rke.is_healthy, site.nodes))


def test_audit_tells_what_the_next_rke_up_would_do(site, cluster_file):
    # EC2 names w1, so only its address says that this file is its cluster's.
    by_address = site.directory / "aws.yml"
    by_address.write_text(
        CLUSTER_YML.replace("hostname_override: incident-b-w1", f"internal_address: {site.node('w1').address}")
    )
    variables = {"cpu_manager_hosts": "workers", "cpu_manager_rke_cluster_file": by_address}
    result = site.playbook("audit", vars={**variables, "cpu_manager_fail_on": "warning"})

    assert result.rc != 0 and result.changed == 0
    assert "platform_drift" in result.output
    assert "Once RKE applies that, the kubelet will not start" in " ".join(result.output.split())

    for node in site.nodes:  # back to the start of the incident
        node.run(["rm", rke.state_path(node)])
        rke.up([node], rke.kubelet_service(cluster_file))
    wait_until(lambda: all(map(rke.is_healthy, site.nodes)), "the kubelets")
    assert policies(site) == ["none", "none"]


def test_a_value_must_also_fit_nodes_outside_the_target(site, cluster_file):
    before = ids(site)
    result = site.playbook("rollout", vars={**STATIC, "cpu_manager_hosts": "workers", "cpu_manager_reserved_cpus": 6})

    assert result.rc != 0 and "not_for_every_node" in result.output
    assert ids(site) == before and cluster_file.read_text() == CLUSTER_YML


def test_check_mode_shows_the_change_and_makes_none(site, cluster_file):
    before, writes = ids(site), len(site.writes())
    result = site.playbook("rollout", "--check", "--diff", vars=STATIC)

    assert result.rc == 0
    assert "+cpuManagerPolicy: static" in result.output and "+--reserved-cpus=0" in result.output
    assert (ids(site), len(site.writes()), cluster_file.read_text()) == (before, writes, CLUSTER_YML)


def test_a_failed_start_brings_the_old_container_back(site, cluster_file):
    node, script = site.node("w1"), "/etc/rke-stand-in/tools/entrypoint.sh"
    before, original = ids(site), node.read(script)
    node.write(script, original.replace("exec ", 'case "$*" in *=static*) set -- "$@" --no-such-flag;; esac\nexec '))
    result = site.playbook(apply_on_worker({"settings": {"cpuManagerPolicy": "static", "reservedSystemCPUs": "0"}}))
    node.write(script, original)

    assert result.rc != 0 and "rolled_back" in result.output and "--no-such-flag" in result.output
    journal = node.run("cat /var/lib/nodeops-cpu-manager/transactions/*/record.json").stdout
    assert REGISTRY_PASSWORD in rke.log(node) and REGISTRY_LOGINS in rke.log(node) and "--no-such-flag" in journal
    assert not any(token in text for token in TOKENS for text in (result.output, journal))
    assert ids(site) == before and policies(site) == ["none", "none"]
    assert_rke_would_change_nothing(site, cluster_file)


def test_after_a_prune_the_kubelet_is_not_stopped(site, cluster_file):
    node = site.node("w1")
    before = rke.container(node)["State"]["StartedAt"]
    node.run("docker container prune --force")
    result = site.playbook(apply_on_worker({"settings": {"cpuManagerPolicy": "static", "reservedSystemCPUs": "0"}}))
    rke.up([node], rke.kubelet_service(cluster_file))

    assert result.rc != 0 and "container_not_replaceable" in result.output and "service-sidekick" in result.output
    assert rke.container(node)["State"]["StartedAt"] == before


def test_a_run_that_stops_half_way_says_so(site, cluster_file):
    result = site.playbook("rollout", "--diff", "-vvv", vars={**STATIC, "cpu_manager_max_nodes": 1})

    assert result.rc == 0 and sorted(policies(site)) == ["none", "static"]
    assert len(unconverted(site)) == 1 and "DO NOT RUN `rke up` YET" in result.output
    assert cluster_file.read_text() == CLUSTER_YML
    assert not any(token in result.output for token in TOKENS)


def test_rollout_converts_every_node_without_a_loop(site, cluster_file):
    result = site.playbook("rollout", "--diff", "-vvv", vars=STATIC)

    assert result.rc == 0 and policies(site) == ["static", "static"]
    assert unconverted(site) == []
    assert cluster_file.read_text() == CLUSTER_YML.replace("# The end.", f"{ADDED}# The end.")
    assert_rke_would_change_nothing(site, cluster_file)
    reports = [path.read_text() for pattern in ("*.html", "*.json") for path in site.directory.glob(pattern)]
    journals = [node.run("cat /var/lib/nodeops-cpu-manager/transactions/*/record.json").stdout for node in site.nodes]
    assert not any(token in text for token in TOKENS for text in (result.output, *reports, *journals))


def test_a_second_run_changes_nothing(site):
    before = ids(site)
    result = site.playbook("rollout", vars=STATIC)

    assert result.rc == 0 and result.changed == 0 and ids(site) == before


def test_rollback_restores_containers_and_cluster_file(site, cluster_file):
    result = site.playbook("rollback")

    assert result.rc == 0 and result.changed and policies(site) == ["none", "none"]
    assert cluster_file.read_text() == CLUSTER_YML
    assert_rke_would_change_nothing(site, cluster_file)


def test_power_cut_in_the_middle_of_the_swap(site):
    node = site.node("w1")
    plays = apply_on_worker(
        {"settings": {"cpuManagerPolicy": "static", "reservedSystemCPUs": "0"}, "stable_seconds": 1}
    )
    run = site.start_playbook(plays, **oldest())
    node.run(["python3", "-c", FREEZE_IN_MID_SWAP])
    run.kill()
    assert not any(each["State"]["Running"] for each in rke.kubelet_containers(node))

    node.reboot()

    booting = [each for each in rke.kubelet_containers(node) if each["HostConfig"]["RestartPolicy"]["Name"] == "always"]
    assert [(each["Name"], each["RestartCount"]) for each in booting] == [("/kubelet", 0)]
    assert site.playbook(plays, **oldest()).rc == 0
    assert node.cpu_manager_state()["policyName"] == "static"
    assert len(rke.kubelet_containers(node)) == 1
    assert "nodeops" not in node.run("find /etc/systemd/system").stdout
