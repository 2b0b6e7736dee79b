"""A node that others change behind our back. Each test goes on from where the one before left it."""

import pytest

from tests.lab.evidence import findings, report_of
from tests.lab.waiting import wait_until

ENV_FILE = "/etc/default/kubelet"
DIRECTORY = "/etc/kubernetes/kubelet.conf.d"
OURS = f"{DIRECTORY}/99-nodeops-cpu-manager.conf"
AGENT = "[Unit]\nRequires=kubelet.service\nAfter=kubelet.service\n[Service]\nExecStart=/bin/sleep infinity\n"


@pytest.fixture(scope="module")
def node(site):
    site.set_vars(cpu_manager_report_dir=str(site.directory))
    return site.node("w1")


def apply(site, cpus, **options):
    settings = {"cpuManagerPolicy": "static", "reservedSystemCPUs": cpus}
    task = {"nodeops.cpu_manager.kubelet_apply": {"settings": settings, "stable_seconds": 1, **options}}
    result = site.playbook([{"hosts": "w1", "gather_facts": False, "tasks": [task]}])
    assert result.rc == 0
    return result


def test_a_unit_that_requires_the_kubelet_runs_again_afterwards(site, node):
    node.write("/etc/systemd/system/agent.service", AGENT)
    node.run("systemctl start agent")
    before = node.run("systemctl show -p MainPID agent").stdout

    apply(site, "0")

    assert node.run("systemctl is-active agent", check=False).stdout.strip() == "active"
    assert node.run("systemctl show -p MainPID agent").stdout != before
    node.run("systemctl stop agent")


def test_an_edit_that_keeps_an_old_time_is_applied(site, node):
    node.run(f"sed -i '/reservedSystemCPUs/s/0/1/' {OURS} && touch -d 2001-01-01 {OURS}")
    assert apply(site, "1").changed
    assert node.live_config()["reservedSystemCPUs"] == "1"


def test_a_kubelet_that_we_did_not_start_is_restarted_only_on_request(site, node):
    node.run(f"systemctl restart kubelet && touch {OURS}")
    doubted = apply(site, "1")
    assert not doubted.changed and "cannot tell" in doubted.output
    assert apply(site, "1", restart_if_unknown=True).changed


def test_rollback_does_not_switch_off_someone_elses_old_drop_in(site, node):
    theirs = f"{DIRECTORY}/10-theirs.conf"
    node.write(theirs, "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\nmaxPods: 50\n")
    node.run(f"touch -d 2001-01-01 {theirs}")
    node.run(f"sed -i '/reservedSystemCPUs/s/1/0/' {OURS}")  # as our change wrote it
    result = site.playbook("rollback", "--check")
    node.run(f"rm {theirs}")
    assert result.rc != 0 and theirs in findings(report_of(result), "edited_since")[0]["message"]


def test_repair_and_audit_tell_of_a_blanked_env_file_and_a_disabled_unit(site, node):
    node.write(ENV_FILE, "KUBELET_EXTRA_ARGS=\n")
    node.run("systemctl restart --no-block kubelet && systemctl disable kubelet")
    wait_until(lambda: "differs from state checkpoint policy" in node.journal(lines=50), "the crash loop")

    repaired = report_of(site.playbook("repair"))
    audited = report_of(site.playbook("audit"))

    for report in (repaired, audited):
        assert f"{OURS} is not read" in findings(report, "change_not_in_effect")[0]["message"]
    assert node.live_config()["cpuManagerPolicy"] == "none"
    assert audited["nodes"][0]["starts"] == {"now": True, "after_reboot": False}


def test_repair_does_not_apply_the_inventorys_policy_to_a_stopped_kubelet(site, node):
    site.set_vars(cpu_manager_policy="static", cpu_manager_reserved_cpus="0")
    node.run("systemctl stop kubelet")
    report = report_of(site.playbook("repair"))
    assert node.read(ENV_FILE) == "KUBELET_EXTRA_ARGS=\n" and findings(report, "settings_not_applied")
