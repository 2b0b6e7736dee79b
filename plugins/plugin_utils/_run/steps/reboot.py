"""The steps that `reboot` has in place of `apply`: stop the kubelet, and after the boot see that it runs."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from ..._change.reboot import after_reboot, has_started
from ..._cluster.client import ApiError, concurrently
from ..._cluster.nodes import node_path
from ..._cluster.waiting import patiently
from ..._common.errors import CpuManagerError
from ..._common.findings import Code, Finding
from ..._fleet.context import Context
from ..._fleet.host import Host
from ..._fleet.locking import hold_lock_for
from ..._fleet.stages import StageError
from ..._node.connection import NODE_FAILED, UNREACHABLE
from ..._node.flavor import OWNED_ELSEWHERE
from ..._node.reading import Reading
from ..reboot_request import ANNOTATION, mark_of, read_tasks, tasks_path
from ..task_files import why_unfinished
from .apply import record_outcome, require_another_restart_allowed, require_out_of_service, transact

NOT_ALLOWED = Code("reboot_refused", "error", "`reboot` lacks its opt-in, or would reboot the controller.")
TASKS_FAILED = Code("reboot_tasks_failed", "error", "The user's tasks did not finish, so the node was not rebooted.")
NOT_REBOOTED = Code("reboot_failed", "error", "The host did not reboot, or did not come back.")
STARTED_BY_US = Code("kubelet_not_started_at_boot", "warning", "The kubelet did not start by itself after the boot.")

_PAUSE_SECONDS = 1


def check_request(context: Context) -> None:
    """Before the host is contacted."""
    if context.halted:
        return
    host = context.add_host(Host(context.task.host))
    variables = host.variables = context.variables
    # A plan reboots nothing, so it is shown without the opt-in.
    if not variables.allow_reboot and not context.task.check_mode:
        raise CpuManagerError("Rebooting nodes needs an opt-in.", "Set cpu_manager_allow_reboot=true.", NOT_ALLOWED)
    if context.task.has_local_connection:
        raise CpuManagerError(
            "The host has a local connection, so the controller itself would reboot.",
            "Run the playbook on another machine.",
            NOT_ALLOWED,
        )
    read_tasks(variables)
    context.result["tasks"] = tasks_path(variables)


def check_plan(context: Context) -> None:
    if context.halted:
        return
    for host in context.hosts("planned"):
        flavor, wanted = host.planned.before.flavor, host.variables.wanted
        if flavor.platform and (wanted.settings or wanted.per_node):
            message = f"On {flavor.name} the settings have an owner outside the node, so `reboot` cannot change them."
            remedy = "Change them with `rollout`, and run `reboot` without them."
            context.fail_host(host, [OWNED_ELSEWHERE.finding(message, remedy)])
    if context.errors:
        context.update_run(waves=())
    elif not context.variables.allow_reboot:
        message = "The real run needs an opt-in."
        context.note([NOT_ALLOWED.finding(message, "Set cpu_manager_allow_reboot=true.", severity="warning")])


def hold_lock(context: Context) -> None:
    """Nothing of ours runs during the user's tasks or the reboot. Each is given the reboot's timeout."""
    timeouts = [host.variables.reboot_timeout + host.variables.start_timeout for host in context.hosts("drained")]
    if timeouts:
        hold_lock_for(context, 2 * max(timeouts))


def stop(context: Context) -> None:
    """The host stays at `changing` until its kubelet runs again."""
    context.result["stopped"] = False
    for host in context.hosts("drained"):
        if not host.restarts:
            host.advance("applied")
            continue
        require_out_of_service(context, host)
        transact(context, host, context.operation.journal_purpose, leave_stopped=True)
        if not host.failed:
            context.result.update(stopped=True, tasks=tasks_path(host.variables), timeout=host.variables.reboot_timeout)


def confirm(context: Context) -> None:
    """The user's tasks may have taken long. They may also have stopped an API server that runs on this node."""
    for host in context.hosts("changing"):
        try:
            with suppress(ApiError):
                require_out_of_service(context, host)
        except CpuManagerError as error:
            _turn_back(context, host, error.findings()[0])
        else:
            context.result["confirmed"] = True


def give_up(context: Context) -> None:
    """The user's tasks have not reached their end."""
    cause = why_unfinished(context.task.failed_task_name())
    for host in context.hosts("changing"):
        message = f"{tasks_path(host.variables)} did not finish: {cause}."
        _turn_back(context, host, TASKS_FAILED.finding(message, "Correct the error shown above, and run again."))


def resume(context: Context) -> None:
    for host in context.hosts("changing"):
        remedy = "Look at the host's console. Then run again, if need be with a longer cpu_manager_reboot_timeout."
        try:
            now = _read(context, host)
        except CpuManagerError as error:
            if error.code != UNREACHABLE:
                raise
            message = f"The host is not back {host.variables.reboot_timeout} s after the reboot. {error.message}"
            raise CpuManagerError(message, remedy, NOT_REBOOTED) from None
        if _is_same_boot(host, now):
            message = f"The host did not reboot. {context.options['said']}".strip()
            _turn_back(context, host, NOT_REBOOTED.finding(message, remedy))
        else:
            _bring_up(context, host, _wait_for_kubelet(context, host, now))


def remember(context: Context) -> None:
    """So that a run which ends early is resumed without rebooting these nodes again."""
    rebooted = [host for host in context.hosts("applied") if host.restarts]
    _annotate(
        context, {host.node_name: mark_of(host.variables, host.latest.snapshot.raw["boot_id"]) for host in rebooted}
    )


def forget(context: Context) -> None:
    """Once no node is left to do, the same request means another round of reboots."""
    if context.halted or context.task.check_mode:
        return
    if all(host.stage in ("done", "unchanged") for host in context.records.hosts()):
        _annotate(context, dict.fromkeys(context.run.fleet))


def _annotate(context: Context, marks: Mapping[str, str | None]) -> None:
    def write(name: str) -> None:
        api.patch(node_path(name), {"metadata": {"annotations": {ANNOTATION: marks[name]}}})

    if marks:
        api = context.api
        patiently(lambda: concurrently(write, list(marks)), context.variables.verify_timeout, context.tick)


def _is_same_boot(host: Host, now: Reading) -> bool:
    return bool(now.snapshot.raw["boot_id"] == host.planned.before.snapshot.raw["boot_id"])


def _read(context: Context, host: Host) -> Reading:
    """A host that is booting refuses connections, and then for a moment commands."""
    deadline = context.world.clock.monotonic() + host.variables.reconnect_timeout
    while True:
        try:
            return context.session(host).study(lambda reading: reading)
        except CpuManagerError as error:
            if error.code not in (UNREACHABLE, NODE_FAILED) or context.world.clock.monotonic() > deadline:
                raise
        context.world.clock.sleep(_PAUSE_SECONDS)


def _wait_for_kubelet(context: Context, host: Host, now: Reading) -> Reading:
    """Until it has started, cannot start, or has had its time."""
    variables = host.variables
    deadline = context.world.clock.monotonic() + variables.start_timeout + variables.stable_seconds
    while not has_started(now, variables.stable_seconds):
        if now.verdict.starts is False or context.world.clock.monotonic() > deadline:
            break
        context.world.clock.sleep(_PAUSE_SECONDS)
        now = _read(context, host)
    return now


def _bring_up(context: Context, host: Host, now: Reading) -> None:
    """Leaves the host's plan describing the hardware that it has now, which is what verification expects."""
    host.reading = host.started = now
    planned, session = host.planned, context.session(host)
    # The user's tasks may have written files that the earlier visits did not ask for.
    change = session.study(lambda reading: after_reboot(planned.before, reading, host.variables.wanted))
    host.note(change.findings)
    host.change = replace(planned, after=change.after, requested=change.requested)
    if not change.alters_node and has_started(now, host.variables.stable_seconds):
        host.advance("applied")
        return
    if not change.alters_node and not _is_same_boot(host, now):
        message = f"The kubelet had not started {host.variables.start_timeout} s after the boot."
        host.findings.append(STARTED_BY_US.finding(message, "Check that its service is enabled."))
    require_another_restart_allowed(context, host)
    outcome = session.transact(change, "change" if change.writes else "repair")
    host.reading = host.started = outcome.reading
    host.note(outcome.warnings())
    context.result["changed"] = True
    if outcome.committed:
        host.advance("applied")
    else:
        context.fail_host(host, [outcome.failure()])


def _turn_back(context: Context, host: Host, cause: Finding) -> None:
    """Start the kubelet again: as it was, unless the old state may no longer suit the machine."""
    context.fail_host(host, [cause])
    stopped = host.outcome
    if stopped is None:
        raise StageError("no kubelet was stopped")
    try:
        now, left = _read(context, host), stopped.reading
    except CpuManagerError as error:
        message = f"The kubelet could not be started again. {error.message}"
        raise CpuManagerError(message, error.remedy, error.code) from None
    untouched = _is_same_boot(host, now) and now.snapshot.machine == left.snapshot.machine
    if untouched and stopped.record["was_wanted"]:
        require_another_restart_allowed(context, host)
        outcome = context.session(host).undo(stopped, "The node was not rebooted.", "None needed.")
        record_outcome(context, host, outcome)
    else:
        _bring_up(context, host, now)
