"""What an operator has in hand during a run: hooks, pace, `stop`, gates, drift, the ways back and the trail."""

import json

import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.client import ApiUnreachable

from tests.unit.snapshots import CONFIG, STATE

from .memory_cluster import LOCK, stamp
from .memory_machine import DROP_IN
from .memory_site import HOOKS, STATIC, MemorySite, at, role_play
from .test_moving_world import kill

NODE_ROLE = [role_play("node", serial=1), role_play("report")]
each_way = pytest.mark.parametrize(
    ("playbook", "more"),
    [("rollout", {}), ("reboot", {"allow_reboot": True}), (NODE_ROLE, {})],
    ids=["rollout", "reboot", "role"],
)


def reservations(site):
    return {name: (machine.running or {}).get("reservedSystemCPUs") for name, machine in site.machines.items()}


def converted(site):
    return [name for name, cpus in reservations(site).items() if cpus]


def in_service(site):
    return not any(site.cluster.is_cordoned(name) for name in site.machines) and not site.is_locked


class Hooks:
    """Notes each call with what the node then is. `failing` are pairs of hook and host."""

    def __init__(self, site, *failing):
        self.site, self.failing, self.calls = site, failing, []

    def __call__(self, hook, host):
        self.calls.append((hook["name"], host, self.site.cluster.is_cordoned(host), host in converted(self.site)))
        return (hook["name"], host) not in self.failing

    def of(self, host):
        return [call[0] for call in self.calls if call[1] == host]


# Hooks


@each_way
def test_hooks_run_once_at_their_points(site, playbook, more):
    hooks = Hooks(site)
    assert site.run(playbook, {**STATIC, **HOOKS, **more}, users_tasks=hooks).rc == 0
    points = [("before_drain", False, False), ("before_uncordon", True, True), ("after_release", False, True)]
    assert hooks.calls == [(name, host, *node) for host in site.machines for name, *node in points]


def test_hooks_do_not_run_in_check_mode_or_on_a_converged_node(site):
    hooks = Hooks(site)
    site.run("rollout", {**STATIC, "hosts": "w2"})
    for playbook in ("rollout", NODE_ROLE):
        assert site.run(playbook, {**STATIC, **HOOKS}, users_tasks=hooks, check_mode=True).rc == 0
    assert site.run("audit", HOOKS, users_tasks=hooks).rc == 0 and hooks.calls == []
    site.run("rollout", {**STATIC, **HOOKS}, users_tasks=hooks)
    assert hooks.of("w2") == [] and len(hooks.of("w3")) == 3


@each_way
def test_a_failing_before_drain_stops_the_run_before_that_cordon(site, playbook, more):
    hooks = Hooks(site, ("before_drain", "w2"))
    result = site.run(playbook, {**STATIC, **HOOKS, **more}, users_tasks=hooks)
    assert result.rc == 2 and converted(site) == ["w1"] and in_service(site)
    assert ("PATCH", "/api/v1/nodes/w2") not in site.cluster.writes and hooks.of("w3") == []


@each_way
def test_a_failing_before_uncordon_leaves_the_cordon_and_is_tried_again(site, playbook, more):
    variables, hooks = {**STATIC, **HOOKS, **more}, Hooks(site, ("before_uncordon", "w1"))
    for _ in range(2):
        assert site.run(playbook, variables, users_tasks=hooks).rc == 2 and site.cluster.is_cordoned("w1")
    starts, hooks.failing = site.machines["w1"].starts, ()
    assert site.run(playbook, variables, users_tasks=hooks).rc == 0 and in_service(site)
    assert hooks.of("w1") == ["before_drain", *["before_uncordon"] * 3, "after_release"]
    assert site.machines["w1"].starts == starts


def test_a_failing_after_release_halts_the_run_and_the_node_counts_as_changed(site):
    result = site.run("rollout", {**STATIC, **HOOKS}, users_tasks=Hooks(site, ("after_release", "w1")))
    assert result.rc == 2 and result.statuses == {"w1": "changed", "w2": "not_started", "w3": "not_started"}
    assert "passes it over" in result.said("hook_failed") and in_service(site)


@pytest.mark.parametrize("playbook", ["rollout", NODE_ROLE], ids=["rollout", "role"])
def test_a_node_that_goes_back_in_service_unchanged_gets_its_before_uncordon(site, playbook):
    site.machines["w1"].disk_is_full, hooks = True, Hooks(site)
    result = site.run(playbook, {**STATIC, **HOOKS}, users_tasks=hooks)
    assert result.rc == 2 and hooks.of("w1") == ["before_drain", "before_uncordon"] and in_service(site)
    assert playbook == NODE_ROLE or "after_release" in result.said("hook_unmatched")


def test_the_lock_outlasts_a_slow_hook_and_no_longer(site):
    others = []

    def slow(hook, host):
        site.clock.sleep(3000)
        others.append(site.run("rollout", STATIC).codes)
        return True

    variables = {**STATIC, "before_drain_tasks": HOOKS["before_drain_tasks"], "hosts": "w1"}
    site.run("rollout", variables, users_tasks=slow, before_task=at("Cordon and drain the wave", kill))
    assert "lock_held" in others[0]
    site.clock.sleep(301)
    assert site.run("rollout", STATIC).rc == 0


def test_a_hook_that_cannot_be_read_refuses_the_run(site):
    result = site.run("rollout", {**STATIC, "after_release_tasks": "/nowhere.yml", "skip_blocked": True})
    assert result.rc == 2 and "hook_invalid" in result.codes and site.cluster.writes == []


# Pace


def test_named_canaries_go_first_and_alone_and_only_they_are_watched(site):
    result = site.run("rollout", {**STATIC, "canary": "w3", "soak_seconds": 600, "max_unavailable": 2})
    waves = [(wave["nodes"], wave["canary"]) for wave in result.report["waves"]]
    assert waves == [(["w3"], True), (["w1", "w2"], False)]
    soaked = [node["host"] for node in result.report["nodes"] if any(c["name"] == "soak" for c in node["checks"])]
    assert result.rc == 0 and soaked == ["w3"]


@pytest.mark.parametrize("canary", ["w9", "w3"])
def test_a_canary_that_is_no_target_is_refused(site, canary):
    result = site.run("rollout", {**STATIC, "hosts": "w1,w2", "canary": canary})
    assert result.rc == 2 and "cpu_manager_canary" in result.said("bad_target") and converted(site) == []


def test_the_roles_refuse_to_pass_a_canary(site):
    assert site.run(NODE_ROLE, {**STATIC, "canary": "w2"}).rc == 2 and converted(site) == []
    ordered = [role_play("node", serial=1, hosts=["w2", "w1", "w3"])]
    assert site.run(ordered, {**STATIC, "canary": "w2"}).rc == 0


def restart_a_container(site):
    site.cluster.restarts[site.cluster.pods_of("agent", "w1")[0]["metadata"]["name"]] += 1


def reject_a_pod(site):
    site.cluster.static_rejects_web = True
    site.cluster.pods.remove(site.cluster.pods_of("web")[0])


@each_way
@pytest.mark.parametrize(
    ("trouble", "code"),
    [
        (restart_a_container, "soak_failed"),
        (reject_a_pod, "pod_rejected"),
        (lambda site: site.machines["w1"].stop(), "soak_failed"),
    ],
)
def test_trouble_in_the_soak_halts_the_run_at_once(site, playbook, more, trouble, code):
    due = [site.clock.now + 300]

    def on_request(method, path):
        if due and site.clock.now > due[0]:
            due.clear()
            trouble(site)

    site.cluster.on_request, began = on_request, site.clock.now
    result = site.run(playbook, {**STATIC, **more, "soak_seconds": 3600})
    assert result.rc == 2 and code in str(result.report or result.playbook.failures)
    assert site.clock.now - began < 600 and site.cluster.is_cordoned("w1") and set(converted(site)) <= {"w1"}


def test_a_run_that_is_killed_in_the_soak_is_watched_anew(site):
    began, variables = site.clock.now, {**STATIC, "soak_seconds": 600}
    site.cluster.on_request = lambda method, path: site.clock.now > began + 300 and kill()
    assert site.run("rollout", variables).rc == -9
    site.cluster.on_request = lambda method, path: None
    site.outwait_lock()
    result = site.run("rollout", variables)
    assert ("soak", "passed") in [(check["name"], check["result"]) for check in result.report["nodes"][0]["checks"]]


@each_way
@pytest.mark.parametrize("form", ["duration", "timestamp", "time of day"])
def test_no_wave_starts_after_the_deadline_and_the_next_run_goes_on(site, playbook, more, form):
    moment = stamp(site.clock.now + 1800)
    deadline = {"duration": "30m", "timestamp": moment, "time of day": f"{moment[11:16]} UTC"}[form]
    slow = at("Verify the process and the pinned CPUs", lambda: site.clock.sleep(1800))
    result = site.run(playbook, {**STATIC, **more, "deadline": deadline}, before_task=slow)
    assert result.rc == 0 and result.statuses == {"w1": "changed", "w2": "deferred", "w3": "deferred"}
    assert "w3" in result.said("deadline_reached") and in_service(site)
    result = site.run(playbook, {**STATIC, **more, "deadline": "30m"})
    assert result.rc == 0 and result.statuses == {"w1": "unchanged", "w2": "changed", "w3": "changed"}


def test_a_node_that_was_left_cordoned_is_finished_after_the_deadline_too(site):
    site.run("rollout", STATIC, before_task=at("Change and restart the kubelet", kill))
    site.outwait_lock()
    result = site.run("rollout", {**STATIC, "deadline": "0s"})
    assert result.rc == 0 and converted(site) == ["w1"] and in_service(site)


def test_each_wave_tells_its_progress_and_the_time_left(site):
    def before_task(name, hosts):
        site.clock.sleep(240 if name == "Verify the process and the pinned CPUs" else 0)

    output = site.run("rollout", {**STATIC, "soak_seconds": 900}, before_task=before_task).playbook.output
    assert [line for line in output if line.startswith("Wave")] == [
        "Wave 1 of 3: w1. 0 of 3 nodes done.",
        "Wave 2 of 3: w2. 1 of 3 nodes done, about 8 min left.",
        "Wave 3 of 3: w3. 2 of 3 nodes done, about 4 min left.",
    ]


# Stop


@pytest.mark.parametrize("playbook", ["rollout", "rollback", "reboot"])
@pytest.mark.parametrize("point", ["Begin the wave", "Verify the kubelet and its pods"])
def test_stop_ends_the_run_after_its_wave(site, playbook, point):
    if playbook == "rollback":
        site.run("rollout", STATIC)
    stops, variables = [], {**STATIC, "allow_reboot": True}
    result = site.run(playbook, variables, before_task=at(point, lambda: stops.append(site.run("stop"))))
    assert stops[0].rc == 0 and result.report["run_id"] in stops[0].said("stop_asked")
    first = "deferred" if point == "Begin the wave" else "changed"
    assert first == "deferred" or "Wave 1 of 3" in stops[0].said("stop_asked")
    assert result.rc == 0 and result.statuses == {"w1": first, "w2": "deferred", "w3": "deferred"}
    assert "stop_requested" in result.codes and in_service(site)
    assert "deferred" not in site.run(playbook, variables).statuses.values()


def test_a_stale_request_does_not_stop_a_later_run(site):
    assert site.run("stop").codes == ["nothing_to_stop"]
    site.run("rollout", STATIC, before_task=at("Change and restart the kubelet", lambda: (site.run("stop"), kill())))
    assert "stop" in site.cluster.config_maps[LOCK]["data"]
    assert set(site.run("rollout", {**STATIC, "take_over_lock": True}).statuses.values()) == {"changed"}


def test_stop_in_check_mode_asks_nothing(site):
    check = at("Change and restart the kubelet", lambda: site.run("stop", check_mode=True))
    assert set(site.run("rollout", STATIC, before_task=check).statuses.values()) == {"changed"}


def test_stop_fails_where_the_holder_would_not_listen(site):
    site.run("rollout", STATIC, before_task=at("Change and restart the kubelet", kill))
    del site.cluster.config_maps[LOCK]["data"]["progress"]
    result = site.run("stop")
    assert result.rc == 2 and result.codes == ["cannot_stop"]


# Gates


def test_warnings_are_printed_before_the_first_cordon(site):
    site.cluster.set_cordon("w3", True)
    result = site.run("rollout", STATIC, before_task=at("Cordon and drain the wave", kill))
    assert "WARNING nodes_down_already" in "\n".join(result.playbook.output)


@pytest.mark.parametrize(("threshold", "rc"), [("never", 0), ("error", 0), ("warning", 2), ("info", 2)])
def test_refuse_on_turns_them_into_a_refusal(site, threshold, rc):
    site.cluster.set_cordon("w3", True)
    result = site.run("rollout", {**STATIC, "refuse_on": threshold})
    assert result.rc == rc and bool(converted(site)) == (rc == 0) and not site.is_locked
    assert rc == 0 or "nodes_down_already" in result.said("refused_on_finding")


def lose_ssh(site):
    site.machines["w2"].reachable = False


def crash_kubelet(site):
    site.machines["w2"].files[STATE] = "{"
    site.machines["w2"].start()


def add_a_bare_pod(site):
    site.cluster.pods_of("agent", "w2")[0]["metadata"]["ownerReferences"] = []


each_obstacle = pytest.mark.parametrize("obstacle", [lose_ssh, crash_kubelet, add_a_bare_pod])


@each_obstacle
@pytest.mark.parametrize("check_mode", [False, True])
def test_one_bad_node_refuses_the_run_and_the_plan_is_still_shown(site, obstacle, check_mode):
    obstacle(site)
    result = site.run("rollout", STATIC, check_mode=check_mode)
    planned = {node for wave in result.report["waves"] for node in wave["nodes"]}
    assert result.rc == 2 and {"w1", "w3"} <= planned and converted(site) == [] and in_service(site)


@each_way
@each_obstacle
def test_skip_blocked_leaves_it_out_and_lists_it(site, playbook, more, obstacle):
    obstacle(site)
    site.clock.sleep(60)  # a Node whose kubelet is down takes no pods by then
    result = site.run(playbook, {**STATIC, **more, "skip_blocked": True, "refuse_on": "error"})
    assert result.rc == 0 and result.statuses == {"w1": "changed", "w2": "refused", "w3": "changed"}
    assert [each["node"] for each in result.report["findings"] if each["code"] == "node_skipped"] == ["w2"]


@pytest.mark.parametrize(("is_down", "reachable", "widest"), [(False, False, 2), (True, False, 1), (True, True, 1)])
def test_a_skipped_node_that_is_down_counts_as_unavailable(tmp_path, is_down, reachable, widest):
    site = MemorySite(tmp_path, ("w1", "w2", "w3", "w4"))
    if is_down:
        crash_kubelet(site)
    if not reachable:
        lose_ssh(site)
        site.clock.sleep(60)
    result = site.run("rollout", {**STATIC, "skip_blocked": True, "max_unavailable": 2}, check_mode=True)
    assert max(len(wave["nodes"]) for wave in result.report["waves"]) == widest
    assert ("dead_node_takes_pods" in result.codes) == (is_down and reachable)


def test_a_node_that_we_left_cordoned_is_not_skipped(site):
    site.run("rollout", {**STATIC, "hosts": "w2"}, before_task=at("Verify the kubelet and its pods", kill))
    site.outwait_lock()
    lose_ssh(site)
    result = site.run("rollout", {**STATIC, "skip_blocked": True})
    assert result.rc == 2 and "node_not_skippable" in result.codes and converted(site) == ["w2"]


def test_skipping_every_node_is_no_success(site):
    result = site.run("rollout", {"policy": "static", "skip_blocked": True})
    assert result.rc == 2 and "node_not_skippable" in result.codes and site.cluster.writes == []


# Drift


@pytest.mark.parametrize(
    ("variables", "rc", "severity"),
    [
        ({}, 0, "info"),
        ({"require_converged": True}, 2, "error"),
        ({"require_converged": 1, "fail_on": "error"}, 2, "error"),
    ],
)
def test_audit_names_the_nodes_that_differ_from_the_inventory(site, variables, rc, severity):
    site.run("rollout", {**STATIC, "hosts": "w1,w3"})
    result = site.run("audit", {**STATIC, **variables})
    drift = [(each["node"], each["severity"]) for each in result.report["findings"] if each["code"] == "not_converged"]
    assert result.rc == rc and drift == [("w2", severity)]
    site.run("rollout", STATIC)
    assert site.run("audit", {**STATIC, **variables}).rc == 0


def test_fail_on_ignores_drift_even_at_info(site):
    site.run("rollout", STATIC)
    result = site.run("audit", {"settings": {"cpuManagerReconcilePeriod": "5s"}, "fail_on": "info"})
    assert set(result.codes) == {"not_converged"} and result.rc == 0


def test_require_converged_needs_something_to_compare_with(site):
    assert site.run("audit", {"require_converged": True}).rc == 2


# Going back


@pytest.fixture
def twice_changed(site):
    """A rollout everywhere, and then a second change on a canary."""
    site.original = {name: dict(machine.files) for name, machine in site.machines.items()}
    site.run("rollout", STATIC)
    site.run("rollout", {"reserved_cpus": "1", "hosts": "w2"})
    return site


def test_last_undoes_only_the_latest_rollout_and_only_once(twice_changed):
    site = twice_changed
    site.machines["w1"].files[DROP_IN] += "# A colleague's note.\n"  # no reason to refuse: w1 is not going back
    for status in ("changed", "unchanged"):
        result = site.run("rollback", {"rollback": "last"})
        assert result.rc == 0 and result.statuses == {"w1": "unchanged", "w2": status, "w3": "unchanged"}
        assert set(reservations(site).values()) == {"0"}


def test_each_stays_the_default_and_warns_of_several_runs(twice_changed):
    result = twice_changed.run("rollback")
    assert result.rc == 0 and reservations(twice_changed) == {"w1": None, "w2": "0", "w3": None}
    assert "rollback=last" in result.said("rollback_spans_runs")


def test_each_does_not_warn_of_one_run(site):
    site.run(NODE_ROLE, STATIC)
    assert "rollback_spans_runs" not in site.run("rollback").codes


def test_original_undoes_everything_and_leaves_nothing_to_undo(twice_changed):
    site = twice_changed
    assert site.run("rollback", {"rollback": "original"}).rc == 0
    assert {name: machine.files for name, machine in site.machines.items()} == site.original
    for scope in ("each", "last", "original"):
        result = site.run("rollback", {"rollback": scope})
        assert result.rc == 0 and set(result.statuses.values()) == {"unchanged"}


def test_last_refuses_a_newer_change_without_a_run_id(twice_changed):
    site = twice_changed
    del site.machines["w1"].journal[-1]["run"]
    assert site.run("rollback", {"rollback": "last"}, check_mode=True).rc == 0
    del site.machines["w2"].journal[-1]["run"]
    result = site.run("rollback", {"rollback": "last"})
    assert result.rc == 2 and "rollback=each" in result.said("last_run_unknown") and len(converted(site)) == 3


def test_last_does_not_guess_without_a_node_s_journal(twice_changed):
    lose_ssh(twice_changed)
    result = twice_changed.run("rollback", {"rollback": "last", "skip_blocked": True})
    assert result.rc == 2 and len(converted(twice_changed)) == 3


# The trail


def events_of(site, name):
    return [event["reason"] for event in site.cluster.events if event["involvedObject"]["name"] == name]


@each_way
def test_events_tell_what_a_run_did(site, playbook, more):
    result = site.run(playbook, {**STATIC, **more})
    assert events_of(site, "w2") == ["CpuManagerCordoned", "CpuManagerChanged", "CpuManagerVerified"]
    assert all(result.report["run_id"] in event["message"] for event in site.cluster.events)


def test_a_failure_is_an_event(site):
    broken = at("Verify the kubelet and its pods", lambda: site.machines["w1"].files.update({CONFIG: "["}))
    assert site.run("rollout", STATIC, before_task=broken).rc == 2
    assert events_of(site, "w1")[-1] == "CpuManagerFailed" and events_of(site, "w2") == []


def test_events_that_are_forbidden_give_one_warning(site):
    site.cluster.forbidden = ["POST .*/events"]
    result = site.run("rollout", STATIC)
    assert result.rc == 0 and result.codes.count("events_not_written") == 1
    assert "Allow this account" in result.said("events_not_written")


def test_events_that_an_outage_loses_are_not_blamed_on_the_account(site):
    def lose_events(method, path):
        if method == "POST" and path.endswith("/events"):
            raise ApiUnreachable("The API server cannot be reached.", "Wait for it.")

    site.cluster.on_request = lose_events
    result = site.run("rollout", STATIC)
    assert result.rc == 0 and "None needed" in result.said("events_not_written")


def test_the_label_is_on_verified_static_nodes_only(site):
    def labelled():
        return [name for name, node in site.cluster.nodes.items() if node["metadata"]["labels"].get("pinning") == "on"]

    variables = {**STATIC, "node_label": "pinning=on"}
    site.run("rollout", {**STATIC, "hosts": "w1"})
    site.run("rollout", variables, check_mode=True)
    assert labelled() == []
    site.run("rollout", {**variables, **HOOKS}, users_tasks=Hooks(site, ("before_uncordon", "w3")))
    assert labelled() == ["w1", "w2"]
    site.run("rollout", variables)
    site.cluster.writes.clear()
    assert site.run("rollout", variables).rc == 0 and len(labelled()) == 3 and site.cluster.writes == []
    assert site.run("rollback").rc == 0 and labelled() == [] and site.cluster.marks("w1") == []


def test_a_bounded_history_keeps_each_run_s_report(site):
    ids = [site.run("audit", {"report_history": 2}).report["run_id"] for _ in range(3)]
    killed = site.run("rollout", STATIC, before_task=at("Begin the wave", kill)).report["run_id"]
    kept = [json.loads(path.read_text())["run_id"] for path in (site.directory / "history").glob("*.json")]
    assert sorted(kept) == sorted([*ids[1:], killed]) and len(list((site.directory / "history").iterdir())) == 6
