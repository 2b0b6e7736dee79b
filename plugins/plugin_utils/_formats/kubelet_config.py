"""A KubeletConfiguration file or drop-in, in YAML or JSON."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .._kubelet.flags import MAP_FIELDS
from .._kubelet.settings import FIELDS, Settings, merge_settings
from .documents import REMOVE, Keys, edit_document, line_of, load_map
from .patches import unmet
from .text import malformed

_HEADER: dict[Keys, Any] = {("apiVersion",): "kubelet.config.k8s.io/v1beta1", ("kind",): "KubeletConfiguration"}
_COMMENT = "# Written by the Ansible collection nodeops.cpu_manager.\n"


def read_settings(text: str, path: str) -> Settings:
    """Values keep the type that they have in the file, so that a fatal bare number shows."""
    document = _load(text, path)
    return {field: document[field] for field in FIELDS if document.get(field) is not None}


def patch_text(text: str, path: str, patch: Mapping[str, Any]) -> str:
    document = _load(text, path)
    needed = unmet(document, patch)
    if not needed:
        return text
    wanted = merge_settings(document, needed)
    changes = {} if document else dict(_HEADER)
    # What is right already is set again, which removes its duplicates.
    for field, value in patch.items():
        if field not in wanted:
            changes[(field,)] = REMOVE
        elif field in MAP_FIELDS and value and isinstance(document.get(field), dict):
            changes.update({(field, key): wanted[field].get(key, REMOVE) for key in value})
        else:
            changes[(field,)] = wanted[field]
    return edit_document(text, path, changes)


def new_drop_in(patch: Mapping[str, Any]) -> str:
    """Removals are left out: a drop-in cannot undo what an earlier file sets."""
    path = "the new drop-in"
    return patch_text(edit_document(_COMMENT, path, _HEADER), path, patch)


def _load(text: str, path: str) -> dict[str, Any]:
    document = load_map(text, path)
    if document.get("kind") not in (None, "KubeletConfiguration"):
        raise malformed(
            path,
            line_of(text, path, ("kind",)),
            "this is a kubeconfig" if document["kind"] == "Config" else "its kind is not KubeletConfiguration",
            "Name the file that the kubelet's --config flag points to.",
        )
    return document
