"""Everything here runs as a user who has only roles of examples/rbac.yml."""

import json

import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.connection import connect
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.cordon import release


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
    site.kubectl(
        "delete", "deployments,statefulsets,replicasets,pdb,configmaps,resourcequotas", "--all", "--wait=false"
    )
    site.kubectl("delete", "pods", "--selector=app!=agent", "--grace-period=1")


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
