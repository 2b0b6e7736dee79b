"""`kubelet-arg` in the config.yaml of K3s and RKE2, and in their drop-ins."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ..._formats.documents import REMOVE, Keys, edit_document, load_pairs, wrong_shape
from ..._formats.flag_list import flag_edits
from ..._formats.patches import unmet
from ..._formats.text import not_editable
from ..._kubelet.flags import FLAG_OF_FIELD, settings_from_flags
from ..._kubelet.settings import Settings

REPLACES = "kubelet-arg"
APPENDS = "kubelet-arg+"
JOINED = "kubelet-arg="


def merged_items(files: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    """From (path, text) in reading order: each item that counts, as written, with its file."""
    merged: list[tuple[str, str]] = []
    for path, text in files:
        for key, items in _lists(text, path):
            found = [(_spelling(item), path) for item in items if item not in (None, "")]
            merged = found if key == REPLACES else merged + found
    return merged


def all_items(files: Sequence[tuple[str, str]]) -> list[tuple[str, str]]:
    """`merged_items`, and those of keys such as `kubelet-arg=kube-reserved`.

    K3s joins each key to its value with `=`, so those reach the kubelet too. Keys go in the order of their first use.
    """
    by_key: dict[str, list[tuple[str, str]]] = {}
    for path, text in files:
        for written, value in load_pairs(text, path):
            key = str(written).removesuffix("+")
            if key == REPLACES:
                by_key.setdefault(key, [])
            elif key.startswith(JOINED):
                values = value if isinstance(value, list) else [value]
                found = [(f"{key.removeprefix(JOINED)}={_spelling(each)}", path) for each in values]
                by_key[key] = found if key == written else by_key.get(key, []) + found
    by_key[REPLACES] = merged_items(files)
    return [item for items in by_key.values() for item in items]


def merged_kubelet_args(files: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    """Like `merged_items`, with each item as the kubelet gets it."""
    return [(as_argument(item), path) for item, path in merged_items(files)]


def replaces_list(text: str, path: str) -> bool:
    return any(key == REPLACES for key, __ in _lists(text, path))


def read_settings(text: str, path: str) -> Settings:
    return settings_from_flags([as_argument(item) for item, __ in all_items([(path, text)])])


def patch_text(text: str, path: str, patch: Mapping[str, Any]) -> str:
    """A drop-in without a list gets `kubelet-arg+`, which keeps what earlier files set."""
    _require_no_joined_key(text, path, patch)
    written = _lists(text, path)
    lists: dict[str, list[Any]] = {}
    for key, items in written:
        lists = {key: items} if key == REPLACES else {**lists, key: lists.get(key, []) + items}
    args = [as_argument(item) for items in lists.values() for item in items]
    edits = flag_edits(args, patch)
    if not edits.changed and not edits.added:
        return text
    lists = lists or {APPENDS if path.rpartition("/")[0].endswith(".d") else REPLACES: []}
    has_dashes = any(str(item).startswith("--") for items in lists.values() for item in items)
    new_lists = _changed_lists(lists, edits.changed)
    new_lists[list(lists)[-1]] += [flag if has_dashes else flag.removeprefix("--") for flag in edits.added]
    # A list that is left empty stays: without it, the list of an earlier file would count again.
    changes: dict[Keys, Any] = {(key,): REMOVE for key, __ in written if key not in lists}
    changes.update({(key,): items for key, items in new_lists.items() if [(key, items)] != _only(written, key)})
    edited = edit_document(text, path, changes)
    expected = [argument for argument in edits.kept(args) + edits.added if argument != as_argument(None)]
    if [argument for argument, __ in merged_kubelet_args([(path, edited)])] != expected:
        raise not_editable(path, None, f"{REPLACES} is given several times", "Join the lists into one and run again.")
    return edited


def _require_no_joined_key(text: str, path: str, patch: Mapping[str, Any]) -> None:
    keys = {str(key).removesuffix("+").replace("=--", "=") for key, __ in load_pairs(text, path)}
    for name in unmet(read_settings(text, path), patch):
        if (key := f"{JOINED}{FLAG_OF_FIELD[name]}") in keys:
            remedy = f"Write it as an item of the list {REPLACES}, and run again."
            raise not_editable(path, None, f"the key {key} sets {name} outside the list", remedy)


def _only(written: list[tuple[str, list[Any]]], key: str) -> list[tuple[str, list[Any]]]:
    return [pair for pair in written if pair[0] == key]


def _changed_lists(lists: Mapping[str, list[Any]], changed: Mapping[int, str | None]) -> dict[str, list[Any]]:
    result: dict[str, list[Any]] = {key: [] for key in lists}
    for index, (key, item) in enumerate((key, item) for key, items in lists.items() for item in items):
        if index not in changed:
            result[key].append(item)
        elif flag := changed[index]:
            result[key].append(flag if item.startswith("--") else flag.removeprefix("--"))
    return result


def _lists(text: str, path: str) -> list[tuple[str, list[Any]]]:
    """K3s reads every repeat of a key. A string is one argument."""
    lists = []
    for key, value in load_pairs(text, path):
        if key in (REPLACES, APPENDS):
            items = value if isinstance(value, list) else [] if value in (None, "") else [value]
            if any(isinstance(item, dict | list) for item in items):
                raise wrong_shape(text, path, (key,), "a list of `name=value` strings, with no colon after the name")
            lists.append((key, items))
    return lists


def as_argument(item: Any) -> str:
    name, equals, value = _spelling(item).removeprefix("--").partition("=")
    return f"--{name}={value if equals else 'true'}"


def _spelling(item: Any) -> str:
    return "" if item is None else item if isinstance(item, str) else json.dumps(item)
