"""A pool's running kubelets, held against what the operator has rendered for them, and told in a report."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ..._cluster.nodes import is_ready
from ..._common.findings import Code, Finding
from ..._kubelet.settings import Settings, configz_differences
from ..._kubelet.version import Version
from ..._node.flavor import PLATFORM_DRIFT
from ..._report.model import NodeFigures, NodeReport
from .change import PoolChange, outlook_differences
from .machine_config import FILE_FIELDS, Outlook
from .pool import failure_on, version_of
from .pool_watch import POOL_DEGRADED
from .prediction import NodeView, predict

NOT_ASKED = Code("kubelet_not_asked", "warning", "The kubelet's live configuration cannot be read through the API.")
UPDATE_PENDING = Code("pool_update_pending", "warning", "The pool has other settings than the node booted with.")


def figures(settings: Settings, allocatable: int | None) -> NodeFigures:
    return NodeFigures(settings, settings.get("reservedSystemCPUs"), allocatable)


def report_on(node: NodeView, **fields: Any) -> NodeReport:
    before = figures(node.settings, node.allocatable_millicores)
    version = str(version_of(node.raw))
    return NodeReport(node.name, node.name, flavor="openshift4", kubelet_version=version, before=before, **fields)


def audit_node(
    node: NodeView, today: PoolChange, wanted: PoolChange | None, version: Version | None
) -> tuple[NodeReport, list[Finding]]:
    predictions = {"after_reboot": predict(node, today)}
    if wanted:
        predictions["with_settings"] = predict(node, wanted)
    if version:
        predictions["on_version"] = predict(node, wanted or today, version)
    findings = [*node_findings(node, today.outlook), *(each for one in predictions.values() for each in one.findings)]
    # Whether a restart without a reboot would work depends on the state file, which the API does not show.
    starts = {"now": None, **{when: prediction.starts for when, prediction in predictions.items()}}
    later = predictions.get("with_settings")
    after = figures(later.settings, later.allocatable_millicores) if later else None
    requested = wanted.expected if wanted else {}
    return report_on(node, after=after, starts=starts, requested=requested), findings


def is_converged(node: NodeView, change: PoolChange) -> bool:
    """By the kubelet's own word where it can be asked."""
    if outlook_differences(node.booted, change.outlook, "", ""):
        return False
    return node.live is None or not configz_differences(change.expected, node.live)


def node_findings(node: NodeView, wanted: Outlook) -> Iterator[Finding]:
    if failure := failure_on(node.raw):
        remedy = "Read the log of the node's machine-config-daemon."
        yield POOL_DEGRADED.finding(f"The operator reports the node as {failure}.", remedy, node.name)
    if pending := outlook_differences(node.booted, wanted, "on the node", "in the pool"):
        remedy = "The operator reboots the node when its turn comes, unless the pool is paused."
        yield UPDATE_PENDING.finding(f"{pending}.", remedy, node.name)
    yield from live_findings(node)


def live_findings(node: NodeView) -> Iterator[Finding]:
    if node.live is None:
        reason = "/configz cannot be read" if is_ready(node.raw) else "The Node is not Ready"
        yield NOT_ASKED.finding(
            f"{reason}, so its settings are taken from its rendered MachineConfig.",
            "Allow `get` on nodes/proxy. For a kubelet that is down, run `repair` over SSH.",
            node.name,
        )
        return
    expected = {name: node.booted.settings.get(name) for name in FILE_FIELDS}
    if node.booted.sizing:
        expected["systemReserved"] = {key: node.booted.sizing.get(key) for key in ("cpu", "memory")}
    if drift := configz_differences({**expected, "kubeReserved": expected["kubeReserved"] or {}}, node.live):
        yield PLATFORM_DRIFT.finding(
            f"The running kubelet differs from its rendered MachineConfig: {'; '.join(drift)}.",
            "Run `audit` over SSH on this node to find the file or flag that does it.",
            node.name,
        )
