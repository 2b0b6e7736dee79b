"""A run and the fleet's lock."""

from __future__ import annotations

from .._cluster.client import ApiError
from .._cluster.lock import LOCK_HELD, FleetLock, Holder, LockRecord
from .._cluster.lock_notes import Progress
from .._cluster.waiting import patiently
from .._common.errors import CpuManagerError
from .context import Context

_MARGIN_SECONDS = 300


def take_lock(context: Context, can_stop: bool = False) -> None:
    """`can_stop`: the waves are ours, so `stop` can end the run between two of them."""
    if context.run.holder:
        return
    if context.task.check_mode:
        if (held := read_lock(context)) and not held.is_stale(context.api.now()):
            message = f"{held.holder.user} on {held.holder.machine} is rolling out now, so this plan may not hold."
            context.note([LOCK_HELD.finding(message, "Plan again when that run has ended.", severity="warning")])
    elif context.operation.locks:
        lock = fleet_lock(context)
        progress = Progress(context.run.id, context.operation.name, "It is planning its waves.")
        lock.acquire(context.variables.take_over_lock, progress if can_stop else None)
        context.update_run(holder=lock.holder)
    else:
        confirm_lock(context)


def adopt_dead_lock(context: Context) -> None:
    """A run that died after its last node leaves only its lock. Ours is released with the report."""
    if context.operation.locks and not (context.run.holder or context.errors or context.task.check_mode):
        held = read_lock(context)
        if held and held.is_stale(context.api.now()):
            take_lock(context)


def confirm_lock(context: Context) -> None:
    """Right before a step that relies on it: the lock is ours or, for a run that takes none, nobody's."""
    context.task.require_controller()
    timeout = context.variables.verify_timeout
    if context.lock:
        patiently(context.lock.confirm, timeout, context.tick)
        return
    try:
        patiently(fleet_lock(context).require_free, timeout, context.tick)
    except ApiError as error:
        if error.status != 403:
            raise
        message = f"Whether another rollout is running cannot be seen. {error.message}"
        context.note([error.code.finding(message, error.remedy, severity="warning")])


def hold_lock_for(context: Context, seconds: float) -> None:
    """Before work during which nothing of ours can renew it."""
    if context.lock:
        context.lock.renew(seconds + _MARGIN_SECONDS)


def end_long_hold(context: Context) -> None:
    """So that a run which is killed later does not keep others out for all that time."""
    if lock := context.lock:
        patiently(lambda: lock.confirm(shorten=True), context.variables.verify_timeout, context.tick)


def release_lock(context: Context) -> None:
    try:
        if context.lock:
            context.lock.release()
            context.update_run(holder=None)
    except CpuManagerError as error:
        message = f"The lock was not released. {error.message}"
        context.note([error.code.finding(message, "It expires by itself.", severity="warning")])


def read_lock(context: Context) -> LockRecord | None:
    return fleet_lock(context).current()


def fleet_lock(context: Context) -> FleetLock:
    holder = Holder.for_process(context.run.id, context.task.controller_pid)
    return FleetLock(context.api, context.variables.lock_namespace, holder, clock=context.world.clock)
