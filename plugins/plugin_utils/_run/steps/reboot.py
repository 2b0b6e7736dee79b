"""The steps that `reboot` has in place of `apply`: stop the kubelet, and after the boot see that it runs."""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import replace

from ..._change.diff import diff_of
from ..._change.reboot import after_reboot, has_started
from ..._cluster.client import concurrently
from ..._cluster.nodes import node_path
from ..._cluster.waiting import patiently
from ..._common.errors import CpuManagerError
from ..._common.findings import Code, Finding
from ..._node.connection import NODE_FAILED, UNREACHABLE
from ..._node.flavor import OWNED_ELSEWHERE
from ..._node.reading import Reading
from ..reboot_request import ANNOTATION, mark_of, read_tasks, tasks_path
from ..step import Step
from ..store import Host
from .apply import record

NOT_ALLOWED = Code("reboot_refused", "error", "`reboot` lacks its opt-in, or would reboot the controller.")
TASKS_FAILED = Code("reboot_tasks_failed", "error", "The user's tasks did not finish, so the node was not rebooted.")
NOT_REBOOTED = Code("reboot_failed", "error", "The host did not reboot, or did not come back.")
STARTED_BY_US = Code("kubelet_not_started_at_boot", "warning", "The kubelet did not start by itself after the boot.")

_PAUSE_SECONDS = 1
_LOCK_MARGIN_SECONDS = 300


def check_request(step: Step) -> None:
    """Before the host is contacted."""
    if step.halted:
        return
    host = step.new_host()
    if step.run.platform:
        raise CpuManagerError(
            "OpenShift 4 reboots the nodes of a pool itself.", "Use the `rollout` playbook.", OWNED_ELSEWHERE
        )
    variables = host.variables = step.variables
    # A plan reboots nothing, so it is shown without the opt-in.
    if not variables.allow_reboot and not step.action.check_mode:
        raise CpuManagerError("Rebooting nodes needs an opt-in.", "Set cpu_manager_allow_reboot=true.", NOT_ALLOWED)
    if step.action._connection.transport == "local":
        raise CpuManagerError(
            "The host has a local connection, so the controller itself would reboot.",
            "Run the playbook on another machine.",
            NOT_ALLOWED,
        )
    read_tasks(variables)
    step.result["tasks"] = tasks_path(variables)


def check_plan(step: Step) -> None:
    if step.halted:
        return
    for host in step.hosts("planned"):
        flavor, wanted = host.planned.before.flavor, host.variables.wanted
        if flavor.platform and (wanted.settings or wanted.reserved_cores):
            message = f"On {flavor.name} the settings have an owner outside the node, so `reboot` cannot change them."
            remedy = "Change them with `rollout`, and run `reboot` without them."
            step.fail_host(host, [OWNED_ELSEWHERE.finding(message, remedy)], "refused")
    if step.errors:
        step.run.waves = []
    elif not step.variables.allow_reboot:
        message = "The real run needs an opt-in."
        step.note([NOT_ALLOWED.finding(message, "Set cpu_manager_allow_reboot=true.", severity="warning")])


def hold_lock(step: Step) -> None:
    """Nothing of ours runs during the user's tasks or the reboot. Each is given the reboot's timeout."""
    timeouts = [host.variables.reboot_timeout + host.variables.start_timeout for host in step.hosts("drained")]
    if timeouts and step.lock:
        step.lock.renew(2 * max(timeouts) + _LOCK_MARGIN_SECONDS)


def stop(step: Step) -> None:
    step.result["stopped"] = False
    for host in step.hosts("drained"):
        host.stage = "applied"
        if not host.restarts:
            continue
        record(step, host, step.session(host).transact(host.planned, "change", leave_stopped=True))
        if not host.failed:
            step.result.update(stopped=True, tasks=tasks_path(host.variables), timeout=host.variables.reboot_timeout)
            if step.action.diff_mode:
                step.result["diff"] = diff_of(host.planned)


def give_up(step: Step) -> None:
    """The user's tasks have not reached their end."""
    task = step.action.task_vars.get("ansible_failed_task")
    if task is None:
        cause = "a host of the wave could not be reached, or a task failed on another"
    else:
        name = task.get("name") if isinstance(task, Mapping) else task.name
        cause = f'the task "{name}" failed' if name else "a task failed"
    for host in _stopped(step):
        message = f"{tasks_path(host.variables)} did not finish: {cause}."
        _turn_back(step, host, TASKS_FAILED.finding(message, "Correct the error shown above, and run again."))


def resume(step: Step) -> None:
    for host in _stopped(step):
        remedy = "Look at the host's console. Then run again, if need be with a longer cpu_manager_reboot_timeout."
        try:
            now = _read(step, host)
        except CpuManagerError as error:
            if error.code != UNREACHABLE:
                raise
            message = f"The host is not back {host.variables.reboot_timeout} s after the reboot. {error.message}"
            raise CpuManagerError(message, remedy, NOT_REBOOTED) from None
        if _is_same_boot(host, now):
            message = f"The host did not reboot. {step.options['said']}".strip()
            _turn_back(step, host, NOT_REBOOTED.finding(message, remedy))
        else:
            _bring_up(step, host, _wait_for_kubelet(step, host, now))


def remember(step: Step) -> None:
    """So that a run which ends early is resumed without rebooting these nodes again."""
    marks = {
        host.node_name: mark_of(host.variables, host.reading.snapshot.raw["boot_id"])
        for host in _stopped(step)
        if host.reading
    }
    _annotate(step, marks)


def forget(step: Step) -> None:
    """Once no node is left to do, the same request means another round of reboots."""
    deferred = step.run.capacity.deferred if step.run.capacity else ()
    if not (step.halted or step.action.check_mode or deferred):
        hosts = step.store.hosts()
        if all(host.stage == "done" for host in hosts):
            _annotate(step, dict.fromkeys(step.run.fleet))


def _annotate(step: Step, marks: Mapping[str, str | None]) -> None:
    def write(name: str) -> None:
        api.patch(node_path(name), {"metadata": {"annotations": {ANNOTATION: marks[name]}}})

    if marks:
        api = step.api
        patiently(lambda: concurrently(write, list(marks)), step.variables.verify_timeout, step.tick)


def _stopped(step: Step) -> list[Host]:
    return [host for host in step.hosts("applied") if host.restarts]


def _is_same_boot(host: Host, now: Reading) -> bool:
    return bool(now.snapshot.raw["boot_id"] == host.planned.before.snapshot.raw["boot_id"])


def _read(step: Step, host: Host) -> Reading:
    """A host that is booting refuses connections, and then for a moment commands."""
    deadline = time.monotonic() + host.variables.reconnect_timeout
    while True:
        try:
            return step.session(host).study(lambda reading: reading)
        except CpuManagerError as error:
            if error.code not in (UNREACHABLE, NODE_FAILED) or time.monotonic() > deadline:
                raise
        time.sleep(_PAUSE_SECONDS)


def _wait_for_kubelet(step: Step, host: Host, now: Reading) -> Reading:
    """Until it has started, cannot start, or has had its time."""
    variables = host.variables
    deadline = time.monotonic() + variables.start_timeout + variables.stable_seconds
    while not has_started(now, variables.stable_seconds):
        if now.verdict.starts is False or time.monotonic() > deadline:
            break
        time.sleep(_PAUSE_SECONDS)
        now = _read(step, host)
    return now


def _bring_up(step: Step, host: Host, now: Reading) -> None:
    """Leaves the host's plan describing the hardware that it has now, which is what verification expects."""
    host.reading, planned, session = now, host.planned, step.session(host)
    # The user's tasks may have written files that the earlier visits did not ask for.
    change = session.study(lambda reading: after_reboot(planned.before, reading, host.variables.wanted))
    host.findings += [finding for finding in change.findings if finding not in host.findings]
    host.change = replace(planned, after=change.after, requested=change.requested)
    if not change.alters_node and has_started(now, host.variables.stable_seconds):
        return
    if not change.alters_node and not _is_same_boot(host, now):
        message = f"The kubelet had not started {host.variables.start_timeout} s after the boot."
        host.findings.append(STARTED_BY_US.finding(message, "Check that its service is enabled."))
    outcome = session.transact(change, "change" if change.writes else "repair")
    host.reading, step.result["changed"] = outcome.reading, True
    if not outcome.committed:
        step.fail_host(host, [outcome.failure()])


def _turn_back(step: Step, host: Host, cause: Finding) -> None:
    """Start the kubelet again: as it was, unless the old state may no longer suit the machine."""
    step.fail_host(host, [cause])
    assert host.outcome
    try:
        now, left = _read(step, host), host.outcome.reading
    except CpuManagerError as error:
        message = f"The kubelet could not be started again. {error.message}"
        raise CpuManagerError(message, error.remedy, error.code) from None
    untouched = _is_same_boot(host, now) and now.snapshot.machine == left.snapshot.machine
    if untouched and host.outcome.record["was_wanted"]:
        outcome = step.session(host).undo(host.outcome, "The node was not rebooted.", "None needed.")
        record(step, host, outcome)
    else:
        _bring_up(step, host, now)
