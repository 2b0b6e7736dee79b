"""OpenShift 4: the target is a MachineConfigPool, and the machine config operator drains and reboots its nodes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..._actions.base import plain
from ..._change.plan import OVERRIDDEN
from ..._cluster.baseline import remember
from ..._cluster.displaced import wait_for_displaced
from ..._cluster.drain import clear_completed, drain_blockers
from ..._cluster.kubelet_health import live_settings
from ..._cluster.lock import LOCK_LOST
from ..._cluster.nodes import is_control_plane, name_of, read_node
from ..._cluster.own_pod import own_pod
from ..._cluster.pods import pods_on_all
from ..._cluster.waiting import patiently, ticking
from ..._common.errors import CpuManagerError, Refused
from ..._common.findings import Code, Finding, errors_in
from ..._fleet.capacity import accept_capacity, drain_options, plan_options
from ..._fleet.variables import PREFIX, Variables
from ..._kubelet.settings import configz_differences
from ..._planning import parse_max_unavailable, plan_waves, read_cluster
from ..._planning.interface import CapacityPlan
from ..._report.model import NodeReport
from ..._run.step import Step
from ..._run.steps.plan import take_lock
from ..._run.steps.survey import NO_SETTINGS
from ..._run.store import Host
from . import audit as auditing
from . import pool_update, preflight
from .change import NOT_HONOURED, PoolChange, plan_rollback, plan_settings
from .flavor import USE_THE_POOL
from .machine_config import spec_of
from .pool import Pool, is_done, machine_state, read_pool, target_of
from .pool_watch import Follower, Patience
from .prediction import NodeView, Prediction, needs_cores, predict, view_nodes
from .revisions import revision_findings, wait_for_revisions
from .verification import ProofOptions, Prover

LEFT_PAUSED = Code("pool_left_paused", "warning", "The pool is paused, so some nodes do not have the change yet.")

_PLATFORM_NAMESPACES = "openshift-"


@dataclass(frozen=True)
class _Work:
    pool: Pool
    change: PoolChange
    predictions: Mapping[str, Prediction]
    pending: Sequence[str]


def plan(step: Step, pending: list[Host]) -> bool:
    if step.hosts():
        if pending or step.run.playbook == "rollback":
            raise USE_THE_POOL
        return True
    variables, api = step.variables, step.api
    if step.run.playbook == "rollout" and not variables.wanted:
        raise NO_SETTINGS
    pool = read_pool(api, variables.pool or "")
    given = plain(step.action.task_vars.get(f"{PREFIX}max_unavailable"))
    if refusals := list(unhonoured(variables, pool, limits_width=given not in (None, ""))):
        raise Refused(refusals)
    step.note(preflight.unfinished(pool, "None needed: this run takes it over."))

    change = plan_rollback(pool) if step.run.playbook == "rollback" else _change_for(variables, pool)
    step.note(change.findings)
    nodes = view_nodes(api, pool, needs_cores(pool, change))
    behind = [node.name for node in nodes if change.writes or not auditing.is_converged(node, change)]
    work = _Work(pool, change, {node.name: predict(node, change) for node in nodes}, behind)
    step.run.platform_nodes = [_node_report(node, work) for node in nodes]
    step.note(finding for node in nodes for finding in auditing.live_findings(node))
    if not (change.writes or behind or pool.progress):
        return True

    try:
        _preflight(step, work, nodes)
    except CpuManagerError:
        _mark(step, behind, status="refused", after=None)
        raise
    if pool.paused_by_others and not (change.writes or pool.progress):
        _leave_paused(step, work)
        return True
    step.run.platform_data["work"] = work
    step.run.platform_hosts = [step.run.first_host or step.action.host]
    if step.action.check_mode:
        step.result["changed"] = True
        if step.action.diff_mode:
            step.result["diff"] = pool_update.diff_of(pool, change)
    else:
        _mark(step, behind, status="not_started", after=None)
    return True


def unhonoured(variables: Variables, pool: Pool, limits_width: bool) -> Iterator[Finding]:
    """`limits_width`: cpu_manager_max_unavailable was given, and is not just its default."""
    canary = "For a canary, move a node to a custom pool and target that."
    remedies = {
        "max_nodes": (variables.max_nodes, f"It goes through the whole pool. {canary}"),
        "drain": (not variables.drain and not pool.single_node, "It always drains. Leave the variable out."),
        "grace_period": (variables.grace_period is not None, "Set the grace period in the pods."),
    }
    asked = parse_max_unavailable(variables.max_unavailable, len(pool.nodes))
    if limits_width and asked != _width(pool):
        remedies["max_unavailable"] = (True, f"It takes {_width(pool)} at once. Set spec.maxUnavailable in the pool.")
    for name, (is_set, remedy) in remedies.items():
        if is_set:
            yield NOT_HONOURED.finding(f"The machine config operator cannot honour {PREFIX}{name}.", remedy)


def _width(pool: Pool) -> int:
    given = spec_of(pool.raw).get("maxUnavailable")
    if given in (None, 0, "0%"):
        return 1
    return parse_max_unavailable(given, len(pool.nodes))


def _change_for(variables: Variables, pool: Pool) -> PoolChange:
    wanted = variables.wanted
    if wanted.reserved_cores:
        raise CpuManagerError(
            f"{PREFIX}reserved_cores needs each node's CPU numbers, which the API does not show.",
            f"Give {PREFIX}reserved_cpus, or a quantity such as {PREFIX}system_reserved=cpu=2.",
            NOT_HONOURED,
        )
    return plan_settings(pool, wanted.settings, wanted.host.get("smt"))


def _preflight(step: Step, work: _Work, nodes: Sequence[NodeView]) -> None:
    pool, change, variables = work.pool, work.change, step.variables
    findings = list(preflight.start_findings(work.predictions, variables.allow_unknown))
    if change.writes:
        findings += preflight.other_pools(pool, change)
        findings += [] if pool.progress else preflight.unsettled(pool)
    elif not pool.progress:
        findings += [finding for node in nodes for finding in _overridden(node, work)]
    if work.pending and not variables.allow_reboot:
        # A plan reboots nothing, so it is shown without the opt-in.
        findings.append(preflight.reboot_refusal(pool, "warning" if step.action.check_mode else "error"))
    if errors_in(findings):
        raise Refused(findings)
    step.note([*findings, *preflight.shadowed(pool)])

    take_lock(step)
    if work.pending:
        _check_capacity(step, work)
    # A rollback may be the way out of static pods that our own change has upset.
    if _control_plane(pool) and work.pending and not (pool.progress and step.run.playbook == "rollback"):
        wait_for_revisions(step.api, _control_plane(pool), True, variables.verify_timeout, step.tick)


def _overridden(node: NodeView, work: _Work) -> Iterator[Finding]:
    if node.name in work.pending and is_done(node.raw, target_of(work.pool.raw)):
        told = "; ".join(configz_differences(work.change.expected, node.live)) if node.live else ""
        yield OVERRIDDEN.finding(
            f"The pool's objects are right and the operator has finished the node, but {told or 'it lacks them'}.",
            "Run `audit` on the pool, and over SSH on this node.",
            node.name,
        )


def _check_capacity(step: Step, work: _Work) -> None:
    pool, run = work.pool, step.run
    run.drains, run.fleet = not pool.single_node, [name_of(node) for node in pool.nodes]
    if run.drains:
        # The operator's drain spares nothing. OpenShift's own pods are made for that; the user's need the opt-ins.
        pods = pods_on_all(step.api, work.pending)
        pods = [pod for pod in pods if not pod["metadata"]["namespace"].startswith(_PLATFORM_NAMESPACES)]
        if blockers := drain_blockers(pods, drain_options(step.variables), own_pod(step.action.environment())):
            raise Refused(blockers)
    with ticking(step.tick, "checking capacity"):
        capacity = _plan_capacity(step, work)
    run.capacity = replace(capacity, waves=())  # the operator picks the order
    accept_capacity(step, capacity.findings)


def _plan_capacity(step: Step, work: _Work) -> CapacityPlan:
    pool, cluster = work.pool, read_cluster(step.api)
    for node in pool.nodes:
        name = name_of(node)
        if name in cluster.nodes and not is_done(node, machine_state(node, "currentConfig")):
            # The operator is at work on it, and will undo its own cordon.
            cluster.nodes[name] = replace(cluster.nodes[name], held_by_us=True, cordon_stays=False)
    options = replace(plan_options(step), max_unavailable=_width(pool), max_width=None, ordered=False)
    return plan_waves(cluster, {name: work.predictions[name].change for name in work.pending}, options)


def _control_plane(pool: Pool) -> list[str]:
    return [name_of(node) for node in pool.nodes if is_control_plane(node)]


def roll_out(step: Step) -> None:
    work: _Work = step.run.platform_data["work"]
    pool, api, variables = work.pool, step.api, step.variables
    if variables.clear_completed and not pool.paused_by_others:
        for name in work.pending:
            clear_completed(api, name)
    # What was rejected while no run was watching is news. What a halted run has reported is not.
    unwatched = pool.progress.since if pool.progress and not pool.progress.halted else None
    options = ProofOptions(
        variables.verify_timeout,
        variables.watch_seconds,
        variables.recreate_rejected,
        variables.probe_image,
        variables.lock_namespace,
    )
    before = remember(api, [name_of(node) for node in pool.nodes], unwatched)
    prover = Prover(api, work.change.expected, work.predictions, _control_plane(pool), before, options, step.tick)
    step.result["changed"] = True
    if step.action.diff_mode:
        step.result["diff"] = pool_update.diff_of(pool, work.change)

    follower = None
    try:
        purpose = step.run.playbook or "rollout"
        target = pool_update.hand_over(api, pool, work.change, purpose, variables.verify_timeout, step.tick)
        if pool.paused_by_others:
            _leave_paused(step, work)
        else:
            patience = Patience(variables.platform_timeout, variables.drain_timeout, variables.verify_timeout)
            follower = Follower(api, pool, target, patience, step.tick)
            _follow(step, work, follower, prover)
        patiently(lambda: pool_update.finish(api, pool.name), variables.verify_timeout, step.tick)
    except CpuManagerError as error:
        if error.code != LOCK_LOST:  # the pool is then another run's
            _halt(step, pool, error, pause=follower is None or bool(follower.remaining))
        raise
    finally:
        step.note(prover.warnings)
        for name, checks in prover.checks.items():
            _mark(step, [name], checks=[check.as_dict() for check in checks])


def _follow(step: Step, work: _Work, follower: Follower, prover: Prover) -> None:
    api, timeout = step.api, step.variables.verify_timeout
    files = [str(write) for write in work.change.writes]
    for names in follower.finished_nodes():
        _mark(step, names, status="failed")  # until proven
        prover.prove(names)
        for name in names:
            seen = NodeView(read_node(api, name), work.change.outlook, {}, live_settings(api, name))
            after = auditing.figures(seen.settings, seen.allocatable_millicores)
            _mark(step, [name], status="changed", after=after, files=files)
        step.action.progress(f"  {', '.join(names)}: finished by the operator, and verified")
    if prover.control_plane:
        wait_for_revisions(api, prover.control_plane, True, timeout, step.tick)
    step.note(wait_for_displaced(api, prover.before, timeout, step.tick))


def _halt(step: Step, pool: Pool, error: CpuManagerError, pause: bool) -> None:
    _mark(step, [finding.node for finding in errors_in(error.findings()) if finding.node], status="failed")
    try:
        paused = patiently(
            lambda: pool_update.halt(step.api, pool.name, error.message, pause), step.variables.verify_timeout
        )
    except CpuManagerError as second:
        message = f"The pool {pool.name} could not be paused, so the operator may go on. {second.message}"
        remedy = f'Run `oc patch mcp {pool.name} --type merge -p \'{{"spec":{{"paused":true}}}}\'`.'
        step.note([second.code.finding(message, remedy, severity="warning")])
        return
    if paused:
        step.note(
            [
                LEFT_PAUSED.finding(
                    f"We have paused the pool {pool.name}. The operator goes on only with nodes that it has begun.",
                    "Correct the cause and run the same command again, or run `rollback`. Either ends the pause.",
                )
            ]
        )


def _leave_paused(step: Step, work: _Work) -> None:
    _mark(step, work.pending, status="deferred", after=None)
    message = f"The objects are in place, but someone else has paused the pool {work.pool.name}, and it stays so."
    step.note([LEFT_PAUSED.finding(message, "Unpause it, and run the same command again to follow and verify.")])


def audit(step: Step) -> None:
    variables, api = step.variables, step.api
    pool = read_pool(api, variables.pool or "")
    today = plan_settings(pool, {})
    findings = [*preflight.unfinished(pool, "Unless it is still running, run the same command again.")]
    findings += [replace(finding, severity="warning") for finding in preflight.unsettled(pool)]
    findings += preflight.shadowed(pool)
    if pool.paused_by_others:
        findings.append(LEFT_PAUSED.finding(f"The pool {pool.name} is paused.", "Unpause it in time.", None, "info"))
    if _control_plane(pool):
        findings += revision_findings(api, _control_plane(pool), True) or ()
    wanted = None
    try:
        wanted = _change_for(variables, pool) if variables.wanted else None
    except CpuManagerError as error:
        findings += error.findings()
    findings += wanted.findings if wanted else ()

    for node in view_nodes(api, pool, needs_cores(pool, today) or bool(wanted and needs_cores(pool, wanted))):
        report, about_node = auditing.audit_node(node, today, wanted, variables.kubelet_version)
        if variables.wanted and not wanted:
            report.starts["with_settings"] = None
        step.run.platform_nodes.append(report)
        findings += about_node
    step.note(findings)


def _node_report(node: NodeView, work: _Work) -> NodeReport:
    if node.name not in work.pending:
        after = auditing.figures(node.settings, node.allocatable_millicores)
        return auditing.report_on(node, status="unchanged", requested=work.change.expected, after=after)
    prediction = work.predictions[node.name]
    after = auditing.figures(prediction.settings, prediction.allocatable_millicores)
    return auditing.report_on(node, status="planned", requested=work.change.expected, after=after)


def _mark(step: Step, names: Iterable[str], **fields: Any) -> None:
    chosen, reports = set(names), step.run.platform_nodes
    reports[:] = [replace(report, **fields) if report.node in chosen else report for report in reports]
