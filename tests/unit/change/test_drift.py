"""What audit and repair make of a node that has moved since our last change."""

import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._change import diagnosis
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._change.plan import Wanted, plan_change
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._change.repair import plan_repair
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._common.errors import Refused

from tests.unit.snapshots import CONFIG, DEFAULT_ENV, HEADER, KUBEADM, STATE, UNIT, node, sha256

STATIC = {"cpuManagerPolicy": "static", "reservedSystemCPUs": "0"}
STATIC_CONFIG = HEADER + 'cpuManagerPolicy: static\nreservedSystemCPUs: "0"\n'
STATIC_STATE = '{"policyName":"static","defaultCpuSet":"0-7"}'
MEMORY_STATE = "/var/lib/kubelet/memory_manager_state"
OURS = "/etc/kubernetes/kubelet.conf.d/99-nodeops-cpu-manager.conf"
FLAGS = "KUBELET_EXTRA_ARGS=--cpu-manager-policy=static --reserved-cpus=0\n"
UNIT_DROP_IN = "/etc/systemd/system/kubelet.service.d/20.conf"


def by_code(findings):
    return {finding.code: finding for finding in findings}


def after_our_change(rolled_back=False, last=None, **record):
    files = [{"path": DEFAULT_ENV, "before": sha256(KUBEADM[DEFAULT_ENV]), "after": sha256(FLAGS)}]
    last_change = {"id": "t1", "phase": "committed", "purpose": "change", "files": files, **record}
    return {"last_change": last_change, "last": last or last_change, "rolled_back": rolled_back}


def test_a_blanked_env_file_leaves_our_drop_in_unread():
    looping = node({OURS: STATIC_CONFIG, STATE: STATIC_STATE}, running=False)
    repair = plan_repair(looping, Wanted())
    for findings in (repair.findings, diagnosis.health(node({OURS: STATIC_CONFIG}))):
        finding = by_code(findings)["change_not_in_effect"]
        assert finding.severity == "warning" and f"no longer in effect: {OURS} is not read" in finding.message


@pytest.mark.parametrize(
    ("record", "told"),
    [({"settings": STATIC}, 'cpuManagerPolicy is unset, and we had set "static"'), ({}, "is as it was before")],
    ids=["with its settings", "as 0.1.0 wrote it"],
)
def test_a_blanked_env_file_takes_our_flags_along(record, told):
    (finding,) = diagnosis.health(node(journal=after_our_change(**record)))
    assert finding.code == "change_not_in_effect" and told in finding.message


def test_nothing_is_said_of_a_change_that_holds_was_rolled_back_or_was_replaced_on_purpose():
    journal, none = after_our_change(settings=STATIC), {"cpuManagerPolicy": "none", "reservedSystemCPUs": None}
    assert not diagnosis.health(node({DEFAULT_ENV: f"# A remark.\n{FLAGS}", STATE: STATIC_STATE}, journal=journal))
    assert not diagnosis.health(node(journal=after_our_change(rolled_back=True, settings=STATIC)))
    assert not diagnosis.health(node(journal=journal), none)
    restart = {"phase": "committed", "purpose": "change", "settings": none}
    assert not diagnosis.health(node(journal=after_our_change(last=restart, settings=STATIC)))
    assert diagnosis.health(node(journal=journal), STATIC)


@pytest.mark.parametrize(
    ("properties", "starts"),
    [
        ({"UnitFileState": "enabled", "WantedBy": "multi-user.target"}, True),
        ({"UnitFileState": "disabled", "WantedBy": ""}, False),
        ({"UnitFileState": "static"}, False),
        ({"UnitFileState": "static", "RequiredBy": "node.service"}, True),
        ({"UnitFileState": "disabled", "WantedBy": "node.service"}, None),
        ({"UnitFileState": "enabled-runtime", "WantedBy": "multi-user.target"}, None),
    ],
)
def test_only_a_unit_that_a_boot_starts_starts_after_a_reboot(properties, starts):
    unit = {"properties": properties, "files": [UNIT], "main": None, "log": ""}
    answer, findings = diagnosis.after_reboot(node(units={"kubelet.service": unit}))
    assert answer is starts and ("kubelet_not_enabled" in by_code(findings)) is not bool(starts)


@pytest.mark.parametrize(
    ("lines", "removed"),
    [
        (f"ExecStartPre=/bin/rm -f {STATE}", True),
        (f"ExecStartPre=-rm {MEMORY_STATE} \\\n  {STATE}", True),
        ("ExecStartPre=/bin/sh -c 'sync; rm -f /var/lib/kubelet/*_manager_state || true'", True),
        ("ExecStartPre=/bin/rm -f /var/lib/kubelet/*_manager_state", False),
        (f"ExecStartPre=/bin/rm -f {STATE}.bak", False),
        (f"ExecStartPre=/bin/rm -f {STATE}\nExecStartPre=", False),
        (f"ExecStartPre=/bin/sh -c 'test -e /run/once && rm {STATE}'", False),
        (f"ExecStartPre=/bin/sh -c 'if test -e /run/once; then sync; rm {STATE}; fi'", False),
        (f"ExecStartPre=/bin/echo rm {STATE}", False),
    ],
)
def test_a_state_that_the_unit_always_deletes_stops_nothing(lines, removed):
    reading = node({UNIT_DROP_IN: f"[Service]\n{lines}\n", STATE: STATIC_STATE})
    assert reading.verdict.starts is removed
    assert ("state_removed_at_start" in by_code(diagnosis.health(reading))) is removed


def test_static_memory_state_may_not_survive_a_reboot():
    config = HEADER + (
        "memoryManagerPolicy: Static\nsystemReserved: {memory: 412Mi}\n"
        "reservedMemory: [{numaNode: 0, limits: {memory: 512Mi}}]\n"
    )
    starts, (finding,) = diagnosis.after_reboot(node({CONFIG: config}))
    assert (starts, finding.code, finding.severity) == (True, "numa_memory_may_shift", "warning")
    removal = f"[Service]\nExecStartPre=/bin/rm -f {MEMORY_STATE}\n"
    assert diagnosis.after_reboot(node({CONFIG: config, UNIT_DROP_IN: removal})) == (True, [])


def test_an_error_from_before_a_good_start_is_not_quoted():
    fatal = 'E0101 00:00:00.000000 1 run.go:72] "command failed" err="long ago"\n'
    started = 'I0101 00:01:00.000000 2 plugin_manager.go:118] "Starting Kubelet Plugin Manager"\n'
    assert node(running=False, log=fatal + started).own_error is None
    assert "long ago" in node(running=False, log=started + fatal).own_error


def test_repair_leaves_the_inventorys_settings_alone_while_the_configuration_can_start():
    change = plan_repair(node({STATE: "{"}, running=False), Wanted(STATIC))
    assert (change.writes, change.resets) == ((), ("cpu_manager_state",))
    assert "settings_not_applied" in by_code(change.findings)
    with pytest.raises(Refused, match="Start it"):
        plan_repair(node(running=False), Wanted(STATIC, host={"smt": "off"}))


def test_repair_applies_extra_variables_and_only_those():
    forced = Wanted({"reservedSystemCPUs": "0"})
    assert plan_repair(node(running=False), Wanted(STATIC), forced).after.settings == forced.settings


def test_repair_applies_the_inventorys_settings_where_no_reset_helps():
    fatal = node({CONFIG: HEADER + "cpuManagerPolicy: static\n"}, running=False)
    assert plan_repair(fatal, Wanted(STATIC)).after.settings == STATIC


def test_a_converged_node_that_we_did_not_start_is_in_doubt_and_not_restarted():
    reading = node({CONFIG: STATIC_CONFIG, STATE: STATIC_STATE}, ours=False)
    change = plan_change(reading, Wanted(STATIC))
    assert (change.restart_required, change.running_unknown, diagnosis.health(reading)) == (False, True, [])


def test_the_command_line_and_the_state_file_leave_no_doubt():
    by_flags = node({DEFAULT_ENV: FLAGS, STATE: STATIC_STATE}, ours=False)
    by_state = node({CONFIG: STATIC_CONFIG, STATE: STATIC_STATE}, ours=False)
    for reading, wanted in ((by_flags, STATIC), (by_state, {"cpuManagerPolicy": "static"})):
        change = plan_change(reading, Wanted(wanted))
        assert not change.restart_required and not change.running_unknown


def test_the_state_file_gives_away_a_policy_that_only_the_files_have():
    (finding,) = diagnosis.health(node({CONFIG: STATIC_CONFIG}, ours=False))
    assert '"none" in the process and "static" in the files' in finding.message
