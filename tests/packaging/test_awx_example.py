"""AWX is not here, so its surveys and the playbook that sets it up are held against what they refer to."""

import json
import shutil

import pytest
import yaml
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._fleet.variables import read_variables

from tests.lab import parts
from tests.lab.places import CHECKOUT
from tests.packaging import installs

AWX = CHECKOUT / "examples/awx"
SURVEYS = sorted(AWX.glob("surveys/*.json"))
# A stand-in for each module of awx.awx: it checks its options against the real one's documentation, and saves them.
RECORDER = """
import json, os
from ansible.plugins.action import ActionBase
from ansible.plugins.loader import module_loader
from ansible.parsing.plugin_docs import read_docstring
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator

def spec_of(options):
    kept = ("type", "choices", "required", "aliases", "elements")
    return {
        name: {**{key: option[key] for key in kept if key in option},
               **({"options": spec_of(option["suboptions"])} if "suboptions" in option else {})}
        for name, option in options.items()
    }

class ActionModule(ActionBase):
    def run(self, tmp=None, task_vars=None):
        documented = read_docstring(module_loader.find_plugin(self._task.action))["doc"]["options"]
        errors = ArgumentSpecValidator(spec_of(documented)).validate(dict(self._task.args)).error_messages
        with open(os.path.join(task_vars["playbook_dir"], "calls.jsonl"), "a") as calls:
            print(json.dumps({"module": self._task.action.split(".")[-1], **self._task.args}), file=calls)
        return {"failed": bool(errors), "msg": errors}
"""


@pytest.mark.parametrize("path", SURVEYS, ids=lambda path: path.stem)
def test_a_survey_asks_for_our_variables_and_offers_only_valid_answers(path):
    specs = yaml.safe_load((CHECKOUT / "roles/preflight/meta/argument_specs.yml").read_text())
    survey = json.loads(path.read_text())
    variables = [question["variable"] for question in survey["spec"]]
    assert survey["name"] and survey["description"] and (AWX / f"project/{path.stem}.yml").exists()
    assert len(set(variables)) == len(variables) and set(variables) <= set(specs["argument_specs"]["main"]["options"])
    for question in survey["spec"]:
        assert question["type"] in ("text", "multiplechoice") and question["question_name"]
        assert isinstance(question["required"], bool)
        for answer in (*question.get("choices", ()), question.get("default", "")):
            read_variables({question["variable"]: answer})


@pytest.fixture(scope="module")
def calls(tmp_path_factory):
    directory = tmp_path_factory.mktemp("awx")
    shutil.copytree(AWX, directory / "example")
    shutil.copytree(parts.collection("awx.awx", "ansible==11.5.0"), directory / "collections")
    actions = directory / "collections/ansible_collections/awx/awx/plugins/action"
    actions.mkdir(exist_ok=True)
    for module in ("job_template", "workflow_job_template", "workflow_job_template_node"):
        (actions / f"{module}.py").write_text(RECORDER)
    installs.run("ansible-playbook", directory / "example/setup.yml", collections=directory / "collections")
    return [json.loads(line) for line in (directory / "example/calls.jsonl").read_text().splitlines()]


def test_every_playbook_gets_a_job_template_that_is_not_sliced(calls):
    templates = [call for call in calls if call["module"] == "job_template"]
    assert {template["playbook"] for template in templates} == {path.name for path in CHECKOUT.glob("playbooks/*.yml")}
    assert all(template["job_slice_count"] == 1 and template["survey_spec"]["spec"] for template in templates)
    names = [call["name"] for call in calls if "name" in call]
    assert len(set(names)) == len(names)


def test_the_workflow_asks_before_the_canary_and_before_the_rest(calls):
    templates = {call["name"]: call for call in calls if call["module"] == "job_template"}
    nodes = [call for call in calls if call["module"] == "workflow_job_template_node"][::-1]
    assert [node["success_nodes"] for node in nodes] == [*([node["identifier"]] for node in nodes[1:]), []]

    def job(node):
        template = templates[node["unified_job_template"]]
        return template["playbook"], template["job_type"], template["extra_vars"]

    assert ["approval" if "approval_node" in node else job(node) for node in nodes] == [
        ("audit.yml", "run", {}),
        ("rollout.yml", "check", {}),
        "approval",
        ("rollout.yml", "run", {"cpu_manager_max_nodes": 1}),
        "approval",
        ("rollout.yml", "run", {}),
    ]
