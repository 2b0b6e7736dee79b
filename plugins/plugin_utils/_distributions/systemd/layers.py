"""Sends each setting to the layer that decides it: flags beat drop-ins, and drop-ins beat the main file."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..._kubelet.effective import KubeletInputs, drop_in_order, resolve
from ..._kubelet.flags import MAP_FIELDS, settings_from_flags
from ..._kubelet.settings import Settings, merge_settings


@dataclass(frozen=True)
class LayerPatches:
    flags: Settings = field(default_factory=dict)
    documents: dict[str, Settings] = field(default_factory=dict)


def spread(inputs: KubeletInputs, patch: Settings, home: str | None) -> LayerPatches:
    """`home` is the document that takes a setting unless a higher layer has it; None sends them all to the flags.

    A removal goes to every layer that has the setting, so that a lower one does not come to light.
    """
    flags = settings_from_flags(inputs.flags)
    documents = {path: document or {} for path, document in _documents(inputs)}
    wanted = merge_settings(resolve(inputs).settings, patch)
    order = list(documents)
    if home and home not in order:  # a drop-in that is about to be made
        order = drop_in_order([home, *(path for path, __ in inputs.drop_ins)])
    above_home = order[order.index(home) :] if home else []
    result = LayerPatches()

    for name, value in patch.items():
        # Without its flag, a map falls back to the whole map of the files.
        removal = None if name not in wanted else _only_removals(value)
        for path, document in documents.items():
            if name in document and (removal is None or _has_any(document[name], removal)):
                result.documents.setdefault(path, {})[name] = removal

        if name in flags or (home is None and name in wanted):
            # A new map flag replaces the files' map, so it must bring their keys along. Gates alone are merged.
            starts_map = name in MAP_FIELDS and name != "featureGates" and name not in flags
            result.flags[name] = wanted[name] if starts_map else value
        elif home is not None and name in wanted:
            holder = next((path for path in reversed(above_home) if name in documents.get(path, ())), home)
            result.documents.setdefault(holder, {})[name] = value
    return result


def _documents(inputs: KubeletInputs) -> list[tuple[str, Mapping[str, Any] | None]]:
    main = [(inputs.config_path, inputs.config)] if inputs.config_path else []
    return [*main, *inputs.drop_ins]


def _only_removals(value: Any) -> dict[str, None]:
    return {key: None for key, item in value.items() if item is None} if isinstance(value, Mapping) else {}


def _has_any(present: Any, keys: Mapping[str, None]) -> bool:
    return isinstance(present, Mapping) and any(key in present for key in keys)
