"""The beginning of a wave: may it start, and how far is the run?"""

from __future__ import annotations

from collections.abc import Sequence
from statistics import mean

from ..._cluster.lock_notes import Progress
from ..._cluster.waiting import patiently
from ..._common.wording import counted, some
from ..._fleet.context import Context
from ..._fleet.host import Host
from ..limits import within_limits
from ..pace import defer_if_over
from .survey import require_surveyed

_MOST_HOSTS_NAMED = 10


def begin(context: Context) -> None:
    require_surveyed(context)
    hosts = [] if context.halted else within_limits(context, context.hosts("planned"))
    if not hosts or context.task.check_mode or not context.operation.is_playbook:
        return
    # What an earlier run has left half done is finished whatever the time: nothing is to stay cordoned.
    if not any(host.is_resumed for host in hosts) and defer_if_over(context, _all_planned(context)):
        context.records.end_early()
        return
    for host in hosts:
        host.admitted = True
    _tell_progress(context, hosts)


def _all_planned(context: Context) -> list[Host]:
    hosts = (context.host(name) for wave in context.run.waves for name in wave)
    return [host for host in hosts if host and host.stage == "planned"]


def _tell_progress(context: Context, hosts: Sequence[Host]) -> None:
    run, now = context.run, context.world.clock.monotonic()
    number = next((number for number, wave in enumerate(run.waves) if hosts[0].name in wave), 0)
    starts = context.world.store.update("wave-starts", lambda earlier: [*(earlier or ())[:number], now])
    soaks = [context.variables.soak_seconds * wave.canary for wave in (run.capacity.waves if run.capacity else ())]
    estimate = f", about {spoken(time_left(starts, soaks))} left" if len(starts) > 1 else ""
    status = (
        f"Wave {number + 1} of {len(run.waves)}: {some([host.name for host in hosts], _MOST_HOSTS_NAMED)}. "
        f"{sum(map(len, run.waves[:number]))} of {counted(sum(map(len, run.waves)), 'node')} done{estimate}."
    )
    context.task.progress(status)
    if lock := context.lock:
        note = Progress(run.id, run.operation.name, status)
        patiently(lambda: lock.leave_note(note), context.variables.verify_timeout, context.tick)


def time_left(starts: Sequence[float], soaks: Sequence[float]) -> float:
    """`starts` are those of the waves so far, and `soaks` the seconds that each wave of the plan is watched for."""
    finished = len(starts) - 1
    usual = mean(starts[number + 1] - starts[number] - soaks[number] for number in range(finished))
    return sum(usual + soak for soak in soaks[finished:])


def spoken(seconds: float) -> str:
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min" if seconds >= 90 else f"{seconds:.0f} s"
