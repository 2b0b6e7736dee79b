"""Pods, workloads and a plan's outlook in the terminal."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence, Sized
from typing import Any

from . import pinning_text as text
from .model import Report
from .pinning import Outlook, PodReport, WorkloadReport
from .wording import counted, host_list

MAX_SUBJECTS = 20
MAX_FIT_ROWS = 10
MAX_OUTLOOK = 5
_HOST_LIST_WIDTH = 60


def subject_sections(report: Report) -> Iterator[list[str]]:
    yield from map(_pod, text.pods_in_order(report.pods)[:MAX_SUBJECTS])
    yield _left_out(report.pods, MAX_SUBJECTS, "")
    yield from map(_workload, report.workloads[:MAX_SUBJECTS])
    yield _left_out(report.workloads, MAX_SUBJECTS, "")


def outlook_lines(outlook: Outlook | None) -> list[str]:
    if outlook is None:
        return []
    pinned, nearly = outlook["pinned"], outlook["nearly"]
    lines = [f"By this plan {counted(len(pinned), 'workload')} will become pinned. {text.pool_text(outlook)}"]
    lines += [f"  {pin['name']}: {text.pin_text(pin)}" for pin in pinned[:MAX_OUTLOOK]]
    lines += _left_out(pinned, MAX_OUTLOOK, "  ")
    lines += ["These nearly qualify:"] if nearly else []
    for miss in nearly[:MAX_OUTLOOK]:
        lines += [f"  {miss['name']} ({miss['code']}): {miss['message']}", f"    Fix: {miss['remedy']}"]
    return lines + _left_out(nearly, MAX_OUTLOOK, "  ")


def _pod(pod: PodReport) -> list[str]:
    where = f" on {pod['node']}" if pod["node"] else ""
    lines = [f"{pod['name']}{where}: {text.VERDICTS[pod['verdict']]}"]
    return [*lines, *(f"  {line}" for line in text.container_lines(pod)), *_findings(pod["findings"])]


def _workload(workload: WorkloadReport) -> list[str]:
    rows, lines = text.fit_rows(workload), [f"{workload['name']} {text.workload_text(workload)}"]
    for row in rows[:MAX_FIT_ROWS]:
        room = f", room for {row.replicas}{' each' * (len(row.nodes) > 1)}" if row.replicas else ""
        why = f" ({row.text.rstrip('.')})" if row.text else ""
        lines.append(f"  {host_list(row.nodes, _HOST_LIST_WIDTH)}: {text.VERDICTS[row.verdict]}{room}{why}")
    return [*lines, *_left_out(rows, MAX_FIT_ROWS, "  "), *_findings(workload["findings"])]


def _findings(findings: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    for finding in findings:
        severity = "" if finding["severity"] == "info" else f"{finding['severity'].upper()} "
        yield f"  {severity}{finding['code']}: {finding['message']}"
        yield f"    Fix: {finding['remedy']}"


def _left_out(items: Sized, shown: int, indent: str) -> list[str]:
    return [f"{indent}... and {len(items) - shown} more; see the page or the JSON report."] * (len(items) > shown)
