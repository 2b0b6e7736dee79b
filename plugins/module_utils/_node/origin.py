"""Several transactions summed up as one change: how the node was before the first, and what we have made of it."""

from __future__ import absolute_import, division, print_function

MYPY = False
if MYPY:
    from typing import Any

VERSION = 1


def empty(through=0):
    # type: (int) -> dict[str, Any]
    """`through` is the sequence number of the last transaction that has been added."""
    return {"version": VERSION, "through": through, "files": {}, "switches": {}, "missing": []}


def restores_original(record):
    # type: (dict[str, Any]) -> bool
    return record["phase"] == "committed" and (record.get("run") or {}).get("rollback") == "original"


def add(summary, record, has_effect):
    # type: (dict[str, Any], dict[str, Any], bool) -> None
    """Oldest first. One that is in the summary already is passed over, so a cut-off pruning can be repeated."""
    if record["sequence"] <= summary["through"]:
        return
    if record["sequence"] > summary["through"] + 1:
        summary["missing"].append([summary["through"] + 1, record["sequence"] - 1])
    summary["through"] = record["sequence"]
    if restores_original(record):
        summary.update(empty(record["sequence"]))
    elif has_effect:
        for entry in record["files"]:
            _follow(summary["files"], entry["path"], entry, record)
        for switch in record["switches"]:
            _follow(summary["switches"], switch.get("path", switch["kind"]), switch, record)


def _follow(known, key, entry, record):
    # type: (dict[str, Any], str, dict[str, Any], dict[str, Any]) -> None
    """`ours` are the contents that we may have left. To find any other is to find someone else's edit."""
    first = known.setdefault(key, dict(entry, ours=[], transaction=record["id"]))
    if not _is_among(entry["before"], first["ours"] + [first["before"]]):
        first.setdefault("edited_before", record["id"])
    first["after"] = entry["after"]
    first.pop("found", None)
    if record["phase"] != "committed":
        first["ours"] += [entry["before"], entry.get("found", entry["after"]), entry["after"]]
    elif _is_among(entry["after"], [first["before"]]):
        del known[key]
    else:
        first["ours"] = [entry["after"]]


def _is_among(value, values):
    # type: (Any, list[Any]) -> bool
    """RKE puts a container's flags in any order."""
    if isinstance(value, list):
        return sorted(value) in [sorted(each) for each in values]
    return value in values


def as_change(summary, last_change):
    # type: (dict[str, Any], dict[str, Any]) -> dict[str, Any]
    """In the shape of one record. It has no state to put back: the kubelet writes a new one."""
    switches = [
        dict(switch, after=after) for __, switch in sorted(summary["switches"].items()) for after in switch["ours"]
    ]
    files = [entry for __, entry in sorted(summary["files"].items())]
    return dict(last_change, files=files, states=[], switches=switches, missing=summary["missing"])
