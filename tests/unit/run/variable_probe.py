"""Runs the real ansible-playbook, with an action that returns the variables as every step reads them."""

import json
import os
import subprocess

from tests.lab.places import CHECKOUT

COLLECTIONS = CHECKOUT / ".build/collections"

ACTION = """
import json, pathlib
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._actions.step import StepAction
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._run.steps import STEPS, Step

def probe(context):
    task, variables = context.task, context.variables
    seen = {name: value for name, value in vars(variables).items() if value != getattr(type(variables)(), name)}
    seen["wanted"] = variables.wanted.settings
    seen["wanted_by_extra_variables"] = context.read_variables(task.extra_variable_names()).wanted.settings
    pathlib.Path(task.variable("playbook_dir"), f"seen-{task.host}.json").write_text(json.dumps(seen))

STEPS["probe"] = Step(probe, fails_task="always")

class ActionModule(StepAction):
    argument_spec = {**StepAction.argument_spec, "step": {"default": "probe"}}
"""


def play(project, plays, inventory, extra_variables, by_awx=False):
    """By host, what the task `probe:` saw: the variables that are not at their default, and the settings wanted."""
    (project / "action_plugins").mkdir()
    (project / "action_plugins/probe.py").write_text(ACTION)
    (project / "probe.yml").write_text(plays)
    (project / "hosts.yml").write_text(inventory)
    (project / "extra.yml").write_text((_as_awx_writes if by_awx else json.dumps)(extra_variables))
    command = ["ansible-playbook", "--inventory=hosts.yml", "--connection=local", "-e@extra.yml", "probe.yml"]
    # Nothing here leads to a cluster of the developer's.
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("K8S_", "KUBE"))}
    environment.update(ANSIBLE_COLLECTIONS_PATH=str(COLLECTIONS), HOME=str(project))
    done = subprocess.run(command, cwd=project, env=environment, stdin=subprocess.DEVNULL, capture_output=True)
    assert done.returncode == 0 and b"WARNING]" not in done.stderr, (done.stdout + done.stderr).decode()
    return {path.stem.removeprefix("seen-"): json.loads(path.read_text()) for path in project.glob("seen-*.json")}


def _as_awx_writes(variables):
    """After ansible/awx 24.6.1: `build_extra_vars_file` in awx/main/tasks/jobs.py, and awx/main/utils/safe_yaml.py."""
    return "".join(
        f"{name}: {'!unsafe ' if isinstance(value, str) else ''}{json.dumps(value)}\n"
        for name, value in {**variables, "awx_job_id": 7}.items()
    )
