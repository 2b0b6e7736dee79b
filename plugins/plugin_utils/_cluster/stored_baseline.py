"""What was healthy before our first cordon. It is stored with the cordon, so our own damage is never the measure."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, replace

from .._common.errors import CpuManagerError
from .baseline import PodsBefore
from .client import Json
from .cordon import BAD_RECORD, BASELINE_ANNOTATION, held_by_us
from .nodes import name_of
from .objects import annotations_of

VERSION = 1


@dataclass(frozen=True)
class StoredBaseline:
    """The two ids are from the node's journal at the cordon. They tell a later run whether this one got to the node."""

    undoes: bool  # the run is a rollback
    last_change: str | None
    last_transaction: str | None
    pods: PodsBefore

    def to_json(self) -> str:
        # Old rejections can be thousands, and each run finds them again by itself.
        pods = replace(self.pods, excused=()).as_dict()
        return json.dumps({"version": VERSION, **asdict(self), "pods": pods}, separators=(",", ":"))


def stored_baseline(node: Json) -> StoredBaseline | None:
    """None also for a node that release 0.1.0 or `node_drain` has cordoned."""
    text = annotations_of(node).get(BASELINE_ANNOTATION)
    if text is None or not held_by_us(node):
        return None
    try:
        stored = json.loads(text)
        if stored["version"] == VERSION:
            pods = PodsBefore.from_dict(stored["pods"])
            return StoredBaseline(stored["undoes"], stored["last_change"], stored["last_transaction"], pods)
    except (ValueError, TypeError, KeyError, RecursionError, CpuManagerError):
        pass
    name = name_of(node)
    raise CpuManagerError(
        f"The annotation {BASELINE_ANNOTATION} on {name} is damaged or from a newer release of this collection.",
        f"Use the release that wrote it, or remove it with `kubectl annotate node {name} {BASELINE_ANNOTATION}-`.",
        BAD_RECORD,
    )
