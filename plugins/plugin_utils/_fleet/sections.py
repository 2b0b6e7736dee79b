"""Parts of the report that one step works out whole. They are kept apart from the run, which every task loads."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from .._explain import outlook_of
from .._planning import CapacityPlan, Cluster, NodeChange, PlanOptions, plan_waves
from .._report.model import Report
from .context import Context

_KEY = "sections"


def add_to_report(context: Context, **fields: Any) -> None:
    """By the names of `Report`'s fields."""
    context.world.store.update(_KEY, lambda earlier: {**(earlier or {}), **fields})


def with_sections(context: Context, report: Report) -> Report:
    return replace(report, **context.world.store.load(_KEY) or {}) if context.operation.is_playbook else report


def plan_with_outlook(
    context: Context, cluster: Cluster, changes: Mapping[str, NodeChange], options: PlanOptions
) -> CapacityPlan:
    """`plan_waves`. In our playbooks the report also gets what the plan means for pinned workloads."""
    plan = plan_waves(cluster, changes, options)
    if context.operation.is_playbook:
        deferred = set(plan.deferred)
        changing = {name: change for name, change in changes.items() if name not in deferred}
        add_to_report(context, outlook=outlook_of(context.api, cluster, changing, options.pinned, options.drain))
    return plan
