from dataclasses import replace

from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._common.findings import Finding
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._report.grouping import URGENCY
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._report.model import STATUSES, NodeFigures, Report
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._report.terminal import render_text

from tests.unit.report.fleets import changed_node, large_rollout, small_rollout


def lines_of(report):
    """Without the table's padding."""
    return [" ".join(line.split()) for line in render_text(report).splitlines()]


def test_an_empty_report_is_one_line():
    assert render_text(Report("audit", failed=True)) == "audit FAILED. 0 nodes. 0 errors, 0 warnings."


def test_check_mode_says_so():
    assert "check mode, nothing was changed" in render_text(Report("rollout", check_mode=True))


def test_every_status_has_its_place_in_the_table():
    assert sorted(URGENCY) == sorted(STATUSES)


def test_500_alike_nodes_fit_a_screen():
    lines = lines_of(large_rollout())
    assert len(lines) < 35
    assert "worker-[001:500] 500 changed none -> static none -> 0,64 128 -> 126 reset" in lines
    assert "worker-[001:500]: The same everywhere." in lines
    assert "... and 495 more like this on worker-[006:500]; see the JSON report." in lines
    assert "21. worker-[201:210] (zone a, 80 pods to move, CPU headroom 90)" in lines  # the tightest of 50


def test_500_different_nodes_are_capped_and_the_failed_one_leads():
    nodes = [changed_node(f"w{number}", before=NodeFigures({}, None, 9000 + number)) for number in range(500)]
    nodes[400] = replace(nodes[400], status="failed")
    lines = lines_of(Report("rollout", nodes=nodes))
    assert len(lines) < 30
    assert lines[3].startswith("w400 failed")
    assert "... and 480 more changed, see the JSON report: w[19:399], w[401:499]" in lines


def test_missing_reserved_cpus_are_unknown_under_the_static_policy():
    node = changed_node("w1", after=NodeFigures({"cpuManagerPolicy": "static"}, None, 7000))
    assert "w1 changed none -> static none -> unknown 8 -> 7 reset" in lines_of(Report("rollout", nodes=[node]))


def test_requests_show_only_when_they_differ():
    first, second = changed_node("w1"), changed_node("w2")
    assert "asked" not in render_text(Report("rollout", nodes=[first, second])).lower()
    second = replace(second, requested={"kubeReserved": {"cpu": "2"}, "reservedSystemCPUs": None})
    lines = lines_of(Report("rollout", nodes=[first, second]))
    assert lines[4].startswith("w2") and lines[4].endswith("#2")
    assert "#2 asked for kubeReserved.cpu=2, reservedSystemCPUs=null" in lines


def test_a_change_that_has_no_column_is_shown():
    before = NodeFigures({"kubeReserved": {"cpu": "1", "memory": "1Gi"}}, "0")
    after = NodeFigures({"kubeReserved": {"cpu": "1", "memory": "2Gi"}, "reservedSystemCPUs": "0"}, "0")
    lines = lines_of(Report("rollout", nodes=[changed_node("w1", before=before, after=after)]))
    assert "also kubeReserved.memory: 1Gi -> 2Gi, reservedSystemCPUs: unset -> 0" in lines


def test_a_change_that_many_rows_share_is_said_once():
    settings = {"topologyManagerScope": "pod"}
    nodes = [changed_node(f"w{number}", after=NodeFigures(settings, str(number))) for number in range(4)]
    lines = lines_of(Report("rollout", nodes=nodes))
    assert [line for line in lines if "Scope" in line] == ["Also on w[0:3]: topologyManagerScope: unset -> pod"]


def test_an_audit_has_a_column_for_each_question_asked_and_bad_answers_lead():
    nodes = [
        changed_node(host, status="audited", starts={"now": True, "on_version": answer})
        for host, answer in [("w1", True), ("w2", None), ("w3", False)]
    ]
    header, *rows, note = lines_of(Report("audit", nodes=nodes))[2:7]
    assert header.endswith("STARTS NOW ON VERSION")
    assert [row.partition(" reset ")[2] for row in rows] == ["yes NO", "yes cannot tell", "yes yes"]
    assert note == "Where the status is audited, the value after an arrow is a prediction."


def test_checks_that_did_not_pass_are_named():
    lines = lines_of(small_rollout())
    assert "pinning not checked on w2: No pod has exclusive CPUs." in lines
    assert "ready failed on w2: No heartbeat came in 120 s." in lines
    assert not any("The node is Ready." in line for line in lines)


def test_errors_come_last_whole_and_each_with_its_own_remedy():
    long_message = "word " * 200 + "end."
    findings = [
        Finding("a", "error", "w1", long_message, "First."),
        Finding("a", "error", "w2", "Short.", "Second."),
        Finding("z", "warning", "w1", "Careful.", "Look."),
    ]
    assert lines_of(Report("rollout", findings=findings))[2:] == [
        "WARNING z",
        "w1: Careful.",
        "Remedy: Look.",
        "",
        "ERROR a (2 nodes)",
        f"w1: {long_message}",
        "Remedy: First.",
        "w2: Short.",
        "Remedy: Second.",
    ]
