"""`reboot` on nodes whose state, under the static policy, would stop the kubelet on other CPUs."""

import pytest
import yaml

from tests.lab.evidence import availability, findings, fingerprint, nothing_changes, report_of, statuses

STATE = "/var/lib/kubelet/cpu_manager_state"
MARK = "cpu-manager.nodeops/rebooted"
# Notes each call, and fails unless the kubelet is stopped, its state is gone and the node has no /etc/refuse.
PREPARE = {
    "name": "Prepare the machine",
    "ansible.builtin.shell": f"echo called >>/etc/calls; ! pgrep -x kubelet && [ ! -e {STATE} -a ! -e /etc/refuse ]",
}


@pytest.fixture
def reboot(site, tmp_path):
    site.set_vars(cpu_manager_report_dir=str(site.directory))

    def run(tasks, *arguments, **variables):
        (tmp_path / "tasks.yml").write_text(yaml.safe_dump(tasks))
        given = {"allow_reboot": True, "reboot_tasks": str(tmp_path / "tasks.yml"), **variables}
        return site.playbook("reboot", *arguments, vars={f"cpu_manager_{name}": given[name] for name in given})

    return run


def calls(node):
    return node.run("cat /etc/calls", check=False).stdout.count("called")


def test_nothing_happens_in_check_mode_without_the_opt_in_or_with_a_mistyped_module(site, reboot):
    with nothing_changes(site):
        planned = reboot([{**PREPARE, "check_mode": False, "tags": ["always"]}], "--check", allow_reboot=False)
        plan = report_of(planned)
        refused = reboot([PREPARE], allow_reboot=False)
        (refusal, *_) = findings(report_of(refused), "reboot_refused")
        mistyped = reboot([{"ansible.builtin.shel": "true"}])

    assert planned.rc == 0 and len(plan["waves"]) == 3 and plan["summary"]["state_resets"] == 3
    assert refused.rc != 0 and "cpu_manager_allow_reboot" in refusal["remedy"]
    assert mistyped.rc != 0 and "ansible.builtin.shel" in mistyped.output
    assert [calls(node) for node in site.nodes] == [0, 0, 0]


def test_a_task_that_cannot_reach_the_host_halts_the_run_with_the_kubelet_back(site, reboot):
    w1, w2, _ = site.nodes
    boot_id, state, untouched = w1.boot_id(), w1.read(STATE), fingerprint(w2)
    cut_off = {"ansible.builtin.ping": None, "vars": {"ansible_user": "no-such-user"}}

    result = reboot([cut_off, PREPARE])

    report = report_of(result)
    assert result.rc != 0 and statuses(report) == {"w1": "rolled_back", "w2": "not_started", "w3": "not_started"}
    assert "could not be reached" in findings(report, "reboot_tasks_failed")[0]["message"]
    assert (calls(w1), w1.boot_id(), w1.read(STATE)) == (0, boot_id, state)
    assert w1.live_config() and not w1.is_cordoned() and fingerprint(w2) == untouched


def test_a_resize_with_new_settings_halts_at_a_failed_task_and_resumes(site, reboot):
    w1, w2, w3 = site.nodes
    old = [node.boot_id() for node in site.nodes]
    for node in site.nodes:
        node.resize("1x4x2")
    w3.write("/etc/refuse", "")

    with availability(site, "web") as web:
        halted = reboot([PREPARE], reserved_cpus="2-3", max_unavailable=2)
        report, first_boot = report_of(halted), w1.boot_id()
        assert halted.rc != 0 and statuses(report) == {"w1": "changed", "w2": "rolled_back", "w3": "rolled_back"}
        assert '"Prepare the machine" failed' in findings(report, "reboot_tasks_failed")[1]["message"]
        assert "now has 0-7" in findings(report, "hardware_changed")[0]["message"]
        assert report["nodes"][0]["after"]["allocatable_millicores"] == 6000
        assert first_boot != old[0] and [w2.boot_id(), w3.boot_id()] == old[1:]
        for node in (w2, w3):
            assert node.live_config()["reservedSystemCPUs"] == "3" and not node.is_cordoned()

        w3.run("rm /etc/refuse")
        resumed = reboot([PREPARE], reserved_cpus="2-3", max_unavailable=2)

    assert resumed.rc == 0 and statuses(report_of(resumed)) == {"w1": "unchanged", "w2": "changed", "w3": "changed"}
    assert w1.boot_id() == first_boot and [calls(node) for node in site.nodes] == [1, 2, 2]
    assert web.lowest >= 1
    for node in site.nodes:
        assert node.object()["status"]["allocatable"]["cpu"] == "6" and not node.is_cordoned()
        assert node.cpu_manager_state()["defaultCpuSet"] == "0-7" and node.unit()["NRestarts"] == "0"
        assert MARK not in node.object()["metadata"]["annotations"]


def test_state_that_is_written_before_the_boot_is_repaired_after_it(site, reboot):
    w1 = site.node("w1")
    w1.resize("1x3x2")
    start_kubelet = {"ansible.builtin.shell": f"systemctl start kubelet; until grep 0-7 {STATE}; do sleep 0.2; done"}

    result = reboot([start_kubelet], hosts="w1")

    assert result.rc == 0 and not w1.is_cordoned()
    assert w1.cpu_manager_state()["defaultCpuSet"] == "0-5" and w1.object()["status"]["allocatable"]["cpu"] == "4"


def test_a_reserved_cpu_that_has_vanished_is_named_and_the_remedy_works(site, reboot):
    w1, w2, _ = site.nodes
    w1.resize("1x1x2")
    untouched = fingerprint(w2)

    result = reboot([PREPARE])

    (vanished,) = findings(report_of(result), "reserved_cpu_vanished")
    assert result.rc != 0 and "no longer has the reserved 2-3" in vanished["message"]
    assert w1.is_cordoned() and fingerprint(w2) == untouched

    for playbook in ("repair", "rollout"):
        assert site.playbook(playbook, vars={"cpu_manager_hosts": "w1", "cpu_manager_reserved_cpus": "0"}).rc == 0
    assert not w1.is_cordoned() and w1.object()["status"]["allocatable"]["cpu"] == "1"
