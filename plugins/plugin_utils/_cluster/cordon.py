"""Cordons that remember whose they are. Record and cordon are one write, so a killed run leaves both or neither."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace

from .._common.errors import CpuManagerError
from .._common.findings import Code
from .client import AGENT, ApiClient, ApiError, Json
from .nodes import is_cordoned, name_of, node_path, read_node
from .objects import annotations_of, epoch, timestamp

BAD_RECORD = Code("cordon_record_unreadable", "error", "Our annotation on a Node is damaged or from a newer release.")

ANNOTATION = "cpu-manager.nodeops/in-progress"
BASELINE_ANNOTATION = "cpu-manager.nodeops/baseline"  # see stored_baseline.py
VERSION = 1
WRITE_TRIES = 10


@dataclass(frozen=True)
class CordonRecord:
    """`cordoned`: we made the node unschedulable. `was_cordoned`: someone else had."""

    cordoned: bool
    was_cordoned: bool
    since: str

    def to_json(self) -> str:
        return json.dumps({"version": VERSION, **asdict(self)})


def held_by_us(node: Json) -> bool:
    """Has a run begun on this node and not released it? Whose cordon it is, `cordoned_by_us` says."""
    return ANNOTATION in annotations_of(node)


def record_of(node: Json) -> CordonRecord | None:
    if not held_by_us(node):
        return None
    try:
        stored = json.loads(annotations_of(node)[ANNOTATION])
        record = CordonRecord(stored["cordoned"], stored["was_cordoned"], stored["since"])
        if stored["version"] == VERSION and isinstance(record.cordoned, bool) and epoch(record.since) is not None:
            return record
    except (ValueError, TypeError, KeyError, RecursionError):
        pass
    raise CpuManagerError(
        f"The annotation {ANNOTATION} on {name_of(node)} is damaged or from a newer release of this collection.",
        f"Use the release that wrote it, or remove it with `kubectl annotate node {name_of(node)} {ANNOTATION}-` "
        "and uncordon the node if it should be.",
        BAD_RECORD,
    )


def cordoned_by_us(node: Json) -> bool:
    record = record_of(node)
    if record is None or not record.cordoned or not is_cordoned(node):
        return False
    # Someone may have lifted our cordon and set their own. Servers from 1.18 say who wrote the field.
    writers = [
        entry.get("manager")
        for entry in node["metadata"].get("managedFields") or ()
        if "f:unschedulable" in (entry.get("fieldsV1") or {}).get("f:spec", {})
    ]
    return not writers or writers == [AGENT]


def cordon_patch(node: Json, now: float, unschedulable: bool = True, baseline: str | None = None) -> Json | None:
    """The merge patch that `cordon` would send, or None if the node is as it should be."""
    record = record_of(node)
    cordon_now = unschedulable and not is_cordoned(node)
    annotations: dict[str, str | None] = {}
    if cordon_now or not record:
        annotations[ANNOTATION] = CordonRecord(cordon_now, is_cordoned(node), timestamp(now)).to_json()
    # A baseline without our record is a leftover: someone has ended that run by hand.
    if baseline != annotations_of(node).get(BASELINE_ANNOTATION) and (baseline or not record):
        annotations[BASELINE_ANNOTATION] = baseline
    if not annotations:
        return None
    return {"metadata": {"annotations": annotations}, **({"spec": {"unschedulable": True}} if cordon_now else {})}


def uncordon_patch(node: Json) -> Json | None:
    record = record_of(node)
    if record is None or not cordoned_by_us(node):
        return None
    annotations = {ANNOTATION: replace(record, cordoned=False).to_json()}
    return {"metadata": {"annotations": annotations}, "spec": {"unschedulable": None}}


def release_patch(node: Json) -> Json | None:
    if not held_by_us(node):
        return None
    patch: Json = {"metadata": {"annotations": {ANNOTATION: None, BASELINE_ANNOTATION: None}}}
    if cordoned_by_us(node):
        patch["spec"] = {"unschedulable": None}
    return patch


def cordon(api: ApiClient, name: str, unschedulable: bool = True, baseline: str | None = None) -> bool:
    """Mark the node as in progress and, unless `unschedulable` is false, cordon it. True if that changed it."""
    return _update(api, name, lambda node: cordon_patch(node, api.now(), unschedulable, baseline))


def uncordon(api: ApiClient, name: str) -> bool:
    """Lift the cordon if it is ours, and keep the mark: the node is not proven until pods have come back."""
    return _update(api, name, uncordon_patch)


def release(api: ApiClient, name: str) -> bool:
    """Remove our mark, and the cordon if it is ours. True if that changed the node."""
    return _update(api, name, release_patch)


def _update(api: ApiClient, name: str, patch_for: Callable[[Json], Json | None]) -> bool:
    tries_left = WRITE_TRIES
    while True:
        node = read_node(api, name)
        patch = patch_for(node)
        if patch is None:
            return False
        patch["metadata"]["resourceVersion"] = node["metadata"]["resourceVersion"]
        try:
            api.patch(node_path(name), patch, fieldManager=AGENT)
            return True
        except ApiError as error:
            tries_left -= 1
            if error.status != 409 or not tries_left:
                raise
