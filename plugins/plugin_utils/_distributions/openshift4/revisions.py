"""Are the control plane's static pods at the revision that their operators want?"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from ..._cluster.client import ApiClient, Json
from ..._cluster.objects import labels_of, namespaced, status_of
from ..._cluster.pods import is_pod_ready, state_of
from ..._cluster.waiting import Tick, poll
from ..._common.checks import CheckResult
from ..._common.errors import Refused
from ..._common.findings import Code, Finding
from ..._common.wording import some
from .pool import degraded_lines

REVISION_UNSETTLED = Code(
    "static_pod_revision_unsettled", "error", "A control-plane static pod is not running at its operator's revision."
)


@dataclass(frozen=True)
class Operand:
    resource: str
    namespace: str
    pod: str

    def mirror(self, node: str) -> str:
        return f"{self.pod}-{node}"


OPERANDS = (
    Operand("etcds", "openshift-etcd", "etcd"),
    Operand("kubeapiservers", "openshift-kube-apiserver", "kube-apiserver"),
    Operand("kubecontrollermanagers", "openshift-kube-controller-manager", "kube-controller-manager"),
    Operand("kubeschedulers", "openshift-kube-scheduler", "openshift-kube-scheduler"),
)


def unsettled_revision(operator: Json, entry: Json, mirror: Json | None, latest: bool) -> str | None:
    """`entry` is one of `nodeStatuses`. Without `latest`, a node whose turn has not come counts as settled."""
    current, target = entry.get("currentRevision", 0), entry.get("targetRevision", 0)
    newest = status_of(operator).get("latestAvailableRevision", 0)
    wanted = target or (newest if latest else current)
    if mirror is None:
        seen = "there is no such pod"
    elif labels_of(mirror).get("revision") != str(wanted):
        seen = f"the pod is at revision {labels_of(mirror).get('revision', 'none')}"
    elif not is_pod_ready(mirror):
        seen = f"the pod is {state_of(mirror)}"
    elif target or current != wanted:
        seen = "the operator has not confirmed it"
    else:
        return None
    return f"revision {wanted} is due, and {seen} (the node's current revision is {current}, the latest is {newest})"


def revision_findings(api: ApiClient, nodes: Collection[str], latest: bool, waited: float = 0) -> list[Finding] | None:
    """None if no operator has a static pod on these nodes."""
    findings, found = [], False
    for operand in OPERANDS:
        operator = api.find(f"/apis/operator.openshift.io/v1/{operand.resource}/cluster") or {}
        for entry in status_of(operator).get("nodeStatuses") or ():
            if entry.get("nodeName") not in nodes:
                continue
            found = True
            mirror = api.find(namespaced(operand.namespace, "pods", operand.mirror(entry["nodeName"])))
            if problem := unsettled_revision(operator, entry, mirror, latest):
                findings.append(_finding(operand, operator, entry, problem, waited))
    return findings if found else None


def wait_for_revisions(api: ApiClient, nodes: Collection[str], latest: bool, timeout: float, tick: Tick) -> CheckResult:
    """Raises `Refused` when time runs out."""
    findings: list[Finding] | None = None

    def look() -> str | None:
        nonlocal findings
        findings = revision_findings(api, nodes, latest, timeout)
        waiting = sorted({finding.node or "" for finding in findings or ()})
        return f"waiting for static pod revisions on {some(waiting)}" if waiting else None

    if not poll(look, timeout, tick):
        raise Refused(findings or ())
    if findings is None:
        return CheckResult("revisions", "not_checked", "no operator lists a static pod on this node")
    return CheckResult("revisions", "passed", "each static pod is Ready at its operator's revision")


def _finding(operand: Operand, operator: Json, entry: Mapping[str, str], problem: str, waited: float) -> Finding:
    node, lines = entry["nodeName"], degraded_lines(operator)
    when = f" after {waited:g} s" if waited else ""
    degraded = f"Its operator is Degraded: {' | '.join(lines)}" if lines else "Its operator is not Degraded."
    return REVISION_UNSETTLED.finding(
        f"Static pod {operand.namespace}/{operand.mirror(node)} is not settled{when}: {problem}. {degraded}",
        f"The cause is not known. See `oc describe {operand.resource} cluster`, the installer pods in "
        f"{operand.namespace}, and the kubelet's log.",
        node,
    )
