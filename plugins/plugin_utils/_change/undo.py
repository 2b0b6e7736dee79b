"""Planning the way back from our last change, out of the node's own backups."""

from __future__ import annotations

import posixpath
from dataclasses import replace
from typing import Any

from .._common.errors import CpuManagerError
from .._common.findings import Code
from .._host import smt
from .._kubelet.fields import MAP_FIELDS, Settings
from .._kubelet.settings import needed_changes
from .._node.flavor import Edit
from .._node.reading import Reading
from .plan import Change, change_from

EDITED_SINCE = Code("edited_since", "error", "A file was edited after our last change, so it is not overwritten.")
NOTHING_TO_UNDO = Code("nothing_to_roll_back", "info", "The node's journal holds no change of ours.")


def plan_undo(before: Reading) -> Change:
    """Needs a snapshot with backups. A node that is back already gives a change that alters nothing."""
    snapshot = before.snapshot
    record, backups = snapshot.journal["last_change"], snapshot.journal["backups"]
    if record is None:
        nothing = NOTHING_TO_UNDO.finding("We have made no change on this node.", "None needed.")
        return Change(before, before, findings=(nothing,))

    for entry in record["files"]:
        if snapshot.sha256(entry["path"]) not in (entry["before"], entry["after"], entry.get("found", entry["after"])):
            raise _edited_since(entry["path"], record["id"])
    texts = {entry["path"]: backups[entry["path"]] for entry in record["files"]}

    switches = []
    overrides: dict[str, Any] = {}
    for switch in reversed(record["switches"]):
        undone = (
            smt.switched(snapshot, switch["before"])
            if switch["kind"] == "smt"
            else before.flavor.undone(snapshot, switch)
        )
        if undone:
            overrides.update(undone)
            switches.append({**switch, "before": switch["after"], "after": switch["before"]})

    earlier = before.on(snapshot.with_files(texts).assuming(overrides))
    # Someone may have put a file of their own into the drop-in directory that our change switched on.
    still_read = {path for path, _ in earlier.inputs.drop_ins}
    for path, _ in before.inputs.drop_ins:
        if path not in still_read and path not in texts and snapshot.modified(path) > record["begun_at"]:
            raise _edited_since(path, record["id"])
    requested = needed_changes(before.settings, exactly(earlier.settings, before.settings))
    change = change_from(before, Edit(texts, tuple(switches), overrides), requested)

    # The old state goes back with the old configuration, unless the hardware has changed under it.
    states = {entry["path"]: backups[entry["path"]] for entry in record["states"]}
    states = {path: text for path, text in states.items() if text and posixpath.basename(path) in change.resets}
    with_old_state = change.after.on(change.after.snapshot.with_files(states))
    if not with_old_state.verdict.starts:
        return change
    restores = {posixpath.basename(path): text for path, text in states.items()}
    return replace(change, after=with_old_state, restores=restores)


def _edited_since(path: str, change_id: str) -> CpuManagerError:
    return CpuManagerError(
        f"{path} was edited after our change {change_id}, and going back would lose that edit.",
        "Use `rollout` with the earlier settings instead: it changes only those.",
        EDITED_SINCE,
    )


def exactly(earlier: Settings, now: Settings) -> Settings:
    """`earlier` as a patch that also removes what has been added since."""
    patch = {**dict.fromkeys(now), **earlier}
    for name in MAP_FIELDS.intersection(earlier, now):
        if isinstance(earlier[name], dict) and isinstance(now[name], dict):
            patch[name] = {**dict.fromkeys(now[name]), **earlier[name]}
    return patch
