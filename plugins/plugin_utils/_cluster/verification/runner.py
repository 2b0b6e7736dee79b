"""What a check is, what it is given, and how a list of them is run."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from ..._common.checks import CheckResult
from ..._common.errors import Refused
from ..._common.findings import Finding
from ..._common.wording import some
from ..._node.reading import Reading
from ..baseline import PodsBefore
from ..client import ApiClient, concurrently
from ..waiting import Tick, poll, silent


@dataclass(frozen=True)
class Expectation:
    """`restarted_at`: when the old kubelet had exited, in epoch seconds on the node's clock."""

    restarted_at: float | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    allocatable_millicores: int | None = None
    boot_id: str | None = None
    seen_stable_for: float = 0  # seconds for which the node has watched the new process keep running
    seen_started: bool = False  # the node has seen this process get past its state files
    static_pods: Sequence[str] = ()
    isolation: Mapping[str, str] = field(default_factory=dict)  # what each host setting must describe, by its name


@dataclass(frozen=True)
class Probe:
    """The pod that proves pinning. Under `full-pcpus-only`, `cpus` must be a multiple of the threads in a core."""

    image: str
    namespace: str
    cpus: int = 1
    reserved: Collection[int] = ()


@dataclass
class Subject:
    """One node under verification. The three readings are None where the node itself cannot be read."""

    node: str
    expected: Expectation = Expectation()
    baseline: PodsBefore | None = None
    probe: Probe | None = None
    before: Reading | None = None  # before the change
    started: Reading | None = None  # right after its kubelet had started
    now: Reading | None = None
    results: dict[str, CheckResult] = field(default_factory=dict)

    @property
    def failed(self) -> bool:
        return any(result.failed for result in self.results.values())

    @property
    def findings(self) -> list[Finding]:
        found = (finding for result in self.results.values() for finding in result.findings_on(self.node))
        return list(dict.fromkeys(found))


CheckNodes = Callable[["Verification", Sequence[Subject]], Iterable[CheckResult]]
CheckOneNode = Callable[["Verification", Subject], CheckResult]


@dataclass(frozen=True)
class Check:
    name: str
    needs: Literal["api", "node"]
    run: CheckNodes  # gives one result for each subject, in their order
    undoes: bool = False  # a failure is the changed kubelet's, so going back helps
    once: bool = False  # too slow to repeat around the uncordon
    needs_open_node: bool = False  # cannot pass while our cordon keeps pods away


@dataclass
class Verification:
    """Without `connection`, every check that needs the API is `not_checked`."""

    connection: ApiClient | None
    kubelet_timeout: float
    pods_timeout: float
    tick: Tick = silent
    watch_seconds: float = 0  # a kubelet can reject a pod some seconds after it has posted Ready
    recreate_rejected: bool = False
    recreated: list[str] = field(default_factory=list)

    @property
    def api(self) -> ApiClient:
        if self.connection is None:
            raise RuntimeError("A check that uses the API must say that it needs it.")
        return self.connection

    def run(self, checks: Iterable[Check], subjects: Sequence[Subject]) -> None:
        """Leaves a result for each check in each subject. A check that is run again replaces its earlier result."""
        for check in checks:
            ready = []
            for subject in subjects:
                if reason := self._obstacle(check, subject):
                    subject.results.setdefault(check.name, CheckResult(check.name, "not_checked", reason))
                else:
                    ready.append(subject)
            for subject, result in zip(ready, check.run(self, ready) if ready else (), strict=True):
                subject.results[check.name] = result

    def _obstacle(self, check: Check, subject: Subject) -> str | None:
        if check.needs == "api" and self.connection is None:
            return "it needs the API server"
        if check.needs == "node" and subject.now is None:
            return "it needs a login on the node"
        return "an earlier check failed" if subject.failed else None


def each_node(check: CheckOneNode) -> CheckNodes:
    """One node after another."""
    return lambda verification, subjects: [check(verification, subject) for subject in subjects]


def until_passed(check: CheckOneNode) -> CheckNodes:
    """All nodes side by side, again and again, until none fails or the kubelet's time is over."""

    def run(verification: Verification, subjects: Sequence[Subject]) -> list[CheckResult]:
        results: dict[str, CheckResult] = {}

        def look() -> str | None:
            due = [each for each in subjects if each.node not in results or results[each.node].failed]
            seen = concurrently(lambda subject: check(verification, subject), due)
            results.update(zip((subject.node for subject in due), seen, strict=True))
            failing = [node for node, result in results.items() if result.failed]
            return f"waiting for the kubelet on {some(failing)}: {results[failing[0]].detail}" if failing else None

        poll(look, verification.kubelet_timeout, verification.tick)
        return [results[subject.node] for subject in subjects]

    return run


def failed_by(name: str, findings: Iterable[Finding]) -> CheckResult:
    """The result of a check whose findings say what is wrong."""
    findings = tuple(findings)
    errors = Refused(finding for finding in findings if finding.severity == "error")
    return CheckResult(name, "failed", errors.message.rstrip("."), findings)
