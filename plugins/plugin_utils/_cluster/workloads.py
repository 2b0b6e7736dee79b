"""Proof that the pods are back after a change."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from .._common.clock import Clock
from .._common.findings import Code, Finding
from .._common.wording import some
from .baseline import PodBefore, PodsBefore, boot_ids, kubelet_uid
from .client import ApiClient, ApiError, Json
from .objects import full_name, namespaced, status_of, uid_of
from .pods import (
    is_finished,
    is_mirror,
    is_pod_ready,
    is_terminating,
    node_of,
    phase_of,
    pods_on_all,
    read_owner,
    reason_and_message,
    state_of,
    waiting_states,
)
from .probe import is_probe_name
from .recreate import recreate
from .rejections import Rejection, is_rejected, recorded_rejections, rejections_in_pods
from .waiting import Tick, after, patiently, poll

POD_NOT_BACK = Code("pod_not_back", "error", "A pod that stayed on the node was Ready before and is not now.")
POD_STUCK = Code("pod_stuck_creating", "error", "A pod on the node does not get past ContainerCreating.")
EVENTS_UNREAD = Code("events_not_checked", "warning", "Events cannot be listed, so a rejected pod may go unseen.")

# Listing events reads all of them on the server, so it is done less often than listing a node's pods.
EVENT_INTERVAL = 5
# After the first rejection, how long the node's other pods get to show theirs.
REJECTION_GRACE = 5


def _broken_daemons(before: PodsBefore) -> list[PodBefore]:
    running = {pod.role for pod in before.pods if pod.phase == "Running"}
    return [pod for pod in before.pods if pod.is_daemon and pod.phase == "Failed" and pod.role not in running]


def new_rejections(before: PodsBefore, pods: list[Json], recorded: Iterable[Rejection]) -> list[Rejection]:
    """One for each pod name, leaving out what was going on before."""
    kubelet_uids = {uid_of(pod): kubelet_uid(pod) for pod in pods}
    # A DaemonSet replaces a rejected pod for ever, under names that differ in the last five characters.
    looping = {(pod.node, pod.name[:-5]) for pod in _broken_daemons(before)}
    by_name = {
        rejection.pod: rejection
        for rejection in (*recorded, *rejections_in_pods(pods))
        if kubelet_uids.get(rejection.uid, rejection.uid) not in before.excused
        and (rejection.node, rejection.pod[:-5]) not in looping
        and not is_probe_name(rejection.pod)
    }
    return [by_name[name] for name in sorted(by_name)]


def not_back(before: Iterable[PodBefore], pods: list[Json], booted: Mapping[str, str]) -> list[tuple[PodBefore, str]]:
    """The pods that were Ready, were not evicted, and have no Ready successor, each with its state."""
    by_role: dict[str, list[Json]] = {}
    for pod in pods:
        if not is_terminating(pod):
            by_role.setdefault(PodBefore.of(pod).role, []).append(pod)
    missing = []
    for earlier in before:
        present = by_role.get(earlier.role, [])
        if earlier.ready and any(_is_left_over(earlier, pod, booted) for pod in present):
            missing.append((earlier, "its status is still the one from before the reboot"))
            continue
        if not earlier.ready or any(is_pod_ready(pod) or _ended_by_itself(pod) for pod in present):
            continue
        if present:
            missing.append((earlier, state_of(present[-1])))
        elif earlier.is_daemon or earlier.static:
            missing.append((earlier, "it is gone and has no successor"))
    return missing


def _is_left_over(earlier: PodBefore, pod: Json, booted: Mapping[str, str]) -> bool:
    """No container outlives a reboot, but a pod says Ready until the new kubelet reports on it."""
    if earlier.static or not (earlier.boot_id and earlier.containers):
        return False  # static pods are asked of the kubelet itself
    rebooted = booted.get(earlier.node, earlier.boot_id) != earlier.boot_id
    return rebooted and is_pod_ready(pod) and PodBefore.of(pod).containers == earlier.containers


def _ended_by_itself(pod: Json) -> bool:
    return is_finished(pod) and pod["spec"].get("restartPolicy", "Always") != "Always" and not is_rejected(pod)


def being_created(before: PodsBefore, pods: list[Json]) -> list[Json]:
    """Pods in ContainerCreating, but for those that were Pending before."""
    pending_before = {pod.role for pod in before.pods if pod.phase == "Pending"}
    return [
        pod
        for pod in pods
        if not (is_terminating(pod) or is_finished(pod) or PodBefore.of(pod).role in pending_before)
        and _is_creating(pod)
    ]


def _is_creating(pod: Json) -> bool:
    reasons = [state.get("reason") for state in waiting_states(pod)]
    if "ContainerCreating" in reasons:
        return True
    # The kubelet has not reported on it yet, or says PodInitializing because even its init containers are waiting.
    containers = len(pod["spec"].get("initContainers") or ()) + len(pod["spec"].get("containers") or ())
    unreported = not status_of(pod).get("containerStatuses")
    return phase_of(pod) == "Pending" and (unreported or reasons == ["PodInitializing"] * containers)


def wait_for_pods(
    api: ApiClient, names: Sequence[str], before: PodsBefore, timeout: float, tick: Tick, watch_seconds: float = 0
) -> list[Finding]:
    """Error findings for pods on these nodes that did not come back. Looks for at least `watch_seconds`."""
    watch = _PodWatch(api, names, before, watch_seconds, tick.clock)
    in_time = poll(watch.step, max(timeout, watch_seconds), tick)
    findings = [rejection.finding() for rejection in watch.rejections]
    if not in_time:
        findings += [
            after(timeout, _with_warning(api, name, watch.uids.get(name), finding))
            for name, finding in watch.unsettled.items()
        ]
    if watch.recorded is None:
        findings.append(
            EVENTS_UNREAD.finding(
                "This account may not list events, so pods that were rejected and then replaced were not looked for.",
                "Allow it to list events in all namespaces.",
            )
        )
    return findings


class _PodWatch:
    def __init__(
        self, api: ApiClient, names: Sequence[str], before: PodsBefore, watch_seconds: float, clock: Clock
    ) -> None:
        self.clock = clock
        self.api = api
        self.names = names
        self.before = before
        self.watch_until = self.clock.monotonic() + watch_seconds
        self.watched: set[str] | None = None
        self.recorded: list[Rejection] | None = []
        self.events_due = self.clock.monotonic() + EVENT_INTERVAL
        self.give_up_at: float | None = None
        self.rejections: list[Rejection] = []
        self.unsettled: dict[str, Finding] = {}
        self.uids: dict[str, str] = {}

    @cached_property
    def booted(self) -> dict[str, str]:
        return boot_ids(self.api, self.names)

    def step(self) -> str | None:
        pods = pods_on_all(self.api, self.names)
        self.uids = {full_name(pod): kubelet_uid(pod) for pod in pods}
        now = self.clock.monotonic()
        watching = now < self.watch_until
        # A busy node always has some pod being created, so later arrivals are not waited for.
        if watching or self.watched is None:
            self.watched = {*(self.watched or ()), *map(uid_of, pods)}
        self.unsettled = self._unsettled(pods, self.watched)
        settled = not self.unsettled and not watching
        if settled or now >= self.events_due or (self.give_up_at and now >= self.give_up_at):
            self.recorded = recorded_rejections(self.api, self.names)
            self.events_due = now + EVENT_INTERVAL
        seen = {rejection.pod: rejection for rejection in self.rejections}
        seen.update({each.pod: each for each in new_rejections(self.before, pods, self.recorded or ())})
        self.rejections = list(seen.values())
        if self.rejections:
            self.give_up_at = self.give_up_at or now + REJECTION_GRACE
        if settled or (self.give_up_at and now >= self.give_up_at):
            return None
        if self.unsettled:
            return f"waiting for pods on {some(self.names)}: {some(list(self.unsettled))}"
        return f"watching the pods on {some(self.names)}"

    def _unsettled(self, pods: list[Json], watched: set[str]) -> dict[str, Finding]:
        rejected = {full_name(pod) for pod in pods if is_rejected(pod)}
        findings = {}
        for pod, state in not_back([pod for pod in self.before.pods if pod.node in self.names], pods, self.booted):
            if pod.name in rejected or (pod.is_daemon and read_owner(self.api, pod.namespace, pod.owner) is None):
                continue
            message = f"Pod {pod.name} on {pod.node} was Ready before the change and is not now: {state}."
            findings[pod.name] = POD_NOT_BACK.finding(message, _describe(pod.name), pod.node)
        for created in being_created(self.before, pods):
            if uid_of(created) in watched:
                name, node = full_name(created), node_of(created)
                message = f"Pod {name} on {node} has not started: {state_of(created)}."
                findings[name] = POD_STUCK.finding(message, _describe(name), node)
        return findings


def _with_warning(api: ApiClient, name: str, uid: str | None, finding: Finding) -> Finding:
    """Only events say why a container is not being created."""
    namespace, __, pod = name.partition("/")
    selector = f"type=Warning,involvedObject.kind=Pod,involvedObject.name={pod}"
    if uid:  # Events outlive their pod, and a StatefulSet's next one has the same name.
        selector += f",involvedObject.uid={uid}"
    try:
        events = [
            each for each in api.items(namespaced(namespace, "events"), fieldSelector=selector) if "reason" in each
        ]
    except ApiError:
        return finding
    if not events:
        return finding
    # Timestamps count whole seconds. An event's name ends in the nanosecond when it first happened.
    latest = max(events, key=lambda event: (event.get("lastTimestamp") or "", event["metadata"]["name"]))
    return replace(finding, message=f"{finding.message} Its last warning is {reason_and_message(latest)}.")


def _describe(name: str) -> str:
    namespace, __, pod = name.partition("/")
    return f"See `kubectl -n {namespace} describe pod {pod}`."


@dataclass(frozen=True)
class Recreated:
    """Pass `before` to the next `wait_for_pods`: it excuses the rejections dealt with, and expects the new pods."""

    pods: list[str]
    before: PodsBefore


def recreate_rejected(
    api: ApiClient, names: Sequence[str], before: PodsBefore, timeout: float, tick: Tick
) -> Recreated:
    """Delete newly rejected pods, and create again those that no controller will. Static pods are left."""
    pods = patiently(lambda: pods_on_all(api, names), timeout, tick)
    recorded = patiently(lambda: recorded_rejections(api, names), timeout, tick) or []
    static = {full_name(pod) for pod in pods if is_mirror(pod)}
    rejections = [each for each in new_rejections(before, pods, recorded) if each.pod not in static]
    uids = {rejection.uid for rejection in rejections}
    successors = {}
    for pod in pods:
        if uid_of(pod) in uids and (created := recreate(api, pod, timeout, tick)):
            successors[uid_of(pod)] = uid_of(created)
    records = tuple(replace(pod, uid=successors.get(pod.uid, pod.uid)) for pod in before.pods)
    names_done = [rejection.pod for rejection in rejections]
    excused = {*before.excused, *uids, *(each.uid for each in recorded if each.pod in names_done)}
    return Recreated(names_done, replace(before, pods=records, excused=tuple(sorted(excused))))
