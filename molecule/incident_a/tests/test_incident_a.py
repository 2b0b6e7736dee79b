"""Incident A: an OpenShift 3.10 node does not start once `kubeletArguments` asks for the static policy.

Everything runs in ansible-core 2.16 against Python 2.7. The tests follow one another on the same two nodes.
"""

import hashlib

import pytest
import yaml

from tests.lab import controllers, openshift3, workloads
from tests.lab.evidence import findings, report_of, statuses
from tests.lab.layouts.openshift3 import SYNC_UNIT
from tests.lab.openshift3 import GROUP_TEXT, NAMESPACE, NODE_CONFIG, STATE
from tests.lab.waiting import wait_until

OLD_STATE = '{"policyName":"none","defaultCpuSet":""}'
GATES = "RotateKubeletServerCertificate=true,ExpandPersistentVolumes=true,CPUManager=true"
ARGUMENTS = {
    "cpu-manager-policy": ["static"],
    "cpu-manager-reconcile-period": ["5s"],
    "kube-reserved": ["cpu=500m"],
    "feature-gates": [GATES],
}
SETTINGS = {
    "cpuManagerPolicy": "static",
    "cpuManagerReconcilePeriod": "5s",
    "kubeReserved": {"cpu": "500m"},
    "featureGates": {"CPUManager": True},
}


@pytest.fixture(scope="module")
def nodes(site):
    """w1 is the incident's node. w2 is OKD 3.11 from RPMs, with a host name that the sync pod appends."""
    added = openshift3.add_nodes(
        site,
        w1={"release": "3.10", "containerised": True},
        w2={"release": "3.11", "service": "origin-node", "hostname_override": True},
    )
    site.apply(workloads.deployment("web", replicas=2), workloads.budget("web", min_available=1), wait=True)
    site.set_vars(cpu_manager_report_dir=str(site.directory))
    for node in added:
        node.write(STATE, OLD_STATE)
    return added


def run(site, playbook, *arguments, **variables):
    result = site.playbook(playbook, *arguments, vars=variables, bin_dir=controllers.bin_dir("2.16"))
    assert "planted-secret" not in result.output
    return result


def untouched(site, nodes):
    return site.writes(), [(openshift3.kubelet_pid(node), node.read(NODE_CONFIG)) for node in nodes]


def test_a_reserved_list_is_refused_with_the_alternative(site, nodes):
    before = untouched(site, nodes)
    result = run(site, "rollout", cpu_manager_policy="static", cpu_manager_reserved_cpus="0")
    refusals = findings(report_of(result), "setting_not_in_openshift3")
    assert result.rc != 0 and len(refusals) == 2
    assert "cpu_manager_kube_reserved=cpu=500m" in refusals[0]["remedy"]
    assert untouched(site, nodes) == before


def test_by_hand_it_fails_and_repair_brings_it_back(site, nodes):
    node = nodes[0]
    config = yaml.safe_load(GROUP_TEXT)
    config["kubeletArguments"].update(ARGUMENTS)
    node.write(NODE_CONFIG, yaml.safe_dump(config))
    node.run("systemctl restart atomic-openshift-node")
    error = "differs from state checkpoint policy"
    wait_until(lambda: node.journal("atomic-openshift-node").count(error) > 1, "the crash loop")

    result = run(site, "repair")
    assert result.rc == 0
    assert statuses(report_of(result)) == {"w1": "repaired", "w2": "unchanged"}
    assert node.cpu_manager_state(STATE)["policyName"] == "static"


def test_audit_says_that_the_sync_pod_would_break_it_again(site, nodes):
    report = report_of(run(site, "audit"))
    (drift,) = findings(report, "platform_drift")
    assert drift["node"] == nodes[0].node_name
    assert openshift3.base_group(site) in drift["message"] and "would then not start" in drift["message"]
    assert [(node["flavor"], node["kubelet_version"][:4]) for node in report["nodes"]] == [
        ("openshift3", "1.10"),
        ("openshift3", "1.11"),
    ]


def test_rollout_moves_both_nodes_to_a_derived_group(site, nodes):
    base = site.get("configmap", openshift3.base_group(site), NAMESPACE)
    result = run(site, "rollout", "--diff", cpu_manager_settings=SETTINGS)
    report = report_of(result)
    assert result.rc == 0 and statuses(report) == {"w1": "changed", "w2": "changed"}
    assert [node["state_reset"] for node in report["nodes"]] == [False, True]
    assert site.get("configmap", openshift3.base_group(site), NAMESPACE) == base

    (group,) = {openshift3.group_of(node) for node in nodes}
    text = openshift3.group_text(site, group)
    assert yaml.safe_load(text)["kubeletArguments"] == {**yaml.safe_load(GROUP_TEXT)["kubeletArguments"], **ARGUMENTS}
    assert "# Certificates are rotated." in text
    assert [node.read(NODE_CONFIG) for node in nodes] == [text, f"{text}nodeName: {nodes[1].node_name}\n"]
    for node in nodes:
        assert openshift3.is_synced(node) and not node.is_cordoned()
        assert node.cpu_manager_state(STATE)["policyName"] == node.live_config()["cpuManagerPolicy"] == "static"
        assert node.object()["status"]["allocatable"]["cpu"] == "3500m"
    assert "checkpoint policy" not in nodes[1].journal("origin-node"), "it must start first time"
    assert "killed the kubelet" not in nodes[1].journal(SYNC_UNIT), "the file must be what the sync pod writes"
    reminders = findings(report, "update_platform_source")
    assert len(reminders) == 2
    assert all(f"openshift_node_group_name={group}" in found["remedy"] for found in reminders)


def test_it_survives_a_restart_of_the_sync_pod(site, nodes):
    node = nodes[0]
    pid, checksum = openshift3.kubelet_pid(node), hashlib.md5(node.read(NODE_CONFIG).encode()).digest()
    openshift3.restart_sync_pod(node)
    wait_until(lambda: openshift3.kubelet_pid(node) not in ("", pid), "the restart that 3.10's sync pod causes")
    openshift3.wait_for_kubelet(node, "static")
    assert hashlib.md5(node.read(NODE_CONFIG).encode()).digest() == checksum

    before = untouched(site, nodes)
    again = run(site, "rollout", cpu_manager_settings=SETTINGS)
    assert (again.rc, again.changed) == (0, 0)
    assert untouched(site, nodes) == before


def test_the_module_derives_groups_and_never_edits_one(site, nodes):
    base, named = openshift3.base_group(site), f"{site.namespace}-pinned"

    def task(register, check_mode=False, **options):
        options = {"kubeconfig": str(site.rollout_kubeconfig), "source": base, "settings": SETTINGS, **options}
        keywords = {"register": register, "check_mode": check_mode, "ignore_errors": True}
        return {"nodeops.cpu_manager.openshift_node_group": options, **keywords}

    expected = [
        f"same is not changed and same.name == '{openshift3.group_of(nodes[0])}'",
        "dry is changed and created is changed and again is not changed",
        "created.inventory.labels == ['region=primary']",
        "in_use.findings[0].code == 'node_group_taken'",
        "fatal is failed and 'no CPU is reserved' in fatal.msg",
    ]
    tasks = [
        task("same"),
        task("dry", check_mode=True, name=named),
        task("created", name=named),
        task("again", name=named),
        task("in_use", name=base),
        task("fatal", settings={"cpuManagerPolicy": "static"}),
        {"ansible.builtin.assert": {"that": expected}},
    ]
    writes = len(site.writes())
    assert run(site, [{"hosts": "localhost", "gather_facts": False, "tasks": tasks}], "--diff").rc == 0
    assert [(write["verb"], write["name"]) for write in site.writes()[writes:]] == [("create", named)]


def test_rollback_returns_to_the_base_group(site, nodes):
    """w1's backup is the edit by hand, which the sync pod would replace: it must get the group's own text."""
    result = run(site, "rollback")
    assert result.rc == 0 and statuses(report_of(result)) == {"w1": "changed", "w2": "changed"}
    for node in nodes:
        assert openshift3.group_of(node) == openshift3.base_group(site)
        assert node.read(NODE_CONFIG).startswith(GROUP_TEXT) and openshift3.is_synced(node)
        assert node.cpu_manager_state(STATE)["policyName"] == node.live_config()["cpuManagerPolicy"] == "none"
        assert not node.is_cordoned()
