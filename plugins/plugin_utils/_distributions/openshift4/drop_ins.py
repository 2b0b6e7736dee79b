"""The kubelet's drop-in files that MachineConfigs deliver. From OpenShift 4.21 they outrank every KubeletConfig."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from ..._cluster.client import Json
from ..._cluster.nodes import name_of
from ..._formats.documents import load_map
from ..._kubelet.effective import drop_in_order
from ..._kubelet.fields import MAP_FIELDS
from ..._kubelet.settings import merge_settings
from .machine_config import FILE_FIELDS, Outlook, file_paths, file_text, generated_outlook, spec_of

_DIRECTORY = re.compile(r"""^[^#\n]*--config-dir[= ]["']?(/[^\s"'\\]+)""", re.MULTILINE)
# In 4.23 each boot writes the sizing here, and the flag --system-reserved is gone.
_SIZING_DROP_IN = "20-auto-sizing.conf"


@dataclass(frozen=True)
class DropIn:
    """`document` lacks systemReserved where OpenShift's own flag or drop-in outranks it."""

    path: str
    document: Mapping[str, Any] = field(repr=False)

    def decides(self, name: str, wanted: Any) -> bool:
        """Does it name this field, and of a map one of the wanted keys?"""
        given = self.document.get(name)
        if name in MAP_FIELDS and isinstance(given, Mapping) and isinstance(wanted, Mapping):
            return bool(given.keys() & wanted.keys())
        return name in self.document


def directory_of(rendered: Json) -> str | None:
    found = _DIRECTORY.findall(_kubelet_unit(rendered))
    return posixpath.normpath(found[-1]) if found else None


def drop_ins_of(rendered: Json) -> list[DropIn]:
    """In the kubelet's order."""
    directory = directory_of(rendered)
    if directory is None:
        return []
    sizing, has_flag = f"{directory}/{_SIZING_DROP_IN}", "--system-reserved=" in _kubelet_unit(rendered)
    paths = drop_in_order({sizing, *(path for path in file_paths(rendered) if path.startswith(f"{directory}/"))})
    found = []
    for place, path in enumerate(paths):
        text = file_text(rendered, path)
        if text is None or (path == sizing and not has_flag):
            continue
        document = load_map(text, f"{path} in the MachineConfig {name_of(rendered)}")
        if has_flag or place < paths.index(sizing):
            document.pop("systemReserved", None)
        found.append(DropIn(path, document))
    return found


def with_drop_ins(generated: Outlook, rendered: Json) -> Outlook:
    settings = generated.all_settings
    for drop_in in drop_ins_of(rendered):
        given = {name: value for name, value in drop_in.document.items() if name in (*FILE_FIELDS, "systemReserved")}
        settings = merge_settings(settings, given)
    sizing = settings.pop("systemReserved", {})
    is_automatic = generated.sizing is None and not {"cpu", "memory"} <= set(sizing)
    result = replace(generated, settings=settings, sizing=None if is_automatic else sizing)
    return replace(result, without_drop_ins=generated)


def outlook_of(rendered: Json) -> Outlook:
    return with_drop_ins(generated_outlook(rendered), rendered)


def _kubelet_unit(rendered: Json) -> str:
    units = ((spec_of(rendered).get("config") or {}).get("systemd") or {}).get("units") or ()
    unit: Json = next((each for each in units if each.get("name") == "kubelet.service"), {})
    parts = [unit, *sorted(unit.get("dropins") or (), key=lambda each: each["name"])]
    return "\n".join(part.get("contents") or "" for part in parts)
