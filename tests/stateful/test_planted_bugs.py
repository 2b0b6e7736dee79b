"""The state machine must be able to fail: each of these bugs is put into the product, and has to be found."""

from unittest import mock

import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster import baseline, verification
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._run.steps import apply, release, wave

from .machine import play
from .memory_world import memory_worlds
from .oracle import BASELINE, CONTROLLED, EARNED, MOVING_WORLD, TRUE_REPORT, Violation


def next_start_is_not_checked():
    (check,) = [check for check in verification.CHECKS if check.name == "next start"]
    return mock.patch.dict(vars(check), run=lambda _, subjects: [each.results["stable process"] for each in subjects])


def cordons_are_not_read_back():
    return mock.patch.object(release, "read_node", side_effect=release.CpuManagerError("Planted.", "None."))


def a_rerun_takes_a_new_baseline():
    return mock.patch.object(baseline.PodsBefore, "resumed", lambda earlier, now: now)


def the_cordon_is_not_checked_before_the_restart():
    return mock.patch.object(apply, "_require_still_drained", lambda context, host: None)


def a_wave_starts_whatever_the_time():
    return mock.patch.object(wave, "defer_if_over", lambda context, hosts: False)


# These seeds find them early, which keeps the test quick. Another may take some hundred sequences.
@pytest.mark.parametrize(
    ("bug", "rule", "seed"),
    [
        (next_start_is_not_checked, EARNED, 6),
        (cordons_are_not_read_back, TRUE_REPORT, 1),
        (a_rerun_takes_a_new_baseline, BASELINE, 10),
        (the_cordon_is_not_checked_before_the_restart, MOVING_WORLD, 244),
        (a_wave_starts_whatever_the_time, CONTROLLED, 0),
    ],
)
def test_a_planted_bug_is_found(tmp_path, bug, rule, seed):
    new_world = memory_worlds(tmp_path)
    with bug(), pytest.raises(Violation) as found:
        play(new_world, sequences=2000, runs=3, seed=seed)
    assert found.value.rule == rule
