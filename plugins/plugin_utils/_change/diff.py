"""A change as diff mode shows it: our settings only, because the files around them hold secrets."""

from __future__ import annotations

import json
from typing import Any

import yaml

from .._node.host_setting import HostSetting
from .._node.reading import Reading
from .plan import Change


def _described(reading: Reading, host_settings: list[HostSetting]) -> str:
    host = {setting.name: setting.describe(reading.snapshot) for setting in host_settings}
    settings = json.loads(json.dumps({**reading.settings, **host}))
    return yaml.safe_dump(settings) if settings else ""


def diff_of(change: Change) -> dict[str, Any]:
    altered = [
        setting
        for setting in change.before.host_settings
        if setting.describe(change.before.snapshot) != setting.describe(change.after.snapshot)
    ]
    notes = [f"# written: {path}\n" if text is not None else f"# removed: {path}\n" for path, text in change.writes]
    notes += [f"# moved aside: {change.before.state_path(name)}\n" for name in change.resets]
    return {
        "before_header": "kubelet settings",
        "after_header": "kubelet settings",
        "before": _described(change.before, altered),
        "after": _described(change.after, altered) + "".join(notes),
    }
