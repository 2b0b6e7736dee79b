"""The answer for each pod, whatever has become of it, and for each workload of a manifest."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from .._cluster.client import ApiClient, Json, concurrently
from .._cluster.objects import condition, full_name, status_of, uid_of
from .._cluster.pods import is_finished, is_terminating, node_of, phase_of, pods_on
from .._common.findings import Code, Finding
from .._common.wording import counted, some
from .._kubelet.admission import read_pod
from .._kubelet.admission.kubelet import NOT_ADMITTED
from .._planning import read_cluster
from .._planning.requests import amounts, requests_of
from .._report.pinning import ContainerReport, PodReport, PodVerdict, WorkloadReport, about
from .causes import causes_of
from .fitting import fit
from .nodes import NodeView, unknown_node
from .question import Question
from .rejections import BY_THE_MANAGERS, Told, is_rejection, shortage, why_rejected
from .running import containers_by_model, examine
from .scheduling import Scheduler

NOT_SCHEDULED = Code("not_scheduled", "info", "A container is not pinned, because its pod has no node.")
POD_ENDED = Code("pod_ended", "info", "A container is not pinned, because its pod has ended or is ending.")


@dataclass(frozen=True)
class Answers:
    pods: list[PodReport]
    workloads: list[WorkloadReport]

    @property
    def findings(self) -> list[Finding]:
        """Those of all pods and workloads, each with the name of its own."""
        subjects: list[PodReport | WorkloadReport] = [*self.pods, *self.workloads]
        return [
            Finding(**{**finding, "message": about(subject["name"], finding["message"])})
            for subject in subjects
            for finding in subject["findings"]
        ]


def answer(api: ApiClient, question: Question, views: Mapping[str, NodeView]) -> Answers:
    """Call it after the nodes were read: a pod that is still there now was there all the while."""
    cluster = _Cluster(api, question, views)
    living = {read_pod(pod, "").key for pods in cluster.living.values() for pod in pods} if question.workloads else ()
    return Answers(
        [_explain(pod, cluster) for pod in question.pods],
        [fit(workload, cluster.scheduler, views, living, question.only_node) for workload in question.workloads],
    )


class _Cluster:
    def __init__(self, api: ApiClient, question: Question, views: Mapping[str, NodeView]) -> None:
        self._api, self.question, self.views = api, question, views
        listed = concurrently(lambda name: [pod for pod in pods_on(api, name) if not is_finished(pod)], views)
        self.living = dict(zip(views, listed, strict=True))

    @cached_property
    def scheduler(self) -> Scheduler:
        """It takes a read of the whole cluster, which a pod that has a node does not need."""
        return Scheduler(read_cluster(self._api), self.question.workloads)


def _explain(pod: Json, cluster: _Cluster) -> PodReport:
    node, reason = node_of(pod), status_of(pod).get("reason") or ""
    view = cluster.views.get(node) or unknown_node(node)
    now = next((each for each in cluster.living.get(node, [pod]) if uid_of(each) == uid_of(pod)), None)
    verdict: PodVerdict
    if phase_of(pod) == "Failed" and is_rejection(reason):
        verdict, findings = "rejected", [_rejected(pod, reason, view, cluster)]
    elif now is None or is_finished(now) or is_terminating(now):
        state = "is being deleted" if not is_finished(pod) else f"has ended ({reason or phase_of(pod)})"
        verdict, findings = "ended", [POD_ENDED.finding(f"The pod {state}.", "Ask about a pod that runs.")]
    elif not node:
        verdict, findings = "pending", [_not_scheduled(pod, cluster.scheduler), *causes_of(pod, view)]
    else:
        containers, findings = examine(pod, view)
        return _report(pod, _verdict(containers), containers, findings)
    containers = containers_by_model(pod, view)
    for container in containers:
        container["pinned"], container["why_not"] = False, findings[0].code
    return {**_report(pod, verdict, containers, findings), "reason": reason if verdict == "rejected" else None}


def _report(
    pod: Json, verdict: PodVerdict, containers: list[ContainerReport], findings: Sequence[Finding]
) -> PodReport:
    node = node_of(pod) or None
    return {
        "name": full_name(pod),
        "node": node,
        "verdict": verdict,
        "reason": None,
        "containers": containers,
        "findings": [finding.on(node).as_dict() for finding in findings],
    }


def _verdict(containers: Sequence[ContainerReport]) -> PodVerdict:
    answers = {container["pinned"] for container in containers if container["kind"] != "init"}
    if None in answers:
        return "unknown"
    return "partly_pinned" if len(answers) > 1 else "pinned" if True in answers else "not_pinned"


def _rejected(manifest: Json, reason: str, view: NodeView, cluster: _Cluster) -> Finding:
    """The figures are today's. The kubelet's own words are added where today's do not explain it."""
    pod, others = read_pod(manifest, ""), cluster.living.get(view.name, [])
    told: Told | None
    if reason.startswith("OutOf"):
        told = _out_of(reason.removeprefix("OutOf"), manifest, cluster.question.nodes.get(view.name), others)
    else:
        managers = view.managers({read_pod(other, "").key for other in others})
        fits_now = reason in BY_THE_MANAGERS and view.reading and not managers.copy().admit("", pod.needs).reason
        told = None if fits_now else why_rejected(reason, pod, view, managers)
    said = " ".join((status_of(manifest).get("message") or "nothing more").split()).rstrip(".")
    if told is None:
        told = Told(f"Its CPUs and memory would fit now. The kubelet said: {said}.", "Create the pod anew.")
    elif view.reading is None and reason in BY_THE_MANAGERS:
        told = told._replace(message=f"{told.message} The kubelet said: {said}.")
    return NOT_ADMITTED.finding(f"The kubelet rejected it ({reason}). {told.message}", told.remedy)


def _out_of(resource: str, manifest: Json, node: Json | None, others: Sequence[Json]) -> Told | None:
    def requested(pod: Json) -> int:
        return dict(requests_of(pod["spec"], status_of(pod)).for_kubelet.amounts).get(resource, 0)

    if node is None:
        return Told("Its node is gone.", "Create the pod anew.")
    allocatable = amounts(status_of(node).get("allocatable")).get(resource, 0)
    free = allocatable - sum(map(requested, others))
    if requested(manifest) <= free:
        return None
    message = f"The node is too full: {shortage(resource, requested(manifest), allocatable, free)}."
    return Told(message, "Request less, or let the scheduler choose the node.")


def _not_scheduled(pod: Json, scheduler: Scheduler) -> Finding:
    said = condition(pod, "PodScheduled").get("message")
    parts = list(_obstacles(full_name(pod), scheduler)) or ["It was placed or deleted a moment ago"]
    if said and not any("it requests" in part for part in parts):
        parts.append(f"The scheduler says: {said.rstrip('.')}")
    return NOT_SCHEDULED.finding(
        f"It has no node. {'. '.join(parts)}.",
        "Request less, loosen its rules, or make room on a node that it may use.",
    )


def _obstacles(name: str, scheduler: Scheduler) -> Iterator[str]:
    if (waiting := scheduler.pending.get(name)) is None:
        return
    scheduler.open_for(waiting)
    found = {node.name: scheduler.obstacle(waiting, number) for number, node in enumerate(scheduler.problem.nodes)}
    if free := [node for node, obstacle in found.items() if obstacle is None]:
        yield f"As far as its rules are modelled, {some(free)} could take it"
    if short := {node: each for node, each in found.items() if each and each.reason == "no_room"}:
        closest = min(short, key=lambda node: short[node].lacking)
        yield f"Too full: {counted(len(short), 'node')}. On {closest}, the closest, {short[closest].detail}"
    for detail, count in Counter(each.detail for node, each in found.items() if each and node not in short).items():
        yield f"On {counted(count, 'node')} {detail}"
