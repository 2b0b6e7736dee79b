"""`repair`, `audit`, the lock and `rollback`. Each test goes on from where the one before left the nodes."""

import html
import json
import re
from pathlib import Path

import pytest
import yaml

from tests.lab import controllers, workloads
from tests.lab.evidence import STATIC, findings, fingerprint, nothing_changes, report_of, statuses
from tests.lab.faults import holds, injections
from tests.lab.faults.rounds import LOCK, each
from tests.lab.waiting import wait_until

CONFIG = "/var/lib/kubelet/config.yaml"
STATE = "/var/lib/kubelet/cpu_manager_state"
MEMORY_STATE = "/var/lib/kubelet/memory_manager_state"
FOREIGN_STATE = "/var/lib/kubelet/allocated_pods_state"
TEXT = "{{ 7*7 }} $(touch /run/ran) <b>"
# By node: what its kubelet says, and the state file that is at fault.
REPAIRABLE = {
    "corrupt": ("checkpoint is corrupted", STATE),
    "cut-off": ("unexpected end of JSON input", STATE),
    "empty": ("unexpected end of JSON input", STATE),
    "memory": ("machine state is different", MEMORY_STATE),
    "more-cpus": ("current set of available CPUs", STATE),
    "to-none": ("differs from state checkpoint policy", STATE),
    "to-static": ("differs from state checkpoint policy", STATE),
}
WAVES = ("corrupt", "cut-off", "empty")
IN_WAVES = {"cpu_manager_hosts": ",".join(WAVES)}


@pytest.fixture(scope="module", autouse=True)
def report_directory(site):
    site.set_vars(cpu_manager_report_dir=str(site.directory))


def configure(node, **fields):
    node.write(CONFIG, yaml.safe_dump({**yaml.safe_load(node.read(CONFIG)), **fields}))


def break_kubelet(node):
    node.run("systemctl stop kubelet")
    match node.name:
        case "corrupt":
            node.write(STATE, json.dumps({**node.cpu_manager_state(), "checksum": 1}))
        case "cut-off":
            node.write(STATE, node.read(STATE)[:20])
        case "empty":
            node.write(STATE, "")
        case "fatal":
            configure(node, cpuManagerPolicy=TEXT)
        case "foreign":
            node.write(FOREIGN_STATE, "{")
        case "memory":
            reserved = [{"numaNode": 0, "limits": {"memory": "300Mi"}}]
            configure(node, kubeReserved={"memory": "200Mi"}, reservedMemory=reserved)
        case "more-cpus":
            node.reboot(topology="1x4x1", wait=False)
        case "to-none":
            configure(node, cpuManagerPolicy="none")
        case "to-static":
            configure(node, cpuManagerPolicy="static", reservedSystemCPUs="0")
    node.run("systemctl start --no-block kubelet")
    wait_until(lambda: "Main process exited" in node.journal(lines=50), f"{node.name} to crash", interval=1)


def said_of(report, code, node):
    return " ".join(
        found["message"] for found in findings(report, code) if found["node"] in (node.name, node.node_name)
    )


def assert_text_stays_text(result, node):
    page = Path(re.search(r"^Report: (\S+\.html) ", result.output, re.MULTILINE)[1]).read_text()
    assert TEXT in result.output.partition("fatal: ")[2]
    assert any(TEXT in found["message"] for found in report_of(result)["findings"])
    assert TEXT not in page and TEXT in html.unescape(page)
    assert not node.exists("/run/ran")


def test_one_run_without_the_api_repairs_what_a_reset_can_and_explains_the_rest(site):
    healthy, fatal, foreign = map(site.node, ("healthy", "fatal", "foreign"))
    each(break_kubelet, [node for node in site.nodes if node.name != "healthy"])
    broken = {name: site.node(name).read(path) for name, (_, path) in REPAIRABLE.items()}

    with nothing_changes(site, healthy):
        result = site.playbook("repair", vars={"cpu_manager_kubeconfig": str(site.directory / "none")})

    report = report_of(result)
    assert result.rc == 2
    assert statuses(report) == {
        **dict.fromkeys(REPAIRABLE, "repaired"),
        "healthy": "unchanged",
        "fatal": "refused",
        "foreign": "refused",
    }
    for name, (own_error, path) in REPAIRABLE.items():
        node = site.node(name)
        assert own_error in said_of(report, "kubelet_down", node)
        (record,) = holds.records(node)
        assert [(entry["path"], node.read(entry["backup"])) for entry in record["reset"]] == [(path, broken[name])]
        assert node.cpu_manager_state()["policyName"] == node.live_config()["cpuManagerPolicy"]
        assert node.unit()["MainPID"] == str(record["kubelet"][0])
    assert site.node("more-cpus").cpu_manager_state()["defaultCpuSet"] == "0-3"

    assert FOREIGN_STATE in said_of(report, "foreign_state_file", foreign)
    assert foreign.read(FOREIGN_STATE) == "{" and not holds.records(foreign)
    assert "unknown policy" in said_of(report, "kubelet_down", fatal) and not holds.records(fatal)
    assert "The configuration is at fault" in result.output
    assert_text_stays_text(result, fatal)
    foreign.run(f"rm {FOREIGN_STATE} && systemctl restart kubelet")


def test_a_nodes_text_stays_text_on_ansible_2_16(site):
    result = site.playbook("repair", vars={"cpu_manager_hosts": "fatal"}, bin_dir=controllers.bin_dir("2.16"))
    assert_text_stays_text(result, site.node("fatal"))


def test_corrected_settings_repair_a_fatal_configuration_and_leave_a_healthy_node_alone(site):
    with nothing_changes(site, site.node("healthy")):
        result = site.playbook("repair", vars={**STATIC, "cpu_manager_hosts": "fatal,healthy"})
    assert result.rc == 0
    assert statuses(report_of(result)) == {"fatal": "repaired", "healthy": "unchanged"}
    assert site.node("fatal").live_config()["cpuManagerPolicy"] == "static"


def test_audit_gives_four_answers_reports_drift_and_fails_on_request(site):
    drifted, gated = site.node("to-none"), site.node("to-static")
    configure(drifted, cpuManagerPolicy="static")
    gates = yaml.safe_load(gated.read(CONFIG))["featureGates"]
    configure(gated, featureGates={**gates, "CPUManager": True})
    asked = {"cpu_manager_hosts": "healthy,to-none,to-static", "cpu_manager_kubelet_version": "1.34"}

    with nothing_changes(site, drifted, gated):
        result = site.playbook("audit", vars={**asked, "cpu_manager_policy": "static"})

    report = report_of(result)
    questions = ("now", "after_reboot", "with_settings", "on_version")
    assert (result.rc, result.changed) == (0, 0)
    assert {node["host"]: [node["starts"][question] for question in questions] for node in report["nodes"]} == {
        "healthy": [True, True, False, False],  # `static` needs a reservation
        "to-none": [False, False, True, True],  # the files and the state disagree until a reset
        "to-static": [True, True, True, False],  # the gate is gone by then
    }
    assert '"none" in the process and "static" in the files' in said_of(report, "restart_pending", drifted)

    for hosts, status in (("healthy", 0), ("healthy,to-none", 2)):
        assert site.playbook("audit", vars={"cpu_manager_hosts": hosts, "cpu_manager_fail_on": "error"}).rc == status


def test_a_pods_text_stays_text_on_ansible_2_16(site):
    node = site.node("healthy")
    pod = workloads.pod("odd", container={"image": TEXT})
    pod["metadata"]["namespace"] = site.namespace
    node.write("/etc/kubernetes/manifests/odd.yaml", json.dumps(pod))
    mirror = f"odd-{node.node_name}"
    try:
        wait_until(lambda: "InvalidImageName" in str(site.get("pod", mirror)), "the mirror pod")
        variables = {**STATIC, "cpu_manager_hosts": "healthy", "cpu_manager_verify_timeout": 1}
        result = site.playbook("rollout", vars=variables, bin_dir=controllers.bin_dir("2.16"))
    finally:
        node.run("rm /etc/kubernetes/manifests/odd.yaml")
    assert_text_stays_text(result, node)


@pytest.fixture(scope="module")
def original(site):
    """The first node's files before any rollout, with a comment that must survive one."""
    node = site.node(WAVES[0])
    node.write(holds.ENV_FILE, f"# {TEXT}\r\nKUBELET_EXTRA_ARGS=", 0o640)
    return {path: node.read(path) for path in (holds.ENV_FILE, CONFIG, STATE)}


def test_a_second_rollout_is_refused_and_an_unreachable_host_halts_the_first(site, original):
    first, lost, last = map(site.node, WAVES)
    held, untouched = site.directory / "held", fingerprint(last)
    variables = {**STATIC, **IN_WAVES, "cpu_manager_reconnect_timeout": 1}
    run = site.start_playbook("rollout", vars=variables, env=holds.environment("locked", held))
    try:
        wait_until(held.exists, "the first run to hold the lock", 300)
        second = site.playbook("rollout", vars={**STATIC, "cpu_manager_hosts": last.name})
        (refusal,) = findings(report_of(second), "lock_held")
        with injections.ssh_cut(lost):
            held.unlink()
            result = run.wait()
    finally:
        run.kill()

    assert second.rc == 2 and f"process {run.process.pid}," in refusal["message"]
    report = report_of(result)
    assert result.rc == 2
    assert statuses(report) == {first.name: "changed", lost.name: "failed", last.name: "not_started"}
    assert said_of(report, "host_unreachable", lost)
    assert [node.is_cordoned() for node in (first, lost, last)] == [False, True, False]
    assert fingerprint(last) == untouched
    assert site.get("configmaps", LOCK) is None
    assert first.read(holds.ENV_FILE).startswith(f"# {TEXT}\r\n")


def test_rollback_refuses_to_overwrite_an_edit(site):
    node = site.node(WAVES[0])
    ours = node.read(holds.ENV_FILE)
    node.write(holds.ENV_FILE, f"# Mine.\n{ours}")
    with nothing_changes(site, node):
        result = site.playbook("rollback", vars={"cpu_manager_hosts": node.name})
    node.write(holds.ENV_FILE, ours)
    assert result.rc == 2
    assert holds.ENV_FILE in said_of(report_of(result), "edited_since", node)


def test_rollback_restores_files_and_state_once_and_keeps_ten_records(site, original):
    node = site.node(WAVES[0])
    old = holds.records(node)[0]
    for number in range(12):
        node.write(f"{holds.RECORDS}/old-{number}/record.json", json.dumps({**old, "id": f"old-{number}"}))

    result = site.playbook("rollback", vars=IN_WAVES)

    assert result.rc == 0
    assert {path: node.read(path) for path in original} == original
    assert node.run(f"stat -c %a {holds.ENV_FILE}").stdout.strip() == "640"
    assert not node.run("find /etc/kubernetes -name '*nodeops*'").stdout
    assert node.live_config()["cpuManagerPolicy"] == "none"
    assert not any(site.node(name).is_cordoned() for name in WAVES)
    assert len(holds.records(node)) == 10
    assert not node.run("find /var/lib/nodeops-cpu-manager ! -path '*/old-*' -perm /077").stdout

    with nothing_changes(site, *map(site.node, WAVES)):
        again = site.playbook("rollback", vars=IN_WAVES)
    assert (again.rc, again.changed) == (0, 0)
