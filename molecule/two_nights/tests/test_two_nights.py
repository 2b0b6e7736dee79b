"""Two maintenance nights on one fleet, and then each way back. Each test goes on from where the last one ended."""

import json
import re
import signal

import pytest
import yaml

from tests.lab import workloads
from tests.lab.evidence import STATIC, findings, nothing_changes, report_of, statuses
from tests.lab.waiting import wait_until

LABEL = "example.com/pinning"
HOOKS = ("before_drain", "before_uncordon", "after_release")
# It notes each call on the node, waits while the node has /etc/hold-HOOK, and fails if it has /etc/fail-HOOK.
SCRIPT = "h={{ nodeops_cpu_manager_hook.name }}; echo $h >>/etc/calls; while [ -e /etc/hold-$h ]; do sleep 0.2; done"
HOOK = [{"name": "Ask the gate", "ansible.builtin.shell": SCRIPT + "; [ ! -e /etc/fail-$h ]"}]
FILES = "find /etc/default /etc/kubernetes /etc/systemd /var/lib/kubelet/*.yaml -type f | sort | xargs sha256sum"


@pytest.fixture(scope="module", autouse=True)
def originals(site):
    return {node.name: node.run(FILES, check=False).stdout for node in site.nodes}


@pytest.fixture
def start(site, tmp_path):
    """A run with the night's usual variables."""
    hook = tmp_path / "hook.yml"
    usual = {"node_label": f"{LABEL}=on", **{f"{name}_tasks": str(hook) for name in HOOKS}}

    def start(playbook="rollout", *arguments, tasks=HOOK, **variables):
        hook.write_text(yaml.safe_dump(tasks))
        given = {f"cpu_manager_{name}": value for name, value in {**usual, **variables}.items()}
        return site.start_playbook(playbook, *arguments, vars={**STATIC, **given})

    return start


def calls(node):
    return node.run("cat /etc/calls", check=False).stdout.split()


def reservations(site):
    return {node.name: node.live_config().get("reservedSystemCPUs") for node in site.nodes}


def labelled(site):
    return [node.name for node in site.nodes if LABEL in node.object()["metadata"]["labels"]]


def in_service(site):
    return not any(node.is_cordoned() for node in site.nodes)


def test_mistakes_and_a_gate_that_cannot_be_reached_end_the_run_before_any_cordon(site, start):
    with nothing_changes(site):
        no_zone = start(deadline="05:30").wait()
        mistyped = start(tasks=[{"ansible.builtin.shel": "true"}]).wait()
        assert start("rollout", "--check").wait().rc == 0
    assert no_zone.rc != 0 and "no time zone" in no_zone.output
    assert mistyped.rc != 0 and "ansible.builtin.shel" in mistyped.output

    cut_off = start(tasks=[{"ansible.builtin.ping": None, "vars": {"ansible_user": "no-such-user"}}]).wait()
    assert cut_off.rc != 0 and "could not be reached" in findings(report_of(cut_off), "hook_failed")[0]["message"]
    assert in_service(site) and not any(calls(node) for node in site.nodes)


def test_first_night_a_restart_in_the_canary_s_soak_halts_the_run(site, start):
    w3 = site.node("w3")
    site.apply(workloads.daemon_set("agent", node="w3", command=["sh", "-c", "sleep 2147483646"]), wait=True)
    run = start(canary="w3", soak_seconds=300)
    run.wait_for("for another")
    w3.run(["pkill", f"-{signal.SIGKILL.value}", "-f", "^sleep 2147483646"])
    result = run.wait()

    report = report_of(result)
    assert result.rc != 0 and "agent" in findings(report, "soak_failed")[0]["message"]
    assert statuses(report) == {"w1": "not_started", "w2": "not_started", "w3": "failed", "w4": "not_started"}
    assert w3.is_cordoned() and labelled(site) == []
    assert result.output.index("4 waves of at most 1 node") < result.output.index("Wave 1 of 4: w3")


def test_first_night_the_canary_passes_and_a_gate_stops_the_next_node(site, start):
    w1, _, w3, _ = site.nodes
    w1.write("/etc/fail-before_drain", "")
    result = start(canary="w3", soak_seconds=3).wait()
    w1.run("rm /etc/fail-before_drain /etc/calls")

    report = report_of(result)
    assert result.rc != 0 and statuses(report)["w3"] == "changed" and statuses(report)["w1"] == "refused"
    assert ("soak", "passed") in [(check["name"], check["result"]) for check in report["nodes"][2]["checks"]]
    assert '"Ask the gate" failed' in findings(report, "hook_failed")[0]["message"]
    assert calls(w3) == ["before_drain", "before_uncordon", "before_uncordon", "after_release"]
    assert in_service(site) and labelled(site) == ["w3"] and re.search(r"Wave 2 of 4: w1.* left", result.output)


def test_first_night_ends_at_its_deadline(site, start):
    w1 = site.node("w1")
    w1.write("/etc/fail-before_uncordon", "")
    assert start().wait().rc != 0 and w1.is_cordoned()
    w1.run("rm /etc/fail-before_uncordon")
    result = start(deadline="1s").wait()

    report = report_of(result)
    assert result.rc == 0 and "w2, w4" in findings(report, "deadline_reached")[0]["message"]
    assert statuses(report) == {"w1": "changed", "w2": "deferred", "w3": "unchanged", "w4": "deferred"}
    assert in_service(site) and calls(w1) == ["before_drain", "before_uncordon", "before_uncordon", "after_release"]

    audit = site.playbook("audit", vars={**STATIC, "cpu_manager_require_converged": True})
    behind = [finding["node"] for finding in findings(report_of(audit), "not_converged")]
    assert audit.rc != 0 and behind == [site.node(name).node_name for name in ("w2", "w4")]


def test_second_night_a_stop_from_another_process_ends_the_run_after_its_wave(site, start):
    w2 = site.node("w2")
    w2.write("/etc/hold-before_uncordon", "")
    run = start(deadline="2h")
    wait_until(lambda: "before_uncordon" in calls(w2), "the hook on w2", 300)
    stop = site.playbook("stop")
    w2.run("rm /etc/hold-before_uncordon")
    result = run.wait()

    report = report_of(result)
    assert stop.rc == 0 and report["run_id"] in stop.output and "Wave 1 of 2: w2" in stop.output
    assert result.rc == 0 and findings(report, "stop_requested") and in_service(site)
    assert (statuses(report)["w2"], statuses(report)["w4"]) == ("changed", "deferred")

    events = site.kubectl("describe", "node", w2.node_name)
    for reason in ("Cordoned", "Changed", "Verified"):
        assert re.search(rf"CpuManager{reason} .* Run {report['run_id']}", events)


def test_second_night_the_next_run_does_the_rest_and_the_audit_is_clean(site, start):
    result = start().wait()
    assert result.rc == 0 and labelled(site) == ["w1", "w2", "w3", "w4"]
    assert calls(site.node("w2")) == calls(site.node("w4")) == list(HOOKS)

    audit = site.playbook("audit", vars={**STATIC, "cpu_manager_require_converged": True})
    assert audit.rc == 0 and not findings(report_of(audit), "not_converged")
    history = [json.loads(path.read_text()) for path in site.directory.glob("reports/history/rollout-2*.json")]
    assert report_of(result) in history and len(history) == 9


def test_last_undoes_only_a_canary_s_second_change(site):
    second = {"cpu_manager_reserved_cpus": "1", "cpu_manager_hosts": "w3"}
    assert site.playbook("rollout", vars=second).rc == 0
    each = report_of(site.playbook("rollback", "--check"))
    assert "rollback=last" in findings(each, "rollback_spans_runs")[0]["remedy"]

    with_last = site.playbook("rollback", vars={"cpu_manager_rollback": "last"})
    assert with_last.rc == 0 and set(reservations(site).values()) == {"0"} and len(labelled(site)) == 4
    assert [host for host, status in statuses(report_of(with_last)).items() if status == "changed"] == ["w3"]


def test_each_undoes_a_node_s_own_last_change(site):
    assert site.playbook("rollback", vars={"cpu_manager_hosts": "w1"}).rc == 0
    assert reservations(site) == {"w1": None, "w2": "0", "w3": "0", "w4": "0"} and "w1" not in labelled(site)


def test_original_brings_back_every_file_and_skip_blocked_leaves_out_an_edited_node(site, start, originals):
    w4 = site.node("w4")
    w4.write("/etc/default/kubelet", w4.read("/etc/default/kubelet") + "# A colleague's note.\n")
    result = start("rollback", rollback="original", skip_blocked=True, max_unavailable=2).wait()

    (skipped,) = findings(report_of(result), "node_skipped")
    assert result.rc == 0 and "edited_since" in skipped["message"] and "colleague" in w4.read("/etc/default/kubelet")
    assert [node.name for node in site.nodes if node.run(FILES, check=False).stdout != originals[node.name]] == ["w4"]
    assert labelled(site) == ["w4"] and in_service(site) and calls(site.node("w2")) == list(HOOKS) * 2


def test_the_roles_run_hooks_too_and_modules_share_their_defaults(site, start):
    w1 = site.node("w1")
    w1.run("rm /etc/calls")
    tasks = [
        {"nodeops.cpu_manager.kubelet_info": None, "register": "info"},
        {"ansible.builtin.assert": {"that": [f"info.node_name == '{w1.node_name}'", "info.flavor == 'kubeadm'"]}},
        {"nodeops.cpu_manager.kubelet_apply": {"settings": {"cpuManagerReconcilePeriod": "5s"}, "mode": "0600"}},
        {"ansible.builtin.include_role": {"name": "nodeops.cpu_manager.node"}},
        {
            "nodeops.cpu_manager.kubelet_info": None,
            "module_defaults": {"group/nodeops.cpu_manager.node": {"flavor": "x"}},
        },
    ]
    result = start([{"hosts": "w1", "become": True, "gather_facts": False, "tasks": tasks}]).wait()

    assert calls(w1) == list(HOOKS) and reservations(site)["w1"] == "0"
    assert w1.run("stat -c %a /etc/kubernetes/kubelet.conf.d/*").stdout.split() == ["600"]
    assert result.recap["w1"]["failed"] == 1 and re.search(r"fatal: .*flavor", result.output)
