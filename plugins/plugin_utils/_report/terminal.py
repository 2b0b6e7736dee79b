"""The report as plain text. Its length follows the number of different outcomes, not the number of nodes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from .._common.wording import census_text
from .grouping import (
    URGENCY,
    Message,
    Row,
    group_checks,
    group_findings,
    group_nodes,
    prediction_note,
    questions_asked,
    request_labels,
    tightest_wave,
)
from .model import Report, WaveReport
from .pinning_lines import outlook_lines, subject_sections
from .pinning_text import general_findings, subjects_text
from .wording import ANSWERS, CAPACITY_VERDICTS, QUESTIONS, counted, cpu_amount, host_list, printable, spaced

MAX_ROWS = 20
MAX_WAVES = 6
MAX_MESSAGES = {"info": 3, "warning": 5, "error": 10}
MAX_CHECK_DETAILS = 3
MAX_CENSUSES = 3
_HOST_COLUMN_WIDTH = 36
_HOST_LIST_WIDTH = 100


def render_text(report: Report) -> str:
    if report.pods or report.workloads:
        parts = list(subject_sections(report))
    else:
        parts = [_nodes(report), _waves(report), outlook_lines(report.outlook), _checks(report)]
    sections = [[_headline(report)], *parts, _isolation(report), _findings(report)]
    return "\n\n".join("\n".join(printable(line) for line in lines) for lines in sections if lines)


def render_plan(report: Report) -> str:
    """What a run prints before it touches a node."""
    sections = [_nodes(report), _waves(report), _findings(report)]
    return "\n\n".join("\n".join(printable(line) for line in lines) for lines in sections if lines)


def _headline(report: Report) -> str:
    summary = report.summary()
    mode = " (check mode, nothing was changed)" if report.check_mode else ""
    statuses = [f"{summary['statuses'][status]} {spaced(status)}" for status in URGENCY if summary["statuses"][status]]
    nodes = counted(summary["nodes"], "node") + (f": {', '.join(statuses)}" if statuses else "")
    findings = f"{counted(summary['findings']['error'], 'error')}, {counted(summary['findings']['warning'], 'warning')}"
    subjects = subjects_text(report) or nodes
    return f"{report.playbook} {'FAILED' if report.failed else 'finished'}{mode}. {subjects}. {findings}."


def _nodes(report: Report) -> list[str]:
    rows = group_nodes(report.nodes)
    if not rows:
        return []
    shown, left_out = rows[:MAX_ROWS], rows[MAX_ROWS:]
    labels = request_labels(rows)
    header, *body = _aligned(_columns(shown, labels, questions_asked(report.nodes)))

    lines = [header]
    shared_changes = len({row.outcome.other_changes for row in shown} - {()}) == 1 and len(shown) > 2
    for row, line in zip(shown, body, strict=True):
        lines.append(line)
        if row.outcome.other_changes and not shared_changes:
            lines.append(f"  also {_other_changes(row)}")
    lines += _rows_left_out(left_out)
    if shared_changes:
        changing = [row for row in shown if row.outcome.other_changes]
        hosts = host_list((host for row in changing for host in row.hosts), _HOST_LIST_WIDTH)
        lines.append(f"Also on {hosts}: {_other_changes(changing[0])}")
    if labels:
        requests = dict.fromkeys(row.outcome.requested for row in shown)
        lines += [f"{labels[request]} asked for {request}" for request in requests]
    if note := prediction_note(shown):
        lines.append(note)
    return lines


def _columns(rows: list[Row], labels: dict[str, str], questions: list[str]) -> dict[str, list[str]]:
    outcomes = [row.outcome for row in rows]
    columns = {
        "HOSTS": [host_list(row.hosts, _HOST_COLUMN_WIDTH) for row in rows],
        "COUNT": [str(len(row.hosts)) for row in rows],
        "STATUS": [spaced(outcome.status) for outcome in outcomes],
        "POLICY": [outcome.policy.text() for outcome in outcomes],
        "RESERVED CPUS": [outcome.reserved.text() for outcome in outcomes],
        "ALLOCATABLE CPU": [outcome.allocatable.text() for outcome in outcomes],
    }
    if all(len(row.hosts) == 1 for row in rows):
        del columns["COUNT"]
    if any(outcome.state_reset for outcome in outcomes):
        columns["STATE"] = ["reset" if outcome.state_reset else "-" for outcome in outcomes]
    if labels:
        columns["ASKED"] = [labels[outcome.requested] for outcome in outcomes]
    for question in questions:
        title = f"STARTS {QUESTIONS[question]}" if question == questions[0] else QUESTIONS[question]
        answers = [dict(outcome.starts) for outcome in outcomes]
        columns[title.upper()] = [ANSWERS[starts[question]] if question in starts else "-" for starts in answers]
    return columns


def _aligned(columns: dict[str, list[str]]) -> list[str]:
    padded = []
    for title, values in columns.items():
        cells = [printable(cell) for cell in (title, *values)]
        width = max(map(len, cells))
        padded.append([cell.ljust(width) for cell in cells])
    return ["  ".join(cells).rstrip() for cells in zip(*padded, strict=True)]


def _other_changes(row: Row) -> str:
    return ", ".join(f"{name}: {change.text()}" for name, change in row.outcome.other_changes)


def _rows_left_out(rows: list[Row]) -> list[str]:
    hosts: dict[str, list[str]] = defaultdict(list)
    for row in rows:
        hosts[row.outcome.status] += row.hosts
    return [
        f"... and {len(names)} more {spaced(status)}, see the JSON report: {host_list(names, _HOST_LIST_WIDTH)}"
        for status, names in hosts.items()
    ]


def _waves(report: Report) -> list[str]:
    verdict = report.capacity_verdict
    capacity = f"Capacity: {CAPACITY_VERDICTS.get(verdict, verdict)}." if verdict else ""
    if not report.waves:
        return [capacity] if capacity else []

    waves = dict(enumerate(report.waves, 1))
    shown = set(waves) if len(waves) <= MAX_WAVES else {1, 2, tightest_wave(report.waves), len(waves)}
    widest = max(len(wave.nodes) for wave in report.waves)
    lines = [f"{counted(len(waves), 'wave')} of at most {counted(widest, 'node')}. {capacity}".rstrip()]
    for number, wave in waves.items():
        if number in shown:
            lines.append(_wave_line(number, wave))
        elif number - 1 in shown:
            lines.append("  ...")
    return lines


def _wave_line(number: int, wave: WaveReport) -> str:
    notes = ["canary"] if wave.canary else []
    if wave.zone:
        notes.append(f"zone {wave.zone}")
    notes.append(f"{counted(wave.moved_pods, 'pod')} to move")
    notes.append(f"CPU headroom {cpu_amount(wave.cpu_headroom_millicores)}")
    return f"  {number}. {host_list(wave.nodes, _HOST_COLUMN_WIDTH)} ({', '.join(notes)})"


def _isolation(report: Report) -> list[str]:
    """The nodes with the most threads first."""
    hosts: dict[str, list[str]] = defaultdict(list)
    counts = [(node.isolation, node.host) for node in report.nodes if node.isolation]
    for census, host in sorted(counts, key=lambda pair: -pair[0]["threads"]):
        hosts[census_text(census)].append(host)
    lines = [f"{host_list(names, _HOST_COLUMN_WIDTH)}: {text}." for text, names in hosts.items()]
    left_out = sum(map(len, list(hosts.values())[MAX_CENSUSES:]))
    return lines[:MAX_CENSUSES] + [f"... and {counted(left_out, 'more node')}; see the JSON report."] * bool(left_out)


def _checks(report: Report) -> list[str]:
    lines = []
    for check in group_checks(report.nodes):
        for detail in check.details[:MAX_CHECK_DETAILS]:
            where = f"  {check.name} {spaced(check.result)} on {host_list(detail.nodes, _HOST_LIST_WIDTH)}"
            lines.append(f"{where}: {detail.text}" if detail.text else where)
        lines += _messages_left_out(check.details[MAX_CHECK_DETAILS:])
    counts = ", ".join(f"{count} {spaced(result)}" for result, count in report.summary()["checks"].items() if count)
    return [f"Checks: {counts}.", *lines] if counts else []


def _findings(report: Report) -> list[str]:
    lines = []
    for cause in group_findings(general_findings(report)):
        limit = MAX_MESSAGES[cause.severity]
        reach = f" ({counted(len(cause.nodes), 'node')})" if len(cause.nodes) > 1 else ""
        lines += ["", f"{cause.severity.upper()} {cause.code}{reach}"]
        for remedy, messages in cause.by_remedy(stop=limit).items():
            for message in messages:
                where = f"{host_list(message.nodes, _HOST_LIST_WIDTH)}: " if message.nodes else ""
                lines.append(f"  {where}{message.text}")
            if remedy:
                lines.append(f"  Remedy: {remedy}")
        lines += _messages_left_out([message for message, __ in cause.entries[limit:]])
    return lines[1:]


def _messages_left_out(messages: Sequence[Message]) -> list[str]:
    if not messages:
        return []
    hosts = host_list((node for message in messages for node in message.nodes), _HOST_LIST_WIDTH)
    return [f"  ... and {len(messages)} more like this{f' on {hosts}' if hosts else ''}; see the JSON report."]
