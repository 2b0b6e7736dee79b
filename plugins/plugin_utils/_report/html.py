"""The report as one page, with no script and nothing to fetch."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from . import grouping, pinning_text, wording
from .cpu_map import CpuMap, cpu_map_of
from .model import NodeReport, Report, Status, WaveReport
from .pod_map import pod_views

# The tone picks a colour, and the sign says the same without one.
STATUS_STYLES: dict[Status, tuple[str, str]] = {
    "failed": ("error", "✕"),
    "rolled_back": ("error", "↩"),
    "refused": ("warning", "!"),
    "repaired": ("good", "+"),
    "changed": ("good", "✓"),
    "planned": ("info", "→"),
    "not_started": ("quiet", "·"),
    "deferred": ("quiet", "»"),
    "audited": ("info", "○"),
    "unchanged": ("quiet", "="),
}
VERDICT_TONES = {
    **dict.fromkeys(pinning_text.VERDICTS, "quiet"),
    "pinned": "good",
    "partly_pinned": "info",
    "not_pinned": "warning",
    "pending": "warning",
    "rejected": "error",
}


@dataclass(frozen=True)
class NodeView:
    report: NodeReport
    anchor: str
    outcome: grouping.Outcome
    cpu_map: CpuMap
    causes: list[grouping.Cause]


@dataclass(frozen=True)
class WaveView:
    report: WaveReport
    number: int
    percent: int  # the headroom's size against the largest of any wave
    short: bool
    tightest: bool


def render_html(report: Report) -> str:
    causes = grouping.group_findings(pinning_text.general_findings(report))[::-1]  # Errors lead on a page.
    rows = grouping.group_nodes(report.nodes)
    template = _environment().get_template("page.html.j2")
    return template.render(
        report=report,
        summary=report.summary(),
        rows=rows,
        labels=grouping.request_labels(rows),
        prediction_note=grouping.prediction_note(rows),
        questions=grouping.questions_asked(report.nodes),
        waves=_wave_views(report.waves),
        checks=grouping.group_checks(report.nodes)[::-1],
        causes=causes,
        nodes=[] if report.pods and not report.workloads else _node_views(report.nodes, causes),
        pods=pod_views(report),
    )


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        finalize=_neutralised,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        counted=wording.counted,
        cpu_amount=wording.cpu_amount,
        host_list=wording.host_list,
        spaced=wording.spaced,
    )
    environment.globals.update(
        ANSWERS=wording.ANSWERS,
        CAPACITY_VERDICTS=wording.CAPACITY_VERDICTS,
        QUESTIONS=wording.QUESTIONS,
        STATUS_STYLES=STATUS_STYLES,
        VERDICT_TONES=VERDICT_TONES,
        pinning=pinning_text,
    )
    return environment


def _neutralised(value: Any) -> Any:
    """Markup is what our own macros return; any other text is data."""
    return wording.printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _node_views(nodes: list[NodeReport], causes: list[grouping.Cause]) -> list[NodeView]:
    causes_by_name = defaultdict(set)
    for index, cause in enumerate(causes):
        for name in cause.nodes:
            causes_by_name[name].add(index)

    views = []
    ordered = sorted(nodes, key=lambda node: (grouping.urgency_of(node), wording.natural_order(node.host)))
    for number, node in enumerate(ordered, 1):
        indexes = causes_by_name[node.host] | causes_by_name[node.node or node.host]
        own_causes = [causes[index] for index in sorted(indexes)]
        views.append(NodeView(node, f"node-{number}", grouping.outcome_of(node), cpu_map_of(node), own_causes))
    return views


def _wave_views(waves: list[WaveReport]) -> list[WaveView]:
    known = [wave.cpu_headroom_millicores for wave in waves if wave.cpu_headroom_millicores is not None]
    scale = max(map(abs, known), default=0) or 1
    tightest = grouping.tightest_wave(waves)
    views = []
    for number, wave in enumerate(waves, 1):
        headroom = wave.cpu_headroom_millicores or 0
        views.append(WaveView(wave, number, round(100 * abs(headroom) / scale), headroom < 0, number == tightest))
    return views
