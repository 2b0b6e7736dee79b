"""Parses the CPU and memory managers' state files, and checks them against the kubelet's next start."""

from __future__ import annotations

from typing import Any

from ..plugin_utils._actions.node_action import NodeAction
from ..plugin_utils._actions.state_files import STATE_SPEC, judge_state


class ActionModule(NodeAction):
    argument_spec = STATE_SPEC

    def perform(self, options: dict[str, Any]) -> dict[str, Any]:
        return judge_state(self.session(options), options).as_result()
