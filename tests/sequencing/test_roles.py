"""The roles in someone else's play, and copies of our playbooks."""

import pytest

from .memory_ansible import CHECKOUT, load
from .memory_site import STATIC, at, role_play
from .test_moving_world import kill

WAYS = {
    "node": ["node"],
    "one by one": ["preflight", "drain", "apply", "verify"],
    "in waves": ["preflight", "drain/wave", "apply", "verify/wave"],
    "without a drain": ["preflight/host", "apply", "verify"],
}
each_way = pytest.mark.parametrize("roles", WAYS.values(), ids=WAYS)


def converted(site):
    return [name for name, machine in site.machines.items() if machine.running["cpuManagerPolicy"] == "static"]


@each_way
@pytest.mark.parametrize("limit", [1, 2, "50%"])
def test_a_batch_wider_than_the_given_limit_is_refused_before_any_write(site, roles, limit):
    result = site.run([role_play(*roles)], {**STATIC, "max_unavailable": limit})
    assert result.rc == 2 and len(result.playbook.failures) == 3
    assert site.cluster.writes == [] and converted(site) == []


@each_way
def test_a_batch_within_the_limit_goes_ahead_and_the_report_shows_the_real_batches(site, roles):
    plays = [role_play(*roles, serial=2), role_play("report")]
    result = site.run(plays, {**STATIC, "max_unavailable": 2})
    assert result.rc == 0 and set(result.statuses.values()) == {"changed"}
    assert [wave["nodes"] for wave in result.report["waves"]] == [["w1", "w2"], ["w3"]]


def test_without_a_limit_the_play_s_own_pace_holds_with_a_warning(site):
    result = site.run([role_play("node", "report")], STATIC)
    assert result.rc == 0 and "batch_too_wide" in result.codes and len(result.report["waves"]) == 1


@each_way
def test_max_nodes_holds_across_batches(site, roles):
    result = site.run([role_play(*roles, "report", serial=1)], {**STATIC, "max_nodes": 2})
    assert result.rc == 0 and converted(site) == ["w1", "w2"] and result.statuses["w3"] == "deferred"


@each_way
def test_a_live_lock_keeps_the_roles_off_and_its_cordon_in_place(site, roles):
    site.run("rollout", STATIC, before_task=at("Verify the kubelet and its pods", kill))
    writes = len(site.cluster.writes)
    result = site.run([role_play(*roles, serial=1)], STATIC)
    assert result.rc == 2 and "Another rollout is running" in result.playbook.failures["w1"]["msg"]
    assert site.cluster.is_cordoned("w1") and len(site.cluster.writes) == writes


def test_what_a_step_for_one_host_finds_reaches_the_report(site):
    site.cluster.forbidden = ["GET .*/configmaps/cpu-manager-rollout-lock"]
    result = site.run([role_play("node", serial=1), role_play("report")], STATIC)
    assert result.rc == 0 and "another rollout" in result.said("api_request_failed")


@pytest.mark.parametrize("left_out", ["Predict", "Change a wave", "Drain", "Apply", "Verify"])
def test_a_copy_of_our_playbook_that_lacks_a_part_does_not_succeed(site, left_out):
    plays = [play for play in load(CHECKOUT / "playbooks/rollout.yml") if play["name"] != left_out]
    plays = [{**play, "tasks": [task for task in play["tasks"] if task["name"] != left_out]} for play in plays]
    result = site.run(plays, STATIC)
    assert result.rc == 2 and "wave_unfinished" in result.codes
