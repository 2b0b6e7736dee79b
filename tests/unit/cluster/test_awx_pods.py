"""A drain that an AWX job runs. The API server is a stand-in.

The pods follow ansible/awx 24.6.1 (`pod_definition` in awx/main/tasks/receptor.py, `build_env` in tasks/jobs.py) and
ansible/awx-operator (roles/installer/templates/deployments/: task.yaml.j2 of 2.19.1, deployment.yaml.j2 of 1.1.0).
"""

import re

import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster import own_pod as module
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.connection import connect
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.drain import (
    DrainOptions,
    drain,
    drain_blockers,
)
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.waiting import silent
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._common.errors import Refused

from tests.unit.cluster.local_server import serving
from tests.unit.cluster.objects import node, pod

UID = "0b5f6a0e-3f0c-4c57-9c35-0d6a3c1f7e11"
IN_A_POD = {"KUBERNETES_SERVICE_HOST": "192.0.2.1", "HOSTNAME": "automation-job-7"}
JOB = {**IN_A_POD, "JOB_ID": "7", "AWX_PRIVATE_DATA_DIR": "/tmp/awx_7_abcdefgh"}
OPTIONS = DrainOptions(delete_emptydir_data=True, force=True)


def job_pod(namespace="awx", uid=UID):
    metadata = {"namespace": namespace, "uid": uid, "labels": {"ansible-awx-job-id": "7"}}
    return pod("automation-job-7", kind=None, metadata=metadata, spec={"nodeName": "w2"})


def awx_pod(name, *containers, namespace="awx"):
    labels = {"name": name, "part-of": "tower", "managed-by": "awx-operator", "component": "awx"}
    metadata = {"namespace": namespace, "labels": {f"app.kubernetes.io/{key}": value for key, value in labels.items()}}
    spec = {"containers": [{"name": each} for each in containers], "volumes": [{"name": "socket", "emptyDir": {}}]}
    return pod(f"{name}-{namespace}", metadata=metadata, spec=spec)


TASK = awx_pod("tower-task", "redis", "tower-task", "tower-ee")
WEB = awx_pod("tower-web", "redis", "tower-web")
WEB_AND_TASK = awx_pod("tower", "redis", "tower-web", "tower-task", "tower-ee")
OTHER_AWX = awx_pod("tower-task", "tower-task", namespace="staging")
LOOKALIKE = pod("tower-task-1", metadata={"namespace": "awx"}, spec={"containers": [{"name": "tower-task"}]})


def cluster_of(*pods):
    def answer(request):
        if "/nodes/" in request.target:
            return node()
        namespace = re.match(r"/api/v1/namespaces/([^/]+)/", request.target)
        terms = [term.partition("=") for term in request.query.get("labelSelector", "").split(",") if term]

        def is_listed(each):
            labels = each["metadata"]["labels"]
            return (
                (not namespace or namespace[1] == each["metadata"]["namespace"])
                and all(key in labels and value in ("", labels[key]) for key, _, value in terms)
                and request.query.get("fieldSelector") in (None, f"spec.nodeName={each['spec']['nodeName']}")
            )

        return {"metadata": {}, "items": list(filter(is_listed, pods))}

    return serving(answer)


@pytest.fixture
def mounts(monkeypatch):
    """Whether or not these tests run in a pod themselves."""
    files = {"mountinfo": f"9 8 8:1 /var/lib/kubelet/pods/{UID}/etc-hosts /etc/hosts rw - ext4 /dev/sda1 rw"}
    monkeypatch.setattr(module, "_read", lambda path: files.get(path.name, ""))
    return files


def protected(environ, *pods):
    with cluster_of(*pods) as server:
        own = module.own_pod(environ, connect({"host": server.url, "api_key": "t"}, {}))
    return [each for each in pods if each["spec"]["nodeName"] == "w1" and drain_blockers([each], OPTIONS, own)]


@pytest.mark.parametrize("knows_its_uid", [True, False])
@pytest.mark.parametrize(
    ("pods", "expected"),
    [
        pytest.param([job_pod(), TASK, WEB, LOOKALIKE, OTHER_AWX], [TASK], id="beside its AWX"),
        pytest.param([job_pod(), WEB_AND_TASK], [WEB_AND_TASK], id="operator 1"),
        pytest.param([job_pod("jobs"), TASK, WEB, OTHER_AWX], [TASK, OTHER_AWX], id="in another namespace"),
        pytest.param([TASK], [], id="in another cluster"),
    ],
)
def test_a_job_protects_the_task_pods_that_may_control_it(mounts, knows_its_uid, pods, expected):
    if not knows_its_uid:
        mounts.clear()
    assert protected(JOB, *pods) == expected


def test_a_job_of_the_same_number_in_another_cluster_is_not_this_one(mounts):
    assert protected(JOB, job_pod(uid="another"), TASK) == []


@pytest.mark.parametrize("environ", [{}, IN_A_POD, {**IN_A_POD, "JOB_ID": "7"}])
def test_any_other_run_asks_nothing_and_may_evict_awx(mounts, environ):
    with cluster_of(job_pod(), TASK) as server:
        own = module.own_pod(environ, connect({"host": server.url, "api_key": "t"}, {}))
    assert not server.requests and not drain_blockers([TASK], OPTIONS, own)


def test_the_drain_evicts_nothing_from_the_task_pods_node(mounts):
    with cluster_of(job_pod(), TASK, WEB) as server, pytest.raises(Refused) as refused:
        drain(connect({"host": server.url, "api_key": "t"}, {}), ["w1"], OPTIONS, silent, JOB)
    (finding,) = refused.value.findings()
    assert (finding.code, finding.node) == ("drain_own_pod", "w1") and "awx/tower-task-awx" in finding.message
    assert {request.method for request in server.requests} == {"GET"}
