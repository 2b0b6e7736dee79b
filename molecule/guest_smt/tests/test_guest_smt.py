"""SMT through a real kernel's control, and a reboot under real systemd."""

import pytest

from tests.lab.evidence import STATIC, findings, report_of
from tests.lab.runtime import IMAGE


@pytest.fixture(scope="module")
def guest(site):
    site.set_vars(cpu_manager_report_dir=str(site.directory), cpu_manager_probe_image=IMAGE)
    return site.node("guest")


def cpus(guest):
    return guest.run("cd /sys/devices/system/cpu && cat smt/control online").stdout.split()


def assert_pinned_without_smt(guest, result):
    (node,) = report_of(result)["nodes"]
    (probe,) = [check for check in node["checks"] if check["name"] == "probe"]
    assert probe["result"] == "passed" and probe["detail"].endswith("may use 2")
    assert cpus(guest) == ["off", "0,2"] and guest.cpu_manager_state()["policyName"] == "static"
    status = guest.object()["status"]
    assert (status["capacity"]["cpu"], status["allocatable"]["cpu"]) == ("2", "1")
    assert status["nodeInfo"]["bootID"] == guest.boot_id() and guest.unit()["NRestarts"] == "0"


def test_smt_goes_off_and_the_probe_pod_is_pinned(site, guest):
    assert cpus(guest) == ["on", "0-3"]

    result = site.playbook("rollout", vars={**STATIC, "cpu_manager_smt": "off"})

    assert result.rc == 0
    assert_pinned_without_smt(guest, result)


def test_smt_stays_off_across_a_reboot(site, guest, tmp_path):
    boot_id, tasks = guest.boot_id(), tmp_path / "tasks.yml"
    tasks.write_text("- ansible.builtin.raw: touch /etc/prepared\n")

    # SMT is not asked for again, so only our unit can have turned it off.
    result = site.playbook("reboot", vars={"cpu_manager_allow_reboot": True, "cpu_manager_reboot_tasks": str(tasks)})

    assert result.rc == 0 and guest.boot_id() != boot_id and guest.exists("/etc/prepared")
    assert not findings(report_of(result), "hardware_changed") and "nosmt" not in guest.read("/proc/cmdline")
    assert_pinned_without_smt(guest, result)
