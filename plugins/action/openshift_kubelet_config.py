"""Give an OpenShift 4 pool kubelet settings, through the KubeletConfig that wins for it."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ..plugin_utils._actions.base import Action
from ..plugin_utils._actions.options import require_at_least
from ..plugin_utils._cluster.client import ApiClient
from ..plugin_utils._cluster.connection import CONNECTION_SPEC, connect, preload
from ..plugin_utils._cluster.waiting import throttled
from ..plugin_utils._common.errors import CpuManagerError, Refused
from ..plugin_utils._common.findings import Finding, errors_in
from ..plugin_utils._distributions.openshift4 import pool_update, preflight
from ..plugin_utils._distributions.openshift4.change import PoolChange, plan_settings
from ..plugin_utils._distributions.openshift4.disruption import disruption_findings
from ..plugin_utils._distributions.openshift4.pool import Pool, read_pool, target_of
from ..plugin_utils._distributions.openshift4.prediction import needs_cores, predict, view_nodes
from ..plugin_utils._kubelet.settings import normalise_settings

# Ansible imports this file before it forks, so the import is paid once and not by every task.
preload()

_PURPOSE = "module"


class ActionModule(Action):
    _requires_connection = False

    argument_spec = {
        **CONNECTION_SPEC,
        "pool": {"type": "str", "required": True},
        "settings": {"type": "dict", "default": {}},
        "smt": {"type": "bool"},
        "allow_reboot": {"type": "bool", "default": False},
        "allow_unknown": {"type": "bool", "default": False},
        "timeout": {"type": "int", "default": 300},
    }

    def perform(self, options: dict[str, Any]) -> dict[str, Any]:
        require_at_least(1, options, "timeout")
        settings = normalise_settings(options["settings"])
        smt = None if options["smt"] is None else "on" if options["smt"] else "off"
        api = connect(options, self.environment())
        pool = read_pool(api, options["pool"])
        if pool.progress and pool.progress.purpose != _PURPOSE:
            remedy = "Finish it with the `rollout` or `rollback` playbook."
            raise Refused(replace(finding, severity="error") for finding in preflight.unfinished(pool, remedy))

        change = plan_settings(pool, settings, smt)
        changed = bool(change.writes or pool.progress)
        findings = self._findings(api, pool, change, options) if changed else []
        if errors_in(findings):
            raise Refused(errors_in(findings))
        rendered: str | None = target_of(pool.raw)
        if changed:
            rendered = None if self.check_mode else self._write(api, pool, change, options["timeout"])
        return {
            "changed": changed,
            "kubelet_config": change.kubelet_config,
            "objects": [str(write) for write in change.writes],
            "settings": change.outlook.all_settings,
            "rendered_config": rendered,
            "paused": pool.paused_by_others,
            "findings": [finding.as_dict() for finding in (*findings, *preflight.shadowed(pool))],
            **({"diff": pool_update.diff_of(pool, change)} if changed and self.diff_mode else {}),
        }

    def _findings(self, api: ApiClient, pool: Pool, change: PoolChange, options: dict[str, Any]) -> list[Finding]:
        nodes = view_nodes(api, pool, needs_cores(pool, change))
        predictions = {node.name: predict(node, change) for node in nodes}
        findings = [*change.findings, *preflight.start_findings(predictions, options["allow_unknown"])]
        findings += [*preflight.other_pools(pool, change), *preflight.contested(pool, "error")]
        findings += disruption_findings(api, pool, nodes, change.outlook)
        findings += preflight.unseen_drop_ins(pool, change, nodes, options["allow_unknown"])
        findings += preflight.unfinished(pool, "None needed.") if pool.progress else preflight.unsettled(pool)
        if pool.nodes and not (options["allow_reboot"] or pool.paused_by_others):
            findings.append(preflight.reboot_refusal(pool, "warning" if self.check_mode else "error"))
        return findings

    def _write(self, api: ApiClient, pool: Pool, change: PoolChange, timeout: int) -> str:
        try:
            rendered = pool_update.hand_over(api, pool, change, _PURPOSE, timeout, throttled(self.progress))
        except CpuManagerError as error:
            if not pool_update.halt(api, pool.name, error.message, pause=True):
                raise
            remedy = f"{error.remedy} The pool stays paused until this task or the `rollback` playbook succeeds."
            raise CpuManagerError(error.message, remedy, error.code) from None
        pool_update.finish(api, pool.name)
        return rendered
