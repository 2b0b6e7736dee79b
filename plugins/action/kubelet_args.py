"""Patches the kubelet's arguments where the node's flavor keeps them, with no restart."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ..plugin_utils._actions.node_action import CHANGE_SPEC, NodeAction
from ..plugin_utils._change.plan import STATE_RESET, Change, require_start
from ..plugin_utils._common.errors import CpuManagerError, Refused
from ..plugin_utils._common.findings import Code

RESET_PENDING = Code("reset_pending", "error", "The kubelet's next start needs a reset that this module does not make.")


class ActionModule(NodeAction):
    argument_spec = {
        **CHANGE_SPEC,
        "allow_invalid": {"type": "bool", "default": False},
        "allow_pending_reset": {"type": "bool", "default": False},
    }

    def perform(self, options: dict[str, Any]) -> dict[str, Any]:
        session = self.session(options)
        change = self.planned(session, options)
        before = change.before
        if not options["allow_invalid"]:
            change = require_start(change, options["allow_unknown"])
        if change.switches:
            where = f"On {before.flavor.name}" if change.replaces_container else "On an isolated host"
            raise CpuManagerError(f"{where} the arguments cannot change without a restart.", "Use kubelet_apply.")
        if change.writes and change.resets and not before.is_down and not options["allow_pending_reset"]:
            raise CpuManagerError(
                f"With these settings {before.state_path(change.resets[0])} would stop the kubelet at its next start, "
                "and it is running now.",
                "Use kubelet_apply; or stop the kubelet, then run kubelet_args and cpu_manager_state, and start it.",
                RESET_PENDING,
            )

        edit_only = _without_reset(self.noting_doubt(change, "Check it with node_verify, or restart the kubelet."))
        # Under a running kubelet a reload is the caller's to time: it can take GPUs away from containers.
        reloads = before.is_down
        if change.writes and not self.check_mode:
            outcome = session.transact(edit_only, "change", restart=False, reload=reloads)
            if not outcome.committed:
                raise Refused([outcome.failure()])
        return {
            **self.described(edit_only),
            "changed": bool(change.writes),
            "restart_required": change.restart_required,
            "reset_required": bool(change.resets),
            "daemon_reload_required": not reloads and before.flavor.needs_reload(before.snapshot, change.paths),
        }


def _without_reset(change: Change) -> Change:
    remedy = "Run cpu_manager_state before the kubelet starts."
    findings = tuple(
        RESET_PENDING.finding(found.message, remedy, severity="warning") if found.code == STATE_RESET.name else found
        for found in change.findings
    )
    return replace(change, resets=(), findings=findings)
