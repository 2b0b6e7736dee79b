"""Can every drain finish, and has every pod a place at the end?"""

from __future__ import annotations

from typing import Any

from ..plugin_utils._actions.base import Action
from ..plugin_utils._cluster.connection import CONNECTION_SPEC, connect
from ..plugin_utils._planning import PlanOptions, parse_max_unavailable, plan_waves, read_cluster, read_cluster_file
from ..plugin_utils._planning.changes import parse_changes, parse_pinned, reconciled


class ActionModule(Action):
    _requires_connection = False

    argument_spec = {
        **CONNECTION_SPEC,
        "changes": {"type": "dict", "required": True},
        "pinned": {"type": "dict"},
        "cluster_file": {"type": "path"},
        "max_unavailable": {"type": "raw", "default": 1},
        "max_nodes": {"type": "int"},
        "drain": {"type": "bool", "default": True},
        "clear_completed": {"type": "bool", "default": False},
    }

    def perform(self, options: dict[str, Any]) -> dict[str, Any]:
        changes, pinned = reconciled(parse_changes(options["changes"]), parse_pinned(options["pinned"] or {}))
        max_unavailable = 1 if options["max_unavailable"] in (None, "") else options["max_unavailable"]
        parse_max_unavailable(max_unavailable, len(changes))  # Before a long read of the cluster.
        if options["cluster_file"]:
            cluster = read_cluster_file(self._loader.path_dwim(options["cluster_file"]))
        else:
            cluster = read_cluster(connect(options, self.environment()))
        how = PlanOptions(
            max_unavailable=max_unavailable,
            max_nodes=options["max_nodes"],
            drain=options["drain"],
            pinned=pinned,
            clear_completed=options["clear_completed"],
        )
        plan = plan_waves(cluster, changes, how)
        return {
            "verdict": plan.verdict,
            "waves": [wave.as_dict() for wave in plan.waves],
            "deferred": list(plan.deferred),
            "findings": [finding.as_dict() for finding in plan.findings],
        }
