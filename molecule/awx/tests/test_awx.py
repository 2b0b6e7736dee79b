"""The example workflow, job by job. Each test goes on from where the one before left the nodes."""

import pytest

from tests.lab.evidence import findings, fingerprint, statuses
from tests.lab.places import CHECKOUT

PLANTED = "planted-token-9c41b7"
ANSWERS = {
    "cpu_manager_hosts": "workers ",
    "cpu_manager_policy": " Static",
    "cpu_manager_reserved_cpus": "0, 2",
    "cpu_manager_reserved_cores": "",
    "cpu_manager_kube_reserved": "memory=100Mi",
    "cpu_manager_max_unavailable": "50%",
    "cpu_manager_delete_emptydir_data": "no",
}
IN_WORKFLOW = {"awx_workflow_job_name": "CPU manager", "awx_job_template_name": "CPU manager: rollout"}


@pytest.fixture(scope="module")
def artifacts():
    """AWX hands the artifacts of earlier jobs to later ones as extra variables."""
    return {}


@pytest.fixture
def workflow_job(launch, artifacts, token):
    def run(playbook, collections, *arguments, **variables):
        job = launch(playbook, collections, {**IN_WORKFLOW, **variables, **artifacts, **ANSWERS}, *arguments)
        assert job.rc == 0
        assert PLANTED not in job.events and token not in job.events
        assert str(collections) in job.events and str(CHECKOUT / ".build") not in job.events
        artifacts.update(job.artifacts)
        return job

    return run


@pytest.fixture
def nodes_untouched(site):
    def look():
        return [(fingerprint(node), node.is_cordoned()) for node in site.nodes]

    before = look()
    yield
    assert look() == before


def test_a_sliced_job_is_refused(launch, from_archive, nodes_untouched):
    sliced = {**IN_WORKFLOW, "awx_workflow_job_name": IN_WORKFLOW["awx_job_template_name"]}
    job = launch("rollout.yml", from_archive, {**sliced, **ANSWERS})
    assert job.rc != 0
    assert job.report["failed"] and findings(job.report, "job_sliced")


def test_audit_reaches_the_cluster_with_the_credential(site, workflow_job, from_archive, nodes_untouched):
    report = workflow_job("audit.yml", from_archive).report
    assert [node["node"] for node in report["nodes"]] == [node.node_name for node in site.nodes]
    assert all(node["starts"]["with_settings"] for node in report["nodes"])


def test_the_plan_has_the_answers_and_the_projects_group_vars(workflow_job, from_archive, nodes_untouched):
    report = workflow_job("rollout.yml", from_archive, "--check", "--diff").report
    assert statuses(report) == {"w1": "planned", "w2": "planned"}
    w1, w2 = (node["requested"] for node in report["nodes"])
    assert w1 == {"cpuManagerPolicy": "static", "reservedSystemCPUs": "0,2", "kubeReserved": {"memory": "100Mi"}}
    assert w2 == {**w1, "topologyManagerPolicy": "single-numa-node"}


def test_the_canary_changes_one_node_from_the_archive(site, workflow_job, from_archive):
    report = workflow_job("rollout.yml", from_archive, "--diff", cpu_manager_max_nodes=1).report
    assert sorted(statuses(report).values()) == ["changed", "deferred"]
    assert sorted(node.cpu_manager_state()["policyName"] for node in site.nodes) == ["none", "static"]


def test_the_rollout_changes_the_rest_from_git(site, workflow_job, from_git):
    report = workflow_job("rollout.yml", from_git, "--diff").report
    assert sorted(statuses(report).values()) == ["changed", "unchanged"]
    (changed,) = (node for node in report["nodes"] if node["status"] == "changed")
    checks = {check["name"]: check["result"] for check in changed["checks"]}
    assert checks["configuration"] == checks["pods"] == "passed"
    assert site.node("w2").live_config()["topologyManagerPolicy"] == "single-numa-node"
    for node in site.nodes:
        assert node.cpu_manager_state()["policyName"] == "static"
        assert PLANTED in node.read("/etc/default/kubelet")
        assert not node.is_cordoned()
    assert site.get("configmaps", "cpu-manager-rollout-lock") is None


def test_the_account_may_not_do_more(site, token):
    account = f"--as=system:serviceaccount:{site.namespace}:cpu-manager"
    for request in ("get secrets", "delete pods", "create pods", "delete nodes", "update configmaps/other"):
        assert site.kubectl("auth", "can-i", *request.split(), account, check=False).startswith("no")
