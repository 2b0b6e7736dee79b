"""Which nodes a rollback is for. Each node's journal names the run that made its last change."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from .._change.plan import Change
from .._common.errors import CpuManagerError
from .._common.findings import Code
from .._common.wording import counted, some
from .._fleet.context import Context
from .._fleet.host import Host
from .._fleet.run import iso_time
from .._fleet.variables import PREFIX
from .._node.protocol import Record
from .skipping import block, refuse_after_all

SEVERAL_RUNS = Code("rollback_spans_runs", "warning", "The changes that `rollback` undoes come from different runs.")
UNDOING_RUN = Code("rollback_of_run", "info", "The run that `rollback` has found to be the latest.")
RUN_UNKNOWN = Code("last_run_unknown", "error", "The latest change on a node does not say which run made it.")


def choose_changes(context: Context, hosts: Sequence[Host], by_platform: bool) -> None:
    """A platform that rolls the nodes itself keeps one last change for them all."""
    scope = context.variables.rollback
    chosen = _of_latest_run(context, hosts) if scope == "last" and not by_platform else hosts
    for host in hosts:
        if host not in chosen:
            host.findings = [finding for finding in host.findings if finding not in host.planned.findings]
            host.change, host.obstacles = Change(host.latest, host.latest), []
        elif host.obstacles:
            block(context, host, host.obstacles)
    if scope == "each":
        _warn_of_several_runs(context, [host for host in hosts if host.change and host.change.alters_node])


def _of_latest_run(context: Context, hosts: Sequence[Host]) -> list[Host]:
    if unread := [host for host in context.hosts("skipped") if not host.reading]:
        refuse_after_all(context, unread, "This node may be the only one that the latest rollout changed.")
    changes = _last_changes(hosts)
    runs = [record["run"] for record in changes.values() if "run" in record]
    latest = max(runs, key=lambda run: run["started"], default=None)
    chosen = {host: record for host, record in changes.items() if latest and record.get("run") == latest}

    began = min((record["begun_at"] for record in chosen.values()), default=0)
    if unnamed := [host.name for host, record in changes.items() if "run" not in record and record["begun_at"] > began]:
        raise CpuManagerError(
            f"The last change on {some(unnamed)} has no run id, so we cannot tell which rollout was the latest. "
            "It was made by release 0.1.0 or by a module.",
            f"Use {PREFIX}rollback=each, and target the nodes that are to go back.",
            RUN_UNKNOWN,
        )
    if latest:
        names = [host.name for host in chosen]
        message = f"The latest run is {latest['id']} of {iso_time(latest['started'])}. It changed {some(names, 10)}."
        context.note([UNDOING_RUN.finding(message, "None needed.")])
    return list(chosen) or list(hosts)


def _warn_of_several_runs(context: Context, hosts: Sequence[Host]) -> None:
    by_run: defaultdict[str, list[str]] = defaultdict(list)
    for host, record in _last_changes(hosts).items():
        run = record.get("run")
        by_run[f"run {run['id']} of {iso_time(run['started'])}" if run else "a run without an id"].append(host.name)
    if len(by_run) > 1:
        runs = some([f"{run} ({some(names)})" for run, names in by_run.items()], 5)
        message = f"This undoes the changes of {counted(len(by_run), 'run')}: {runs}."
        context.note([SEVERAL_RUNS.finding(message, f"To undo only the latest, use {PREFIX}rollback=last.")])


def _last_changes(hosts: Sequence[Host]) -> dict[Host, Record]:
    return {host: record for host in hosts if (record := host.latest.snapshot.journal["last_change"])}
