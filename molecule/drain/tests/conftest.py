"""Everything here runs as a user who has only roles of examples/rbac.yml."""

import json
import uuid

import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.connection import connect
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.cordon import release

from tests.lab.waiting import wait_until
from tests.lab.workloads import is_ready, pod


@pytest.fixture(scope="session")
def api(site):
    return connect({"kubeconfig": str(site.rollout_kubeconfig)}, {})


@pytest.fixture
def w1(site):
    return site.node("w1")


@pytest.fixture
def w2(site):
    return site.node("w2")


@pytest.fixture(autouse=True)
def clean_site(site, api):
    yield
    for node in site.nodes:
        release(api, node.node_name)
        site.patch("node", node.node_name, {"spec": {"unschedulable": None}})
    for each in site.pods():
        if "example.com/hold" in each["metadata"].get("finalizers", ()):
            site.patch("pod", each["metadata"]["name"], {"metadata": {"finalizers": None}})
    # In the background, a controller that has not yet seen its own deletion would replace the pods deleted next.
    site.kubectl("delete", "deployments,statefulsets", "--all", "--cascade=foreground")
    site.kubectl("delete", "pdb,configmaps,resourcequotas", "--all", "--wait=false")
    site.kubectl("delete", "pods", "--selector=app!=agent", "--grace-period=1")
    wait_until(lambda: [is_ready(each) for each in site.pods()] == [True, True], "only the DaemonSet's pods")


def new_label():
    return f"example.com/{uuid.uuid4().hex}"


@pytest.fixture
def sync_scheduler(site, w2):
    """Returns once the scheduler knows of every change to a Node so far. Until then it may ignore a cordon."""

    def sync():
        # It learns of changes in their order, and can place this pod only after this one.
        label = new_label()
        site.patch("node", w2.node_name, {"metadata": {"labels": {label: "yes"}}})
        site.apply(pod("marker", nodeSelector={label: "yes"}, tolerations=[{"operator": "Exists"}]))
        wait_until(lambda: site.get("pod", "marker")["spec"].get("nodeName"), "the scheduler")
        site.kubectl("delete", "pod", "marker", "--force")

    return sync


@pytest.fixture
def start_on_w1(site, w1, w2, sync_scheduler):
    """Starts workloads on w1, whose replacement pods go to w2.

    A preference for w1 would not do: the taint of the last test's cordon outlives that cordon for a moment.
    """

    def start(*workloads):
        label = new_label()
        site.patch("node", w1.node_name, {"metadata": {"labels": {label: "yes"}}})
        for workload in workloads:
            workload["spec"]["template"]["spec"]["nodeSelector"] = {label: "yes"}
        site.apply(workloads)

        def running():
            pods = [each for workload in workloads for each in site.pods(workload["metadata"]["name"])]
            wanted = sum(workload["spec"]["replicas"] for workload in workloads)
            return [each["status"]["phase"] for each in pods] == ["Running"] * wanted

        wait_until(running, "the pods to run on w1")
        site.patch("node", w1.node_name, {"metadata": {"labels": {label: None}}})
        site.patch("node", w2.node_name, {"metadata": {"labels": {label: "yes"}}})
        sync_scheduler()

    return start


@pytest.fixture
def run_modules(site, api, tmp_path):
    """Runs tasks in one playbook and returns their results, failed or not."""

    def run(*tasks):
        saved = tmp_path / "results.json"
        steps = [{**task, "register": f"r{number}", "ignore_errors": True} for number, task in enumerate(tasks)]
        names = ", ".join(step["register"] for step in steps)
        steps.append({"ansible.builtin.copy": {"content": f"{{{{ [{names}] | to_json }}}}", "dest": str(saved)}})
        play = {
            "hosts": "localhost",
            "gather_facts": False,
            "collections": ["nodeops.cpu_manager"],
            "environment": {"K8S_AUTH_KUBECONFIG": str(site.rollout_kubeconfig)},
            "tasks": steps,
        }
        assert site.playbook([play], "--diff").rc == 0
        return json.loads(saved.read_text())

    return run
