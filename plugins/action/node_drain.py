"""Cordon, drain or release one Node through the API."""

from __future__ import annotations

from dataclasses import fields
from typing import Any

from ..plugin_utils._actions.base import Action
from ..plugin_utils._actions.options import require_at_least
from ..plugin_utils._cluster.baseline import remember
from ..plugin_utils._cluster.budgets import budget_blockers, budgets_for
from ..plugin_utils._cluster.client import ApiClient, Json
from ..plugin_utils._cluster.connection import CONNECTION_SPEC, connect, preload
from ..plugin_utils._cluster.cordon import cordon, cordon_patch, cordoned_by_us, held_by_us, release, release_patch
from ..plugin_utils._cluster.drain import DrainOptions, drain, drain_blockers, pods_to_evict
from ..plugin_utils._cluster.nodes import is_cordoned, read_node
from ..plugin_utils._cluster.own_pod import own_pod
from ..plugin_utils._cluster.waiting import throttled
from ..plugin_utils._common.errors import CpuManagerError, Refused

# Ansible imports this file before it forks, so the import is paid once and not by every task.
preload()


class ActionModule(Action):
    _requires_connection = False

    argument_spec = {
        **CONNECTION_SPEC,
        "name": {"type": "str", "required": True},
        "state": {"type": "str", "default": "drained", "choices": ["drained", "cordoned", "released"]},
        "timeout": {"type": "int", "default": 600},
        "force": {"type": "bool", "default": False},
        "delete_emptydir_data": {"type": "bool", "default": False},
        "delete_completed": {"type": "bool", "default": False},
        "grace_period": {"type": "int"},
        "skip_wait_for_delete_timeout": {"type": "int", "default": 0},
        "check_budgets": {"type": "bool", "default": True},
    }

    def perform(self, options: dict[str, Any]) -> dict[str, Any]:
        require_at_least(1, options, "timeout")
        require_at_least(0, options, "grace_period", "skip_wait_for_delete_timeout")
        api = connect(options, self.environment())
        node = read_node(api, options["name"])
        before = {"cordoned": is_cordoned(node), "in_progress": held_by_us(node)}

        if options["state"] == "released":
            result = self._release(api, options["name"], node)
            after = {"cordoned": is_cordoned(node) and not cordoned_by_us(node), "in_progress": False}
        else:
            perform = self._drain if options["state"] == "drained" else self._cordon
            result = perform(api, options, node)
            after = {"cordoned": True, "in_progress": True}

        if self.diff_mode:
            removed = [*result.get("evicted", ()), *result.get("cleared", ())]
            result["diff"] = {
                "before_header": options["name"],
                "after_header": options["name"],
                "before": {**before, "pods_to_remove": removed},
                "after": {**after, "pods_to_remove": []},
            }
        return {**result, "cordoned": after["cordoned"]}

    def _release(self, api: ApiClient, name: str, node: Json) -> dict[str, Any]:
        return {"changed": release_patch(node) is not None if self.check_mode else release(api, name)}

    def _cordon(self, api: ApiClient, options: dict[str, Any], node: Json) -> dict[str, Any]:
        if self.check_mode:
            return {"changed": cordon_patch(node, api.now()) is not None}
        return {"changed": cordon(api, options["name"])}

    def _drain(self, api: ApiClient, options: dict[str, Any], node: Json) -> dict[str, Any]:
        name, environ = options["name"], self.environment()
        how = DrainOptions(**{field.name: options[field.name] for field in fields(DrainOptions)})
        pods = pods_to_evict(api, name, how)
        blockers = drain_blockers(pods, how, own_pod(environ, api), api.now())
        if options["check_budgets"]:
            blockers += budget_blockers(pods, budgets_for(api, pods))
        if blockers:
            raise Refused(blockers)

        result = {"pods_before": remember(api, [name]).as_dict(), **self._cordon(api, options, node)}
        try:
            drained = drain(api, [name], how, throttled(self.progress), environ, self.check_mode)
        except CpuManagerError as error:
            message = f"{error} {name} stays cordoned; `state: released` undoes that."
            findings = [finding.as_dict() for finding in error.findings(name)]
            return {**result, "changed": True, "failed": True, "msg": message, "findings": findings}
        evicted, cleared = drained.evicted[name], drained.cleared.get(name, [])
        changed = result["changed"] or bool(evicted or cleared)
        return {
            **result,
            "changed": changed,
            "evicted": evicted,
            "cleared": cleared,
            "returned": drained.returned[name],
            "terminating": drained.terminating[name],
        }
