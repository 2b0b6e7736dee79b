"""Planning the way back from our last change, out of the node's own backups."""

from __future__ import annotations

import posixpath
from dataclasses import replace

from .._common.errors import CpuManagerError
from .._common.findings import Code
from .._kubelet.fields import MAP_FIELDS, Settings
from .._kubelet.settings import needed_changes
from .._node.flavor import Edit
from .._node.protocol import Switch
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

    edit = Edit(texts) + _switched_back(before, record["switches"])
    earlier = before.edited(edit)
    # Someone may have put a file of their own into the drop-in directory that our change switched on.
    still_read = {path for path, _ in earlier.inputs.drop_ins}
    for path, _ in before.inputs.drop_ins:
        if path not in still_read and path not in texts:
            raise CpuManagerError(
                f"{path} is not ours, and the kubelet would stop reading it if our change {record['id']} were undone.",
                "Use `rollout` with the earlier settings instead: it changes only those.",
                EDITED_SINCE,
            )
    requested = needed_changes(before.settings, exactly(earlier.settings, before.settings))
    change = change_from(before, edit, requested)

    # The old state goes back with the old configuration, unless the hardware has changed under it.
    kept = {entry["path"]: backups[entry["path"]] for entry in record["states"]}
    states = {path: text for path, text in kept.items() if text and posixpath.basename(path) in change.resets}
    with_old_state = change.after.on(change.after.snapshot.with_files(states))
    if not with_old_state.verdict.starts:
        return change
    restores = {posixpath.basename(path): text for path, text in states.items()}
    return replace(change, after=with_old_state, restores=restores)


def _switched_back(node: Reading, switches: list[Switch]) -> Edit:
    """A change that took over an interrupted one may have switched the same thing twice."""
    settings = {setting.name: setting for setting in node.host_settings}
    edit = Edit()
    for index, switch in reversed(list(enumerate(switches))):
        if switch["kind"] == "container":
            if overrides := node.flavor.undone(node.snapshot, switch):
                back = switch.copy()
                back["before"], back["after"] = switch["after"], switch["before"]
                edit += Edit(switches=(back,), overrides=overrides)
        elif not any(each.get("path") == switch["path"] for each in switches[:index]):
            if switch["setting"] not in settings:
                raise CpuManagerError(
                    f"Our last change switched {switch['setting']}, which this release does not know.",
                    "Upgrade the collection.",
                )
            edit += settings[switch["setting"]].switch(edit.applied_to(node.snapshot), switch["path"], switch["before"])
    return edit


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
