import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._change.plan import plan_change
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._common.errors import CpuManagerError
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._fleet.host import Host
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._fleet.variables import Variables, read_variables
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._run.reboot_request import (
    ANNOTATION,
    is_reboot_due,
    mark_of,
    read_tasks,
    tasks_path,
)

from tests.unit.snapshots import node

TASKS = "- ansible.builtin.command: grubby --args=nosmt\n"


@pytest.fixture
def with_tasks(tmp_path):
    def write(text, **variables):
        (tmp_path / "tasks.yml").write_text(text)
        return Variables(reboot_tasks=str(tmp_path / "tasks.yml"), **variables)

    return write


def is_due(variables, mark, boot_id="first"):
    host = Host("w1", variables, change=plan_change(node(boot_id=boot_id), variables.wanted))
    return is_reboot_due(host, {"metadata": {"annotations": {ANNOTATION: mark} if mark else {}}})


def test_a_relative_path_starts_at_the_current_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(CpuManagerError, match=f"{tmp_path}/resize.yml cannot be read: No such file"):
        read_tasks(Variables(reboot_tasks="resize.yml"))
    assert tasks_path(Variables()) == ""


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("", "not a list of tasks"),
        ("command: reboot\n", "not a list of tasks"),
        ("- reboot\n", "not a list of tasks"),
        ("- hosts: all\n  tasks: []\n", "is a playbook"),
        ("- uri:\n    password: planted-secret: x\n", "line 2, is not valid YAML"),
    ],
)
def test_a_bad_task_file_is_named_and_not_quoted(with_tasks, text, told):
    with pytest.raises(CpuManagerError, match=f"tasks.yml.* {told}") as refusal:
        read_tasks(with_tasks(text))
    assert "planted-secret" not in str(refusal.value)


@pytest.mark.parametrize("text", ["- debug: {msg: !unsafe '{{'}\n", "$ANSIBLE_VAULT;1.1;AES256\n3031\n"])
def test_what_only_ansible_can_read_is_left_to_it(with_tasks, text):
    assert read_tasks(with_tasks(text)) == text.encode()


def test_a_mark_holds_only_for_the_same_boot_tasks_and_settings(with_tasks):
    mark = mark_of(with_tasks(TASKS), "first")
    assert not is_due(with_tasks(TASKS), mark)
    assert is_due(with_tasks(TASKS), None)
    assert is_due(with_tasks(TASKS), mark, boot_id="second")
    assert is_due(with_tasks(TASKS * 2), mark)
    assert is_due(with_tasks(TASKS, policy={"cpuManagerPolicy": "none"}), mark)


def test_a_marked_node_whose_settings_were_undone_is_due(with_tasks):
    variables = with_tasks(TASKS, reserved_cpus={"reservedSystemCPUs": "0"})
    assert is_due(variables, mark_of(variables, "first"))


def test_a_mark_that_0_1_0_stored_still_matches():
    given = {"cpu_manager_smt": False, "cpu_manager_policy": "static", "cpu_manager_reserved_cores": 1}
    assert mark_of(read_variables(given), "boot") == "1/boot/f015a2eab0109061"
    assert mark_of(read_variables({}), "boot") == "1/boot/57611b4cd15883f1"
