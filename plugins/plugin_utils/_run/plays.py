"""Who takes part in each play. The lookup `run` hands these answers to `hosts` and `serial`."""

from __future__ import annotations

from typing import Any

from .._fleet.records import Records
from .._fleet.run import Run
from .operations import OUTSIDE_PLAYBOOKS

_NOBODY = ["!all"]


def answer(records: Records, term: str, check_mode: bool) -> list[Any] | None:
    """None for a term that is not known."""
    if term == "halted":
        return [records.halted]
    if term == "ended_early":
        return [records.ended_early]
    if term == "hooks":
        return sorted({name for name, __ in records.hooks})
    if term == "hook_files":
        return sorted({path for __, path in records.hooks})
    run = records.run() or Run(OUTSIDE_PLAYBOOKS)
    first_host = [run.first_host] if run.first_host else _NOBODY
    if term == "targets":
        return list(run.targets) or (_NOBODY if records.halted else first_host)
    if term == "wave_hosts":
        return _NOBODY if check_mode else [host for wave in run.waves for host in wave] or _NOBODY
    if term == "wave_sizes":
        return [len(wave) for wave in run.waves] or [1]
    if term == "platform_hosts":
        return _NOBODY if check_mode else list(run.platform_hosts) or _NOBODY
    if term == "reporters":
        return _reporters(records, run) or list(run.targets[:1]) or first_host
    return None


def _reporters(records: Records, run: Run) -> list[str]:
    """The recap then shows `failed` on the hosts that need a look."""
    failed = [host for host in records.hosts() if host.failed and not host.platform_report] if records.halted else []
    touched = [host.name for host in failed if host.status(run.operation, check_mode=False) != "refused"]
    return touched or [host.name for host in failed[:1]]
