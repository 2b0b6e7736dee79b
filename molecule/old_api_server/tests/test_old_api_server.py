"""A whole cluster of 1.21, the last whose evictions are policy/v1beta1. Each test goes on from the one before."""

import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.budgets import budgets_for, covering
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.connection import connect
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.cordon import cordon, release

from tests.lab import workloads
from tests.lab.evidence import STATIC, availability, findings, nothing_changes, report_of, statuses
from tests.lab.waiting import wait_until

LOCK = "cpu-manager-rollout-lock"
ENV_FILE = "/etc/default/kubelet"


@pytest.fixture(scope="module", autouse=True)
def original_files(site):
    assert site.api.request("GET", "/version")["minor"] == "21"
    return [node.read(ENV_FILE) for node in site.nodes]


def budget_without_selector(site, version):
    """It allows nothing. Under policy/v1 it covers every pod of its namespace, and under policy/v1beta1 none."""
    spec = {"selector": {}, "minAvailable": 99}  # a percentage cannot be worked out for a DaemonSet
    budget = {"apiVersion": version, "kind": "PodDisruptionBudget", "metadata": {"name": "all"}, "spec": spec}
    site.api.request("POST", f"/apis/{version}/namespaces/{site.namespace}/poddisruptionbudgets", budget)
    wait_until(lambda: site.get("pdb", "all")["status"].get("observedGeneration"), "the budget's status")


def assert_released(site):
    for node in site.nodes:
        found = node.object()
        assert not found["spec"].get("unschedulable")
        assert not [key for key in found["metadata"]["annotations"] if key.startswith("cpu-manager.nodeops/")]
    assert site.get("configmap", LOCK) is None
    assert [workloads.is_ready(pod) for pod in site.pods("web")] == [True] * 3


def test_a_budget_that_the_server_applies_to_every_pod_refuses_the_run(site):
    budget_without_selector(site, "policy/v1")
    try:
        with nothing_changes(site):
            result = site.playbook("rollout", "--check", vars=STATIC)
    finally:
        site.delete("pdb", "all")
    assert result.rc != 0
    assert "/all" in findings(report_of(result), "pod_under_two_budgets")[0]["message"]


def test_budgets_are_read_as_v1beta1_where_v1_is_not_served(site, monkeypatch):
    """As before 1.21. Only the 404 is arranged, by asking for a version that does not exist."""
    budget_without_selector(site, "policy/v1beta1")  # it stays, and must hinder none of the later runs
    api = connect({"kubeconfig": str(site.rollout_kubeconfig)}, {})
    items = api.items
    monkeypatch.setattr(api, "items", lambda path: items(path.replace("/policy/v1/", "/policy/v0/")))
    pods = site.pods("web")

    budgets = budgets_for(api, pods)

    versions = {budget["metadata"]["name"]: budget["apiVersion"] for budget in budgets}
    assert versions == {"all": "policy/v1beta1", "web": "policy/v1beta1"}
    assert [budget["metadata"]["name"] for budget in covering(budgets, pods[0])] == ["web"]


def test_a_rollout_evicts_within_the_budget_under_its_lock(site):
    offered = {each["name"]: each for each in site.api.request("GET", "/api/v1")["resources"]}
    assert offered["pods/eviction"]["version"] == "v1beta1"
    earlier = len(site.writes())

    with availability(site, "web") as web:
        result = site.playbook("rollout", vars=STATIC)

    report = report_of(result)
    assert result.rc == 0 and statuses(report) == {"w1": "changed", "w2": "changed"}
    assert web.lowest == 2
    writes = site.writes()[earlier:]
    assert {write["status"] for write in writes if write["subresource"] == "eviction"} >= {201, 429}
    assert [(write["verb"], write["name"]) for write in (writes[0], writes[-1])] == [("create", LOCK), ("delete", LOCK)]
    for node in report["nodes"]:
        passed = {check["name"] for check in node["checks"] if check["result"] == "passed"}
        assert passed >= {"ready", "configuration", "allocatable", "pods", "workloads", "runtime", "next start"}
    assert_released(site)
    for node in site.nodes:
        assert node.live_config()["cpuManagerPolicy"] == "static"
        assert node.object()["status"]["allocatable"]["cpu"] == "7"
        assert {pod["metadata"]["uid"] for pod in site.pods("web", node.name)} <= set(
            node.cpu_manager_state().get("entries", ())
        )


def test_a_rollback_restores_the_files_and_keeps_the_budget(site, original_files):
    with availability(site, "web") as web:
        result = site.playbook("rollback")

    assert result.rc == 0 and statuses(report_of(result)) == {"w1": "changed", "w2": "changed"}
    assert web.lowest == 2
    assert_released(site)
    assert [node.read(ENV_FILE) for node in site.nodes] == original_files
    for node in site.nodes:
        assert node.live_config()["cpuManagerPolicy"] == node.cpu_manager_state()["policyName"] == "none"


def test_a_cordon_that_someone_lifts_and_sets_again_is_kept(site):
    """Only the server's record of who wrote the field tells it from ours."""
    api, node = connect({"kubeconfig": str(site.rollout_kubeconfig)}, {}), site.node("w1")
    cordon(api, node.node_name)
    site.kubectl("uncordon", node.node_name)
    site.kubectl("cordon", node.node_name)

    assert release(api, node.node_name) and node.is_cordoned()
