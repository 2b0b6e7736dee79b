"""Handing a change to the machine config operator, and verifying each node that it finishes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ..._cluster.baseline import PodsBefore, joined, remember
from ..._cluster.drain import clear_completed
from ..._cluster.kubelet_api import live_settings
from ..._cluster.lock import LOCK_LOST
from ..._cluster.nodes import name_of, read_node
from ..._cluster.rejections import recorded_rejections
from ..._cluster.verification import CHECKS, Check, Expectation, Subject, Verification, each_node
from ..._cluster.verification.runner import failed_by
from ..._cluster.waiting import patiently
from ..._cluster.workloads import new_rejections
from ..._common.checks import CheckResult
from ..._common.errors import CpuManagerError, Refused
from ..._common.findings import errors_in
from ..._fleet.context import Context
from ..._fleet.host import Host
from ..._fleet.host_checks import checks_where, probe_for, verification_for
from ..._fleet.locking import confirm_lock
from . import audit, pool_update
from .down_nodes import left_behind
from .planning import LEFT_PAUSED, PoolPlan, add_nodes, control_plane_of, leave_paused
from .pool import Pool
from .pool_watch import PoolWatch, Timeouts
from .prediction import NodeView
from .revisions import wait_for_revisions


def roll_out(context: Context, plan: PoolPlan) -> None:
    pool, api, variables = plan.pool, context.api, context.variables
    confirm_lock(context)
    if variables.clear_completed and not pool.paused_by_others:
        for name in plan.moving:
            clear_completed(api, name)
    # What was rejected while no run was watching is news. What a halted run has reported is not.
    unwatched = pool.progress.since if pool.progress and not pool.progress.halted else None
    before = remember(api, [name_of(node) for node in pool.nodes], unwatched)
    context.result["changed"] = True
    if context.task.diff_mode:
        context.result["diff"] = pool_update.diff_of(pool, plan.change)

    watch = None
    try:
        purpose = context.operation.name
        target = pool_update.hand_over(api, pool, plan.change, purpose, variables.verify_timeout, context.tick)
        if pool.paused_by_others:
            leave_paused(context, pool)
        else:
            timeouts = Timeouts(variables.platform_timeout, variables.drain_timeout, variables.verify_timeout)
            watch = PoolWatch(api, pool, target, timeouts, context.tick, plan.passed_over)
            _follow(context, plan, watch, before)
        patiently(lambda: pool_update.finish(api, pool.name), variables.verify_timeout, context.tick)
    except BaseException as error:  # whatever has ended our watch, the operator must not go on unwatched
        if not isinstance(error, SystemExit) and getattr(error, "code", None) != LOCK_LOST:
            _halt(context, pool, error, pause=watch is None or bool(watch.remaining))
        raise


def _follow(context: Context, plan: PoolPlan, watch: PoolWatch, before: PodsBefore) -> None:
    api, verified = context.api, dict[str, Subject]()
    checks, verification = _checks_for(plan.pool), verification_for(context, watch=True, recreate=True)
    for names in watch.finished_nodes():
        subjects = [_subject(context, plan, name, before) for name in names]
        for name in names:
            _host(context, plan, name).advance("applied")
        _verify(context, verification, checks, subjects)
        _require_no_late_rejection(context, list(verified.values()))
        for subject in subjects:
            verified[subject.node] = subject
            _accept(context, plan, subject.node)
        context.task.progress(f"  {', '.join(names)}: finished by the operator, and verified")
    if control_plane := [name for name in control_plane_of(plan.pool) if name not in watch.down]:
        wait_for_revisions(api, control_plane, True, context.variables.verify_timeout, context.tick)
    # Until now the operator's next drain could take a workload's pods again.
    _verify(context, verification, checks_where(lambda check: check.needs_open_node), list(verified.values()))
    if watch.down:
        raise Refused(left_behind(watch.down))


def _checks_for(pool: Pool) -> list[Check]:
    control_plane = control_plane_of(pool)

    def revisions(verification: Verification, subject: Subject) -> CheckResult:
        if subject.node not in control_plane:
            return CheckResult.not_applicable("revisions", "the node is no part of the control plane")
        try:
            return wait_for_revisions(
                verification.api, [subject.node], False, verification.pods_timeout, verification.tick
            )
        except Refused as refusal:
            return failed_by("revisions", refusal.reasons)

    checks = [check for check in CHECKS if not check.needs_open_node]
    place = [check.name for check in checks].index("static_pods")
    return [*checks[:place], Check("revisions", "api", each_node(revisions)), *checks[place:]]


def _subject(context: Context, plan: PoolPlan, name: str, before: PodsBefore) -> Subject:
    prediction = plan.predictions.get(name)  # none for a node that has joined the pool meanwhile
    if prediction is None:
        return Subject(name, Expectation(settings=plan.change.expected), before.of_node(name))
    expected = Expectation(settings=plan.change.expected, allocatable_millicores=prediction.allocatable_millicores)
    # Which CPUs a quantity reserves depends on a numbering that we do not know.
    listed = bool(prediction.settings.get("reservedSystemCPUs"))
    probe = probe_for(context.variables, prediction.change.pinning, knows_reserved_cpus=listed)
    return Subject(name, expected, before.of_node(name), probe)


def _verify(context: Context, verification: Verification, checks: Sequence[Check], subjects: Sequence[Subject]) -> None:
    try:
        verification.run(checks, subjects)
    finally:
        for subject in subjects:
            if host := context.host(subject.node):
                host.checks.update(subject.results)
    if errors := errors_in(finding for subject in subjects for finding in subject.findings):
        raise Refused(errors)


def _require_no_late_rejection(context: Context, earlier: Sequence[Subject]) -> None:
    """The latest drain has sent its pods to nodes that were verified before, whose kubelets may refuse them."""
    if earlier:
        names, before = [each.node for each in earlier], joined(each.baseline for each in earlier if each.baseline)
        timeout = context.variables.verify_timeout
        recorded = patiently(lambda: recorded_rejections(context.api, names), timeout, context.tick)
        if rejections := new_rejections(before, [], recorded or ()):
            raise Refused(rejection.finding() for rejection in rejections)


def _host(context: Context, plan: PoolPlan, name: str) -> Host:
    """At `planned`: also a node that had the change is verified, since an interrupted run may not have done so."""
    if name not in context.run.platform_nodes:
        add_nodes(context, [audit.report_on(_view(context, plan, name), requested=plan.change.expected)], [name])
    (host,) = (host for host in context.hosts() if host.name == name)
    host.decide(has_work=True)
    return host


def _accept(context: Context, plan: PoolPlan, name: str) -> None:
    host, seen = context.host(name), _view(context, plan, name)
    if host and host.platform_report:
        after = audit.figures(seen.settings, seen.allocatable_millicores)
        host.platform_report = replace(host.platform_report, after=after, files=list(map(str, plan.change.writes)))
        for stage in ("verified", "inspected", "done"):
            host.advance(stage)


def _view(context: Context, plan: PoolPlan, name: str) -> NodeView:
    return NodeView(read_node(context.api, name), plan.change.outlook, {}, live_settings(context.api, name))


def _halt(context: Context, pool: Pool, error: BaseException, pause: bool) -> None:
    known = error if isinstance(error, CpuManagerError) else None
    named = {finding.node for finding in errors_in(known.findings())} if known else set()
    for host in context.hosts("planned", "unchanged"):
        if host.node in named:  # the operator is at work on it
            host.decide(has_work=True)
            host.advance("changing")
    reason = known.message if known else f"The run broke with {type(error).__name__}."
    try:
        paused = patiently(
            lambda: pool_update.halt(context.api, pool.name, reason, pause), context.variables.verify_timeout
        )
    except CpuManagerError as second:
        message = f"The pool {pool.name} could not be paused, so the operator may go on. {second.message}"
        remedy = f'Run `oc patch mcp {pool.name} --type merge -p \'{{"spec":{{"paused":true}}}}\'`.'
        context.note([second.code.finding(message, remedy, severity="warning")])
        return
    if paused:
        message = f"We have paused the pool {pool.name}. The operator goes on only with nodes that it has begun."
        remedy = "Correct the cause and run the same command again, or run `rollback`. Either ends the pause."
        context.note([LEFT_PAUSED.finding(message, remedy)])
