"""What a run has to tell. `Report.as_dict` is a public contract: fields may be added, never changed or removed."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any, Literal, get_args

from .._common.errors import CpuManagerError
from .._common.findings import SEVERITIES, Finding
from .pinning import Outlook, PodReport, WorkloadReport

VERSION = 1

Status = Literal[
    "unchanged",
    "planned",
    "changed",
    "deferred",
    "not_started",
    "refused",
    "rolled_back",
    "failed",
    "audited",
    "repaired",
]
STATUSES: tuple[Status, ...] = get_args(Status)
LEFT_AS_FOUND: tuple[Status, ...] = ("audited", "deferred", "not_started", "refused")
CHECK_RESULTS = ("passed", "failed", "not_checked")


@dataclass(frozen=True)
class NodeFigures:
    settings: dict[str, Any]  # by KubeletConfiguration field name
    reserved_cpus: str | None = None
    allocatable_millicores: int | None = None


@dataclass(frozen=True)
class NodeReport:
    host: str
    node: str | None = None
    status: Status = "not_started"
    flavor: str | None = None
    kubelet_version: str | None = None
    wave: int | None = None  # counted from 1
    requested: dict[str, Any] = field(default_factory=dict)
    before: NodeFigures | None = None
    after: NodeFigures | None = None  # a prediction in check mode and in an audit
    state_reset: bool = False
    files: list[str] = field(default_factory=list)
    cpus: list[list[int]] = field(default_factory=list)  # [id, socket, core, numa]
    exclusive: list[dict[str, str]] = field(default_factory=list)  # pod, container, cpus (a cpuset)
    checks: list[dict[str, str]] = field(default_factory=list)  # name, result, detail
    starts: dict[str, bool | None] = field(default_factory=dict)  # now, after_reboot, with_settings, on_version
    cordoned: bool | None = None  # when the Node was last read
    isolation: dict[str, Any] | None = None  # what may run on the unreserved CPUs, when the node was last read


@dataclass(frozen=True)
class WaveReport:
    nodes: list[str]
    canary: bool = False
    zone: str | None = None
    cpu_headroom_millicores: int | None = None
    moved_pods: int = 0


@dataclass(frozen=True)
class Report:
    playbook: str
    check_mode: bool = False
    failed: bool = False
    started: str | None = None
    finished: str | None = None
    capacity_verdict: str | None = None
    waves: list[WaveReport] = field(default_factory=list)
    nodes: list[NodeReport] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    pods: list[PodReport] = field(default_factory=list)
    workloads: list[WorkloadReport] = field(default_factory=list)
    outlook: Outlook | None = None
    run_id: str | None = None

    def summary(self) -> dict[str, Any]:
        """Every key is always there, so that a reader needs no default."""
        return {
            "nodes": len(self.nodes),
            "waves": len(self.waves),
            "state_resets": sum(node.state_reset for node in self.nodes),
            "statuses": _count((node.status for node in self.nodes), STATUSES),
            "checks": _count((check["result"] for node in self.nodes for check in node.checks), CHECK_RESULTS),
            "findings": _count((finding.severity for finding in self.findings), SEVERITIES),
        }

    def as_dict(self) -> dict[str, Any]:
        return {"version": VERSION, "summary": self.summary(), **json.loads(json.dumps(self, default=_plain))}

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Report:
        """Fields that a later release added are skipped."""
        version = data.get("version") if isinstance(data, Mapping) else None
        if version != VERSION:
            raise CpuManagerError(
                f"The report has version {version!r}, and this release reads version {VERSION}.",
                "Use the release of the collection that wrote it.",
            )
        try:
            return cls(
                **{
                    **_known_fields(cls, data),
                    "waves": [WaveReport(**_known_fields(WaveReport, wave)) for wave in data.get("waves", [])],
                    "nodes": [_node_from(node) for node in data.get("nodes", [])],
                    "findings": [Finding(**_known_fields(Finding, found)) for found in data.get("findings", [])],
                }
            )
        except TypeError as error:
            raise CpuManagerError(
                f"The report is incomplete or has a field of the wrong type: {error}.",
                "Use the JSON as the run wrote it.",
            ) from None


def _plain(value: Any) -> Any:
    """With `json` as the copier, which is many times quicker than `asdict`."""
    return {each.name: getattr(value, each.name) for each in fields(value)} if is_dataclass(value) else str(value)


def _count(values: Iterable[str], keys: Iterable[str]) -> dict[str, int]:
    return {**dict.fromkeys(keys, 0), **Counter(values)}


def _known_fields(kind: type, data: Mapping[str, Any]) -> dict[str, Any]:
    return {known.name: data[known.name] for known in fields(kind) if known.name in data}


def _node_from(data: Mapping[str, Any]) -> NodeReport:
    values = _known_fields(NodeReport, data)
    for side in ("before", "after"):
        if values.get(side) is not None:
            values[side] = NodeFigures(**_known_fields(NodeFigures, values[side]))
    return NodeReport(**values)
