"""The hooks for RHEL workers and Kubespray, and the guard that they call, on a node laid out by kubeadm."""

import pytest
import yaml

from tests.lab import places
from tests.lab.evidence import nothing_changes
from tests.lab.waiting import wait_until

HOOKS = places.CHECKOUT / "examples/hooks"
RHEL_WORKER = [HOOKS / "openshift-ansible-4/guard.yml"]
KUBESPRAY = [HOOKS / "kubespray/guard.yml", HOOKS / "kubespray/convert.yml"]
CONFIG, STATE = "/var/lib/kubelet/config.yaml", "/var/lib/kubelet/cpu_manager_state"
# Written by kubelet 1.17 or older. Accepted up to 1.36.
OLD_STATE = '{"policyName":"none","defaultCpuSet":"","checksum":3242152201}'


@pytest.fixture
def node(site):
    return site.node("k1")


def run(site, hooks, **variables):
    include = {"ansible.builtin.include_tasks": "{{ item }}", "loop": [str(hook) for hook in hooks]}
    return site.playbook([{"hosts": "k1", "gather_facts": False, "tasks": [include]}], vars=variables)


def test_the_guard_leaves_a_state_that_the_next_version_accepts(site, node):
    node.write(STATE, OLD_STATE)
    with nothing_changes(site, node):
        result = run(site, RHEL_WORKER, cpu_manager_kubelet_version="1.32")
    assert (result.rc, result.changed) == (0, 0)


def test_a_running_kubelet_is_restarted_to_get_rid_of_an_old_state(site, node):
    result = run(site, RHEL_WORKER, cpu_manager_kubelet_version="1.37")
    assert (result.rc, result.changed) == (0, 1)
    assert node.cpu_manager_state()["checksum"] != 3242152201 and node.unit()["ActiveState"] == "active"


def test_a_stopped_kubelet_stays_stopped(site, node):
    node.run("systemctl stop kubelet")
    node.write(STATE, OLD_STATE)
    result = run(site, RHEL_WORKER, cpu_manager_kubelet_version="1.37")
    assert (result.rc, result.changed) == (0, 1)
    assert not node.exists(STATE) and node.unit()["MainPID"] == "0"
    assert node.run(["grep", "-rlF", OLD_STATE, "/var/lib/nodeops-cpu-manager"]).stdout, "there is no backup"
    node.run("systemctl start kubelet")
    wait_until(lambda: node.exists(STATE), "the new state")


def test_kubespray_s_hooks_end_the_crash_loop_and_convert(site, node):
    site.kubectl("drain", node.node_name)
    templated = {**yaml.safe_load(node.read(CONFIG)), "cpuManagerPolicy": "static", "reservedSystemCPUs": "0"}
    node.write(CONFIG, yaml.safe_dump(templated))
    node.run("systemctl restart kubelet")
    wait_until(lambda: node.journal().count("differs from state checkpoint policy") > 1, "the crash loop")

    earlier = len(site.writes())
    result = run(site, KUBESPRAY, cpu_manager_reserved_cpus="1")
    assert (result.rc, result.changed) == (0, 2)
    assert (node.cpu_manager_state()["policyName"], node.live_config()["reservedSystemCPUs"]) == ("static", "1")
    assert node.is_cordoned() and {write["resource"] for write in site.writes()[earlier:]} == {"events"}
