"""Waiting for evicted pods to run elsewhere."""

from __future__ import annotations

from collections.abc import Sequence

from .._common.errors import Refused
from .._common.findings import Code, Finding
from .._common.wording import some
from .baseline import PodsBefore, Workload, members_by_owner
from .client import ApiClient, Json, concurrently
from .nodes import is_cordoned, node_path
from .objects import condition, full_name
from .pods import (
    is_finished,
    is_pod_ready,
    is_terminating,
    state_of,
)
from .rejections import rejections_in_pods
from .waiting import Tick, after, poll

NOT_REPLACED = Code("workload_not_recovered", "error", "A workload has fewer Ready pods than before the drain.")
WAITS_FOR_NODE = Code("workload_waits_for_node", "warning", "A replacement pod has no node while ours is cordoned.")


def shortfall(workload: Workload, pods: list[Json], replicas: int | None, cordoned: Sequence[str]) -> Finding | None:
    """None if the workload has recovered; a warning if only an uncordon can help; an error while it is short."""
    wanted = workload.ready if replicas is None else min(workload.ready, replicas)
    ready = sum(map(is_pod_ready, pods))
    if ready >= wanted:
        return None
    unready = [pod for pod in pods if not (is_pod_ready(pod) or is_finished(pod) or is_terminating(pod))]
    homeless = [pod for pod in unready if condition(pod, "PodScheduled").get("reason") == "Unschedulable"]
    reasons = some([f"{full_name(pod)} ({state_of(pod)})" for pod in unready]) or "no replacement exists"
    message = f"{workload} has {ready} Ready pods and had {workload.ready}: {reasons}."
    # A StatefulSet creates no further pod while one is Pending.
    held_up = workload.owner["kind"] == "StatefulSet" and len(homeless) == len(unready)
    if cordoned and homeless and (ready + len(homeless) >= wanted or held_up):
        return WAITS_FOR_NODE.finding(message, f"It may need {some(cordoned)} to be uncordoned.", workload.node)
    return NOT_REPLACED.finding(message, "Get these pods running, then run again.", workload.node)


def wait_for_displaced(api: ApiClient, before: PodsBefore, timeout: float, tick: Tick) -> list[Finding]:
    """Wait until the evicted pods' owners have as many Ready pods as before, or raise `Refused`.

    While one of the nodes is cordoned, a pod that the scheduler cannot place is returned as a warning and not waited
    for. Call again after the release.
    """
    short: list[tuple[Workload, Finding]] = []
    waiting = list(before.workloads)

    def look() -> str | None:
        if not waiting:
            return None
        nodes = concurrently(lambda name: api.find(node_path(name)) or {}, before.nodes)
        cordoned = [name for name, node in zip(before.nodes, nodes, strict=True) if is_cordoned(node)]
        members = members_by_owner(api, waiting)
        findings = [shortfall(workload, *members[workload.owner["uid"]], cordoned) for workload in waiting]
        short[:] = [(workload, finding) for workload, finding in zip(waiting, findings, strict=True) if finding]
        waiting[:] = [workload for workload, __ in short]
        # A controller replaces a rejected pod at once, so waiting would only pile them up.
        rejections = rejections_in_pods(pod for each in waiting for pod in members[each.owner["uid"]][0])
        if fresh := [each for each in rejections if each.node in before.nodes and each.uid not in before.excused]:
            raise Refused(rejection.finding() for rejection in fresh)
        late = list(dict.fromkeys(str(workload) for workload, finding in short if finding.severity == "error"))
        return f"waiting for replacement pods of {some(late)}" if late else None

    if poll(look, timeout, tick):
        return [finding for __, finding in short]
    raise Refused(after(timeout, finding) for __, finding in short if finding.severity == "error")
