"""In someone else's play, `serial` sets the pace and not our waves. A limit that is given must hold there too."""

from __future__ import annotations

from collections.abc import Sequence

from .._common.errors import CpuManagerError
from .._common.findings import Code
from .._common.wording import some
from .._fleet.context import Context
from .._fleet.host import Host
from .._fleet.stages import UNPROVEN
from .._planning.interface import parse_max_unavailable
from .pace import defer_if_over, require_canaries_first

BATCH_TOO_WIDE = Code("batch_too_wide", "error", "The play would take more nodes out at once than is allowed.")

_OUT_OF_SERVICE = ("cordoned", "drained", *UNPROVEN)


def within_limits(context: Context, hosts: Sequence[Host]) -> list[Host]:
    """Those of these planned hosts that may go now. The others are deferred, or the whole batch is refused."""
    if context.operation.is_playbook or not hosts:
        return list(hosts)
    if all(host.admitted for host in hosts):
        return list(hosts)
    going = _going_together(context)
    _require_width(context, going)
    require_canaries_first(context, hosts)
    if new := [host for host in hosts if not host.is_resumed]:
        defer_if_over(context, new)
    for host in hosts:
        host.batch = tuple(going)
        host.admitted = host.stage == "planned" and within_max_nodes(context, host)
    return [host for host in hosts if host.admitted]


def within_max_nodes(context: Context, host: Host) -> bool:
    """Hosts ask side by side, so each takes a place in the store."""
    limit = host.variables.max_nodes
    if limit is None:
        return True

    def take_place(taken: list[str] | None) -> list[str]:
        return list(dict.fromkeys([*(taken or ()), host.name]))[:limit]

    if host.name in context.world.store.update("changed-hosts", take_place):
        return True
    host.advance("deferred")
    return False


def _going_together(context: Context) -> list[str]:
    """Every host is planned before any reaches this step, or else is counted when its own turn comes."""
    hosts = (host for host in map(context.host, context.batch) if host)
    return [host.name for host in hosts if host.stage in ("planned", *_OUT_OF_SERVICE)]


def _require_width(context: Context, going: Sequence[str]) -> None:
    variables, store = context.variables, context.world.store
    width = min(len(going), variables.max_nodes or len(going))
    if not context.is_given("max_unavailable"):
        if width > 1:
            message = f"The play takes {width} nodes out at once, and capacity was not checked for them together."
            remedy = "Set `serial` on the play, or use the `rollout` playbook."
            context.note([BATCH_TOO_WIDE.finding(message, remedy, severity="warning")])
        return

    fleet = context.task.variable("ansible_play_hosts_all")
    limit = parse_max_unavailable(variables.max_unavailable, len(fleet))
    # Ansible drops a failed host from the batch, but its node may still be out.
    dropped = set(fleet).difference(context.task.variable("ansible_play_hosts"))
    still_out = [name for name in dropped if (host := context.host(name)) and host.seen and host.seen.cordoned]
    refused_batch = store.load("too-wide") or ()
    if width + len(still_out) > limit or context.task.host in refused_batch:
        # Noted before this host drops out, so that the last of its batch does not find itself alone.
        names = store.update("too-wide", lambda earlier: earlier if context.task.host in (earlier or ()) else [*going])
        raise CpuManagerError(
            f"The play would have {some([*names, *sorted(still_out)], 10)} out of service at once, and "
            f"cpu_manager_max_unavailable allows {limit}.",
            f"Set `serial: {limit}` on the play, or use the `rollout` playbook, which plans its own waves.",
            BATCH_TOO_WIDE,
        )
