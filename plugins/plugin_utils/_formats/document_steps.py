"""Finds the next small edit that brings a document closer to the wanted data.

The caller applies it and parses again, so no step has to reason about positions that an earlier one moved.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from .document_tree import Entry, Node, identical, plain_data
from .document_writer import MERGE_KEY, Verbatim, Writer, copy_of
from .text import Splice


class Steps:
    def __init__(self, writer: Writer) -> None:
        self.writer = writer

    def drop_duplicates(self, node: Node, keys: Sequence[str]) -> list[Splice]:
        """Delete the entries along `keys` that a later one of the same name overrules."""
        for key in keys:
            written = [entry for entry in node.entries if entry.key and entry.name == key]
            if not written:
                break
            *overruled, last = written
            if overruled:
                doomed = (inner for entry in overruled for inner in entry.walk())
                return self._hand_over_anchor(doomed) or [
                    splice for entry in overruled for splice in self.writer.delete(node, entry)
                ]
            node = last.value
        return []

    def change_map(self, node: Node, wanted: dict[str, Any]) -> list[Splice]:
        members = node.members()
        for name, value in wanted.items():
            entry = members.get(name)
            if entry is None:
                return self.writer.insert(node, len(node.entries), {name: value})
            if identical(plain_data(entry.value), value):
                continue
            if entry in node.entries:
                return self._change_value(node, entry, value)
            if overruled := next((own for own in node.entries if own.name == name), None):
                return self._delete(node, overruled)
            return self.writer.insert(node, len(node.entries), {name: copy_of(entry.value)})
        for name, entry in members.items():
            if name not in wanted:
                return self._delete(node, entry) if entry in node.entries else self._unmerge(node, name)
        return []

    def _change_list(self, node: Node, wanted: list[Any]) -> list[Splice]:
        present = plain_data(node)
        index = 0
        while index < min(len(present), len(wanted)) and identical(present[index], wanted[index]):
            index += 1
        if index == len(wanted):
            return self._delete(node, node.entries[index])
        if index == len(present):
            return self.writer.insert(node, index, [wanted[index]])
        if _holds(present[index:], wanted[index]):
            return self._delete(node, node.entries[index])
        if _holds(wanted[index:], present[index]):
            return self.writer.insert(node, index, [wanted[index]])
        return self._change_value(node, node.entries[index], wanted[index])

    def _change_value(self, parent: Node, entry: Entry, wanted: Any) -> list[Splice]:
        node = entry.value
        if node.kind == "alias":
            return self.writer.replace(parent, entry, _in_place_of_alias(node, wanted))
        stays = node.kind == ("map" if isinstance(wanted, dict) else "list") and isinstance(wanted, dict | list)
        if stays and node.entries and wanted:
            change = self.change_map if node.kind == "map" else self._change_list
            return self._hand_over_anchor([node]) or change(node, wanted)
        return self._hand_over_anchor(node.walk()) or self.writer.replace(parent, entry, wanted)

    def _delete(self, parent: Node, entry: Entry) -> list[Splice]:
        return self._hand_over_anchor(entry.walk()) or self.writer.delete(parent, entry)

    def _unmerge(self, node: Node, name: str) -> list[Splice]:
        """YAML cannot take a key out of a merge, so the merge gets a copy without it."""
        merge = next(entry for entry in node.entries if entry.is_merge and name in entry.merged_members())
        rest = {key: copy_of(entry.value) for key, entry in merge.merged_members().items() if key != name}
        if not rest and len(node.entries) > 1:
            return self._delete(node, merge)
        start = merge.value.start if not merge.value.is_block else merge.indicator_end
        written = " " * merge.value.is_block + self.writer.inline(rest)
        return self._hand_over_anchor(merge.value.walk()) or [Splice(start, merge.end, written)]

    def _hand_over_anchor(self, changing: Iterable[Node]) -> list[Splice]:
        """Before a value changes, its first alias takes over the anchor with a copy, so no other user changes."""
        node = next((node for node in changing if node.aliases), None)
        if node is None:
            return []
        text = self.writer.text
        anchor = f"&{node.anchor}"
        start = text.index(anchor, node.start)
        end = start + len(anchor)
        if text[end : end + 1] == " ":
            end += 1
        elif text[start - 1] == " ":
            start -= 1
        heir = node.aliases[0]
        return [Splice(start, end), Splice(heir.start, heir.end, f"{anchor} {self.writer.inline(copy_of(node))}")]


def _holds(items: list[Any], wanted: Any) -> bool:
    return any(identical(item, wanted) for item in items)


def _in_place_of_alias(alias: Node, wanted: Any) -> Any:
    shared = plain_data(alias)
    if not (isinstance(shared, dict) and isinstance(wanted, dict)):
        return wanted
    only_adds = all(name in wanted and identical(value, wanted[name]) for name, value in shared.items())
    # Overriding a merged key is a duplicate to the kubelet's strict decoder, so only additions keep the link.
    return {MERGE_KEY: Verbatim(f"*{alias.resolved.anchor}")} if only_adds else copy_of(alias)
