"""kubeadm writes `cpuManagerReconcilePeriod: 0s`. From a file that runs as 10s, and from a flag as zero."""

import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._change.plan import Wanted, plan_change
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._distributions.openshift4.change import plan_settings
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._kubelet.settings import (
    configz_differences,
    normalise_settings,
)

from tests.unit.flavors.rke1_nodes import rke_node
from tests.unit.openshift4.clusters import pool
from tests.unit.snapshots import CONFIG, HEADER, node

PERIOD = "cpuManagerReconcilePeriod"
either = pytest.mark.parametrize("asked", ["0s", "10s"])


def asking_for(period):
    return Wanted(normalise_settings({PERIOD: period}))


def with_period(period):
    return node({CONFIG: f"{HEADER}{PERIOD}: {period}\n"})


@either
@pytest.mark.parametrize("written", ["0s", "10s"])
def test_a_node_with_either_is_left_alone_and_verifies(written, asked):
    change = plan_change(with_period(written), asking_for(asked))
    assert not change.restart_required
    assert not configz_differences(change.requested, {PERIOD: "10s"})


@either
@pytest.mark.parametrize("reading", [with_period("5s"), rke_node("--cpu-manager-reconcile-period=5s")])
def test_another_period_becomes_the_default(reading, asked):
    change = plan_change(reading, asking_for(asked))
    assert change.alters_node and change.after.settings[PERIOD] == "10s"
    assert not plan_change(change.after, asking_for(asked)).alters_node


def test_a_flag_of_zero_is_not_the_default():
    reading = rke_node("--cpu-manager-reconcile-period=0s")
    assert plan_change(reading, asking_for("10s")).alters_node
    assert configz_differences({PERIOD: "10s"}, {PERIOD: "0s"})


@either
def test_a_pool_is_not_rebooted_for_either(asked):
    change = plan_settings(pool(), asking_for(asked).settings)
    assert not change.writes and not configz_differences(change.expected, {PERIOD: "10s"})
    assert configz_differences(change.expected, {PERIOD: "5s"})
