"""One host of a run: what was last seen of it, and what follows from that."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from .._change.plan import Change
from .._cluster.baseline import PodsBefore
from .._cluster.client import Json
from .._cluster.cordon import held_by_us
from .._cluster.label import Label, our_label
from .._cluster.nodes import is_cordoned, is_ready
from .._cluster.stored_baseline import StoredBaseline
from .._common.checks import CheckResult
from .._common.findings import Finding, errors_in
from .._node.outcome import Outcome
from .._node.reading import Reading
from .._report.model import NodeReport, Status
from .stages import TRANSITIONS, UNPROVEN, Stage, StageError
from .variables import Variables

if TYPE_CHECKING:
    from .run import Operation, Run


@dataclass(frozen=True)
class SeenNode:
    """The host's Node when it was last read."""

    cordoned: bool
    marked: bool  # a run of ours has begun on it and not released it
    ready: bool = True
    label: Label | None = None

    @classmethod
    def of(cls, node: Json) -> SeenNode:
        return cls(is_cordoned(node), held_by_us(node), is_ready(node), our_label(node))


@dataclass(eq=False)
class Host:
    name: str
    variables: Variables = field(default_factory=Variables)
    addresses: tuple[str, ...] = ()
    node: str | None = None
    own_run: Run | None = field(default=None, repr=False)  # where the `node` role plans for each host alone
    platform_report: NodeReport | None = None  # for a node that a platform shows us and no inventory has

    # The plan
    change: Change | None = field(default=None, repr=False)
    restarts: bool = False  # false for a node that an interrupted run changed and did not release
    drains: bool = False
    earlier: StoredBaseline | None = None  # what an interrupted run left on the Node
    batch: tuple[str, ...] = ()  # in someone else's play, the Nodes that go together with this one
    obstacles: list[Finding] = field(default_factory=list)  # errors that may turn out not to stop the run
    admitted: bool = False  # its wave has begun, so a deadline no longer holds it back

    # What was seen
    reading: Reading | None = field(default=None, repr=False)  # the latest
    started: Reading | None = field(default=None, repr=False)  # right after its kubelet had started
    outcome: Outcome | None = field(default=None, repr=False)
    seen: SeenNode | None = None
    baseline: PodsBefore | None = None
    checks: dict[str, CheckResult] = field(default_factory=dict)
    starts: dict[str, bool | None] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    errors: list[Finding] = field(default_factory=list)  # what has stopped this host
    must_undo: bool = False
    hooks: dict[str, Literal["begun", "passed", "failed"]] = field(default_factory=dict)
    events: set[str] = field(default_factory=set)  # the reasons of those that were written for its Node

    _stages: list[Stage] = field(default_factory=lambda: ["new"])

    @property
    def stage(self) -> Stage:
        return self._stages[-1]

    def advance(self, stage: Stage) -> None:
        """The only way for a stage to change."""
        if stage not in TRANSITIONS[self.stage]:
            raise StageError(f"{self.stage} -> {stage}")
        self._stages.append(stage)

    def reached(self, stage: Stage) -> bool:
        return stage in self._stages

    def decide(self, has_work: bool) -> None:
        stage: Stage = "planned" if has_work else "unchanged"
        if stage != self.stage:
            self.advance(stage)

    @property
    def failed(self) -> bool:
        return bool(self.errors)

    def note(self, findings: Iterable[Finding]) -> None:
        self.findings += [finding for finding in dict.fromkeys(findings) if finding not in self.findings]

    def fail(self, findings: Iterable[Finding]) -> None:
        findings = [finding.on(finding.node or self.node or self.name) for finding in findings]
        self.note(findings)
        self.errors += errors_in(findings) or findings

    def status(self, operation: Operation, check_mode: bool) -> Status:
        stage = self.stage
        if stage == "rolled_back":
            return "rolled_back"
        if self.failed:
            return "failed" if stage in ("cordoned", "done", *UNPROVEN) else "refused"
        if stage == "unchanged":
            return "audited" if operation.read_only else "unchanged"
        if stage == "deferred":
            return "deferred"
        if stage == "skipped":
            return "refused"
        if stage == "planned" and check_mode:
            return "planned"
        if stage == "done" or stage in UNPROVEN:
            return operation.status_after_change if self.was_changed else "unchanged"
        return "not_started"

    @property
    def is_resumed(self) -> bool:
        """An earlier run has begun on it and not finished."""
        return self.earlier is not None or bool(self.reading and self.reading.snapshot.journal["interrupted"])

    @property
    def was_changed(self) -> bool:
        """By this run, or by the one that it finishes."""
        if self.reached("changing") or self.earlier is None:
            return True
        last = self.planned.before.snapshot.journal["last"]
        return last is not None and last["phase"] == "committed" and last["id"] != self.earlier.last_transaction

    @property
    def planned(self) -> Change:
        if self.change is None:
            raise StageError("no plan yet")
        return self.change

    @property
    def latest(self) -> Reading:
        if self.reading is None:
            raise StageError("not read yet")
        return self.reading

    @property
    def node_name(self) -> str:
        if self.node is None:
            raise StageError("no Node yet")
        return self.node
