"""Folds what repeats across a fleet, so that 500 nodes read like a few."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from .._common.findings import SEVERITIES, Finding, Severity
from .model import LEFT_AS_FOUND, NodeFigures, NodeReport, Status, WaveReport
from .wording import QUESTIONS, cpu_amount, flat_settings, natural_order, settings_text, spaced

# What needs the operator comes first, and so is never what a cap leaves out.
URGENCY: tuple[Status, ...] = (
    "failed",
    "rolled_back",
    "refused",
    "repaired",
    "changed",
    "planned",
    "not_started",
    "deferred",
    "audited",
    "unchanged",
)


@dataclass(frozen=True)
class Change:
    """A side is None when the report has no figures for it."""

    before: str | None
    after: str | None

    @property
    def differs(self) -> bool:
        return self.after is not None and self.after != self.before

    def text(self) -> str:
        before = self.before or "unknown"
        return f"{before} -> {self.after}" if self.differs else before


@dataclass(frozen=True)
class Outcome:
    """All that the table says about a node. Nodes with equal outcomes share a row."""

    status: Status
    policy: Change
    reserved: Change
    allocatable: Change
    other_changes: tuple[tuple[str, Change], ...]
    state_reset: bool
    requested: str
    starts: tuple[tuple[str, bool | None], ...]

    @property
    def differs(self) -> bool:
        return self.policy.differs or self.reserved.differs or self.allocatable.differs or bool(self.other_changes)


@dataclass(frozen=True)
class Row:
    outcome: Outcome
    hosts: list[str]


@dataclass(frozen=True)
class Message:
    text: str
    nodes: list[str]


@dataclass(frozen=True)
class OpenCheck:
    """A check that failed or was not made, with each distinct detail."""

    name: str
    result: str
    details: list[Message]


@dataclass(frozen=True)
class Cause:
    """The findings of one code and severity: each distinct message with its remedy, the commonest first."""

    code: str
    severity: Severity
    nodes: list[str]
    entries: list[tuple[Message, str]]

    def by_remedy(self, start: int = 0, stop: int | None = None) -> dict[str, list[Message]]:
        messages = defaultdict(list)
        for message, remedy in self.entries[start:stop]:
            messages[remedy].append(message)
        return dict(messages)


def reserved_cpus_of(figures: NodeFigures) -> str:
    return figures.reserved_cpus or str(figures.settings.get("reservedSystemCPUs") or "")


def outcome_of(node: NodeReport) -> Outcome:
    before, after = _columns(node.before), _columns(node.after)
    policy, reserved, allocatable = (Change(old, new) for old, new in zip(before, after, strict=True))
    return Outcome(
        status=node.status,
        policy=policy,
        reserved=reserved,
        allocatable=allocatable,
        other_changes=_other_changes(node),
        state_reset=node.state_reset,
        requested=settings_text(node.requested),
        starts=tuple((question, node.starts[question]) for question in QUESTIONS if question in node.starts),
    )


def urgency_of(node: NodeReport) -> tuple[int, bool, bool]:
    answers = node.starts.values()
    return URGENCY.index(node.status), False not in answers, None not in answers


def group_nodes(nodes: Iterable[NodeReport]) -> list[Row]:
    hosts = defaultdict(list)
    for node in sorted(nodes, key=lambda node: (urgency_of(node), natural_order(node.host))):
        hosts[outcome_of(node)].append(node.host)
    return [Row(outcome, names) for outcome, names in hosts.items()]


def request_labels(rows: Iterable[Row]) -> dict[str, str]:
    """A short label for each distinct request, or nothing when all hosts asked for the same."""
    requests = dict.fromkeys(row.outcome.requested for row in rows)
    return {request: f"#{number}" for number, request in enumerate(requests, 1)} if len(requests) > 1 else {}


def prediction_note(rows: Iterable[Row]) -> str | None:
    """An arrow on a node that the run left alone must not read as a change made."""
    statuses = {row.outcome.status for row in rows if row.outcome.differs}
    names = [spaced(status) for status in LEFT_AS_FOUND if status in statuses]
    return f"Where the status is {' or '.join(names)}, the value after an arrow is a prediction." if names else None


def questions_asked(nodes: Iterable[NodeReport]) -> list[str]:
    asked = {question for node in nodes for question in node.starts}
    return [question for question in QUESTIONS if question in asked]


def tightest_wave(waves: Iterable[WaveReport]) -> int | None:
    """The number of the first wave with the least headroom."""
    headrooms = [(wave.cpu_headroom_millicores, number) for number, wave in enumerate(waves, 1)]
    known = [(headroom, number) for headroom, number in headrooms if headroom is not None]
    return min(known)[1] if known else None


def group_checks(nodes: Iterable[NodeReport]) -> list[OpenCheck]:
    """Failed checks come last."""
    groups: dict[tuple[str, str], dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for node in nodes:
        for check in node.checks:
            if check["result"] != "passed":
                groups[check["name"], check["result"]][check.get("detail") or ""].append(node.host)
    checks = []
    for (name, result), details in groups.items():
        messages = [Message(detail, hosts) for detail, hosts in details.items()]
        checks.append(OpenCheck(name, result, sorted(messages, key=lambda message: -len(message.nodes))))
    return sorted(checks, key=lambda check: (check.result == "failed", check.name))


def group_findings(findings: Iterable[Finding]) -> list[Cause]:
    """Errors come last."""
    groups: dict[tuple[str, Severity], dict[tuple[str, str], list[str]]] = defaultdict(lambda: defaultdict(list))
    for finding in dict.fromkeys(findings):
        nodes = groups[finding.code, finding.severity][finding.message, finding.remedy]
        if finding.node:
            nodes.append(finding.node)
    causes = []
    for (code, severity), texts in groups.items():
        entries = [(Message(text, nodes), remedy) for (text, remedy), nodes in texts.items()]
        entries.sort(key=lambda entry: -len(entry[0].nodes))
        affected = dict.fromkeys(node for message, __ in entries for node in message.nodes)
        causes.append(Cause(code, severity, list(affected), entries))
    return sorted(causes, key=lambda cause: (SEVERITIES.index(cause.severity), cause.code))


def _columns(figures: NodeFigures | None) -> tuple[str | None, str | None, str | None]:
    if figures is None:
        return None, None, None
    policy = str(figures.settings.get("cpuManagerPolicy") or "none")
    # The static policy always reserves some, so there a missing figure does not mean none.
    reserved = reserved_cpus_of(figures) or ("none" if policy == "none" else "unknown")
    return policy, reserved, cpu_amount(figures.allocatable_millicores)


def _other_changes(node: NodeReport) -> tuple[tuple[str, Change], ...]:
    if node.before is None or node.after is None:
        return ()
    before, after = flat_settings(node.before.settings), flat_settings(node.after.settings)
    # The column shows the CPUs in effect, which hides a switch between naming them and letting the kubelet pick.
    same_cpus = _columns(node.before)[1] == _columns(node.after)[1]
    in_columns = ("cpuManagerPolicy",) if same_cpus else ("cpuManagerPolicy", "reservedSystemCPUs")
    return tuple(
        (name, Change(before.get(name, "unset"), after.get(name, "unset")))
        for name in sorted({*before, *after})
        if name not in in_columns and before.get(name) != after.get(name)
    )
