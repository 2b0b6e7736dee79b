"""What would become of a workload on each node, and how many of its pods fit. Each workload is tried alone."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace

from .._common.findings import Code, Finding
from .._common.wording import counted, some
from .._kubelet.admission import Kubelet, Pod, PodVerdict, read_pod
from .._kubelet.admission.kubelet import NOT_ADMITTED, POLICY_NONE
from .._planning.drain_findings import NOT_MODELLED
from .._planning.problem import PodInfo
from .._report.pinning import FitVerdict, NodeFit, WorkloadReport
from .causes import causes_of, reasons_of
from .manifest import Workload
from .nodes import NodeView, unknown_node
from .rejections import why_rejected
from .scheduling import Scheduler

TOO_FEW_FIT = Code("replicas_do_not_fit", "warning", "Fewer pods of a workload fit than its manifest asks for.")


@dataclass
class _Trial:
    """One node, filled with the workload's pods until the scheduler or the kubelet has had enough."""

    view: NodeView
    kubelet: Kubelet
    admitted: int = 0
    last: PodVerdict | None = None  # on the pod that was not admitted

    def offer(self, pod: Pod) -> bool:
        key = f"replica {self.admitted}"
        verdict = self.kubelet.offer(pod._replace(key=key))
        self.admitted += bool(verdict.admitted)
        self.last = None if verdict.admitted else verdict
        return bool(verdict.admitted)


def fit(
    workload: Workload, scheduler: Scheduler, views: Mapping[str, NodeView], living: Collection[str], only: str | None
) -> WorkloadReport:
    """`living` has the keys of the pods that have not ended. With `only`, no other node is tried."""
    problem, waiting = scheduler.problem, scheduler.new[workload.name]
    # The scheduler counts devices. Where they lie is still a doubt, if the topology manager cares.
    pod = read_pod(workload.pod, "")._replace(devices=())
    nodes = [node for node in range(len(problem.nodes)) if only in (None, problem.name(node))]
    trials = {}
    for node in sorted(set(nodes).intersection(scheduler.open_for(waiting, is_daemon=workload.replicas is None))):
        view = views.get(problem.name(node)) or unknown_node(problem.name(node))
        trials[node] = _Trial(view, Kubelet(view.managers(living), problem.nodes[node].allocatable))
    _fill(scheduler, waiting, pod, trials, once=workload.replicas is None)

    fits = [_node_fit(scheduler, waiting, pod, node, trials.get(node)) for node in nodes]
    report: WorkloadReport = {
        "name": workload.name,
        "replicas": len(trials) if workload.replicas is None else workload.replicas,
        "fit": sum(each["replicas"] or 0 for each in fits),
        "fit_pinned": sum(each["replicas"] or 0 for each in fits if each["verdict"] in ("pinned", "partly_pinned")),
        "nodes": fits,
        "findings": [],
    }
    findings = [*_causes(workload, trials.values()), *_rejections(pod, trials.values(), report["replicas"])]
    findings += _shortfall(report, workload, waiting, whole_cluster=only is None)
    return {**report, "findings": [finding.as_dict() for finding in dict.fromkeys(findings)]}


def _fill(scheduler: Scheduler, waiting: PodInfo, pod: Pod, trials: Mapping[int, _Trial], once: bool) -> None:
    """One pod a node in each round, since a spread can let a node take more once the others have theirs."""
    placed: list[tuple[PodInfo, int]] = []
    left = list(trials)
    while left:
        before = len(placed)
        for node in left:
            if scheduler.accepts(waiting, node) and trials[node].offer(pod):
                placed.append((waiting._replace(pod=replace(waiting.pod)), node))
                scheduler.placement.add(*placed[-1])
        has_more = len(placed) > before
        left = [node for node in left if has_more and not trials[node].last and not (once and trials[node].admitted)]
    for replica, node in placed:
        scheduler.placement.remove(replica, node)


def _node_fit(scheduler: Scheduler, waiting: PodInfo, pod: Pod, node: int, trial: _Trial | None) -> NodeFit:
    def told(verdict: FitVerdict, replicas: int | None, reason: str | None, detail: str) -> NodeFit:
        name = scheduler.problem.name(node)
        return {"node": name, "verdict": verdict, "replicas": replicas, "reason": reason, "detail": detail}

    if trial is None or not (trial.admitted or trial.last):
        obstacle = scheduler.obstacle(waiting, node)
        reason, detail = obstacle[:2] if obstacle else ("other_pods", "its own pods elsewhere rule it out")
        return told("no_room" if reason == "no_room" else "excluded", 0, reason, detail)
    if not trial.admitted and trial.last:
        if doubt := trial.last.doubt:
            return told("unknown", None, doubt.code, doubt.message)
        reason = str(trial.last.reason)
        return told("rejected", 0, reason, why_rejected(reason, pod, trial.view, trial.kubelet.managers).message)

    reasons = reasons_of(pod, trial.view)
    shared = [code.name for name, kind, __ in pod.containers if kind != "init" and (code := reasons[name])]
    lasting = sum(kind != "init" for __, kind, _amounts in pod.containers)
    verdict: FitVerdict = "not_pinned" if len(shared) == lasting else "partly_pinned" if shared else "pinned"
    further = f"a further one would be rejected ({trial.last.reason})" if trial.last and trial.last.reason else ""
    return told(verdict, trial.admitted, shared[0] if shared else None, further)


def _causes(workload: Workload, trials: Collection[_Trial]) -> Iterator[Finding]:
    views = {trial.view.rules: trial.view for trial in trials}.values()
    is_static = [view for view in views if view.rules.reserved_cpus is not None]
    for view in is_static or ([] if views else [unknown_node()]):
        yield from causes_of(workload.pod, view)
    if without := [trial.view for trial in trials if trial.view.rules.reserved_cpus is None]:
        (cause,) = causes_of(workload.pod, without[0])
        message = f"The CPU manager policy is none on {some([view.name for view in without])}."
        keep_off = "Keep the pods off those nodes with a nodeSelector, or run the `rollout` playbook on them."
        yield POLICY_NONE.finding(message, keep_off if is_static else cause.remedy)


def _rejections(pod: Pod, trials: Collection[_Trial], replicas: int) -> Iterator[Finding]:
    """The scheduler sees room on these nodes, so it may send them a pod that they reject."""
    by_reason: dict[str, list[_Trial]] = {}
    for trial in trials:
        if trial.last and trial.last.reason and trial.admitted < replicas:
            by_reason.setdefault(trial.last.reason, []).append(trial)
    for reason, rejecting in by_reason.items():
        first = min(rejecting, key=lambda trial: trial.admitted)
        told = why_rejected(reason, pod, first.view, first.kubelet.managers)
        after = f", after {counted(first.admitted, 'pod')}" if first.admitted else ""
        yield NOT_ADMITTED.finding(
            f"The scheduler can send a pod to {some([trial.view.name for trial in rejecting])} that the kubelet"
            f" rejects ({reason}). On {first.view.name}{after}: {told.message}",
            told.remedy,
            severity="warning",
        )


def _shortfall(report: WorkloadReport, workload: Workload, waiting: PodInfo, whole_cluster: bool) -> Iterator[Finding]:
    if whole_cluster and report["fit"] < report["replicas"]:
        in_doubt = sum(each["verdict"] == "unknown" for each in report["nodes"])
        doubt = f", not counting {counted(in_doubt, 'node')} in doubt" if in_doubt else ""
        message = f"It asks for {counted(report['replicas'], 'pod')}, and there is room for {report['fit']}{doubt}."
        yield TOO_FEW_FIT.finding(message, "Ask for fewer or smaller pods, or add nodes that they may use.")
    if unmodelled := [*waiting.pod_class.unmodelled, *["volume claim templates"] * workload.has_claim_templates]:
        message = f"The count leaves out {'; '.join(unmodelled)}."
        yield NOT_MODELLED.finding(message, "Take the count as the most that can fit.")
