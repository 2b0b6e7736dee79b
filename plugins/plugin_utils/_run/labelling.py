"""Our label is on a Node while that is verified under the static policy."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from .._cluster.client import concurrently
from .._cluster.label import Label, relabel
from .._cluster.waiting import patiently
from .._fleet.context import Context
from .._fleet.host import Host, SeenNode


def label_converged(context: Context) -> None:
    """A node may have been converted before the label was asked for. A rollback has not compared it with anything."""
    hosts = [host for host in context.hosts("unchanged") if host.variables.node_label and host.variables.wanted]
    if not context.operation.undoes:
        label_verified(context, [host for host in hosts if host.seen and host.seen.ready])


def label_verified(context: Context, hosts: Sequence[Host]) -> None:
    def write(host: Host, seen: SeenNode) -> None:
        if not context.task.check_mode:
            relabel(api, host.node_name, seen.label, _wanted(host, seen))
            host.seen = replace(seen, label=_wanted(host, seen))

    if due := [(host, host.seen) for host in hosts if host.seen and _wanted(host, host.seen) != host.seen.label]:
        api = context.api
        patiently(lambda: concurrently(lambda pair: write(*pair), due), context.variables.verify_timeout, context.tick)
        context.result["changed"] = True


def _wanted(host: Host, seen: SeenNode) -> Label | None:
    return host.variables.node_label or seen.label if host.latest.settings.get("cpuManagerPolicy") == "static" else None
