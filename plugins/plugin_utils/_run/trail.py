"""Events on each Node that a run works on. They follow from the hosts' stages, whoever has moved those."""

from __future__ import annotations

from collections.abc import Iterator

from .._cluster.client import concurrently
from .._cluster.events import NAMESPACE, record_event
from .._cluster.lock import LOCK_LOST
from .._common.errors import CpuManagerError
from .._common.findings import Code
from .._fleet.context import Context
from .._fleet.host import Host

EVENTS_UNWRITTEN = Code("events_not_written", "warning", "Events could not be written on the Nodes.")

_FAILED = "CpuManagerFailed"


def write_events(context: Context) -> None:
    """Each is tried once. A trail is no reason to wait for the API server, or to fail."""
    if not context.operation.needs_api or context.operation.read_only or context.task.check_mode:
        return
    news = {host: events for host in context.handled_hosts if host.node and (events := _news(context, host))}
    for host, events in news.items():
        host.events.update(events)
    if any(error.code == LOCK_LOST.name for error in context.errors):
        context.world.store.save("no-events", True)  # the Nodes are another run's now
    if not news or context.world.store.load("no-events"):
        return
    api, run = context.api, context.run

    def write(host: Host) -> None:
        for reason, text in news[host].items():
            record_event(api, host.node_name, reason, f"Run {run.id} ({run.operation.name}): {text}", reason == _FAILED)

    try:
        concurrently(write, list(news))
    except CpuManagerError as error:
        message = f"Some Events on the Nodes are missing. {error.message}"
        forbidden = getattr(error, "status", None) == 403
        allow = f"Allow this account to create events in {NAMESPACE}."
        remedy = allow if forbidden else "None needed: the report has what they would have said."
        context.note([EVENTS_UNWRITTEN.finding(message, remedy)])
        context.world.store.save("no-events", forbidden)


def _news(context: Context, host: Host) -> dict[str, str]:
    return {reason: text for reason, text in _milestones(context, host) if reason not in host.events}


def _milestones(context: Context, host: Host) -> Iterator[tuple[str, str]]:
    if host.reached("cordoned") and host.drains and host.seen and host.seen.cordoned:
        yield "CpuManagerCordoned", "cordoned the node for a restart of its kubelet."
    if host.reached("applied") and (host.restarts or host.platform_report):
        asked = ", ".join(f"{name}={value}" for name, value in (host.change.requested if host.change else {}).items())
        yield "CpuManagerChanged", f"the node is changed{f', to {asked}' if asked else ''}."
    if host.stage == "done" and host.checks and not host.failed:
        yield "CpuManagerVerified", "the node has passed its checks."
    # Only codes: a message may quote the kubelet's log, and Events are read widely.
    if host.failed and (status := host.status(context.operation, check_mode=False)) != "refused":
        codes = ", ".join(dict.fromkeys(error.code for error in host.errors))
        yield _FAILED, f"{'rolled back' if status == 'rolled_back' else 'failed'} ({codes}); see the run's report."
