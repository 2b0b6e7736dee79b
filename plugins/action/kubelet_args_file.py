# SPDX-License-Identifier: GPL-3.0-or-later
"""Patches the kubelet settings in one named file. Its text is edited on the controller and never shown."""

from __future__ import annotations

from typing import Any

import yaml
from ansible.utils.display import Display

from ..plugin_utils._actions.base import Action
from ..plugin_utils._actions.permissions import PERMISSIONS_SPEC, permissions_in
from ..plugin_utils._common.errors import CpuManagerError
from ..plugin_utils._distributions.file_formats import FORMATS, choose_format
from ..plugin_utils._formats import env_file
from ..plugin_utils._formats.argument_variables import check_name
from ..plugin_utils._kubelet.settings import Settings, normalise_settings
from ..plugin_utils._node import calls


class ActionModule(Action):
    argument_spec = {
        "path": {"type": "str", "required": True},
        "settings": {"type": "dict", "required": True},
        "format": {"type": "str", "default": "auto", "choices": ["auto", *FORMATS]},
        "variable": {"type": "str"},
        "backup": {"type": "bool", "default": False},
        "create": {"type": "bool", "default": False},
        **PERMISSIONS_SPEC,
    }

    def perform(self, options: dict[str, Any]) -> dict[str, Any]:
        path = options["path"]
        patch = _patch(options["settings"])
        permissions = permissions_in(options)
        found = calls.read_file(self, path, permissions)
        if not found["exists"] and not options["create"]:
            raise CpuManagerError(f"{path} does not exist.", "Correct `path`, or set `create: true`.")
        text = found["text"] or ""
        name = choose_format(text, path, options["format"])
        editor, extra = FORMATS[name], _variable_option(name, options["variable"])
        edited = editor.patch_text(text, path, patch, **extra)
        before, after = (editor.read_settings(version, path, **extra) for version in (text, edited))
        changed = edited != text or (found["exists"] and found["permissions_differ"])
        result = {"changed": changed, "path": path, "format": name, "before": before, "after": after}
        if name == "env_file":
            _warn_of_windows_habits(edited, path)
        if edited != text and self.diff_mode:
            result["diff"] = _diff(path, before, after)
        if changed and not self.check_mode:
            backup = options["backup"] and edited != text
            written = calls.write_file(self, path, edited, found["sha256"], backup, permissions)
            if written["backup_file"]:
                result["backup_file"] = written["backup_file"]
        return result


def _patch(settings: Any) -> Settings:
    patch = normalise_settings(settings)
    if not patch:
        raise CpuManagerError("`settings` is empty.", "Give at least one, such as cpuManagerPolicy.")
    if patch.get("cpuManagerPolicy") != "none":
        return patch
    if any(value is not None for value in (patch.get("cpuManagerPolicyOptions") or {}).values()):
        raise CpuManagerError(
            "The kubelet does not start with cpuManagerPolicyOptions under the policy none.",
            "Leave out the options, or use the policy static.",
        )
    return {**patch, "cpuManagerPolicyOptions": None}


def _variable_option(name: str, variable: str | None) -> dict[str, str]:
    if not variable:
        return {}
    if not FORMATS[name].has_variables:
        raise CpuManagerError(f"The format {name} has no variables.", "Leave out `variable`.")
    check_name(variable)
    return {"variable": variable}


def _warn_of_windows_habits(text: str, path: str) -> None:
    if env_file.read_variables(text, path) != env_file.read_variables(text, path, literal=True):
        Display().warning(
            f"systemd will misread {path}: it has a byte order mark before an assignment, or continues a line "
            "that ends in CRLF. Save it with Unix line endings and without the mark."
        )


def _diff(path: str, before: Settings, after: Settings) -> dict[str, str]:
    header = f"{path} (kubelet settings only)"
    return {
        "before_header": header,
        "after_header": header,
        "before": yaml.safe_dump(before) if before else "",
        "after": yaml.safe_dump(after) if after else "",
    }
