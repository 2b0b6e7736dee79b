"""The stages that a host goes through in a run, and which may follow which. docs/architecture.md draws them.

A failure is no stage: a host that fails stays at the one that it had reached.
"""

from __future__ import annotations

from typing import Literal

Stage = Literal[
    "new",
    "surveyed",
    "skipped",
    "unchanged",
    "planned",
    "deferred",
    "cordoned",
    "drained",
    "changing",
    "aborted",
    "rolled_back",
    "applied",
    "verified",
    "inspected",
    "uncordoned",
    "rechecked",
    "done",
]

TRANSITIONS: dict[Stage, tuple[Stage, ...]] = {
    "new": ("surveyed", "skipped"),
    "surveyed": ("unchanged", "planned", "skipped"),
    "skipped": (),
    # A platform may know better than the node alone.
    "unchanged": ("planned",),
    # Past `cordoned` where the drain is someone else's or there is none.
    "planned": ("unchanged", "skipped", "deferred", "cordoned", "drained", "changing", "applied"),
    "deferred": (),
    "cordoned": ("drained",),
    # Past `changing` where an interrupted run has made the change.
    "drained": ("changing", "applied"),
    "changing": ("applied", "aborted", "rolled_back"),
    "aborted": (),
    "rolled_back": (),
    # To `done` where the caller keeps the kubelet stopped.
    "applied": ("verified", "rolled_back", "done"),
    "verified": ("inspected", "rolled_back"),
    # To `done` where the cordon is not ours.
    "inspected": ("uncordoned", "rolled_back", "done"),
    "uncordoned": ("rechecked",),
    "rechecked": ("done",),
    "done": (),
}

# A host that a run leaves at one of these may have been changed, and is not proven.
UNPROVEN: tuple[Stage, ...] = ("changing", "applied", "verified", "inspected", "uncordoned", "rechecked")


class StageError(Exception):
    """A step has asked for a move that the table does not have. That is a bug of ours."""
