"""The end of a run: release the lock, tell what happened, and fail unless all is proven."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from ..._change.convergence import NOT_CONVERGED
from ..._cluster.kubelet_api import live_settings
from ..._cluster.waiting import ticking
from ..._common.errors import CpuManagerError
from ..._common.findings import Finding, at_least, errors_in
from ..._common.wording import counted, some
from ..._fleet import cluster_cache
from ..._fleet.context import Context
from ..._fleet.host import Host
from ..._fleet.locking import release_lock
from ..._fleet.sections import with_sections
from ..._fleet.stages import UNPROVEN
from ..._fleet.variables import PREFIX
from ..._planning import lost_pinning, read_cluster
from ..._report.files import write_report
from ..._report.model import NodeReport, Report
from ..._report.terminal import render_text
from ..failures import UNFINISHED, findings_for, recording_failure
from ..reporting import build_report

# AWX hands artifacts to later jobs as extra variables, where a name with our prefix could be refused.
STATS_KEY = "nodeops_cpu_manager_report"
DEFAULT_DIRECTORY = "~/.ansible/cpu_manager"


def report(context: Context) -> None:
    run = context.run
    if run.cluster_cache:
        cluster_cache.stop(run.cluster_cache)
    names = run.targets or run.platform_nodes or context.records.host_names()
    hosts = [context.host(name) or Host(name) for name in names]
    if run.operation.is_playbook:
        _fail_unfinished(context, hosts)
    context.save()
    with recording_failure(context):
        if run.platform:
            run.platform.conclude(context)
    with recording_failure(context):
        _note_lost_pinning(context, hosts)
    with recording_failure(context):
        release_lock(context)
    context.save()

    told = _report_of(context, hosts)
    causes = _causes_of_failure(context, told)
    told = replace(told, failed=bool(causes))
    try:
        paths = context.result["files"] = write_files(context, told)
        where = f"\nReport: {paths['html']} and {paths['json']}\n"
    except CpuManagerError as error:
        unwritten = [replace(finding, severity="warning") for finding in error.findings()]
        told, where = replace(told, findings=[*told.findings, *unwritten]), ""
    context.task.progress(render_text(told) + where)
    context.result["ansible_stats"] = {"data": {STATS_KEY: told.as_dict()}, "per_host": False, "aggregate": False}
    context.errors.clear()  # they have just been told
    context.records.close_run()
    context.world.store.save("causes", causes if run.operation.is_playbook else [])


def conclude(context: Context) -> None:
    causes: list[Finding] | None = context.world.store.load("causes")
    if causes is None:
        raise CpuManagerError("The run has no report, so nothing is proven.", "See the error above.", UNFINISHED)
    if not causes:
        return
    host = context.own_host
    own = [cause for cause in causes if host and host.failed and cause.node in (host.node, host.name)]
    first = (own or causes)[0]
    more = f" ({counted(len(causes) - 1, 'more finding')} in the report above.)" if len(causes) > 1 and not own else ""
    context.result.update(
        failed=True, msg=f"{first.node + ': ' if first.node else ''}{first.message} {first.remedy}{more}"
    )


def write_files(context: Context, told: Report) -> dict[str, str]:
    directory, history = context.read_variables([f"{PREFIX}report_dir"]).report_dir or DEFAULT_DIRECTORY, 0
    with suppress(CpuManagerError):  # the report itself tells what is wrong with it
        history = context.read_variables([f"{PREFIX}report_history"]).report_history
    return write_report(told, directory, history)


def _fail_unfinished(context: Context, hosts: list[Host]) -> None:
    """Success is earned: a task that never ran, for whatever reason, has recorded no failure."""
    at_rest = ("unchanged", "skipped", "deferred", "done", *(("planned",) if context.task.check_mode else ()))
    unfinished = [host for host in hosts if host.stage not in at_rest and not host.failed]
    remedy = "Correct the error shown above, if there is one, and run the same command again."
    if not context.halted and (waiting := [host.name for host in unfinished if host.stage not in UNPROVEN]):
        context.fail([UNFINISHED.finding(f"The playbook has ended without finishing {some(waiting, 10)}.", remedy)])
    for host in unfinished:
        if host.stage in UNPROVEN:
            context.fail_host(host, [UNFINISHED.finding("The run has ended before this node was proven.", remedy)])


def _note_lost_pinning(context: Context, hosts: list[Host]) -> None:
    """Only now: until the last wave, a pod on a node without the policy may still be moved again."""
    workloads = context.run.capacity.pinned_workloads if context.run.capacity else ()
    if not workloads or not any(host.reached("cordoned") or host.reached("applied") for host in hosts):
        return

    def is_static(node: str) -> bool | None:
        live = live_settings(context.api, node)
        return None if live is None else live.get("cpuManagerPolicy") == "static"

    try:
        with ticking(context.tick, "looking for workloads that have lost their pinning"):
            context.note(lost_pinning(workloads, read_cluster(context.api), is_static))
    except CpuManagerError as error:
        message = f"Whether workloads have lost their pinning was not checked. {error.message}"
        context.note([error.code.finding(message, error.remedy, severity="warning")])


def _report_of(context: Context, hosts: list[Host]) -> Report:
    run, findings, check_mode = context.run, context.records.findings(), context.task.check_mode
    try:
        return with_sections(context, build_report(run, hosts, findings, check_mode))
    except Exception as error:  # a bare report still says which nodes need a look
        context.records.halt()
        nodes = [NodeReport(host.name, host.node, host.status(run.operation, check_mode)) for host in hosts]
        findings += [*findings_for(error), *(finding for host in hosts for finding in host.errors)]
        return Report(
            run.operation.name, check_mode, started=run.started, nodes=nodes, findings=findings, run_id=run.id
        )


def _causes_of_failure(context: Context, told: Report) -> list[Finding]:
    if context.records.halted:
        unknown = UNFINISHED.finding("A step has halted the run.", "See the error above.")
        return errors_in(told.findings) or [unknown]
    variables = context.run.variables
    fail_on = variables.fail_on if variables and context.operation.read_only else "never"
    drift = [finding for finding in told.findings if finding.code == NOT_CONVERGED.name]
    return [*at_least(fail_on, (each for each in told.findings if each.code != NOT_CONVERGED.name)), *errors_in(drift)]
