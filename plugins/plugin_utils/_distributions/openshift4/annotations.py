"""Our two annotations on a MachineConfigPool: what is under way, and what the last change replaced.

They are not on the KubeletConfig, because the operator replaces all annotations of a new one.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from ..._cluster.client import Json
from ..._cluster.nodes import name_of
from ..._cluster.objects import annotations_of
from ..._common.errors import CpuManagerError
from ..._common.findings import Code
from .profile import PARTS, PROFILE

BAD_RECORD = Code("pool_record_unreadable", "error", "Our annotation on a pool is damaged or from a newer release.")

PROGRESS = "cpu-manager.nodeops/in-progress"
LAST_CHANGE = "cpu-manager.nodeops/last-change"
VERSION = 1


@dataclass(frozen=True)
class Write:
    """One object's `spec` before and after; None where the object does not exist. Of a profile, its `parts_of`."""

    kind: str
    name: str
    before: Json | None
    after: Json | None

    def __str__(self) -> str:
        return f"{self.kind}/{self.name}"


@dataclass(frozen=True)
class Progress:
    """`purpose` is "rollout", "rollback" or "module". `paused`: the pause is ours. `halted`: why a run gave up."""

    purpose: str
    since: float
    paused: bool
    halted: str | None = None


def progress_of(pool: Json) -> Progress | None:
    stored = _stored(pool, PROGRESS)
    try:
        return None if stored is None else Progress(**{**stored, "since": float(stored["since"])})
    except (KeyError, TypeError, ValueError):
        raise _unreadable(pool, PROGRESS) from None


def last_change_of(pool: Json) -> list[Write]:
    stored = _stored(pool, LAST_CHANGE)
    try:
        writes = [] if stored is None else [Write(**entry) for entry in stored["objects"]]
    except (KeyError, TypeError):
        raise _unreadable(pool, LAST_CHANGE) from None
    if not all(map(_is_sound, writes)):
        raise _unreadable(pool, LAST_CHANGE)
    return writes


def progress_annotation(progress: Progress | None) -> dict[str, str | None]:
    return {PROGRESS: json.dumps({"version": VERSION, **asdict(progress)}) if progress else None}


def last_change_annotation(writes: Sequence[Write]) -> dict[str, str | None]:
    return {LAST_CHANGE: json.dumps({"version": VERSION, "objects": [asdict(write) for write in writes]})}


def continued(made: Sequence[Write], writes: Sequence[Write]) -> list[Write]:
    """One change out of what an unfinished run has made and what this run adds, so that a rollback undoes both."""
    merged = {str(write): write for write in made}
    for write in writes:
        earlier = merged.get(str(write))
        merged[str(write)] = replace(write, before=earlier.before) if earlier else write
    return [write for write in merged.values() if write.before != write.after]


def _is_sound(write: Write) -> bool:
    specs = (write.before, write.after)
    if write.kind == PROFILE:
        return all(map(_are_parts, specs)) and isinstance(write.name, str)
    are_specs = all(spec is None or isinstance(spec, dict) for spec in specs)
    return are_specs and write.kind in ("KubeletConfig", "MachineConfig") and isinstance(write.name, str)


def _are_parts(parts: object) -> bool:
    if not isinstance(parts, dict) or set(parts) != set(PARTS):
        return False
    return all(isinstance(value, str | None) for value in parts.values())


def _stored(pool: Json, key: str) -> dict[str, Any] | None:
    if key not in annotations_of(pool):
        return None
    try:
        stored = json.loads(annotations_of(pool)[key])
    except (ValueError, RecursionError):
        stored = None
    if not isinstance(stored, dict) or stored.pop("version", None) != VERSION:
        raise _unreadable(pool, key)
    return stored


def _unreadable(pool: Json, key: str) -> CpuManagerError:
    return CpuManagerError(
        f"The annotation {key} on the pool {name_of(pool)} is damaged, or not of version {VERSION}.",
        "Use the release of the collection that wrote it, or check the pool's pause and remove the annotation.",
        BAD_RECORD,
    )
