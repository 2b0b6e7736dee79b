"""Who goes first, and whether another wave may start."""

from __future__ import annotations

from collections.abc import Sequence

from .._cluster.lock_notes import StopRequest
from .._cluster.objects import timestamp
from .._cluster.waiting import patiently
from .._common.errors import CpuManagerError
from .._common.findings import Code
from .._common.wording import counted, some
from .._fleet.context import Context
from .._fleet.host import Host
from .._fleet.variables import PREFIX
from .targets import resolve_targets

DEADLINE_REACHED = Code("deadline_reached", "warning", "The deadline has passed, so nodes are left for the next run.")
STOP_REQUESTED = Code("stop_requested", "warning", "`stop` has ended the run, so nodes are left for the next one.")
CANARY_NOT_FIRST = Code("canary_not_first", "error", "The play's own order would change a node before its canaries.")

_MOST_HOSTS_NAMED = 10


def named_canaries(context: Context) -> list[str]:
    pattern, task = context.variables.canary, context.task
    if not pattern:
        return []
    within = context.run.targets or task.variable("ansible_play_hosts_all")
    return resolve_targets(pattern, task.variable("groups"), set(within), "canary")


def require_canaries_first(context: Context, hosts: Sequence[Host]) -> None:
    """For someone else's play, whose order is not ours to choose."""
    canaries = named_canaries(context)
    if others := [host.name for host in hosts if host.name not in canaries and not host.is_resumed]:
        finished = ("unchanged", "skipped", "deferred", "done")
        if waiting := [name for name in canaries if not ((host := context.host(name)) and host.stage in finished)]:
            raise CpuManagerError(
                f"The play would change {some(others)} before {some(waiting)} of {PREFIX}canary is done.",
                "Name the canaries first in the play's `hosts` and set `serial`, or use the `rollout` playbook.",
                CANARY_NOT_FIRST,
            )


def canaries_among(context: Context, hosts: Sequence[Host]) -> list[Host]:
    capacity = context.run.capacity
    if context.operation.is_playbook:
        nodes = {node for wave in (capacity.waves if capacity else ()) if wave.canary for node in wave.nodes}
        return [host for host in hosts if host.node in nodes]
    names = named_canaries(context)
    if not names:
        names = context.world.store.update("first-batch", lambda first: first or list(hosts[0].batch))
    return [host for host in hosts if host.name in names]


def deadline_of(context: Context) -> float | None:
    """In epoch seconds on the API server's clock."""
    deadline, running_for = context.variables.deadline, context.world.clock.monotonic() - context.run.clock_at_start
    return deadline.for_start(context.api.now() - running_for) if deadline else None


def defer_if_over(context: Context, hosts: Sequence[Host]) -> bool:
    """True if the deadline or `stop` has ended the run, and these hosts are left for the next."""
    deadline, lock = deadline_of(context), context.lock
    timeout = context.variables.verify_timeout
    request = lock and patiently(lambda: lock.read_note(StopRequest, context.run.id), timeout, context.tick)
    if request:
        code, cause = STOP_REQUESTED, f"{request.asked_by} asked this run to stop at {request.asked_at}"
        remedy = "Run the same command again: it goes on from here."
    elif deadline is not None and context.api.now() >= deadline:
        code, cause = DEADLINE_REACHED, f"The deadline {timestamp(deadline)} has passed"
        remedy = "Run again with a deadline that lies ahead: the run goes on from here."
    else:
        return False
    for host in hosts:
        host.advance("deferred")
    names = some([host.name for host in hosts], _MOST_HOSTS_NAMED)
    context.note([code.finding(f"{cause}, which leaves {counted(len(hosts), 'node')}: {names}.", remedy)])
    context.task.progress(f"{cause}. Left for the next run: {names}.")
    return True
