"""OpenShift 4: the target is a MachineConfigPool, and the machine config operator drains and reboots its nodes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..._change.convergence import not_converged
from ..._common.errors import CpuManagerError
from ..._fleet.context import Context
from ..._fleet.host import Host
from ..._fleet.platform import Platform
from ..._fleet.variables import PREFIX, Variables
from . import audit, preflight
from .change import plan_settings
from .flavor import refusal_for
from .planning import LEFT_PAUSED, PoolPlan, add_nodes, change_for, control_plane_of, plan_pool
from .pool import read_pool
from .prediction import needs_cores, view_nodes
from .revisions import revision_findings
from .rollout import roll_out


@dataclass(frozen=True)
class MachineConfigOperator(Platform):
    name = "openshift4"
    rolls_nodes = True

    pool_plan: PoolPlan | None = None

    @classmethod
    def target_variable(cls, variables: Variables) -> str | None:
        return f"{PREFIX}pool" if variables.pool else None

    def plan(self, context: Context) -> bool:
        if not context.hosts():
            MachineConfigOperator(plan_pool(context)).keep(context)
        elif context.hosts("planned") or context.operation.undoes:
            readings = (host.reading for host in context.hosts() if host.reading)
            raise refusal_for(*(reading.snapshot for reading in readings))
        return True

    def roll_out(self, context: Context) -> None:
        if self.pool_plan:
            roll_out(context, self.pool_plan)

    def audit(self, context: Context, hosts: Sequence[Host]) -> None:
        if not hosts:
            _audit_pool(context)


def _audit_pool(context: Context) -> None:
    variables, api = context.variables, context.api
    pool = read_pool(api, variables.pool or "")
    today = plan_settings(pool, {})
    findings = [*preflight.unfinished(pool, "Unless it is still running, run the same command again.")]
    findings += [replace(finding, severity="warning") for finding in preflight.unsettled(pool)]
    findings += [*preflight.shadowed(pool), *preflight.contested(pool, "warning")]
    if pool.paused_by_others:
        findings.append(LEFT_PAUSED.finding(f"The pool {pool.name} is paused.", "Unpause it in time.", None, "info"))
    if control_plane_of(pool):
        findings += revision_findings(api, control_plane_of(pool), True) or ()
    wanted = None
    try:
        wanted = change_for(api, variables, pool) if variables.wanted else None
    except CpuManagerError as error:
        findings += error.findings()
    findings += wanted.findings if wanted else ()

    reports = []
    for node in view_nodes(api, pool, needs_cores(pool, today) or bool(wanted and needs_cores(pool, wanted))):
        report, about_node = audit.audit_node(node, today, wanted, variables.kubelet_version)
        if variables.wanted and not wanted:
            report.starts["with_settings"] = None
        if variables.wanted and not (wanted and audit.is_converged(node, wanted)):
            unmet = not_converged("it does not run with the settings that are given", variables.require_converged)
            findings.append(unmet.on(node.name))
        reports.append(report)
        findings += about_node
    add_nodes(context, reports, pending=())
    context.note(findings)
