"""A run's hosts and variables in the terms of the capacity planner and the drain."""

from __future__ import annotations

from dataclasses import replace

from ansible import context

from .._change.plan import Change
from .._cluster.drain import DrainOptions
from .._common.errors import Refused
from .._common.findings import Finding, errors_in
from .._kubelet.admission import rules_of
from .._kubelet.reservation import reserved_memory_bytes
from .._node.reading import CPU_STATE, Reading
from .._planning.interface import NodeChange, Pinning, PlanOptions
from .._planning.planner import TOO_MANY_DOWN
from .._run.step import Step
from .variables import Variables


def pinning_of(reading: Reading) -> Pinning | None:
    if reading.without_state().verdict.reserved_cpus is None:
        return None
    return Pinning(rules_of(reading.effective, reading.snapshot.machine))


def node_change(change: Change) -> NodeChange:
    before, after = change.before, change.after
    return NodeChange(
        allocatable_millicores=after.allocatable_millicores,
        allocatable_memory=_allocatable_memory(after) if _reserved_memory(after) != _reserved_memory(before) else None,
        hardware=f"{before.topology.shape}, {before.flavor.name} {before.inputs.version.minor}",
        pinning=pinning_of(after),
        resets_state=after.cpu_state is None
        or after.flavor.removes_at_start(after.snapshot, after.state_path(CPU_STATE)),
    )


def _reserved_memory(reading: Reading) -> int | None:
    return reserved_memory_bytes(reading.effective, reading.snapshot.machine.memory_bytes)


def _allocatable_memory(reading: Reading) -> int | None:
    machine, reserved = reading.snapshot.machine, _reserved_memory(reading)
    if machine.memory_bytes is None or reserved is None:
        return None
    hugepages = sum(size for sizes in machine.hugepages.values() for size in sizes.values())
    return max(0, machine.memory_bytes - reserved - hugepages)


def plan_options(step: Step) -> PlanOptions:
    variables, run = step.variables, step.run
    return PlanOptions(
        max_unavailable=variables.max_unavailable,
        max_nodes=variables.max_nodes,
        max_width=context.CLIARGS.get("forks"),
        drain=run.drains,
        fleet=run.fleet,
        pinned=step.store.load("pinned") or {},
        clear_completed=variables.clear_completed,
        down_at_start=run.capacity.down if run.capacity else (),
    )


def drain_options(variables: Variables) -> DrainOptions:
    return DrainOptions(
        timeout=variables.drain_timeout,
        force=variables.drain_force,
        delete_emptydir_data=variables.delete_emptydir_data,
        grace_period=variables.grace_period,
        delete_completed=variables.clear_completed,
    )


def accept_capacity(step: Step, findings: tuple[Finding, ...]) -> None:
    """An error stops the run, unless the user has opted in."""
    errors = errors_in(findings)
    if errors and (not step.variables.allow_does_not_fit or TOO_MANY_DOWN.name in [error.code for error in errors]):
        raise Refused(findings)
    step.note(replace(found, severity="warning") if found.severity == "error" else found for found in findings)
