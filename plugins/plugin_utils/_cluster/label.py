"""The opt-in label on converted Nodes. An annotation holds its key, so that a later run can take it off."""

from __future__ import annotations

import json
import re
from typing import Any, NamedTuple

from .._common.errors import CpuManagerError
from .._common.wording import shown
from .client import AGENT, ApiClient, Json
from .nodes import node_path
from .objects import annotations_of, labels_of

ANNOTATION = "cpu-manager.nodeops/label"
VERSION = 1

_NAME = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_DOMAIN_PART = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_LABEL = re.compile(rf"((?:(?=[^/]{{1,253}}/){_DOMAIN_PART}(?:\.{_DOMAIN_PART})*/)?{_NAME})=({_NAME}|)")


class Label(NamedTuple):
    key: str
    value: str | None  # None if someone has taken it off


def parse_label(value: Any) -> Label:
    if match := _LABEL.fullmatch(str(value).strip()):
        return Label(match[1], match[2])
    raise CpuManagerError(f"{shown(value)} is not a label.", "Write it as KEY=VALUE, such as example.com/pinning=on.")


def our_label(node: Json) -> Label | None:
    """A record that cannot be read counts as none, which leaves every label as it is."""
    try:
        stored = json.loads(annotations_of(node).get(ANNOTATION, "{}"))
        return Label(stored["key"], labels_of(node).get(stored["key"])) if stored["version"] == VERSION else None
    except (ValueError, TypeError, KeyError, RecursionError):
        return None


def relabel(api: ApiClient, name: str, old: Label | None, new: Label | None) -> None:
    labels = {**({old.key: None} if old else {}), **({new.key: new.value} if new else {})}
    record = json.dumps({"version": VERSION, "key": new.key}) if new else None
    api.patch(
        node_path(name), {"metadata": {"labels": labels, "annotations": {ANNOTATION: record}}}, fieldManager=AGENT
    )
