"""Isolation on a real kernel and systemd, beside irqbalance. The tests run in order, on one guest with CPUs 0 to 3."""

import time

import pytest

from tests.lab import workloads
from tests.lab.evidence import findings, nothing_changes, report_of, statuses
from tests.lab.host_census import MASKS, on_cpus, our_files

STATIC = {"cpu_manager_policy": "static", "cpu_manager_reserved_cpus": "0-1"}
ISOLATE = {"cpu_manager_isolate": True}
IRQBALANCE_ROUND = 1


@pytest.fixture(scope="module")
def guest(site):
    guest = site.node("guest")
    # The operator's own ban, which ours must outrank and leave in its file.
    options = f'IRQBALANCE_ARGS="--interval={IRQBALANCE_ROUND}"\nIRQBALANCE_BANNED_CPUS=2\n'
    guest.write("/etc/default/irqbalance", options)
    guest.run("systemctl enable --now irqbalance")
    return guest


def run(site, playbook, *arguments, **variables):
    result = site.playbook(playbook, *arguments, vars=variables)
    assert result.rc == 0
    return report_of(result)


def assert_confined(guest, *others):
    time.sleep(3 * IRQBALANCE_ROUND)  # its chance to move them back
    census = on_cpus(guest, *others)
    assert census.is_quiet, census
    assert guest.unit("irqbalance")["ActiveState"] == "active"
    assert guest.object()["status"]["capacity"]["cpu"] == "4"
    return census


def assert_free(guest):
    for cpu in range(4):
        census = on_cpus(guest, cpu)
        assert {"systemd", "kubelet", "containerd", "python3"} <= set(census.threads)
        assert census.movable_interrupts and len(census.masks) == MASKS
    assert not our_files(guest) and guest.unit("irqbalance")["ActiveState"] == "active"


def cpus_of_new_pods(site):
    site.apply(workloads.pod("pinned", cpu=1, guaranteed=True), wait=True)
    site.apply(workloads.pod("shared"), wait=True)
    allowed = [
        site.kubectl("exec", name, "--", "grep", "allowed_list", "/proc/1/status") for name in ("pinned", "shared")
    ]
    for name in ("pinned", "shared"):
        site.delete("pod", name)
    return [text.split()[1] for text in allowed]


def test_it_is_refused_without_a_list_of_reserved_cpus(site, guest):
    with nothing_changes(site):
        result = site.playbook("rollout", vars=ISOLATE)

    assert result.rc != 0 and findings(report_of(result), "isolation_needs_reserved_cpus")


def test_the_static_policy_alone_leaves_the_host_on_every_cpu(site, guest, capsys):
    run(site, "rollout", **STATIC)
    (node,) = run(site, "audit")["nodes"]

    assert_free(guest)
    assert node["isolation"]["threads"] > 30 and node["isolation"]["interrupts"] > 10
    with capsys.disabled():  # for the manual
        print(node["isolation"])


def test_a_rollout_leaves_only_the_interrupts_that_the_kernel_keeps(site, guest, capsys):
    report = run(site, "rollout", **STATIC, **ISOLATE)

    census, (node,) = assert_confined(guest, 2, 3), report["nodes"]
    count = node["isolation"]
    assert (count["threads"], count["interrupts"]) == (0, len(census.interrupts))
    assert 0 < count["unmovable_interrupts"] == count["interrupts"]
    assert [check["result"] for check in node["checks"] if check["name"] == "isolation"] == ["passed"]
    assert all(findings(report, code) for code in ("interrupts_unmovable", "reserved_cpus_shared"))
    assert "nohz_full=2-3" in findings(report, "kernel_arguments_suggested")[0]["remedy"]
    with capsys.disabled():
        print(count)


def test_a_second_run_changes_nothing(site, guest):
    irqbalance = guest.unit("irqbalance")["MainPID"]
    with nothing_changes(site):
        result = site.playbook("rollout", vars={**STATIC, **ISOLATE})

    assert (result.rc, result.changed, statuses(report_of(result))) == (0, 0, {"guest": "unchanged"})
    assert guest.unit("irqbalance")["MainPID"] == irqbalance


def test_it_outlasts_a_reload_and_restarts_and_pods_get_their_cpus(site, guest):
    guest.run("systemctl daemon-reload && systemctl restart irqbalance containerd kubelet")

    assert cpus_of_new_pods(site) == ["2", "0-1,3"]
    assert_confined(guest, 2, 3)


def test_it_is_in_place_after_a_boot_before_the_kubelet_starts(site, guest):
    guest.reboot()

    census = assert_confined(guest, 2, 3)
    kubelet_started = int(guest.unit()["ExecMainStartTimestampMonotonic"])
    for part in ("interrupts", "workqueues"):
        assert 0 < int(guest.unit(f"nodeops-cpu-manager-{part}")["ExecMainExitTimestampMonotonic"]) < kubelet_started
    site.apply(workloads.pod("pinned", cpu=1, guaranteed=True), wait=True)
    audit = run(site, "audit", **STATIC, **ISOLATE, cpu_manager_require_converged=True)
    explained = run(site, "explain", cpu_manager_pods=f"{site.namespace}/pinned")
    site.delete("pod", "pinned")

    assert not findings(audit, "isolation_drift") and not findings(explained, "isolation_drift")
    for report in (audit, explained):
        count = report["nodes"][0]["isolation"]
        assert (count["threads"], count["interrupts"]) == (0, len(census.interrupts))
    neighbours = explained["pods"][0]["containers"][0]["surroundings"]["neighbours"]
    assert "service" not in {each["kind"] for each in neighbours}


def test_drift_is_reported_and_a_rollout_ends_it(site, guest):
    guest.run("echo f >/sys/devices/virtual/workqueue/cpumask; echo 0-3 >/sys/fs/cgroup/system.slice/cpuset.cpus")
    guest.run("echo 3 >/proc/irq/3/smp_affinity_list")

    messages = " ".join(each["message"] for each in findings(run(site, "audit"), "isolation_drift"))
    assert all(text in messages for text in ("system.slice has CPUs 0-3", "(IRQ 3)", "cpumask allows CPUs 2-3"))

    assert statuses(run(site, "rollout", **STATIC, **ISOLATE)) == {"guest": "changed"}
    assert_confined(guest, 2, 3)


def test_it_follows_the_reserved_cpus_without_being_asked_and_rollback_follows_them_back(site, guest):
    run(site, "rollout", cpu_manager_reserved_cpus="3")

    assert_confined(guest, 0, 1, 2)
    assert cpus_of_new_pods(site) == ["2", "0-1,3"]

    run(site, "rollback")
    assert_confined(guest, 2, 3)
    assert "systemd" in on_cpus(guest, 1).threads


def test_false_gives_every_cpu_back(site, guest):
    boot_id = guest.boot_id()

    run(site, "rollout", cpu_manager_isolate=False)

    assert_free(guest)
    assert guest.boot_id() == boot_id and guest.live_config()["reservedSystemCPUs"] == "0-1"


def test_rollback_gives_every_cpu_back_and_each_interrupt_its_own(site, guest):
    boot_id = guest.boot_id()
    guest.run("echo 2 >/proc/irq/3/smp_affinity_list")  # it has no handler, so irqbalance leaves it alone
    run(site, "rollout", cpu_manager_reserved_cpus="0", **ISOLATE)
    assert_confined(guest, 1, 2, 3)

    run(site, "rollback")

    assert_free(guest)
    assert guest.boot_id() == boot_id and guest.read("/proc/irq/3/smp_affinity_list") == "2\n"


def test_a_node_that_has_lost_its_reserved_cpus_boots_and_audit_says_so(site, guest):
    run(site, "rollout", cpu_manager_reserved_cpus="2-3", **ISOLATE)

    guest.reboot("1x1x2", wait=False)

    guest.run("systemctl is-system-running --wait", check=False)
    drift = findings(run(site, "audit"), "isolation_drift")
    assert len(drift) == 3 and all("no longer has CPUs 2-3" in each["message"] for each in drift)
    run(site, "repair", cpu_manager_reserved_cpus="0")
    assert on_cpus(guest, 1).is_quiet and guest.live_config()["reservedSystemCPUs"] == "0"
