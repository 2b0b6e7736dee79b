"""Watching canaries that are back in service, for trouble that takes a while to show."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from .._common.findings import Code, Finding
from .._common.wording import some
from .baseline import PodBefore, PodsBefore
from .client import ApiClient, Json
from .nodes import is_ready, read_node
from .objects import condition, full_name, status_of, uid_of
from .pods import node_of, pods_on_all
from .rejections import Rejection, recorded_rejections
from .waiting import Tick, poll
from .workloads import new_rejections

SOAK_FAILED = Code("soak_failed", "error", "A canary went NotReady, or a container on it restarted, during the soak.")

_EVENT_INTERVAL = 30  # listing events reads all of them on the server
_REMEDY = "Find the cause. Then run the same command again, which watches the node anew, or run `rollback`."


def soak(
    api: ApiClient, names: Sequence[str], before: PodsBefore, seconds: float, patience: float, tick: Tick
) -> list[Finding]:
    """Ends at the first trouble. An API server that is away at the end is waited for, for `patience` seconds."""
    watch = _Watch(api, names, before, seconds, tick)
    poll(watch.look, seconds + patience, tick)
    return watch.trouble


class _Watch:
    def __init__(self, api: ApiClient, names: Sequence[str], before: PodsBefore, seconds: float, tick: Tick) -> None:
        self.api, self.names, self.before, self.clock = api, names, before, tick.clock
        self.ends_at = self.clock.monotonic() + seconds
        self.events_due = self.clock.monotonic() + _EVENT_INTERVAL
        self.restarts_at_first: dict[tuple[str, str], int] | None = None
        self.ready_since: dict[str, str | None] = {}
        self.trouble: list[Finding] = []

    def look(self) -> str | None:
        left = self.ends_at - self.clock.monotonic()
        pods = pods_on_all(self.api, self.names)
        rejections = new_rejections(self.before, pods, self._recorded(is_last_look=left <= 0))
        self.trouble = [*self._unready(), *self._restarts(pods), *(each.finding() for each in rejections)]
        return None if self.trouble or left <= 0 else f"watching {some(self.names)} for another {left:.0f} s"

    def _recorded(self, is_last_look: bool) -> list[Rejection]:
        if not is_last_look and self.clock.monotonic() < self.events_due:
            return []
        self.events_due = self.clock.monotonic() + _EVENT_INTERVAL
        return recorded_rejections(self.api, self.names) or []

    def _unready(self) -> Iterator[Finding]:
        for name in self.names:
            node = read_node(self.api, name)
            since = condition(node, "Ready").get("lastTransitionTime")
            if not is_ready(node) or self.ready_since.setdefault(name, since) != since:
                yield SOAK_FAILED.finding("The Node went NotReady during the soak.", _REMEDY, name)

    def _restarts(self, pods: Sequence[Json]) -> Iterator[Finding]:
        # A Job's containers restart by design, and a pod that was broken before the change says nothing about it.
        broken = {pod.role for pod in self.before.pods if not pod.ready} - {p.role for p in self.before.pods if p.ready}
        counts = [
            (pod, status["name"], status.get("restartCount", 0))
            for pod in pods
            if pod["spec"].get("restartPolicy", "Always") == "Always" and PodBefore.of(pod).role not in broken
            for kind in ("initContainerStatuses", "containerStatuses")
            for status in status_of(pod).get(kind) or ()
        ]
        if self.restarts_at_first is None:
            self.restarts_at_first = {(uid_of(pod), container): count for pod, container, count in counts}
        for pod, container, count in counts:
            if count > self.restarts_at_first.get((uid_of(pod), container), 0):
                message = f"The container {container} of {full_name(pod)} restarted during the soak."
                yield SOAK_FAILED.finding(message, _REMEDY, node_of(pod))
