"""The example's set-up, by the real modules of awx.awx, and launches of what it creates. The server is a stand-in."""

import json
import os
import re
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest
import yaml
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._fleet.variables import read_variables

from tests.lab import parts
from tests.lab.places import CHECKOUT
from tests.packaging import awx_server
from tests.unit.run import variable_probe

AWX = CHECKOUT / "examples/awx"
SURVEYS = sorted(AWX.glob("surveys/*.json"))
WITH_AWX_24_6_1 = "ansible==11.5.0"

PROBE = "[{hosts: all, gather_facts: false, tasks: [{probe: {}}]}]"
INVENTORY = """
all:
  vars:
    cpu_manager_hosts: all
    cpu_manager_policy: static
    cpu_manager_reserved_cpus: "0"
    cpu_manager_max_unavailable: 25%
    cpu_manager_delete_emptydir_data: true
  hosts:
    w1:
  children:
    realtime:
      hosts:
        w2: {cpu_manager_reserved_cpus: "0,1", cpu_manager_kube_reserved: memory=1Gi}
"""


@pytest.mark.parametrize("path", SURVEYS, ids=lambda path: path.stem)
def test_a_survey_asks_for_our_variables_and_offers_only_valid_answers(path):
    specs = yaml.safe_load((CHECKOUT / "roles/preflight/meta/argument_specs.yml").read_text())
    for question in json.loads(path.read_text())["spec"]:
        assert question["variable"] in specs["argument_specs"]["main"]["options"]
        for answer in question.get("choices", ()):
            read_variables({question["variable"]: answer})


def set_up(awx):
    first_request = len(awx.requests)
    environment = {
        **os.environ,
        "ANSIBLE_COLLECTIONS_PATH": str(parts.collection("awx.awx", WITH_AWX_24_6_1)),
        "ANSIBLE_PIPELINING": "true",
        "ANSIBLE_PYTHON_INTERPRETER": sys.executable,
        "CONTROLLER_HOST": awx.url,
        "CONTROLLER_OAUTH_TOKEN": awx_server.TOKEN,
        "no_proxy": "127.0.0.1",
        # The modules would load the machine's CAs for each request, even over plain HTTP.
        "CONTROLLER_VERIFY_SSL": "false",
        "SSL_CERT_FILE": os.devnull,
    }
    command = ["ansible-playbook", AWX / "setup.yml"]
    done = subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    writes = [(each.method, each.target) for each in awx.requests[first_request:] if each.method != "GET"]
    return SimpleNamespace(changed=int(re.search(r" changed=(\d+)", done.stdout)[1]), writes=writes)


@pytest.fixture(scope="module")
def awx():
    with awx_server.running([path.name for path in AWX.glob("project/*.yml")]) as server:
        server.first_run = set_up(server)
        yield server


@pytest.fixture
def workflow(awx):
    (found,) = awx.find("workflow_job_templates")
    return found


def test_a_second_run_changes_nothing(awx):
    assert awx.first_run.changed and awx.first_run.writes
    assert vars(set_up(awx)) == {"changed": 0, "writes": []}


def test_every_playbook_gets_a_job_template_that_is_not_sliced(awx, workflow):
    templates = awx.find("job_templates")
    assert {template["playbook"] for template in templates} == {path.name for path in CHECKOUT.glob("playbooks/*.yml")}
    for template in templates:
        assert template["job_slice_count"] == 1 and template["name"] != workflow["name"]
        assert template["survey_enabled"] and awx.surveys[template["id"]]["spec"]
        assert len(awx.links[template["id"], "credentials"]) == 2


def test_the_workflow_asks_before_the_canary_and_before_the_rest(awx, workflow):
    answers = {"cpu_manager_hosts": "workers"}
    assert [
        "approval" if variables is None else (template["playbook"], template["job_type"], variables)
        for template, variables in awx.launch_workflow(workflow, answers)
    ] == [
        ("audit.yml", "run", answers),
        ("rollout.yml", "check", answers),
        "approval",
        ("rollout.yml", "run", {**answers, "cpu_manager_max_nodes": 1}),
        "approval",
        ("rollout.yml", "run", answers),
    ]


def test_an_empty_survey_adds_no_variable(awx):
    added = {template["name"]: awx.launch(template, {}) for template in awx.find("job_templates")}
    assert {name: each for name, each in added.items() if each} == {"CPU manager: canary": {"cpu_manager_max_nodes": 1}}


@pytest.mark.parametrize("blanks", [False, True], ids=["web form", "blanks through the API"])
def test_a_launch_with_an_empty_survey_keeps_the_inventorys_settings(awx, workflow, blanks, tmp_path):
    questions = awx.surveys[workflow["id"]]["spec"]
    answers = {question["variable"]: "" for question in questions if blanks and question["type"] == "text"}
    *_, (_, extra_variables) = awx.launch_workflow(workflow, answers)
    assert extra_variables == answers

    project = shutil.copytree(AWX / "project", tmp_path / "project")
    seen = variable_probe.play(project, PROBE, INVENTORY, extra_variables, by_awx=True)
    for host in ("w1", "w2"):
        assert [seen[host].get(name) for name in ("hosts", "max_unavailable", "delete_emptydir_data")] == [
            "all",
            "25%",
            True,
        ]
    assert seen["w1"]["wanted"] == {"cpuManagerPolicy": "static", "reservedSystemCPUs": "0"}
    assert seen["w2"]["wanted"] == {
        "cpuManagerPolicy": "static",
        "reservedSystemCPUs": "0-1",
        "kubeReserved": {"memory": "1Gi"},
        "topologyManagerPolicy": "single-numa-node",  # from the project's group_vars
    }
