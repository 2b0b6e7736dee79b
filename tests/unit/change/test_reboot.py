import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._change.plan import Wanted, plan_change
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._change.reboot import (
    after_reboot,
    before_reboot,
    has_started,
)
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._common.errors import CpuManagerError, Refused

from tests.unit.snapshots import CONFIG, HEADER, STARTED, STATE, node

STATIC = HEADER + 'cpuManagerPolicy: static\nreservedSystemCPUs: "0,4"\n'


def booted(config=STATIC, **options):
    return node({CONFIG: config, STATE: None}, **options)


def codes(change):
    return [finding.code for finding in change.findings]


@pytest.mark.parametrize(
    ("config", "resets"),
    [
        (HEADER, ()),
        (STATIC, ("cpu_manager_state",)),
        (STATIC + "memoryManagerPolicy: Static\n", ("cpu_manager_state", "memory_manager_state")),
    ],
)
def test_only_state_that_describes_the_hardware_is_reset(config, resets):
    assert before_reboot(plan_change(booted(config), Wanted())).resets == resets


def test_a_reset_that_the_settings_need_is_not_listed_twice():
    change = before_reboot(plan_change(node(), Wanted({"cpuManagerPolicy": "static", "reservedSystemCPUs": "0"})))
    assert change.resets == ("cpu_manager_state",) and codes(change).count("state_reset") == 1


def test_more_cpus_are_told_and_change_what_is_expected():
    change = after_reboot(booted(), booted(cores=8), Wanted())
    assert not change.alters_node and codes(change) == ["hardware_changed"]
    assert change.after.allocatable_millicores == 14000


def test_reserved_cores_follow_the_new_hardware():
    change = after_reboot(booted(), booted(cores=2), Wanted(reserved_cores=1))
    assert change.after.settings["reservedSystemCPUs"] == "0,2" and "changed_after_boot" in codes(change)


def test_a_vanished_reserved_cpu_is_named():
    with pytest.raises(CpuManagerError, match="CPUs 0-3 and had 0-7. It no longer has the reserved 4,"):
        after_reboot(booted(), booted(cores=2), Wanted())


def test_another_fatal_configuration_is_not_blamed_on_the_cpus():
    with pytest.raises(Refused) as refusal:
        after_reboot(booted(), booted(HEADER + "cpuManagerPolicy: static\n"), Wanted())
    assert [finding.code for finding in refusal.value.findings()] == ["reservation_missing"]


@pytest.mark.parametrize(
    ("options", "started"),
    [
        ({}, True),
        ({"running": False}, False),
        ({"socket_made": STARTED - 100}, False),
        ({"now": STARTED + 3}, False),
        ({"socket_made": 0}, True),
        ({"socket_made": 0, "files": {STATE: None}}, False),
        ({"files": {CONFIG: STATIC}}, False),
    ],
)
def test_a_kubelet_has_started_once_it_has_run_for_a_while_past_its_state(options, started):
    assert has_started(node(**options), stable_seconds=5) is started
