"""From what a run has seen to its report."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, replace

from .._cluster.verification import CHECKS
from .._common.checks import CheckResult
from .._common.errors import CpuManagerError
from .._common.findings import Code, Finding
from .._fleet.host import Host
from .._fleet.run import Run, now
from .._kubelet.cpuset import format_cpuset
from .._node import cpusets
from .._node.isolation import census_of
from .._node.reading import Reading
from .._report.model import LEFT_AS_FOUND, NodeFigures, NodeReport, Report, Status, WaveReport
from .hooks import unmatched

LEFT_CORDONED = Code("left_cordoned", "warning", "The node is not proven healthy, so it stays out of service.")
LEFT_UNPROVEN = Code("left_unproven", "warning", "The node takes pods, but a run on it has not proven it healthy.")
RUN_UNFINISHED = Code("run_unfinished", "error", "The run is still going on, or was killed before its report.")


def unfinished_report(run: Run, check_mode: bool) -> Report:
    """Stands in for the report until the end, so that a killed run does not leave an earlier run's success."""
    finding = RUN_UNFINISHED.finding(
        "This run has begun and has not ended.", "Unless it is still running, run the same command again."
    )
    return Report(run.operation.name, check_mode, failed=True, started=run.started, findings=[finding], run_id=run.id)


def build_report(run: Run, hosts: Sequence[Host], findings: Sequence[Finding], check_mode: bool) -> Report:
    waves = _waves(run, hosts)
    wave_of = {node: number for number, wave in enumerate(waves, 1) for node in wave.nodes}
    nodes = [
        replace(_node_report(host, host.status(run.operation, check_mode)), wave=wave_of.get(host.node or ""))
        for host in hosts
    ]
    about_hosts = [
        finding.on(finding.node or host.node or host.name)
        for host in hosts
        for finding in findings_of(host, check_mode)
    ]
    return Report(
        playbook=run.operation.name,
        check_mode=check_mode,
        started=run.started,
        finished=now(),
        run_id=run.id,
        capacity_verdict=run.capacity.verdict if run.capacity else None,
        waves=waves,
        nodes=nodes,
        findings=list(dict.fromkeys([*findings, *about_hosts])),
    )


def findings_of(host: Host, check_mode: bool) -> Iterator[Finding]:
    yield from host.findings
    yield from unmatched(host)
    # A check that is repeated takes its earlier warnings back.
    yield from (finding for check in host.checks.values() for finding in check.findings if finding.severity != "error")
    if host.seen and host.seen.marked and not (check_mode and host.stage == "planned"):
        remedy = "Correct the cause and run the command of that run again; it verifies and releases the node."
        if host.seen.cordoned:
            yield LEFT_CORDONED.finding("The node stays cordoned: a run has begun on it and not released it.", remedy)
        else:
            yield LEFT_UNPROVEN.finding("The node takes pods, but a run has begun on it and not proven it.", remedy)


def _waves(run: Run, hosts: Sequence[Host]) -> list[WaveReport]:
    planned = [
        WaveReport(list(wave.nodes), wave.canary, wave.zone, wave.cpu_headroom_millicores, wave.moved_pods)
        for wave in (run.capacity.waves if run.capacity else ())
    ]
    # In someone else's play, its batches are the waves, whatever we had planned.
    batches: dict[tuple[str, ...], list[str]] = {}
    for host in hosts:
        if host.batch and host.stage != "deferred":
            batches.setdefault(host.batch, []).append(host.node_name)
    by_nodes = {frozenset(wave.nodes): wave for wave in planned}
    return [by_nodes.get(frozenset(nodes)) or WaveReport(nodes) for nodes in batches.values()] or planned


def _node_report(host: Host, status: Status) -> NodeReport:
    report = NodeReport(
        host.name,
        host.node,
        status,
        checks=[check.as_dict() for check in _in_order(host.checks.values()) if check.applies],
        starts=host.starts,
        cordoned=host.seen.cordoned if host.seen else None,
    )
    if told := host.platform_report:
        reached = status not in LEFT_AS_FOUND or status == "audited"
        return replace(told, status=status, after=told.after if reached else None, checks=report.checks)
    if host.reading is None:
        return report

    change, outcome = host.change, host.outcome
    before = change.before if change else host.reading
    predicted = change is not None and status in ("planned", "audited")
    # What runs is what the kubelet started with, whatever its files say by now.
    running = host.started or (host.reading if status == "unchanged" else None)
    after = change.after if change and predicted else running
    committed = outcome is not None and outcome.committed
    return replace(
        report,
        flavor=before.flavor.name,
        kubelet_version=str(before.inputs.version),
        requested=change.requested if change else {},
        before=_figures(before),
        after=_figures(after) if after else None,
        state_reset=bool(outcome.backups) if outcome and committed else bool(change and predicted and change.resets),
        files=change.paths if change and (predicted or committed) else [],
        cpus=(after if after and status != "audited" else before).topology.rows,
        exclusive=_exclusive(host.reading),
        isolation=asdict(census) if (census := census_of(host.reading)) else None,
    )


def _in_order(checks: Iterable[CheckResult]) -> list[CheckResult]:
    """A platform's own checks keep their place after the one that ran before them."""
    ranks, rank, ranked = {check.name: rank for rank, check in enumerate(CHECKS)}, -1, []
    for check in checks:
        rank = ranks.get(check.name, rank)
        ranked.append((rank, check))
    return [check for __, check in sorted(ranked, key=lambda pair: pair[0])]


def _figures(reading: Reading) -> NodeFigures | None:
    try:
        reserved, listed = reading.verdict.reserved_cpus, reading.settings.get("reservedSystemCPUs")
    except CpuManagerError:
        return None  # someone has broken a file meanwhile, which has failed the host
    cpus = format_cpuset(reserved) if reserved else listed if isinstance(listed, str) and listed else None
    return NodeFigures(reading.settings, cpus, reading.allocatable_millicores)


def _exclusive(reading: Reading) -> list[dict[str, str]]:
    try:
        return cpusets.exclusive(reading)
    except CpuManagerError:
        return []  # as above
