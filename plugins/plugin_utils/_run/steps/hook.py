"""Around a user's task file. The role `hook` runs the tasks themselves."""

from __future__ import annotations

from ..._common.findings import Code
from ..._fleet.context import Context
from ..._fleet.host import Host
from ..._fleet.locking import confirm_lock, end_long_hold, hold_lock_for
from ..hooks import file_of, needs_before_drain
from ..task_files import why_unfinished
from .drain import check_wave_ahead
from .release import about_to_be_uncordoned

HOOK_FAILED = Code("hook_failed", "error", "The tasks of a hook did not finish.")


def begin(context: Context) -> None:
    hook = str(context.options["hook"])
    context.result["due"] = {}
    hosts = [host for host in context.hosts() if file_of(host.variables, hook) and hook not in host.hooks]
    hosts = _due(context, hook, hosts) if hosts and not context.task.check_mode else []
    if not hosts:
        return
    confirm_lock(context)
    hold_lock_for(context, max(host.variables.hook_seconds for host in hosts))
    for host in hosts:
        host.hooks[hook] = "begun"
        context.result["due"][host.name] = {
            "name": hook,
            "file": file_of(host.variables, hook),
            "node": host.node_name,
            "playbook": context.operation.name,
            "run_id": context.run.id,
        }


def passed(context: Context) -> None:
    for host in context.hosts():
        host.hooks.update({hook: "passed" for hook, state in host.hooks.items() if state == "begun"})


def failed(context: Context) -> None:
    _fail_unfinished(context, why_unfinished(context.task.failed_task_name()))


def end(context: Context) -> None:
    _fail_unfinished(context, "Ansible dropped the host from the play")
    end_long_hold(context)


def _due(context: Context, hook: str, hosts: list[Host]) -> list[Host]:
    if hook == "before_uncordon":
        return about_to_be_uncordoned(context, hosts)
    if hook == "after_release":
        released = [host for host in context.hosts("done") if host.seen and not host.seen.marked]
        return [host for host in hosts if host in released and host.reached("cordoned")]
    wave = [] if context.halted else [host for host in context.hosts("planned") if host.admitted]
    due = [host for host in hosts if host in wave and needs_before_drain(host)]
    if due:
        check_wave_ahead(context, wave)  # a node is not taken out of anything for a wave that cannot go
    return due


def _fail_unfinished(context: Context, cause: str) -> None:
    for host in context.hosts():
        for hook in [hook for hook, state in host.hooks.items() if state == "begun"]:
            host.hooks[hook] = "failed"
            message = f"The {hook} tasks in {file_of(host.variables, hook)} did not finish: {cause}."
            if hook != "after_release":
                context.fail_host(host, [HOOK_FAILED.finding(message, "Correct the cause, and run again.")])
                continue
            # The node itself is changed and proven, and its status says so.
            remedy = "Do their work for this node yourself: it is released, so the next run passes it over."
            finding = HOOK_FAILED.finding(message, remedy, host.node)
            host.note([finding])
            context.errors.append(finding)
