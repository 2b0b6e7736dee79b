"""Asking the run that holds the lock to end after its current wave."""

from __future__ import annotations

from ..._cluster.lock import LOCK_HELD
from ..._cluster.lock_notes import Progress, StopRequest
from ..._cluster.objects import timestamp
from ..._common.errors import CpuManagerError
from ..._common.findings import Code
from ..._fleet.context import Context
from ..._fleet.locking import fleet_lock

STOP_ASKED = Code("stop_asked", "info", "The running rollout has been asked to end after its current wave.")
NOTHING_TO_STOP = Code("nothing_to_stop", "warning", "No run holds the lock, so none was asked to stop.")
CANNOT_STOP = Code("cannot_stop", "error", "The run that holds the lock does not look for a request to stop.")


def stop(context: Context) -> None:
    if context.halted:
        return
    lock, now = fleet_lock(context), context.api.now
    held = lock.current()
    if held is None:
        _note_nothing_to_stop(context)
        return
    holder = f"{held.holder} has held the lock since {timestamp(held.acquired_at)}"
    if held.holder.is_known_dead():
        remedy = "Run its command again to finish the nodes that it has begun; `audit` names them."
        context.note([LOCK_HELD.finding(f"{holder}, and has died.", remedy, severity="warning")])
        return
    progress = lock.read_note(Progress, held.holder.run_id)
    if progress is None:
        raise CpuManagerError(
            f"{holder}, and cannot be stopped: Rancher or OpenShift 4 changes its nodes, or it is of release 0.1.0.",
            "Pause the change on that platform, or wait for the run to end.",
            CANNOT_STOP,
        )

    request = StopRequest(held.holder.run_id, f"{lock.holder.user} on {lock.holder.machine}", timestamp(now()))
    if lock.read_note(StopRequest, request.run_id) is None:
        if not context.task.check_mode and not lock.leave_note(request):
            _note_nothing_to_stop(context)
            return
        context.result["changed"] = True
    asked = "would be asked" if context.task.check_mode else "is asked"
    message = f"{holder}, for `{progress.playbook}`. {progress.status} It {asked} to end after its current wave."
    context.note([STOP_ASKED.finding(message, "None needed: its report will say what is left.")])
    if held.is_stale(now()):
        remedy = "If it has died, run its command again to finish the nodes that it has begun."
        context.note([LOCK_HELD.finding("Its lock has expired, so that run may be dead.", remedy, severity="warning")])


def _note_nothing_to_stop(context: Context) -> None:
    message = f"No run holds the lock in {context.variables.lock_namespace}, so none was asked to stop."
    remedy = "A run takes it once it has read its nodes: if one has just begun, ask again. The roles take no lock."
    context.note([NOTHING_TO_STOP.finding(message, remedy)])
