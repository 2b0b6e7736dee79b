"""Planning a node's move from one OpenShift 3 node group to another."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from ..._change.plan import Change, change_from
from ..._common.errors import present
from ..._common.findings import Code, Finding
from ..._formats.documents import load_map
from ..._kubelet.flags import FLAG_OF_FIELD
from ..._kubelet.settings import FIELDS, Settings, same_value
from ..._node.flavor import UPDATE_OWNER, Edit
from ..._node.reading import Reading
from .flavor import NODE_CONFIG, OpenShift3
from .node_config import SECTION
from .node_groups import NodeGroup, as_stored, derive, inventory_entry

LOCAL_EDITS_LOST = Code("local_edits_lost", "warning", "The node group replaces edits made on the node itself.")

GroupReader = Callable[[str], NodeGroup]
GroupFinder = Callable[[str], NodeGroup | None]


@dataclass(frozen=True)
class Move:
    """`md5` is what the sync pod puts on the Node once it has been through this group."""

    group: NodeGroup
    md5: str
    change: Change = field(repr=False)


def plan_move(local: Change, read: GroupReader, find: GroupFinder) -> Move | None:
    """From the edit of the node's own file to a group that has the settings. None without a sync pod."""
    before, flavor = local.before, _flavor(local.before)
    name = flavor.group_name(before.snapshot)
    if name is None or not before.inputs.version.at_least(1, 10):
        return None
    current = read(name)
    group = derive(current, local.requested, before.inputs.version)
    if group is current and not local.writes:
        return _move(group, local)
    findings = _lost_edits(before, current, local.requested)
    if group is not current:
        group = as_stored(group, find(group.name))
        findings.append(_inventory_lines(current, group))
    edit = _with_files(local.edit, flavor.files_in(before.snapshot, group), findings)
    return _move(group, change_from(before, edit, local.requested))


def plan_move_back(undo: Change, read: GroupReader) -> Move | None:
    """The node gets the earlier group as that is now, since the sync pod would write it over the backup."""
    before, flavor = undo.before, _flavor(undo.before)
    name = flavor.group_name(undo.after.snapshot)
    if name is None or not undo.writes:
        return None
    group = read(name)
    findings = []
    if name != flavor.group_name(before.snapshot):
        message = f"The node returns to the node group {name}."
        remedy = f"In openshift-ansible's inventory, give the host openshift_node_group_name={name} again."
        findings.append(UPDATE_OWNER.finding(message, remedy))
    edit = _with_files(undo.edit, flavor.files_in(undo.after.snapshot, group), findings)
    if edit.texts[NODE_CONFIG] == undo.after.snapshot.text(NODE_CONFIG):
        return _move(group, replace(undo, edit=edit, findings=(*findings, *undo.findings)))
    settings = before.on(before.snapshot.with_files(edit.texts)).settings
    differing = [name for name in FIELDS if not same_value(name, before.settings.get(name), settings.get(name))]
    return _move(group, change_from(before, edit, {name: settings.get(name) for name in differing}))


def _flavor(reading: Reading) -> OpenShift3:
    return present(reading.flavor if isinstance(reading.flavor, OpenShift3) else None)


def _move(group: NodeGroup, change: Change) -> Move:
    text = _flavor(change.before).synced_text(change.before.snapshot, group)
    return Move(group, hashlib.md5(text.encode(), usedforsecurity=False).hexdigest(), change)


def _with_files(edit: Edit, texts: dict[str, str], findings: list[Finding]) -> Edit:
    """Keeps what the edit does beside the kubelet's settings, such as switching SMT."""
    others = {path: text for path, text in edit.texts.items() if not path.startswith("/etc/origin/")}
    kept = [finding for finding in edit.findings if finding.code != UPDATE_OWNER.name]
    return replace(edit, texts={**others, **texts}, findings=(*kept, *findings))


def _inventory_lines(current: NodeGroup, group: NodeGroup) -> Finding:
    return UPDATE_OWNER.finding(
        f"The node moves from the node group {current.name} to {group.name}. openshift-ansible would move it back, "
        "and a changed policy would then stop the kubelet.",
        f"Before its next run, give the host openshift_node_group_name={group.name}, and add to "
        f"openshift_node_groups, with any other edits of {group.base}: {json.dumps(inventory_entry(group))}",
    )


def _lost_edits(before: Reading, group: NodeGroup, requested: Settings) -> list[Finding]:
    local = before.snapshot.text(NODE_CONFIG)
    if local is None:
        return []
    ours, theirs = _keys(local), _keys(_flavor(before).synced_text(before.snapshot, group))
    # A map may hold local keys beside those that are asked for.
    replaced = {f"{SECTION}.{FLAG_OF_FIELD[name]}" for name, value in requested.items() if not isinstance(value, dict)}
    after = _keys(derive(group, requested, before.inputs.version).text)
    lost = sorted(key for key in {*ours, *theirs} - replaced if ours.get(key) not in (theirs.get(key), after.get(key)))
    if not lost:
        return []
    return [
        LOCAL_EDITS_LOST.finding(
            f"{NODE_CONFIG} differs from the node group {group.name} in {', '.join(lost)}. The group decides.",
            "To keep such an edit, put it in the settings or in the node's group.",
        )
    ]


def _keys(text: str) -> dict[str, object]:
    document = load_map(text, NODE_CONFIG, as_text=True)
    arguments = document.pop(SECTION, None) or {}
    return {**document, **{f"{SECTION}.{name}": value for name, value in arguments.items()}}
