"""In an AWX job, a blank extra variable is an unanswered question, on the real ansible-playbook."""

import json

import pytest

from tests.unit.run import variable_probe

INVENTORY = """
all:
  vars:
    cpu_manager_hosts: w1
    cpu_manager_policy: static
    cpu_manager_max_unavailable: 25%
    cpu_manager_max_nodes: 3
    cpu_manager_drain_timeout: 60
    cpu_manager_verify_timeout: "{{ cpu_manager_drain_timeout }}"
    cpu_manager_start_timeout: "{{ hostvars['w2'].cpu_manager_drain_timeout }}"
    cpu_manager_probe_image: "image{{ cpu_manager_tag }}"
    cpu_manager_tag: ":of-the-users-own"
  hosts:
    w1: {cpu_manager_reserved_cpus: "{{ 1 + 1 }}"}
    w2: {cpu_manager_reserved_cpus: "3", cpu_manager_drain_timeout: 70}
"""
PLAYS = """
- hosts: all
  gather_facts: false
  vars: {cpu_manager_context: of-the-play}
  tasks:
    - probe:
      vars: {cpu_manager_unit: of-the-task}
      delegate_to: w2
    - assert: {that: not cpu_manager_policy}  # other tasks see what they always did
"""
BLANK = ("policy", "reserved_cpus", "reserved_cores", "drain_timeout", "context", "unit", "tag")


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    given = {**dict.fromkeys(BLANK, ""), "max_unavailable": " ", "max_nodes": None, "kube_reserved": "memory=1Gi"}
    extra_variables = {f"cpu_manager_{name}": value for name, value in given.items()}
    return variable_probe.play(tmp_path_factory.mktemp("blank"), PLAYS, INVENTORY, extra_variables, by_awx=True)


def test_each_host_keeps_its_own_settings_beside_the_answers(seen):
    common = {"cpuManagerPolicy": "static", "kubeReserved": {"memory": "1Gi"}}
    assert seen["w1"]["wanted"] == {**common, "reservedSystemCPUs": "2"}
    assert seen["w2"]["wanted"] == {**common, "reservedSystemCPUs": "3"}
    assert seen["w1"].get("max_unavailable") == "25%"


def test_the_plays_and_the_tasks_variables_count_too(seen):
    assert (seen["w1"].get("context"), seen["w1"].get("unit")) == ("of-the-play", "of-the-task")


def test_a_variable_that_refers_to_a_blank_one_gets_the_inventorys_value(seen):
    assert (seen["w1"].get("verify_timeout"), seen["w1"].get("start_timeout")) == (60, 70)


def test_null_is_blank_too_but_the_users_own_variables_are_left_alone(seen):
    assert seen["w1"]["max_nodes"] == 3 and "of-the-users-own" not in seen["w1"]["probe_image"]


def test_outside_awx_a_blank_sets_the_inventorys_value_aside(tmp_path):
    seen = variable_probe.play(tmp_path, PLAYS, INVENTORY, {"cpu_manager_policy": "", "cpu_manager_max_nodes": None})
    assert seen["w1"]["wanted"] == {"reservedSystemCPUs": "2"} and "max_nodes" not in seen["w1"]


def test_repair_does_not_take_the_inventorys_settings_for_the_command_lines(seen):
    assert seen["w1"]["wanted_by_extra_variables"] == {"kubeReserved": {"memory": "1Gi"}}


def test_the_kubeconfig_is_fetched_from_the_inventorys_host(tmp_path):
    # `pool` needs no node. The kubeconfig is refused for its server, which shows that it was read, and where.
    kubeconfig = {"clusters": [{"name": "a", "cluster": {"server": "https://127.0.0.1:1"}}]}
    (tmp_path / "admin.conf").write_text(json.dumps(kubeconfig))
    inventory = f"""
all:
  vars:
    ansible_python_interpreter: "{{{{ ansible_playbook_python }}}}"
    cpu_manager_kubeconfig_host: cp1
    cpu_manager_kubeconfig: {tmp_path}/admin.conf
    cpu_manager_report_dir: {tmp_path}
  hosts:
    w1: {{ansible_python_interpreter: /no/python/on/w1}}
    cp1:
"""
    plays = """
- hosts: w1
  gather_facts: false
  vars: {nodeops_cpu_manager_playbook: audit}
  tasks:
    - import_role: {name: nodeops.cpu_manager.preflight, tasks_from: request, rolespec_validate: false}
    - import_role: {name: nodeops.cpu_manager.preflight, tasks_from: audit, rolespec_validate: false}
    - import_role: {name: nodeops.cpu_manager.report, rolespec_validate: false}
      ignore_errors: true
"""
    answers = {"cpu_manager_pool": "worker", "cpu_manager_kubeconfig_host": ""}
    variable_probe.play(tmp_path, plays, inventory, answers, by_awx=True)
    reports = "".join(path.read_text() for path in tmp_path.glob("*.json"))
    assert "The kubeconfig on cp1: its server is 127.0.0.1" in reports
