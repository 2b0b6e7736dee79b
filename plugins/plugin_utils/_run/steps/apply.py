"""Changing a host: the last look at lock, cordon and state, and then its transaction."""

from __future__ import annotations

from contextlib import suppress

from ..._change.diff import diff_of
from ..._change.plan import Change, require_start, with_fresh_state
from ..._change.reboot import has_started
from ..._cluster.client import ApiError
from ..._cluster.drain import pods_to_evict
from ..._cluster.nodes import is_cordoned, read_node
from ..._cluster.objects import full_name
from ..._cluster.waiting import patiently
from ..._common.errors import CpuManagerError
from ..._common.findings import Code
from ..._common.wording import some
from ..._fleet.capacity import drain_options
from ..._fleet.context import Context
from ..._fleet.host import Host, SeenNode
from ..._fleet.host_checks import verify_on_node, verify_through_api
from ..._fleet.locking import confirm_lock
from ..._kubelet.settings import same_value
from ..._node.outcome import ABORTED, Outcome
from ..._node.reading import CPU_STATE
from ..limits import within_limits
from .survey import require_surveyed

NO_LONGER_DRAINED = Code("no_longer_drained", "error", "The node was uncordoned or got pods between drain and restart.")


def apply(context: Context) -> None:
    require_surveyed(context)
    undrained = [] if context.operation.drains else within_limits(context, context.hosts("planned"))
    for host in [*context.hosts("drained"), *undrained] if not context.task.check_mode else ():
        if host.restarts:
            require_out_of_service(context, host)
            _refresh_state(context, host)
            transact(context, host, context.operation.journal_purpose)
        if not host.failed:
            _after_change(context, host)


def _after_change(context: Context, host: Host) -> None:
    host.advance("applied")
    if platform := context.platform_of(host):
        platform.after_apply(context, host)
    if not context.operation.needs_api:  # there is no cluster to wait for, so the proof follows at once
        verify_through_api(context, [host])
        verify_on_node(context, host)
        if not host.failed:
            host.advance("inspected")
            host.advance("done")


def require_out_of_service(context: Context, host: Host) -> None:
    """The drain may be minutes old: another run may have the lock by now, or someone has uncordoned the node."""
    if not context.operation.needs_api:
        _require_still_down(context, host)
        return
    confirm_lock(context)
    _require_still_drained(context, host)


def _require_still_down(context: Context, host: Host) -> None:
    """Without the API nothing is drained, so only a kubelet that is down may be restarted."""
    if context.session(host).study(lambda now: not now.is_down and has_started(now, stable_seconds=0)):
        message = "The kubelet has come up since it was found down, so it is not restarted."
        raise CpuManagerError(message, "Run the same command again: it judges the node as it is now.", ABORTED)


def require_another_restart_allowed(context: Context, host: Host) -> None:
    """For the way back, or a repair after a boot. A kubelet that is down waits for no API server and no drain."""
    with suppress(ApiError):
        confirm_lock(context)
    try:
        _require_still_drained(context, host)
    except CpuManagerError:
        if not context.session(host).study(lambda reading: reading.is_down):
            raise


def _require_still_drained(context: Context, host: Host) -> None:
    if not (host.drains and host.reached("cordoned")):
        return
    api, name, timeout = context.api, host.node_name, context.variables.verify_timeout
    node = patiently(lambda: read_node(api, name), timeout, context.tick)
    host.seen = SeenNode.of(node)
    remedy = "Find out who did that, and run the same command again: it drains the node anew."
    if not is_cordoned(node):
        message = "Someone has uncordoned the node since its drain, so its kubelet is not restarted."
        raise CpuManagerError(message, remedy, NO_LONGER_DRAINED)
    if not host.planned.before.is_down:
        pods = patiently(lambda: pods_to_evict(api, name, drain_options(context.variables)), timeout, context.tick)
        if pods:
            message = f"The node has got {some(sorted(map(full_name, pods)))} since its drain, so it is not restarted."
            raise CpuManagerError(message, remedy, NO_LONGER_DRAINED)


def transact(context: Context, host: Host, purpose: str, leave_stopped: bool = False) -> None:
    """Leaves a host whose transaction was committed at `changing`."""
    host.advance("changing")
    record_outcome(context, host, context.session(host).transact(host.planned, purpose, leave_stopped=leave_stopped))
    if context.task.diff_mode and not host.failed:
        context.result["diff"] = diff_of(host.planned)


def record_outcome(context: Context, host: Host, outcome: Outcome) -> None:
    host.outcome, host.reading, host.started = outcome, outcome.reading, outcome.reading
    host.note(outcome.warnings())
    phase = outcome.record["phase"]
    context.result["changed"] = phase != "aborted"
    if phase == "aborted" or phase == "rolled_back":
        host.advance(phase)
    if not outcome.committed:
        context.fail_host(host, [outcome.failure()])


def _refresh_state(context: Context, host: Host) -> None:
    if host.stage == "drained" and _drain_may_change_the_reset(host.planned):
        change = context.session(host).study(lambda now: with_fresh_state(host.planned, now))
        host.change = require_start(change, host.variables.allow_unknown)


def _drain_may_change_the_reset(change: Change) -> bool:
    """A static policy's state follows the pods. Another policy refuses it whatever it holds."""
    before, state = change.before.settings, change.before.cpu_state
    if before.get("memoryManagerPolicy") == "Static":
        return True
    if state is None or state.policy == "none":
        return False
    keeps_policy = same_value("cpuManagerPolicy", state.policy, change.after.settings.get("cpuManagerPolicy"))
    return keeps_policy or CPU_STATE not in change.resets
