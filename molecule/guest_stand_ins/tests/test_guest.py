"""The guest has what a sandbox lacks."""

import pytest

from tests.lab import workloads
from tests.lab.waiting import wait_until


@pytest.fixture
def guest(site):
    return site.node("guest")


def test_kernel_has_cgroup_v2_and_smt(guest):
    assert guest.run("stat -fc %T /sys/fs/cgroup").stdout == "cgroup2fs\n"
    assert guest.read("/sys/devices/system/cpu/smt/control") == "on\n"


def test_pod_runs_in_its_own_cgroup(site):
    site.apply(workloads.pod("inside", node="guest"), wait=True)
    assert site.kubectl("exec", "inside", "--", "cat", "/sys/fs/cgroup/cpuset.cpus.effective") == "0-3\n"


def test_logout_kills_what_systemd_run_did_not_start(guest, host_of):
    host = host_of("guest")
    host.check_output("setsid --fork sleep 1001 >/dev/null 2>&1; systemd-run --quiet --unit=kept sleep 1002")
    wait_until(lambda: guest.run(["pgrep", "-fx", "sleep 1001"], check=False).returncode == 1)
    assert guest.unit("kept")["ActiveState"] == "active"


def test_power_cut_loses_only_what_was_not_synced(guest):
    guest.run("echo kept >/etc/synced && sync && echo lost >/etc/unsynced")
    guest.reboot(topology="1x2x1")
    assert guest.read("/etc/synced") == "kept\n"
    assert guest.run("cat /etc/unsynced", check=False).stdout != "lost\n"
    assert guest.object()["status"]["capacity"]["cpu"] == "2"


def test_reboot_from_inside(guest):
    before = guest.boot_id()
    guest.run("echo kept >/etc/unsynced; systemctl reboot", check=False)
    guest.wait_for_boot(before)
    guest.wait_ready()
    assert guest.read("/etc/unsynced") == "kept\n"
