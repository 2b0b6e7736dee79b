"""A change as diff mode shows it: our settings only, because the files around them hold secrets."""

from __future__ import annotations

import json
from typing import Any

import yaml

from .._node.reading import Reading
from .plan import Change


def _described(reading: Reading, with_smt: bool) -> str:
    smt = {"smt": reading.snapshot.raw["hardware"]["smt"]} if with_smt else {}
    settings = {**json.loads(json.dumps(reading.settings)), **smt}
    return yaml.safe_dump(settings) if settings else ""


def diff_of(change: Change) -> dict[str, Any]:
    with_smt = any(switch["kind"] == "smt" for switch in change.switches)
    notes = [f"# written: {path}\n" if text is not None else f"# removed: {path}\n" for path, text in change.writes]
    notes += [f"# moved aside: {change.before.state_path(name)}\n" for name in change.resets]
    return {
        "before_header": "kubelet settings",
        "after_header": "kubelet settings",
        "before": _described(change.before, with_smt),
        "after": _described(change.after, with_smt) + "".join(notes),
    }
