"""Is our last change still in effect? A package upgrade can blank the file that holds it, or that names our drop-in."""

from __future__ import annotations

from .._common.findings import Code, Finding
from .._common.wording import shown
from .._kubelet.settings import Settings, needed_changes
from .._node.protocol import Record
from .._node.reading import Reading

CHANGE_UNDONE = Code("change_not_in_effect", "warning", "Something else has undone a change of ours on the node.")


def undone_change(reading: Reading, wanted: Settings) -> list[Finding]:
    """A setting that is now as `wanted` asks was changed on purpose."""
    journal = reading.snapshot.journal
    if journal["interrupted"]:
        return []  # half of a change is in effect, which has its own finding
    record, last = journal["last_change"], journal["last"]
    if last and (last["phase"], last["purpose"]) == ("committed", "change"):
        wanted = {**last.get("settings", {}), **wanted}  # it may have had nothing to write, and only restarted
    reasons = []
    if record and record["phase"] == "committed" and not journal["rolled_back"]:
        reasons += _lost_settings(reading, record, wanted) if "settings" in record else _reverted_files(reading, record)
    unread = reading.flavor.unread_files(reading.snapshot)
    reasons += [f"{path} is not read, since the kubelet's arguments no longer name its directory" for path in unread]
    if not reasons:
        return []
    removal = f", and remove {', '.join(unread)}" if unread else ""
    return [
        CHANGE_UNDONE.finding(
            f"Our last change is no longer in effect: {'; '.join(reasons)}.",
            "Find out what rewrote the kubelet's files, and run `rollout` again. "
            f"If the present settings are meant, put them in the inventory{removal}.",
        )
    ]


def _lost_settings(reading: Reading, record: Record, wanted: Settings) -> list[str]:
    now, ours = reading.settings, record["settings"]
    meant = wanted.keys() - needed_changes(now, wanted).keys()
    return [
        f"{name} is {shown(now[name]) if name in now else 'unset'}, and we had "
        + ("removed it" if ours.get(name) is None else f"set {shown(ours[name])}")
        for name in needed_changes(now, ours)
        if name not in meant
    ]


def _reverted_files(reading: Reading, record: Record) -> list[str]:
    """A record of 0.1.0 does not hold the settings."""
    hashes = reading.source_hashes()
    return [
        f"{entry['path']} is as it was before"
        for entry in record["files"]
        if entry["path"] in hashes and hashes[entry["path"]] == entry["before"] != entry["after"]
    ]
