"""The steps of a run whose platform does the rollout itself."""

from __future__ import annotations

from ..._fleet.context import Context


def prepare(context: Context) -> None:
    if context.run.platform and not context.halted:
        for host in context.hosts("planned"):
            context.run.platform.prepare(context, host)


def roll_out(context: Context) -> None:
    if context.run.platform and not context.halted:
        context.run.platform.roll_out(context)


def inspect(context: Context) -> None:
    if context.run.platform:
        for host in context.hosts("planned", "applied"):
            context.run.platform.inspect(context, host)
