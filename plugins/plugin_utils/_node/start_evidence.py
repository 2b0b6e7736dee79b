"""Has the running kubelet read its files as they are now? Only content can tell: `cp -p` keeps an old file time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from .protocol import Process, Record
from .snapshot import Snapshot


@dataclass(frozen=True)
class Comparison:
    changed: tuple[str, ...] = ()  # known to differ from what the process read
    unverified: tuple[str, ...] = ()  # nothing on the node tells


def compare_with_start(snapshot: Snapshot, process: Process, paths: Sequence[str]) -> Comparison:
    """`paths` are the files from which the process would take its settings today."""
    records = snapshot.journal.get("this_boot", [])
    start = next((record for record in reversed(records) if record.get("kubelet") == process["identity"]), None)
    if start and "read_at_start" in start:
        read = start["read_at_start"]
        gone = [path for path, sha256 in read.items() if sha256 and snapshot.is_missing_from_listing(path)]
        return Comparison((*(path for path in paths if snapshot.sha256(path) != read.get(path)), *gone))

    known = _written_before_start(start) if start else {}
    replaced = _replaced_under(process, records)
    earlier = {**replaced, **known}
    changed = tuple(path for path in paths if path in earlier and snapshot.sha256(path) != earlier[path])
    return Comparison(changed, tuple(path for path in paths if path not in changed and path not in known))


def _written_before_start(start: Record) -> dict[str, str | None]:
    """A record of 0.1.0 knows only the files that it wrote."""
    return {entry["path"]: entry["after" if start["phase"] == "committed" else "before"] for entry in start["files"]}


def _replaced_under(process: Process, records: Sequence[Record]) -> dict[str, str | None]:
    """What each file held before we first edited it, with no restart, while this process was running."""
    replaced: dict[str, str | None] = {}
    for record in records:
        owner = record["owner"]
        # Both numbers count clock ticks since the boot, so they order the two processes whatever the clock says.
        if record["phase"] == "committed" and not record["service"] and owner and owner[1] >= process["identity"][1]:
            replaced = {**{entry["path"]: entry["before"] for entry in record["files"]}, **replaced}
    return replaced
