"""Moves the state files to a backup."""

from __future__ import annotations

from typing import Any

from ..plugin_utils._actions.node_action import NodeAction
from ..plugin_utils._actions.state_files import STATE_SPEC, judge_state
from ..plugin_utils._common.errors import CpuManagerError, Refused
from ..plugin_utils._common.findings import Code, errors_in

STATE_IN_USE = Code("state_in_use", "error", "A healthy kubelet is using the state file, and would write it back.")


class ActionModule(NodeAction):
    argument_spec = {
        **STATE_SPEC,
        "state": {"type": "str", "choices": ["compatible", "absent"], "default": "compatible"},
        "allow_running": {"type": "bool", "default": False},
    }

    def perform(self, options: dict[str, Any]) -> dict[str, Any]:
        session = self.session(options)
        files = judge_state(session, options)
        verdict = files.verdict
        if options["state"] == "absent":
            names = [name for name, text in files.texts.items() if text is not None]
        else:
            names = list(verdict.resets)
            if verdict.starts is False and not names:
                raise Refused(errors_in(verdict.findings))
        paths = [files.paths[name] for name in names]
        if paths and files.in_use and not options["allow_running"]:
            raise CpuManagerError(
                f"The kubelet is running and healthy, and would write {paths[0]} back as it is.",
                "Stop it first, use kubelet_apply, or set allow_running.",
                STATE_IN_USE,
            )

        backups = session.move_aside(paths) if paths and not self.check_mode else []
        result = {**files.as_result(), "changed": bool(paths), "reset": paths, "backups": backups}
        if self.diff_mode:
            result["diff"] = {"before": "".join(f"{path}\n" for path in paths), "after": ""}
        return result
