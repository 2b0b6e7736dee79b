"""The plan and the node code together, on a stand-in tree. The guest scenarios have the real kernel."""

import errno
import subprocess
from dataclasses import asdict

import pytest
from ansible_collections.nodeops.cpu_manager.plugins.module_utils._node import confinement, isolation
from ansible_collections.nodeops.cpu_manager.plugins.module_utils._node.errors import NodeError
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._change.diff import diff_of
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._change.plan import Wanted, plan_change
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._change.repair import plan_repair
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._change.transaction import apply_request
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.verification import (
    Expectation,
    Subject,
    node_checks,
)
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._host._confinement import mask_of
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._node import calls, protocol
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._node.isolation import census_of
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._report.html import render_html
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._report.model import NodeReport, Report
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._report.terminal import render_text

from tests.unit import snapshots
from tests.unit.isolation.machine import MANAGED, MASKS, STATIC, Machine
from tests.unit.node.local_node import running_node
from tests.unit.node.test_protocol import check

UNITS = "/etc/systemd/system"


@pytest.fixture
def isolated(machine):
    machine.carry_out(machine.plan(isolate=True))
    return machine


def drift(machine):
    return " ".join(each.message for each in machine.reading().host_findings() if each.code == "isolation_drift")


def verified(machine, expected="CPUs 0,4"):
    names = [f"isolate.{part}" for part in ("services", "interrupts", "workqueues")]
    subject = Subject("w1", Expectation(isolation=dict.fromkeys(names, expected)), now=machine.reading())
    return node_checks.isolation(None, subject)


def test_only_what_the_kernel_keeps_is_left_and_every_view_has_that_count(machine):
    before = census_of(machine.reading())
    change = machine.carry_out(machine.plan(isolate=True))
    after = census_of(machine.reading())

    assert (before.threads, before.kernel_threads, before.interrupts) == (2, 1, 3)
    assert (after.threads, after.interrupts, after.unmovable_devices) == (0, 1, ["nvme0"])
    assert "isolate.services: any CPU" in diff_of(change)["before"]
    assert "isolate.interrupts: CPUs 0,4\n" in diff_of(change)["after"]
    check(isolation.describe(), protocol.Isolation)
    result = verified(machine)
    report = Report("audit", nodes=[NodeReport("w1", cpus=[[0, 0, 0, 0]], isolation=asdict(after))])
    assert result.result == "passed" and [each.code for each in result.findings] == ["interrupts_unmovable"]
    assert result.detail.startswith("0 threads of the host and 1 interrupt (1 that")
    assert result.detail in render_text(report) and result.detail in render_html(report)


def test_the_kubelets_files_come_first_and_the_pods_cgroup_is_left_alone(machine):
    change = machine.plan(isolate=True, profile="pinned", reserved_cores=2)

    ours = [path for path in change.paths if path.startswith(UNITS)]
    assert change.paths[-len(ours) :] == ours and len(ours) < len(change.paths)
    assert {switch["after"] for switch in change.switches} == {"0-1,4-5"}
    assert not [text for _, text in change.writes if "CPUAffinity" in text or "kubepods" in text]


@pytest.mark.parametrize("variables", [{"isolate": True}, {"isolate": "yes"}, {"policy": "static"}])
def test_a_second_plan_is_empty(isolated, variables):
    assert not isolated.plan(**variables).alters_node


def test_false_puts_everything_back(machine):
    before = machine.kernel()
    machine.carry_out(machine.plan(isolate=True))
    machine.carry_out(machine.plan(reserved_cpus="1"))
    assert not drift(machine) and verified(machine, "CPUs 1").result == "passed"

    machine.carry_out(machine.plan(isolate=False))

    assert machine.kernel() == before and not machine.our_files()
    assert not (machine.root / "run/nodeops-cpu-manager").exists() and not machine.plan(isolate=False).alters_node


def test_an_interrupt_that_came_later_is_released_too(isolated):
    isolated.write(Machine.affinity(40), "0,4")
    isolated.carry_out(isolated.plan(isolate=False))
    assert isolated.kernel()[Machine.affinity(40)] == list(range(8))


@pytest.mark.parametrize("typed", ["services", ["Services"], " services ", "[services]", "services, services"])
def test_parts_that_are_not_named_are_released(isolated, typed):
    change = isolated.plan(isolate=typed)
    assert {(each["part"], each["after"]) for each in change.switches} == {("interrupts", ""), ("workqueues", "")}


@pytest.mark.parametrize(
    ("path", "value", "told"),
    [
        (MASKS[0], "ff", "new interrupts may go to CPUs 1-3,5-7"),
        (MASKS[2], "3", "writeback/cpumask allows CPUs 1"),
        (Machine.affinity(24), "5", "1 interrupt may be handled elsewhere (eth0)"),
        (Machine.affinity(MANAGED), "5", "(nvme0)"),  # so it is another one, under the same number
        ("/sys/fs/cgroup/user.slice/cpuset.cpus.effective", "0-7", "user.slice has CPUs 0-7"),
        ("/proc/2/task/2/status", "Cpus_allowed_list:\t0-7", "1 thread may run elsewhere (ssh.service)"),
    ],
)
def test_drift_is_told_fails_the_check_and_is_ended_only_if_asked(isolated, path, value, told):
    isolated.write(path, value)

    assert told in drift(isolated) and verified(isolated).failed
    assert not isolated.plan(policy="static").alters_node
    assert not isolated.carry_out(isolated.plan(isolate=True)).writes and not drift(isolated)


def test_a_file_that_is_gone_is_drift(isolated):
    isolated.files[f"{UNITS}/nodeops-cpu-manager-interrupts.service"] = None
    assert "interrupts.service is gone" in drift(isolated)


@pytest.mark.parametrize(
    ("environment", "is_banned"),
    [("IRQBALANCE_BANNED_CPULIST=1-3,5-9", True), ("IRQBALANCE_BANNED_CPUS=0,ee", True), ("A=b", False)]
    + [("IRQBALANCE_BANNED_CPULIST=1-3,5-9\0IRQBALANCE_BANNED_CPUS=2", False)],
)
def test_an_irqbalance_that_would_move_them_back_is_drift(isolated, environment, is_banned):
    isolated.add_process("irqbalance", "/system.slice/irqbalance.service", environment=environment)
    assert ("without our ban" not in drift(isolated)) == is_banned


def test_irqbalance_is_kept_able_to_start_on_one_cpu_with_its_other_conditions(machine):
    machine.write("/units/irqbalance.service", "[Unit]\nConditionVirtualization=!container\r\nConditionCPUs=>1\n")
    path = f"{UNITS}/irqbalance.service.d/nodeops-cpu-manager-one-cpu.conf"

    machine.carry_out(machine.plan(isolate="services", reserved_cpus="0"))
    assert machine.files[path].endswith("ConditionCPUs=\nConditionVirtualization=!container\n")
    machine.carry_out(machine.plan(reserved_cpus="0-1"))
    assert machine.files[path] is None


def test_a_zombie_does_not_count_and_a_service_in_another_slice_is_a_warning(isolated):
    isolated.add_process("old", "/system.slice/old.service", state="Z")
    isolated.add_process("containerd", "/runtime.slice/containerd.service")

    result = verified(isolated)
    (outside,) = (each for each in result.findings if each.code == "isolation_incomplete")
    assert result.result == "passed" and result.detail.startswith("1 thread of")
    assert "containerd.service (in /runtime.slice)" in outside.message


def test_a_later_drop_in_that_outranks_ours_fails_the_change(machine):
    machine.files[f"{UNITS}/user.slice.d/zzz.conf"] = "[Slice]\nAllowedCPUs=0-7\n"
    with pytest.raises(NodeError, match="has not put user.slice on CPUs 0,4"):
        machine.carry_out(machine.plan(isolate="services"))


def test_running_out_of_vectors_rolls_the_transaction_back(machine, tmp_path, monkeypatch):
    switches, before = machine.plan(isolate="interrupts,workqueues").switches[::-1], machine.kernel()
    machine.errors[Machine.affinity(25)] = errno.ENOSPC
    with running_node(tmp_path / "node", monkeypatch) as node:
        monkeypatch.setattr(confinement.systemd, "restart_if_wanted", lambda unit: None)
        original = node.config.read_text()
        change = node.session().study(lambda reading: plan_change(reading, Wanted({"reservedSystemCPUs": "0"})))
        request = apply_request(change, "t1", "change", start_timeout=30, stable_seconds=0)

        record = calls.run_transaction(node, {**request, "switches": list(switches)}, None)["record"]

        assert record["phase"] == "rolled_back" and "no interrupt vector left for /proc/irq/25" in record["error"]
        assert machine.kernel() == before and node.config.read_text() == original and node.process


def test_a_release_that_was_cut_off_after_its_files_is_finished(machine):
    before = machine.kernel()
    machine.carry_out(machine.plan(isolate=True))
    release = machine.plan(isolate=False)
    machine.files.update(release.writes)
    cut_off = {"id": "t1", "phase": "writing", "owner": None, "switches": list(release.switches)}

    machine.carry_out(
        plan_change(machine.reading(journal={"interrupted": ["t1"], "this_boot": [cut_off]}, ours=False), Wanted())
    )

    assert machine.kernel() == before


def test_a_repair_is_not_held_up_by_isolation_that_cannot_follow(isolated):
    isolated.files.update({snapshots.CONFIG: STATIC.replace("0,4", "1"), snapshots.STATE: snapshots.NONE_STATE})
    isolated.write("/etc/tuned/active_profile", "cpu-partitioning")

    change = plan_repair(isolated.reading(running=False), Wanted())

    assert change.resets and [each["part"] for each in change.switches] == ["services"]
    assert {each.severity for each in change.findings if each.code == "managed_elsewhere"} == {"warning"}


@pytest.mark.parametrize("part", ["interrupts", "workqueues"])
def test_the_boot_script_leaves_what_the_node_code_can_release(machine, part):
    before, change = machine.kernel(), machine.plan(isolate=part)
    machine.files.update(change.writes)
    (script,) = (text for path, text in change.writes if path.endswith(".sh"))
    for top in ("/proc/", "/sys/", "/run/"):
        script = script.replace(top, f"{machine.root}{top}")
    del machine.errors[Machine.affinity(MANAGED)]

    subprocess.run(["sh", "-c", script], check=True)

    assert not drift(machine) and machine.kernel() != before
    note = machine.root / f"run/nodeops-cpu-manager/{part}/before"
    note.write_text(note.read_text().replace(str(machine.root), ""))
    machine.carry_out(machine.plan(isolate=False))
    assert machine.kernel() == before


@pytest.mark.parametrize(("cpus", "groups"), [({0}, [1]), ({31, 32}, [1, 0x80000000]), ({0, 96}, [1, 0, 0, 1])])
def test_masks_have_groups_of_32_cpus(cpus, groups):
    for mask in (mask_of(cpus), confinement._mask(cpus)):
        assert [int(group, 16) for group in mask.split(",")] == groups
        assert set(confinement.cpus_of_mask(mask)) == cpus
