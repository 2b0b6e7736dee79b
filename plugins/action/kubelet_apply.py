"""Edits, resets and restarts the kubelet as one transaction."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ..plugin_utils._actions.node_action import CHANGE_SPEC, NodeAction
from ..plugin_utils._change.plan import require_start
from ..plugin_utils._common.errors import Refused
from ..plugin_utils._fleet.node_session import Timeouts


class ActionModule(NodeAction):
    argument_spec = {
        **CHANGE_SPEC,
        "start_timeout": {"type": "int", "default": Timeouts.start},
        "stable_seconds": {"type": "int", "default": Timeouts.stable},
        "reconnect_timeout": {"type": "int", "default": Timeouts.reconnect},
        "restart_if_unknown": {"type": "bool", "default": False},
    }

    def perform(self, options: dict[str, Any]) -> dict[str, Any]:
        timeouts = Timeouts(options["start_timeout"], options["stable_seconds"], options["reconnect_timeout"])
        session = self.session(options, timeouts)
        change = require_start(self.planned(session, options), options["allow_unknown"])
        if change.running_unknown and options["restart_if_unknown"]:
            change = replace(change, running_differs=True)
        change = self.noting_doubt(change, "Check it with node_verify, or set `restart_if_unknown`.")
        result = {
            **self.described(change),
            "changed": change.restart_required,
            "state_reset": bool(change.resets),
            "backups": [],
            "allocatable_cpu": f"{change.after.allocatable_millicores}m",
        }
        reading = change.before
        if change.restart_required and not self.check_mode:
            outcome = session.transact(change, "change")
            if not outcome.committed:
                raise Refused([outcome.failure(), *outcome.warnings()])
            reading = outcome.reading
            result.update(state_reset=bool(outcome.backups), backups=outcome.backups)
            result["findings"] += [finding.as_dict() for finding in outcome.warnings()]
        return {**result, "restarted_at": reading.process["started"] if reading.process else None}
