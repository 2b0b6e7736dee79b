"""The state machine must be able to fail: each of these bugs is put into the product, and has to be found."""

from unittest import mock

import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster import baseline, verification
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._run.steps import apply, release

from .machine import play
from .memory_world import memory_worlds
from .oracle import Violation


def next_start_is_not_checked():
    (check,) = [check for check in verification.CHECKS if check.name == "next start"]
    return mock.patch.dict(vars(check), run=lambda _, subjects: [each.results["stable process"] for each in subjects])


def cordons_are_not_read_back():
    return mock.patch.object(release, "read_node", side_effect=release.CpuManagerError("Planted.", "None."))


def a_rerun_takes_a_new_baseline():
    return mock.patch.object(baseline.PodsBefore, "resumed", lambda earlier, now: now)


def the_cordon_is_not_checked_before_the_restart():
    return mock.patch.object(apply, "require_still_drained", lambda context, host: None)


RULE_BROKEN_BY = {
    next_start_is_not_checked: 1,
    cordons_are_not_read_back: 2,
    a_rerun_takes_a_new_baseline: 3,
    the_cordon_is_not_checked_before_the_restart: 4,
}


@pytest.mark.parametrize("bug", RULE_BROKEN_BY)
def test_a_planted_bug_is_found(tmp_path, bug):
    new_world = memory_worlds(tmp_path)
    with bug(), pytest.raises(Violation) as found:
        play(new_world, sequences=500, runs=3, seed=0)
    assert found.value.rule == RULE_BROKEN_BY[bug]
