"""Ansible 2.6.20 on Python 2.7 runs a node upgrade with our hook. It logs in as `ops`, and uses sudo."""

import subprocess

import pytest
import yaml

from tests.lab import controllers, openshift3, places, workloads
from tests.lab.openshift3 import GROUP_TEXT, NODE_CONFIG, STATE

HOOK = str(places.CHECKOUT / "examples/hooks/openshift-ansible-3.11/hook.yml")
UPGRADE = places.CHECKOUT / "molecule/upgrade_hooks/openshift3_upgrade.yml"
PASSWORD = "planted-password-é-9b2f"


@pytest.fixture(scope="module")
def nodes(site):
    """o1 has the hook after its kubelet's start, o2 while its kubelet is stopped."""
    options = {"release": "3.11", "service": "origin-node"}
    added = openshift3.add_nodes(site, o1=options, o2=options)
    site.node("master").write("/etc/origin/master/admin.kubeconfig", site.rollout_kubeconfig.read_text(), 0o600)

    # An inventory as openshift-ansible has it: no kubeconfig, and a password from the vault.
    inventory = site.directory / "openshift-inventory"
    (inventory / "host_vars").mkdir(parents=True)
    (inventory / "group_vars").mkdir()
    (inventory / "hosts.yml").write_text((site.inventory / "hosts.yml").read_text().replace("ansible_user", "unused"))
    (inventory / "host_vars/o1.yml").write_text(yaml.safe_dump({"openshift_node_upgrade_hook": HOOK}))
    (inventory / "host_vars/o2.yml").write_text(yaml.safe_dump({"node_config_hook": HOOK}))
    variables = {
        "lab_site": site.name,
        "lab_kubeconfig": str(site.rollout_kubeconfig),
        "drain_timeout": "120s",
        "nodeops_ansible_playbook": str(controllers.bin_dir("2.16") / "ansible-playbook"),
        "reserved": "500m",
        "cpu_manager_policy": "static",
        "cpu_manager_kube_reserved": {"cpu": "{{ reserved }}"},
        "cpu_manager_stable_seconds": 1,
    }
    (site.directory / "vault-key").write_text("lab")
    vault = [controllers.bin_dir("2.6") / "ansible-vault", "encrypt_string", "--name=ansible_become_password"]
    vault += [f"--vault-password-file={site.directory}/vault-key", PASSWORD]
    secret = subprocess.run(vault, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=True).stdout
    (inventory / "group_vars/all.yml").write_text(yaml.safe_dump(variables) + secret)

    # Only the command line knows the login, so the hook must carry it.
    ssh_config = site.directory / "ssh_config"
    (site.directory / "no_login").write_text(ssh_config.read_text().replace("User ops", "User nobody"))
    return added


def upgrade(site, *arguments, playbook=UPGRADE, ansible="2.6", **variables):
    login = ["--user=ops", f"--vault-password-file={site.directory}/vault-key"]
    inventory = f"--inventory={site.directory}/openshift-inventory"
    ssh = {"ANSIBLE_SSH_ARGS": f"-F {site.directory}/no_login -o ControlMaster=auto -o ControlPersist=60s"}
    env = {**ssh, "ANSIBLE_RETRY_FILES_ENABLED": "false"}  # 2.6 would leave one beside the playbook
    result = site.playbook(
        playbook, inventory, *login, "-vvv", *arguments, vars=variables, env=env, bin_dir=controllers.bin_dir(ansible)
    )
    assert result.output.count(f"ansible-playbook {ansible}.") == 1 and "python version = 2.7" in result.output
    token = yaml.safe_load(site.rollout_kubeconfig.read_text())["users"][0]["user"]["token"]
    assert not any(secret in result.output for secret in ("planted-", token))
    return result


def config_map_writes(site):
    return [write for write in site.writes() if write["resource"] == "configmaps"]


def test_check_and_diff_mode_are_handed_on(site, nodes):
    writes, pid = site.writes(), openshift3.kubelet_pid(nodes[0])
    result = upgrade(site, "--check", "--diff", "--limit=o1")
    assert (result.rc, result.changed) == (0, 1)
    assert "+cpuManagerPolicy: static" in result.output
    assert (site.writes(), openshift3.kubelet_pid(nodes[0]), nodes[0].read(NODE_CONFIG)) == (writes, pid, GROUP_TEXT)


def test_a_node_that_is_not_empty_stops_the_play(site, nodes):
    site.apply(workloads.deployment("stuck", node="o1"), workloads.budget("stuck", min_available=1), wait=True)
    result = upgrade(site, drain_timeout="1s")
    assert result.rc != 0 and result.recap["o1"]["failed"] == 1 and "o2" not in result.recap
    assert f"nodeops.cpu_manager failed: {nodes[0].node_name} still has {site.namespace}/stuck-" in result.output
    assert nodes[0].is_cordoned() and nodes[0].read(NODE_CONFIG) == GROUP_TEXT and not config_map_writes(site)
    site.delete("pdb", "stuck")
    site.delete("deployment", "stuck")


def test_the_upgrade_converts_a_running_and_a_stopped_kubelet(site, nodes):
    earlier = len(site.writes())
    result = upgrade(site)
    assert result.rc == 0 and [result.recap[node.name]["changed"] for node in nodes] == [1, 1]
    for node in nodes:
        openshift3.wait_for_kubelet(node, "static")
        assert node.live_config()["kubeReserved"] == {"cpu": "500m"}
        assert node.cpu_manager_state(STATE)["defaultCpuSet"] == "0-3"
        assert "checkpoint policy" not in node.journal("origin-node")
        assert node.read(NODE_CONFIG) == openshift3.group_text(site, openshift3.group_of(node))
        assert f"openshift_node_group_name={openshift3.group_of(node)}" in result.output
        assert not node.is_cordoned()
    assert len(config_map_writes(site)) == 1
    # The play's own: a cordon for o2 (o1 has one from the failed run) and two uncordons.
    assert len([write for write in site.writes()[earlier:] if write["resource"] == "nodes"]) == 3


@pytest.mark.parametrize("ansible", ["2.6", "2.9"])
def test_a_converted_node_is_left_alone(site, nodes, ansible):
    pid = openshift3.kubelet_pid(nodes[0])
    play = {"hosts": "o1", "gather_facts": False, "tasks": [{"include_tasks": HOOK}]}
    result = upgrade(site, playbook=[play], ansible=ansible)
    assert (result.rc, result.changed, openshift3.kubelet_pid(nodes[0])) == (0, 0, pid)
