"""Reads and edits YAML and JSON documents. An edit keeps every byte that it does not have to change."""

from __future__ import annotations

import copy
import enum
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from .._common.errors import CpuManagerError
from .document_steps import Steps
from .document_tree import Node, identical, plain_data
from .document_writer import Writer
from .json_parser import parse_json
from .text import Splice, apply_splices, check_text, line_number, malformed, newline_of, not_editable, split_bom
from .yaml_parser import parse_yaml

Keys = tuple[str, ...]
MAX_STEPS = 500


class _Marker(enum.Enum):
    REMOVE = enum.auto()


REMOVE = _Marker.REMOVE


def load_document(text: str, path: str, as_text: bool = False) -> Any:
    """The data as Go's YAML reads it, with text keys; None if there is none.

    With `as_text`, each scalar but null is its spelling, as when Go decodes into a string.
    """
    root, __ = _parse(split_bom(text)[1], path)
    return plain_data(root, as_text) if root else None


def load_map(text: str, path: str, as_text: bool = False) -> dict[str, Any]:
    """Like `load_document`, for a file that must hold keys and values, or nothing."""
    document = load_document(text, path, as_text)
    if document is not None and not isinstance(document, dict):
        raise wrong_shape(text, path, (), "a map of `key: value` lines")
    return document or {}


def load_pairs(text: str, path: str) -> list[tuple[str, Any]]:
    """The top-level keys in the order written, repeats included."""
    root, __ = _parse(split_bom(text)[1], path)
    if root is None or plain_data(root) is None:
        return []
    if root.kind != "map":
        raise wrong_shape(text, path, (), "a map of `key: value` lines")
    return [(entry.name, plain_data(entry.value)) for entry in root.entries]


def map_at(document: dict[str, Any], keys: Keys, text: str, path: str) -> dict[str, Any]:
    """The map under `keys`; empty if it is missing or null."""
    for depth, key in enumerate(keys, 1):
        document = {} if document.get(key) is None else document[key]
        if not isinstance(document, dict):
            raise wrong_shape(text, path, keys[:depth], "a map")
    return document


def wrong_shape(text: str, path: str, keys: Sequence[str], expected: str) -> CpuManagerError:
    return malformed(path, line_of(text, path, keys), f"{'.'.join(keys) or 'the file'} must be {expected}")


def line_of(text: str, path: str, keys: Sequence[str]) -> int | None:
    """The line of the last of `keys` that the document has."""
    body = split_bom(text)[1]
    node, __ = _parse(body, path)
    if node is None:
        return None
    offset = node.start
    for key in keys:
        entry = node.members().get(key) if node.resolved.kind == "map" else None
        if entry is None:
            break
        offset, node = entry.start, entry.value
    return line_number(body, offset)


def edit_document(text: str, path: str, changes: Mapping[Keys, Any]) -> str:
    """Set each path of keys to its value, or REMOVE it. If anything changes, their duplicates go too."""
    before = load_map(text, path)
    wanted = _changed_data(before, changes, text, path)
    if identical(before, wanted):
        return text
    bom, body = split_bom(text)
    newline = newline_of(body)
    if not body.strip() and path.endswith(".json"):
        body = "{}" + newline
    lacks_newline = bool(body) and not body.endswith(("\n", "\r")) and _reads_as(body + newline, path, before)
    edited = _converge(body + newline if lacks_newline else body, path, wanted, list(changes))
    if edited is None:
        keys = next(iter(changes))
        cause = f"{'.'.join(keys)} is written in a way that we cannot edit without changing something else"
        raise not_editable(path, line_of(text, path, keys), cause)
    if lacks_newline and _reads_as(edited.removesuffix(newline), path, wanted):
        edited = edited.removesuffix(newline)
    return bom + edited


@lru_cache(maxsize=8)  # a plan reads the same few files for each state that the node passes through
def _parse(body: str, path: str) -> tuple[Node | None, bool]:
    check_text(body, path)
    root = parse_json(body, path)
    return (root, True) if root else (parse_yaml(body, path), False)


def _reads_as(body: str, path: str, data: dict[str, Any]) -> bool:
    return identical(load_map(body, path), data)


def _changed_data(before: dict[str, Any], changes: Mapping[Keys, Any], text: str, path: str) -> dict[str, Any]:
    wanted = copy.deepcopy(before)
    for keys, value in changes.items():
        parent = wanted
        for depth, key in enumerate(keys[:-1], 1):
            if value is REMOVE and not isinstance(parent.get(key), dict):
                break
            if parent.get(key) is None:
                parent[key] = {}
            if not isinstance(parent[key], dict):
                raise wrong_shape(text, path, keys[:depth], "a map")
            parent = parent[key]
        else:
            if value is REMOVE:
                parent.pop(keys[-1], None)
            else:
                parent[keys[-1]] = copy.deepcopy(value)
    return wanted


def _converge(body: str, path: str, wanted: dict[str, Any], touched: list[Keys]) -> str | None:
    """Step until the text parses as exactly the wanted data. None if it never does."""
    was_json = _parse(body, path)[1]
    for __ in range(MAX_STEPS):
        try:
            root, is_json = _parse(body, path)
        except CpuManagerError:
            return None
        splices = _next_step(Writer(body, root, is_json), root, wanted, touched)
        if not splices:
            result = plain_data(root) if root else None
            return body if identical(result or {}, wanted) and (is_json or not was_json) else None
        body = apply_splices(body, splices)
    return None


def _next_step(writer: Writer, root: Node | None, wanted: dict[str, Any], touched: list[Keys]) -> list[Splice]:
    if root is None or root.kind != "map":
        if not wanted or (root and plain_data(root) is not None):
            return []
        start, end = (root.start, root.end) if root else (len(writer.text), len(writer.text))
        return [Splice(start, end, "".join(line + writer.newline for line in writer.block_lines(wanted)))]
    steps = Steps(writer)
    for keys in touched:
        if splices := steps.drop_duplicates(root, keys):
            return splices
    return steps.change_map(root, wanted)
