"""Proving a changed node: through the API, on the node, and on the node again once it has pods."""

from __future__ import annotations

from ..._fleet.context import Context
from ..._fleet.host import Host
from ..._fleet.host_checks import verify_on_node, verify_through_api
from .apply import record_outcome, require_another_restart_allowed
from .survey import require_surveyed


def verify(context: Context) -> None:
    require_surveyed(context)
    verify_through_api(context, context.hosts("applied"))


def inspect(context: Context) -> None:
    for host in context.hosts("verified"):
        verify_on_node(context, host)
        if not host.failed:
            host.advance("inspected")
            if not host.reached("cordoned"):
                host.advance("done")
    for host in context.hosts():
        _undo_if_due(context, host)


def recheck(context: Context) -> None:
    """The kubelet has admitted pods by now, and has written a state for them that it may refuse at its next start."""
    for host in context.hosts("uncordoned"):
        verify_on_node(context, host)
        if not host.failed:
            host.advance("rechecked")
    for host in context.hosts():
        _undo_if_due(context, host)


def _undo_if_due(context: Context, host: Host) -> None:
    # After a reboot the old state may not suit the hardware, and after the uncordon a restart would hit fresh pods.
    can_undo = host.stage in ("applied", "verified", "inspected") and not context.operation.reboots
    if not (host.must_undo and can_undo and host.outcome and host.outcome.committed):
        return
    host.must_undo = False
    require_another_restart_allowed(context, host)
    cause = host.errors[-1]
    outcome = context.session(host).undo(host.outcome, cause.message, cause.remedy)
    # The outcome's own finding quotes the cause.
    host.findings.remove(cause)
    host.errors.remove(cause)
    context.errors[:] = [error for error in context.errors if error != cause]
    record_outcome(context, host, outcome)
    if not host.failed:
        context.fail_host(host, [cause])
