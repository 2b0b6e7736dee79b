"""The `node` role has converted w1. The modules then work on w2, one after another."""

import json

import yaml

from tests.lab.evidence import STATIC, nothing_changes
from tests.lab.waiting import wait_until

SETTINGS = {"cpuManagerPolicy": "static", "reservedSystemCPUs": [0, 4]}
STATE = "/var/lib/kubelet/cpu_manager_state"
STOP = {"ansible.builtin.command": "systemctl stop kubelet"}
START = {"ansible.builtin.command": "systemctl start kubelet"}


def ours(module, **options):
    return {f"nodeops.cpu_manager.{module}": options}


def results(site, host, *tasks, arguments=()):
    """Each task's result, failed or not."""
    path = site.directory / "results.json"
    numbered = [{**task, "register": f"r{index}", "ignore_errors": True} for index, task in enumerate(tasks)]
    content = "{{ [" + ", ".join(task["register"] for task in numbered) + "] | to_json }}"
    save = {"ansible.builtin.copy": {"content": content, "dest": str(path)}, "delegate_to": "localhost"}
    play = {"hosts": host, "gather_facts": False, "tasks": [*numbered, {**save, "become": False, "check_mode": False}]}
    assert site.playbook([play], *arguments).rc == 0
    return json.loads(path.read_text())


def test_the_flag_that_wins_is_the_one_that_changed(site):
    node = site.node("w1")
    live = node.live_config()
    assert (live["cpuManagerPolicy"], live["kubeReserved"]) == ("static", {"cpu": "2", "memory": "100Mi"})
    assert live["cpuManagerPolicyOptions"] == {"full-pcpus-only": "true"}
    assert "none" not in node.read("/etc/default/kubelet")
    assert not node.is_cordoned() and not site.pods("web", node="w1")


def test_kubelet_info_gives_each_source_and_answers_what_if(site):
    now, what_if = results(
        site, "w1", ours("kubelet_info"), ours("kubelet_info", settings={"reservedSystemCPUs": "12"})
    )
    assert (now["flavor"], now["version"], now["running"]) == ("kubeadm", "1.34.3", True)
    assert now["settings"]["cpuManagerPolicy"] == {
        "running": "static",
        "running_known": True,
        "next_start": "static",
        "source": "flag in /etc/default/kubelet",
    }
    assert (now["verdict"]["starts"], now["verdict"]["reserved_cpus"]) == (True, "0,4")
    assert (what_if["verdict"]["starts"], what_if["verdict"]["reset_fixes"]) == (False, False)


def test_the_guards_refuse_and_check_mode_predicts(site):
    with nothing_changes(site):
        fatal, pending, in_use, conflict, planned = results(
            site,
            "w2",
            ours("kubelet_args", settings={"cpuManagerPolicy": "static"}),
            ours("kubelet_args", settings=SETTINGS),
            ours("cpu_manager_state", state="absent"),
            ours("cpu_manager_state_info", settings=SETTINGS),
            {**ours("kubelet_apply", settings=SETTINGS), "check_mode": True, "diff": True},
        )
    assert fatal["failed"] and "reserv" in fatal["msg"]
    assert pending["findings"][0]["code"] == "reset_pending"
    assert in_use["findings"][0]["code"] == "state_in_use"
    assert (conflict["exists"], conflict["policy"], conflict["compatible"]) == (True, "none", False)
    assert planned["changed"] and planned["state_reset"]
    assert "cpuManagerPolicy: static" in planned["diff"]["after"]


def test_by_hand_the_order_is_stop_arguments_state_start(site):
    node = site.node("w2")
    old_state = node.read(STATE)
    edit, reset = ours("kubelet_args", settings=SETTINGS), ours("cpu_manager_state")
    _, edited, was_reset, edited_again, reset_again, _ = results(site, "w2", STOP, edit, reset, edit, reset, START)

    assert edited["changed"] and edited["reset_required"] and edited["restart_required"]
    assert was_reset["reset"] == [STATE]
    assert node.read(was_reset["backups"][0]) == old_state
    assert not edited_again["changed"] and not reset_again["changed"]
    wait_until(lambda: node.exists(STATE) and node.cpu_manager_state()["defaultCpuSet"], "the new state")
    assert node.cpu_manager_state()["policyName"] == "static"


def test_kubelet_apply_resets_only_a_state_that_would_stop_the_kubelet(site):
    period = ours("kubelet_apply", settings={"cpuManagerReconcilePeriod": "5s"}, stable_seconds=1)
    back = ours("kubelet_apply", settings={"cpuManagerPolicy": "none", "reservedSystemCPUs": None}, stable_seconds=1)
    kept, again, reset = results(site, "w2", period, period, back)

    assert (kept["changed"], kept["state_reset"]) == (True, False)
    assert not again["changed"]
    assert reset["state_reset"]
    live = site.node("w2").live_config()
    assert (live["cpuManagerPolicy"], live["cpuManagerReconcilePeriod"]) == ("none", "5s")
    assert "reservedSystemCPUs" not in live


def test_the_node_role_fails_its_play_and_uncordons_after_a_rollback(site):
    variables = {**STATIC, "cpu_manager_kube_reserved": "ephemeral-storage=9999Ti"}
    after = {"ansible.builtin.debug": {"msg": "went on"}}
    play = {"hosts": "w2", "gather_facts": False, "roles": ["nodeops.cpu_manager.node"], "tasks": [after]}
    result = site.playbook([play], vars=variables)

    assert result.rc == 2 and "went on" not in result.output
    assert "invalid Node Allocatable configuration" in result.output
    assert not site.node("w2").is_cordoned()


def test_the_kubeconfig_can_come_from_an_inventory_host_or_the_environment(site):
    site.node("w1").write("/etc/kubernetes/admin.conf", site.rollout_kubeconfig.read_text(), 0o600)
    token = yaml.safe_load(site.rollout_kubeconfig.read_text())["users"][0]["user"]["token"]
    common = {**STATIC, "cpu_manager_hosts": "w2", "cpu_manager_kubeconfig": ""}

    from_host = site.playbook("rollout", "--check", "-vvv", vars={**common, "cpu_manager_kubeconfig_host": "w1"})
    from_environment = site.playbook(
        "rollout", "--check", vars=common, env={"K8S_AUTH_KUBECONFIG": str(site.rollout_kubeconfig)}
    )

    assert from_host.rc == 0 and "Capacity: fits" in from_host.output
    assert token not in from_host.output
    assert from_environment.rc == 0 and "Capacity: fits" in from_environment.output
