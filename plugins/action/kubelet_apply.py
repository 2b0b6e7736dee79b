"""Edits, resets and restarts the kubelet as one transaction."""

from __future__ import annotations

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
    }

    def perform(self, options: dict[str, Any]) -> dict[str, Any]:
        timeouts = Timeouts(options["start_timeout"], options["stable_seconds"], options["reconnect_timeout"])
        session = self.session(options, timeouts)
        change = require_start(self.planned(session, options), options["allow_unknown"])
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
                raise Refused([outcome.failure()])
            reading = outcome.reading
            result.update(state_reset=bool(outcome.backups), backups=outcome.backups)
        return {**result, "restarted_at": reading.process["started"] if reading.process else None}
