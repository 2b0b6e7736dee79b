"""`kubeletArguments` in the node-config.yaml of OpenShift 3: each flag's name with a list of strings."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..._formats.documents import REMOVE, Keys, edit_document, line_of, load_map, map_at, wrong_shape
from ..._formats.flag_list import flag_edits
from ..._formats.text import malformed
from ..._kubelet.flags import settings_from_flags
from ..._kubelet.settings import Settings

SECTION = "kubeletArguments"


def kubelet_flags(text: str, path: str) -> list[str]:
    return [f"--{name}={value}" for name, value in _pairs(_arguments(text, path))]


def read_settings(text: str, path: str) -> Settings:
    return settings_from_flags(kubelet_flags(text, path))


def patch_text(text: str, path: str, patch: Mapping[str, Any]) -> str:
    arguments = _arguments(text, path)
    flags = [f"--{name}={value}" for name, value in _pairs(arguments)]
    edits = flag_edits(flags, patch)
    wanted: dict[str, list[str]] = {}
    for flag in edits.kept(flags) + edits.added:
        name, __, value = flag.removeprefix("--").partition("=")
        wanted.setdefault(name, []).append(value)
    touched = [flags[index] for index in edits.changed] + edits.added
    names = [flag.removeprefix("--").partition("=")[0] for flag in touched]
    changes: dict[Keys, Any] = {(SECTION, name): wanted.get(name, REMOVE) for name in names}
    return edit_document(text, path, changes)


def _pairs(arguments: Mapping[str, list[Any]]) -> list[tuple[str, str]]:
    return [(name, value or "") for name, values in arguments.items() for value in values]


def _arguments(text: str, path: str) -> dict[str, list[Any]]:
    document = load_map(text, path, as_text=True)
    if document.get("kind") not in (None, "NodeConfig"):
        raise malformed(path, line_of(text, path, ("kind",)), "its kind is not NodeConfig", "Name node-config.yaml.")
    arguments = map_at(document, (SECTION,), text, path)
    for name, values in arguments.items():
        if not isinstance(values, list | None) or any(isinstance(value, dict | list) for value in values or []):
            raise wrong_shape(text, path, (SECTION, name), 'a list of strings, such as ["value"]')
    return {name: values or [] for name, values in arguments.items()}
