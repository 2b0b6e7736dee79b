"""`services.kubelet` in RKE's cluster.yml, and in the YAML that Rancher's cluster editor shows."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..._formats.documents import REMOVE, Keys, edit_document, load_map, map_at, wrong_shape
from ..._formats.flag_list import flag_edits
from ..._formats.text import malformed
from ..._kubelet.flags import settings_from_flags
from ..._kubelet.settings import Settings

RANCHER_KEY = "rancher_kubernetes_engine_config"

ExtraArgs = dict[str, Any]
ExtraArgsArray = dict[str, list[Any]]


def kubelet_flags(text: str, path: str) -> list[str]:
    """The very strings that RKE adds to the container's entrypoint."""
    __, extra_args, extra_args_array = _read(text, path)
    return render_flags(extra_args, extra_args_array)


def read_settings(text: str, path: str) -> Settings:
    return settings_from_flags(kubelet_flags(text, path))


def patch_text(text: str, path: str, patch: Mapping[str, Any]) -> str:
    return with_extra_args(text, path, *patch_extra_args(*read_extra_args(text, path), patch))


def read_extra_args(text: str, path: str) -> tuple[ExtraArgs, ExtraArgsArray]:
    return _read(text, path)[1:]


def read_windows_args(text: str, path: str) -> tuple[ExtraArgs, ExtraArgsArray]:
    document, kubelet = load_map(text, path, as_text=True), _read(text, path)[0]
    single, repeated = (
        map_at(document, (*kubelet, f"win_{key}"), text, path) for key in ("extra_args", "extra_args_array")
    )
    return single, repeated


def with_extra_args(text: str, path: str, extra_args: ExtraArgs, extra_args_array: ExtraArgsArray) -> str:
    kubelet, *before = _read(text, path)
    after = extra_args, extra_args_array
    changes: dict[Keys, Any] = {}
    for section, old, new in zip(("extra_args", "extra_args_array"), before, after, strict=True):
        changes.update({(*kubelet, section, name): REMOVE for name in old if name not in new})
        changes.update({(*kubelet, section, name): value for name, value in new.items() if value != old.get(name)})
    return edit_document(text, path, changes)


def render_flags(extra_args: Mapping[str, Any] | None, extra_args_array: Mapping[str, Any] | None) -> list[str]:
    return [_flag(name, value) for __, name, value in _entries(extra_args, extra_args_array)]


def patch_extra_args(
    extra_args: Mapping[str, Any] | None, extra_args_array: Mapping[str, Any] | None, patch: Mapping[str, Any]
) -> tuple[ExtraArgs, ExtraArgsArray]:
    """New copies of both maps. The array, which needs RKE 1.3.12, gets only flags that must be repeated."""
    edits = flag_edits(render_flags(extra_args, extra_args_array), patch)
    single: ExtraArgs = {}
    repeated: ExtraArgsArray = {name: values for name, values in (extra_args_array or {}).items() if not values}
    for index, (in_array, name, value) in enumerate(_entries(extra_args, extra_args_array)):
        if index in edits.changed:
            if (flag := edits.changed[index]) is None:
                continue
            value = flag.partition("=")[2]
        if in_array:
            repeated.setdefault(name, []).append(value)
        else:
            single[name] = value
    for flag in edits.added:
        name, __, value = flag.removeprefix("--").partition("=")
        if name in single or repeated.get(name):
            repeated[name] = [*(repeated.get(name) or []), value]
        else:
            single[name] = value
    return single, repeated


def _entries(single: Mapping[str, Any] | None, repeated: Mapping[str, Any] | None) -> list[tuple[bool, str, Any]]:
    return [
        *((False, name, value) for name, value in (single or {}).items()),
        *((True, name, value) for name, values in (repeated or {}).items() for value in values or []),
    ]


def _flag(name: str, value: Any) -> str:
    return f"--{name}={'' if value is None else str(value).lower() if isinstance(value, bool) else value}"


def _read(text: str, path: str) -> tuple[Keys, ExtraArgs, ExtraArgsArray]:
    # RKE decodes into strings, so `010` and `False` reach the kubelet as written.
    document = load_map(text, path, as_text=True)
    if "desiredState" in document or "currentState" in document:
        raise malformed(path, None, "this is RKE's state file", "Name cluster.yml; `rke up` writes the state from it.")
    kubelet = (RANCHER_KEY, "services", "kubelet") if RANCHER_KEY in document else ("services", "kubelet")
    extra_args = map_at(document, (*kubelet, "extra_args"), text, path)
    extra_args_array = map_at(document, (*kubelet, "extra_args_array"), text, path)
    for name, value in extra_args.items():
        if isinstance(value, dict | list):
            raise wrong_shape(text, path, (*kubelet, "extra_args", name), "one value; lists go in extra_args_array")
    for name, values in extra_args_array.items():
        if not isinstance(values, list | None) or any(isinstance(value, dict | list) for value in values or []):
            raise wrong_shape(text, path, (*kubelet, "extra_args_array", name), "a list of strings")
    return kubelet, extra_args, extra_args_array
