"""The end of a run: release the lock, tell what happened, and fail if something did."""

from __future__ import annotations

import os
from dataclasses import replace

from ..._common.errors import CpuManagerError
from ..._common.findings import SEVERITIES, Finding, errors_in
from ..._common.wording import counted
from ..._kubelet.cpuset import format_cpuset
from ..._node import cpusets
from ..._node.reading import Reading
from ..._report.files import write_report
from ..._report.model import NodeFigures, NodeReport, Report, WaveReport
from ..._report.terminal import render_text
from .. import platforms
from ..step import Step
from ..store import Host, Run, now

# AWX hands artifacts to later jobs as extra variables, where a name with our prefix would be refused.
STATS_KEY = "nodeops_cpu_manager_report"
DEFAULT_DIRECTORY = "~/.ansible/cpu_manager"


def report(step: Step) -> None:
    run = step.run
    try:
        platforms.call(step, "conclude")
    except CpuManagerError as error:
        step.fail(error.findings())
    _unlock(step)
    step.save()

    hosts = {host.name: host for host in step.store.hosts()}
    ordered = [hosts.get(name) or Host(name) for name in run.targets or sorted(hosts)]
    told = _report_of(run, ordered, step.action.check_mode)
    fail_on = run.variables.fail_on if run.variables and run.playbook == "audit" else "never"
    failing = SEVERITIES[SEVERITIES.index(fail_on) :] if fail_on in SEVERITIES else ()
    causes = [finding for finding in told.findings if finding.severity in failing]
    if run.failed or any(host.failed for host in ordered):
        causes = errors_in(told.findings) or causes
    told = replace(told, failed=bool(causes))

    try:
        directory = step.only("report_dir").report_dir or DEFAULT_DIRECTORY
        step.result["files"] = write_report(told, os.path.expanduser(directory))
    except CpuManagerError as error:
        unwritten = [replace(finding, severity="warning") for finding in error.findings()]
        told = replace(told, findings=[*told.findings, *unwritten])
    paths = step.result.get("files")
    step.action.progress(render_text(told) + (f"\nReport: {paths['html']} and {paths['json']}\n" if paths else ""))
    step.result["ansible_stats"] = {"data": {STATS_KEY: told.as_dict()}, "per_host": False, "aggregate": False}
    step.store.save("causes", causes if run.playbook else [])
    step.errors.clear()  # they have just been told
    step.run = Run()  # a later play of the same process may use the roles


def conclude(step: Step) -> None:
    causes: list[Finding] = step.store.load("causes") or []
    if not causes:
        return
    host = step.own_host
    own = [cause for cause in causes if host and host.failed and cause.node in (host.node, host.name)]
    first = (own or causes)[0]
    more = f" ({counted(len(causes) - 1, 'more finding')} in the report above.)" if len(causes) > 1 and not own else ""
    step.result.update(
        failed=True, msg=f"{first.node + ': ' if first.node else ''}{first.message} {first.remedy}{more}"
    )


def _unlock(step: Step) -> None:
    try:
        if step.run.holder and step.lock:
            step.lock.release()
            step.run.holder = None
    except CpuManagerError as error:
        step.run.findings.append(
            error.code.finding(f"The lock was not released. {error.message}", "It expires by itself.", None, "warning")
        )


def _report_of(run: Run, hosts: list[Host], check_mode: bool) -> Report:
    waves = run.capacity.waves if run.capacity else ()
    wave_of = {node: number for number, wave in enumerate(waves, 1) for node in wave.nodes}
    about_hosts = [finding.on(finding.node or host.node or host.name) for host in hosts for finding in host.findings]
    return Report(
        playbook=run.playbook or "node",
        check_mode=check_mode,
        started=run.started,
        finished=now(),
        capacity_verdict=run.capacity.verdict if run.capacity else None,
        waves=[
            WaveReport(list(wave.nodes), wave.canary, wave.zone, wave.cpu_headroom_millicores, wave.moved_pods)
            for wave in waves
        ],
        nodes=[_node_report(host, wave_of.get(host.node or ""), check_mode) for host in hosts] + run.platform_nodes,
        findings=list(dict.fromkeys([*run.findings, *about_hosts])),
    )


def _node_report(host: Host, wave: int | None, check_mode: bool) -> NodeReport:
    status = "not_started" if host.status == "planned" and not check_mode else host.status
    if host.reading is None:
        return NodeReport(host.name, host.node, status)
    change, outcome = host.change, host.outcome
    before = change.before if change else host.reading
    predicted = change is not None and status in ("planned", "audited")
    after = change.after if change and predicted else host.reading if outcome or status == "unchanged" else None
    done = outcome is not None and outcome.committed
    return NodeReport(
        host=host.name,
        node=host.node,
        status=status,
        flavor=before.flavor.name,
        kubelet_version=str(before.inputs.version),
        wave=wave,
        requested=change.requested if change else {},
        before=_figures(before),
        after=_figures(after) if after else None,
        state_reset=bool(outcome.backups) if outcome and done else bool(change and predicted and change.resets),
        files=change.paths if change and (predicted or done) else [],
        cpus=(after if after and status != "audited" else before).topology.rows,
        exclusive=cpusets.exclusive(host.reading),
        checks=[check.as_dict() for check in host.checks],
        starts=host.starts,
    )


def _figures(reading: Reading) -> NodeFigures:
    reserved = reading.verdict.reserved_cpus
    listed = reading.settings.get("reservedSystemCPUs")
    cpus = format_cpuset(reserved) if reserved else listed if isinstance(listed, str) and listed else None
    return NodeFigures(reading.settings, cpus, reading.allocatable_millicores)
