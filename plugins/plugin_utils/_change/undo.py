"""Planning the way back from our changes, out of the node's own backups."""

from __future__ import annotations

import posixpath
from dataclasses import replace

from .._common.errors import CpuManagerError
from .._common.findings import Code
from .._kubelet.fields import MAP_FIELDS, Settings
from .._kubelet.settings import needed_changes
from .._node.flavor import Edit
from .._node.protocol import ContainerSwitch, Record, Switch
from .._node.reading import Reading
from .plan import Change, change_from

EDITED_SINCE = Code("edited_since", "error", "A file was edited after our last change, so it is not overwritten.")
ORIGINAL_LOST = Code("original_lost", "error", "The node's journal no longer reaches back to our first change.")
NOTHING_TO_UNDO = Code("nothing_to_roll_back", "info", "The node's journal holds no change of ours.")


def plan_undo(before: Reading) -> Change:
    """Needs a snapshot with backups. A node that is back already gives a change that alters nothing."""
    snapshot = before.snapshot
    record, backups = snapshot.journal["last_change"], snapshot.journal["backups"]
    if record is None:
        nothing = NOTHING_TO_UNDO.finding("No change of ours is left on this node.", "None needed.")
        return Change(before, before, findings=(nothing,))

    _require_whole_history(record)
    for entry in record["files"]:
        now = snapshot.sha256(entry["path"])
        if now not in (entry["before"], entry["after"], entry.get("found", entry["after"]), *entry.get("ours", ())):
            raise _edited(entry["path"], f"after our change {record['id']}")
        if now != entry["before"] and "edited_before" in entry:
            raise _edited(entry["path"], f"between our changes {entry['transaction']} and {entry['edited_before']}")
    texts = {entry["path"]: backups[entry["path"]] for entry in record["files"]}

    edit = Edit(texts) + _switched_back(before, record["switches"])
    earlier = before.edited(edit)
    # Someone may have put a file of their own into the drop-in directory that our change switched on.
    still_read = {path for path, __ in earlier.inputs.drop_ins}
    for path, __ in before.inputs.drop_ins:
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


def _require_whole_history(record: Record) -> None:
    if missing := record.get("missing"):
        numbers = ", ".join(str(first) if first == last else f"{first} to {last}" for first, last in missing)
        raise CpuManagerError(
            f"The node's journal has lost its transactions number {numbers} with their backups, so we cannot tell "
            "what the original files were. Release 0.1.0 kept only the last 10.",
            "Roll back only the last change (`each`), or use `rollout` with the original settings.",
            ORIGINAL_LOST,
        )


def _switched_back(node: Reading, switches: list[Switch]) -> Edit:
    """A change that took over an interrupted one may have switched the same thing twice."""
    settings = {setting.name: setting for setting in node.host_settings}
    edit = Edit()
    for index, switch in reversed(list(enumerate(switches))):
        if switch["kind"] == "container":
            if overrides := node.flavor.undone(node.snapshot, switch):
                if "edited_before" in switch:
                    raise _edited("The kubelet container", f"before our change {switch['edited_before']}")
                back = ContainerSwitch(
                    kind="container", names=switch["names"], before=switch["after"], after=switch["before"]
                )
                edit += Edit(switches=(back,), overrides=overrides)
        elif not any(each.get("path") == switch["path"] for each in switches[:index]):
            if switch["setting"] not in settings:
                raise CpuManagerError(
                    f"Our last change switched {switch['setting']}, which this release does not know.",
                    "Upgrade the collection.",
                )
            edit += settings[switch["setting"]].switch(edit.applied_to(node.snapshot), switch["path"], switch["before"])
    return edit


def _edited(what: str, when: str) -> CpuManagerError:
    return CpuManagerError(
        f"{what} was edited {when}, and going back would lose that edit.",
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
