"""A second event, a rerun, or a world that moves during the run."""

import json

import pytest

from tests.lab.faults.holds import ROLLOUT_STEPS
from tests.unit.snapshots import CONFIG, STATE

from .memory_ansible import Killed
from .memory_cluster import LOCK
from .memory_machine import DROP_IN
from .memory_site import STATIC, at

W1 = {**STATIC, "hosts": "w1"}
MARKS = ["cpu-manager.nodeops/baseline", "cpu-manager.nodeops/in-progress"]


def kill():
    raise Killed


def held(step, event):
    return {"before_task": at(ROLLOUT_STEPS[step], event)}


def append(machine, path, text):
    return lambda: machine.files.update({path: machine.files[path] + text})


def checks(result, host="w1"):
    (node,) = [node for node in result.report["nodes"] if node["host"] == host]
    return {check["name"]: check["result"] for check in node["checks"]}


def take_lock(site):
    data = site.cluster.config_maps[LOCK]["data"]
    record = json.loads(data["lock"])
    data["lock"] = json.dumps({**record, "holder": {**record["holder"], "run_id": "another", "machine": "elsewhere"}})


@pytest.mark.parametrize("step", ["drained", "applied", "verified", "inspected"])
@pytest.mark.parametrize("text", ["maxPods: [110\n", "memoryManagerPolicy: Static\n"])
def test_a_file_that_turns_fatal_fails_the_run_and_stops_no_kubelet(site, step, text):
    w1 = site.machines["w1"]
    result = site.run("rollout", W1, **held(step, append(w1, CONFIG, text)))
    assert result.rc == 2 and result.report["failed"] and result.report["finished"]
    assert result.statuses == {"w1": "refused" if step == "drained" else "failed"}
    assert w1.running and site.cluster.is_cordoned("w1") == (step != "drained") == result.report["nodes"][0]["cordoned"]


def test_an_edit_of_our_drop_in_fails_the_run_and_the_report_shows_what_runs(site):
    w1 = site.machines["w1"]

    def edit():
        w1.files[DROP_IN] = w1.files[DROP_IN].replace('"0"', '"1"')

    result = site.run("rollout", W1, **held("applied", edit))
    assert result.rc == 2 and DROP_IN in result.said("files_edited_meanwhile")
    assert result.report["nodes"][0]["after"]["reserved_cpus"] == "0"


@pytest.mark.parametrize("step", ["applied", "verified", "inspected"])
def test_a_kubelet_that_stops_is_rolled_back_before_any_uncordon(site, step):
    w1, open_at_restart = site.machines["w1"], []
    w1.on_restart = lambda machine: open_at_restart.append(not site.cluster.is_cordoned("w1"))
    result = site.run("rollout", W1, **held(step, w1.stop))
    assert result.rc == 2 and result.statuses == {"w1": "rolled_back"} and not any(open_at_restart)
    assert w1.running["cpuManagerPolicy"] == "none" and not site.cluster.is_cordoned("w1")
    assert site.cluster.marks("w1") == []


@pytest.mark.parametrize("step", ["applied", "inspected"])
def test_a_runtime_that_stops_fails_the_run(site, step):
    result = site.run("rollout", W1, **held(step, lambda: setattr(site.machines["w1"], "runtime_is_up", False)))
    assert result.rc == 2 and checks(result)["runtime"] == "failed" and site.cluster.is_cordoned("w1")


def test_a_state_that_is_written_after_the_uncordon_is_judged(site):
    w1 = site.machines["w1"]
    write = at("Verify the node again, now that it takes pods", lambda: w1.files.update({STATE: "{"}))
    result = site.run("rollout", W1, before_task=write)
    assert result.rc == 2 and "next_start_fails" in result.codes and site.cluster.is_cordoned("w1")
    assert "next_start_fails" in site.run("repair", {"hosts": "w1"}).codes


@pytest.mark.parametrize("playbook", ["rollout", "reboot"])
def test_a_resumed_run_does_not_vouch_for_files_that_the_kubelet_has_not_read(site, playbook):
    w1, variables = site.machines["w1"], {"hosts": "w1", "policy": "none", "allow_reboot": True}
    assert site.run("rollout", W1).rc == 0
    site.run(playbook, variables, **held("applied", kill))
    w1.files[DROP_IN] = w1.files[DROP_IN].replace('"0"', '"1"')
    site.outwait_lock()
    assert site.run(playbook, variables).rc == 0
    assert w1.running == w1.next_start() and w1.running["reservedSystemCPUs"] == "1"


@pytest.mark.parametrize("code", ["lock_lost", "no_longer_drained"])
def test_lock_and_cordon_are_checked_again_before_the_reboot(site, code):
    def meanwhile():
        take_lock(site) if code == "lock_lost" else site.cluster.set_cordon("w1", False)

    after_the_user_s_tasks = at("Check the lock and the cordon again", meanwhile)
    result = site.run("reboot", {**W1, "allow_reboot": True}, before_task=after_the_user_s_tasks)
    assert code in result.codes and site.machines["w1"].boots == 1


def test_files_that_are_edited_after_the_boot_are_not_taken_for_running(site):
    edit = append(site.machines["w1"], CONFIG, "topologyManagerScope: pod\n")
    meanwhile = at("Read the node again, and repair its state if need be", edit)
    result = site.run("reboot", {"hosts": "w1", "allow_reboot": True}, before_task=meanwhile)
    assert result.rc == 2 and checks(result)["configuration"] == "failed"


def test_a_reboot_that_has_lost_its_lock_repairs_nothing_after_the_boot(site):
    w1, seen = site.machines["w1"], {}

    def another_run():
        take_lock(site)
        w1.files[DROP_IN] = w1.files[DROP_IN].replace('"0"', '"1"')
        w1.start()
        seen.update(starts=w1.starts, files=dict(w1.files))

    meanwhile = at("Read the node again, and repair its state if need be", another_run)
    assert "lock_lost" in site.run("reboot", {**W1, "allow_reboot": True}, before_task=meanwhile).codes
    assert seen == {"starts": w1.starts, "files": w1.files}


def test_our_own_damage_is_not_the_baseline_of_the_rerun(site):
    site.cluster.agent_needs_none = True
    for _ in range(2):
        result = site.run("rollout", W1)
        assert result.rc == 2 and "shop/agent-" in result.said("pod_not_back")
    assert site.run("rollback", {"hosts": "w1"}).rc == 0
    assert site.cluster.ready("agent") == 3 and site.cluster.marks("w1") == []


@pytest.mark.parametrize("step", ["drained", "applied", "inspected", None])
@pytest.mark.parametrize("playbook", ["rollout", "rollback"])
def test_a_resumed_run_remembers_the_displaced_workloads(site, playbook, step):
    if playbook == "rollback":
        assert site.run("rollout", STATIC).rc == 0
    host = next(name for name in site.machines if site.cluster.pods_of("web", name))
    variables = {**STATIC, "hosts": host}
    site.cluster.web_cannot_start = True
    assert site.run(playbook, variables, **(held(step, kill) if step else {})).rc != 0
    site.outwait_lock()

    assert "workload_not_recovered" in site.run(playbook, variables).codes
    assert not site.cluster.is_cordoned(host) and site.cluster.marks(host) == MARKS
    site.cluster.web_cannot_start = False
    assert site.run(playbook, variables).rc == 0 and site.cluster.marks(host) == []


def test_pods_that_are_rejected_after_the_uncordon_get_the_node_cordoned_again(site):
    for name in ("w2", "w3"):
        site.cluster.set_cordon(name, True)
    site.cluster.static_rejects_web = True
    result = site.run("rollout", W1)
    assert result.rc == 2 and {"pod_rejected", "left_cordoned"} <= set(result.codes)
    assert site.cluster.is_cordoned("w1")


def test_pods_that_wait_for_someone_else_s_cordon_are_not_back(site):
    for name in ("w2", "w3"):
        site.cluster.set_cordon(name, True)
    result = site.run("rollout", W1, **held("locked", lambda: site.cluster.set_cordon("w1", True)))
    assert result.rc == 2 and "not ours" in result.said("workload_not_recovered") and site.cluster.is_cordoned("w1")
    site.cluster.set_cordon("w1", False)
    assert site.run("rollout", W1).rc == 0 and site.cluster.marks("w1") == []


def test_a_node_that_was_never_cordoned_is_not_said_to_stay_so(site):
    site.cluster.agent_needs_none = True
    result = site.run("rollout", {**W1, "drain": False})
    assert "left_unproven" in result.codes and "left_cordoned" not in result.codes


@pytest.mark.parametrize("cordons_again", [False, True])
def test_a_node_that_was_uncordoned_is_not_restarted_under_fresh_pods(site, cordons_again):
    def uncordon():
        site.cluster.set_cordon("w1", False)
        site.cluster.set_cordon("w1", cordons_again)

    for name in ("w2", "w3"):
        site.cluster.set_cordon(name, True)
    result = site.run("rollout", W1, **held("drained", uncordon))
    assert result.rc == 2 and "no_longer_drained" in result.codes and site.machines["w1"].starts == 1
    assert site.cluster.is_cordoned("w1") == cordons_again


@pytest.mark.parametrize("runs", [True, False])
def test_a_node_that_was_uncordoned_is_rolled_back_only_if_its_kubelet_is_down(site, runs):
    w1 = site.machines["w1"]

    def meanwhile():
        site.cluster.set_cordon("w1", False)
        w1.start() if runs else w1.stop()

    result = site.run("rollout", W1, **held("verified", meanwhile))
    assert result.statuses == {"w1": "failed" if runs else "rolled_back"}
    assert (w1.running["cpuManagerPolicy"], site.cluster.is_cordoned("w1")) == ("static" if runs else "none", runs)


@pytest.mark.parametrize("step", ["locked", "drained", "applied", "inspected"])
def test_a_run_that_has_lost_its_lock_touches_nothing_more(site, step):
    seen = {}

    def lose():
        take_lock(site)
        seen.update(writes=len(site.cluster.writes), starts=site.machines["w1"].starts)

    result = site.run("rollout", W1, **held(step, lose))
    assert result.rc == 2 and "lock_lost" in result.codes and site.is_locked
    assert seen == {"writes": len(site.cluster.writes), "starts": site.machines["w1"].starts}


@pytest.mark.parametrize("marks", [MARKS, MARKS[1:]], ids=["ours", "as 0.1.0 left them"])
def test_rollback_only_releases_a_node_that_the_killed_run_did_not_change(site, marks):
    w1 = site.machines["w1"]
    assert site.run("rollout", W1).rc == 0
    site.run("rollout", {**W1, "reserved_cpus": "1"}, **held("drained", kill))
    metadata = site.cluster.nodes["w1"]["metadata"]
    metadata["annotations"] = {name: metadata["annotations"][name] for name in marks}
    site.outwait_lock()

    released = site.run("rollback", {"hosts": "w1"})
    assert (released.rc, released.statuses) == (0, {"w1": "unchanged"}) and "only_released" in released.codes
    assert w1.running["cpuManagerPolicy"] == "static" and not site.cluster.is_cordoned("w1")
    assert site.run("rollback", {"hosts": "w1"}).rc == 0 and w1.running["cpuManagerPolicy"] == "none"


def test_a_killed_run_leaves_a_report_that_says_so_and_audit_sees_the_rest(site):
    assert site.run("rollout", W1).rc == 0
    killed = site.run("rollout", {**W1, "reserved_cpus": "1"}, **held("drained", kill))
    assert killed.report["failed"] and killed.codes == ["run_unfinished"]
    site.machines["w2"].stop()
    site.outwait_lock()

    audit = site.run("audit")
    warnings = {(each["code"], each["node"]) for each in audit.report["findings"] if each["severity"] == "warning"}
    assert {("left_cordoned", "w1"), ("lock_held", None), ("node_not_ready", "w2")} <= warnings


def test_files_that_the_kubelet_has_not_read_are_not_taken_for_running(site):
    w1 = site.machines["w1"]
    append(w1, CONFIG, 'reservedSystemCPUs: "1"\n')()
    assert "restart_pending" in site.run("audit").codes
    assert site.run("rollout", {"hosts": "w1", "reserved_cpus": "1"}).statuses == {"w1": "changed"}
    assert w1.running["reservedSystemCPUs"] == "1"


def test_the_zero_period_that_kubeadm_writes_is_no_pending_restart(site):
    w1 = site.machines["w1"]
    append(w1, CONFIG, "cpuManagerReconcilePeriod: 0s\n")()
    w1.start()
    assert "restart_pending" not in site.run("audit").codes


def test_a_probe_without_permission_is_refused_before_the_first_cordon(site):
    site.cluster.forbidden = ["POST .*/default/pods$"]
    result = site.run("rollout", {**STATIC, "probe_image": "busybox"})
    assert result.rc == 2 and "probe_not_allowed" in result.codes
    assert not [path for _, path in site.cluster.writes if "/nodes/" in path]


def test_going_back_to_none_names_the_pods_that_may_stay_pinned(site):
    assert site.run("rollout", W1).rc == 0
    result = site.run("rollout", {"hosts": "w1", "policy": "none"})
    assert result.rc == 0 and checks(result)["pinned cpusets"] == "not_checked"
    assert "shop/agent-" in result.said("stale_cpuset") and "shop/web-" not in result.said("stale_cpuset")


def test_repair_takes_the_inventory_s_settings_only_as_a_last_resort_and_reports_what_it_cannot_check(site):
    site.inventory.update(STATIC)
    w1 = site.machines["w1"]
    w1.files[STATE] = "{"
    w1.start()
    result = site.run("repair", {"hosts": "w1"})
    assert result.rc == 0 and w1.running["cpuManagerPolicy"] == "none"
    assert (checks(result)["ready"], checks(result)["next start"]) == ("not_checked", "passed")

    w1.stop()
    assert site.run("repair", W1).rc == 0 and w1.running["cpuManagerPolicy"] == "static"


def test_repair_does_not_restart_a_kubelet_that_has_come_up_meanwhile(site):
    w1 = site.machines["w1"]
    w1.stop()
    result = site.run("repair", W1, **held("drained", w1.reboot))
    assert (result.rc, result.statuses, w1.starts) == (2, {"w1": "refused"}, 2) and "come up" in result.said(
        "change_aborted"
    )


def test_a_flavor_that_we_do_not_know_is_refused_with_those_that_we_do(site):
    assert "kubeadm" in site.run("audit", {"flavor": "gentoo"}).said("bad_input")


def test_a_wave_that_has_come_to_hold_two_nodes_in_doubt_is_not_drained(site):
    def hand_to_another_scheduler(*nodes):
        for pod in site.cluster.pods_of("web"):
            if pod["spec"]["nodeName"] in nodes:
                pod["spec"]["schedulerName"] = "volcano"

    hand_to_another_scheduler("w1")
    meanwhile = held("applied", lambda: hand_to_another_scheduler("w2", "w3"))
    result = site.run("rollout", {**STATIC, "max_unavailable": 2}, **meanwhile)
    assert result.rc == 2 and result.report["capacity_verdict"] == "unknown"
    assert "capacity_plan_outdated" in result.codes and list(result.statuses.values()).count("changed") == 1


@pytest.mark.parametrize("variables", [{}, {"pool": "worker", "hosts": None}], ids=["hosts", "pool"])
def test_no_other_kubeconfig_stands_in_for_one_that_was_not_fetched(site, variables):
    requests = []
    site.cluster.on_request = lambda method, path: requests.append(path)
    result = site.run("audit", {**variables, "kubeconfig_host": "w1", "kubeconfig": {"not": "a path"}})
    assert "must be a path" in json.dumps(result.report) and "No kubeconfig was fetched" in json.dumps(result.report)
    assert requests == []
