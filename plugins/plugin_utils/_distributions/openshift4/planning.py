"""Before the operator is told: what will each node of the pool get, and can the operator do it as the run asks?"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ..._change.plan import OVERRIDDEN
from ..._cluster.client import ApiClient
from ..._cluster.nodes import is_control_plane, name_of
from ..._cluster.pods import pods_on_all
from ..._cluster.waiting import ticking
from ..._common.errors import CpuManagerError, Refused
from ..._common.findings import Code, Finding, errors_in
from ..._fleet.capacity import accept_capacity, plan_options, require_evictable
from ..._fleet.context import Context
from ..._fleet.host import Host
from ..._fleet.host_checks import require_probe_possible
from ..._fleet.locking import take_lock
from ..._fleet.sections import plan_with_outlook
from ..._fleet.variables import PREFIX, Variables
from ..._host import all_host_settings
from ..._kubelet.settings import configz_differences
from ..._node.flavor import OWNED_ELSEWHERE
from ..._planning import parse_max_unavailable, read_cluster
from ..._planning.interface import CapacityPlan
from ..._report.model import NodeReport
from . import audit, pool_update, preflight
from .change import NOT_HONOURED, PoolChange, plan_rollback, plan_settings
from .disruption import disruption_findings
from .down_nodes import down_nodes, listed, no_kernel_arguments, no_room
from .pool import POOL_UNSETTLED, Pool, is_done, machine_state, read_pool, target_of
from .prediction import NodeView, Prediction, needs_cores, pinning_today, predict, view_nodes
from .revisions import wait_for_revisions
from .sizing import plan_sized

LEFT_PAUSED = Code("pool_left_paused", "warning", "The pool is paused, so some nodes do not have the change yet.")

_PLATFORM_NAMESPACES = "openshift-"
_HOST_SETTINGS = ("smt",)  # those that we can put in a MachineConfig


@dataclass(frozen=True)
class PoolPlan:
    """`passed_over` are the nodes that a rollback goes on without, and how each is down."""

    pool: Pool
    change: PoolChange
    predictions: Mapping[str, Prediction]
    pending: Sequence[str]
    passed_over: Mapping[str, str] = field(default_factory=dict)

    @property
    def moving(self) -> list[str]:
        return [name for name in self.pending if name not in self.passed_over]


def plan_pool(context: Context) -> PoolPlan | None:
    """None if there is nothing to hand over or to follow."""
    variables, api = context.variables, context.api
    context.operation.require_settings(variables)
    pool = read_pool(api, variables.pool or "")
    if refusals := list(unhonoured(variables, pool, limits_width=context.is_given("max_unavailable"))):
        raise Refused(refusals)
    context.note(preflight.unfinished(pool, "None needed: this run takes it over."))

    change = plan_rollback(pool) if context.operation.undoes else change_for(api, variables, pool)
    context.note(change.findings)
    nodes = view_nodes(api, pool, needs_cores(pool, change))
    behind = [node.name for node in nodes if change.writes or not audit.is_converged(node, change)]
    passed_over = down_nodes(pool.nodes, api.now()) if context.operation.undoes else {}
    plan = PoolPlan(pool, change, {node.name: predict(node, change) for node in nodes}, behind, passed_over)
    add_nodes(context, [_node_report(node, plan) for node in nodes], behind)
    context.note(finding for node in nodes for finding in audit.live_findings(node))
    if context.operation.undoes or not change.writes:
        context.note(preflight.contested(pool, "warning"))
    if not (change.writes or behind or pool.progress):
        return None

    try:
        _preflight(context, plan, nodes)
    except CpuManagerError as error:
        for host in context.hosts("planned"):
            host.errors += error.findings()  # the pool is changed as a whole or not at all
        raise
    if pool.paused_by_others and not (change.writes or pool.progress):
        leave_paused(context, pool)
        return None
    context.update_run(platform_hosts=[context.run.first_host or context.task.host])
    if context.task.check_mode:
        context.result["changed"] = True
        if context.task.diff_mode:
            context.result["diff"] = pool_update.diff_of(pool, change)
    return plan


def add_nodes(context: Context, reports: Iterable[NodeReport], pending: Collection[str]) -> None:
    """The pool's nodes become the run's hosts, although no inventory has them."""
    hosts = [context.add_host(Host(each.host, node=each.node, platform_report=each)) for each in reports]
    for host in hosts:
        host.advance("surveyed")
        host.decide(has_work=host.name in pending)
    context.update_run(platform_nodes=[*context.run.platform_nodes, *(host.name for host in hosts)])


def leave_paused(context: Context, pool: Pool) -> None:
    for host in context.hosts("planned"):
        host.advance("deferred")
    message = f"The objects are in place, but someone else has paused the pool {pool.name}, and it stays so."
    context.note([LEFT_PAUSED.finding(message, "Unpause it, and run the same command again to follow and verify.")])


def unhonoured(variables: Variables, pool: Pool, limits_width: bool) -> Iterator[Finding]:
    """`limits_width`: cpu_manager_max_unavailable was given, and is not just its default."""
    canary = "For a canary, move a node to a custom pool and target that."
    remedies = {
        "max_nodes": (variables.max_nodes, f"It goes through the whole pool. {canary}"),
        "drain": (not variables.drain and not pool.single_node, "It always drains. Leave the variable out."),
        "grace_period": (variables.grace_period is not None, "Set the grace period in the pods."),
    }
    asked = parse_max_unavailable(variables.max_unavailable, len(pool.nodes))
    if limits_width and asked != pool.width:
        remedies["max_unavailable"] = (True, f"It takes {pool.width} at once. Set spec.maxUnavailable in the pool.")
    for name, (is_set, remedy) in remedies.items():
        if is_set:
            yield NOT_HONOURED.finding(f"The machine config operator cannot honour {PREFIX}{name}.", remedy)


def change_for(api: ApiClient, variables: Variables, pool: Pool) -> PoolChange:
    wanted = variables.wanted
    if wanted.reserved_cores:
        raise CpuManagerError(
            f"{PREFIX}reserved_cores needs each node's CPU numbers, which the API does not show.",
            f"Give {PREFIX}reserved_cpus, or a quantity such as {PREFIX}system_reserved=cpu=2.",
            NOT_HONOURED,
        )
    asked = [each for each in all_host_settings() if wanted.host.get(each.name)]
    if any(each.isolates for each in asked):
        raise CpuManagerError(
            f"On OpenShift 4 a PerformanceProfile isolates the host, so we cannot honour {PREFIX}isolate.",
            "Leave that out. Give the pool a PerformanceProfile with spec.cpu.reserved and spec.cpu.isolated.",
            OWNED_ELSEWHERE,
        )
    if others := sorted({each.name for each in asked} - set(_HOST_SETTINGS)):
        message = f"We cannot have the machine config operator set {', '.join(others)}."
        raise CpuManagerError(message, "Leave that out, and put it in a MachineConfig of your own.", NOT_HONOURED)
    if wanted.sizing:
        return plan_sized(pool, wanted, view_nodes(api, pool, with_cores=True))
    return plan_settings(pool, wanted.settings, wanted.host.get("smt"))


def _preflight(context: Context, plan: PoolPlan, nodes: Sequence[NodeView]) -> None:
    pool, variables = plan.pool, context.variables
    findings = list(preflight.start_findings(plan.predictions, variables.allow_unknown))
    findings += pool_findings(context.api, plan, nodes, context.operation.undoes, variables.allow_unknown)
    if plan.pending and not variables.allow_reboot:
        # A plan reboots nothing, so it is shown without the opt-in.
        findings.append(preflight.reboot_refusal(pool, "warning" if context.task.check_mode else "error"))
    if errors_in(findings):
        raise Refused(findings)
    context.note([*findings, *preflight.shadowed(pool)])

    take_lock(context)
    require_probe_possible(context, [name for name in plan.moving if plan.predictions[name].change.pinning])
    if plan.moving:
        _check_capacity(context, plan, nodes)
    # A rollback may be the way out of static pods that our own change has upset.
    if control_plane_of(pool) and plan.pending and not (pool.progress and context.operation.undoes):
        wait_for_revisions(context.api, control_plane_of(pool), True, variables.verify_timeout, context.tick)


def pool_findings(
    api: ApiClient, plan: PoolPlan, nodes: Sequence[NodeView], undoes: bool, allow_unknown: bool
) -> Iterator[Finding]:
    """Would the operator take each node to the wanted settings, and no other node?"""
    pool, change = plan.pool, plan.change
    yield from disruption_findings(api, pool, nodes, change.outlook)
    if change.writes:
        yield from preflight.other_pools(pool, change)
        yield from () if pool.progress else preflight.unsettled(pool, plan.passed_over)
    elif not pool.progress:
        yield from (finding for node in nodes for finding in _overridden(node, plan))
    if undoes:
        yield from no_room(pool, plan.passed_over, nodes, change.outlook)
        yield from no_kernel_arguments(pool, plan.passed_over, change.outlook)
        return
    if change.writes:
        yield from preflight.contested(pool, "error")
        yield from preflight.unseen_drop_ins(pool, change, nodes, allow_unknown)
    # The change itself may have taken these down, so our pause stays. To refuse an unpaused pool would stop nothing.
    if pool.progress and pool.paused and (down := down_nodes(pool.nodes, api.now())):
        yield POOL_UNSETTLED.finding(
            f"Unavailable in the pool {pool.name}: {listed(down)}. The operator would not finish the pool.",
            "Bring them back first, or run `rollback`.",
        )


def _overridden(node: NodeView, plan: PoolPlan) -> Iterator[Finding]:
    if node.name in plan.pending and is_done(node.raw, target_of(plan.pool.raw)):
        told = "; ".join(configz_differences(plan.change.expected, node.live)) if node.live else ""
        yield OVERRIDDEN.finding(
            f"The pool's objects are right and the operator has finished the node, but {told or 'it lacks them'}.",
            "Run `audit` on the pool, and over SSH on this node.",
            node.name,
        )


def _check_capacity(context: Context, plan: PoolPlan, nodes: Sequence[NodeView]) -> None:
    pool = plan.pool
    context.update_run(drains=not pool.single_node, fleet=[name_of(node) for node in pool.nodes])
    if context.run.drains:
        # The operator's drain spares nothing. OpenShift's own pods are made for that; the user's need the opt-ins.
        pods = pods_on_all(context.api, plan.moving)
        own = [pod for pod in pods if not pod["metadata"]["namespace"].startswith(_PLATFORM_NAMESPACES)]
        require_evictable(context, own, platform_drains=True)
    with ticking(context.tick, "checking capacity"):
        capacity = _plan_capacity(context, plan, nodes)
    context.update_run(capacity=replace(capacity, waves=()))  # the operator picks the order
    accept_capacity(context, capacity.findings)


def _plan_capacity(context: Context, plan: PoolPlan, nodes: Sequence[NodeView]) -> CapacityPlan:
    pool, cluster = plan.pool, read_cluster(context.api)
    for node in pool.nodes:
        name = name_of(node)
        is_begun = not is_done(node, machine_state(node, "currentConfig"))
        if name in cluster.nodes and is_begun and name not in plan.passed_over:
            # The operator is at work on it, and will undo its own cordon.
            cluster.nodes[name] = replace(cluster.nodes[name], held_by_us=True, cordon_stays=False)
    pinned = {node.name: pinning for node in nodes if (pinning := pinning_today(node))}
    options = replace(plan_options(context), max_unavailable=pool.width, max_width=None, pinned=pinned, ordered=False)
    return plan_with_outlook(context, cluster, {name: plan.predictions[name].change for name in plan.moving}, options)


def control_plane_of(pool: Pool) -> list[str]:
    return [name_of(node) for node in pool.nodes if is_control_plane(node)]


def _node_report(node: NodeView, plan: PoolPlan) -> NodeReport:
    if node.name not in plan.pending:
        after = audit.figures(node.settings, node.allocatable_millicores)
        return audit.report_on(node, requested=plan.change.expected, after=after)
    prediction = plan.predictions[node.name]
    after = audit.figures(prediction.settings, prediction.allocatable_millicores)
    return audit.report_on(node, requested=plan.change.expected, after=after)
