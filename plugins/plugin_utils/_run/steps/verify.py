"""Proving a wave through the cluster, and putting it back in service."""

from __future__ import annotations

from collections.abc import Iterable

from ..._cluster import cordon
from ..._cluster.baseline import PodsBefore, remember
from ..._cluster.client import concurrently
from ..._cluster.displaced import wait_for_displaced
from ..._cluster.kubelet_health import Expectation, verify_kubelets
from ..._cluster.probe import run_probe
from ..._cluster.static_pods import wait_for_static_pods
from ..._cluster.waiting import patiently
from ..._cluster.workloads import recreate_rejected, wait_for_pods
from ..._common.checks import CheckResult, findings_for
from ..._common.errors import CpuManagerError
from ..._common.findings import Code, Finding, errors_in
from ..._fleet.capacity import pinning_of
from ..step import Step
from ..store import Host
from .drain import WAVE_UNFINISHED, require_preflight

LEFT_CORDONED = Code("left_cordoned", "warning", "The node is not proven healthy, so it stays out of service.")


def verify(step: Step) -> None:
    require_preflight(step)
    hosts = step.hosts("applied")
    if not hosts:
        return
    expectations = {host.node_name: _expectation(host) for host in hosts}
    checks = verify_kubelets(step.api, expectations, step.variables.verify_timeout, step.tick)
    for host in hosts:
        host.checks += checks[host.node_name]
        if failed := findings_for(checks[host.node_name], host.node_name):
            step.fail_host(host, failed)
            host.must_undo = True
    verify_pods(step, [host for host in hosts if not host.failed])


def verify_pods(step: Step, hosts: list[Host]) -> None:
    api, variables = step.api, step.variables
    for host in hosts:
        try:
            expected = host.planned.before.static_pods
            host.checks.append(wait_for_static_pods(api, host.node_name, variables.verify_timeout, step.tick, expected))
        except CpuManagerError as error:
            step.fail_host(host, error.findings())
    hosts = [host for host in hosts if not host.failed]
    if not hosts:
        return

    names = [host.node_name for host in hosts]
    before = hosts[0].pods_before or remember(api, names, since=_restarted_at(hosts[0]))
    findings = wait_for_pods(api, names, before, variables.verify_timeout, step.tick)
    if errors_in(findings) and variables.recreate_rejected:
        recreated = recreate_rejected(api, names, before, variables.verify_timeout, step.tick)
        before, step.result["recreated"], step.result["changed"] = (
            recreated.before,
            recreated.pods,
            bool(recreated.pods),
        )
        findings = wait_for_pods(api, names, before, variables.verify_timeout, step.tick)
    _judge(step, findings)
    for host in hosts:
        host.pods_before = before
        host.checks.append(CheckResult("pods", "failed" if host.failed else "passed", "those that stayed on the node"))
        if not host.failed:
            _probe(step, host)
            host.stage = "verified"


def release(step: Step) -> None:
    """Also after a halt: a node that is healthy, changed or not, goes back in service."""
    hosts = [host for host in step.hosts() if host.stage != "done" and (host.cordoned or host.stage == "verified")]
    healthy = [host for host in hosts if _is_healthy(step, host)]
    for host in hosts:
        if host.cordoned and host not in healthy:
            remedy = "Correct the cause and run the same command again; it releases the node."
            host.findings.append(LEFT_CORDONED.finding("The node stays cordoned.", remedy))
    if not healthy:
        return
    api, variables = step.api, step.variables
    ours = [host.node_name for host in healthy if host.cordoned]
    patiently(lambda: concurrently(lambda name: cordon.release(api, name), ours), variables.verify_timeout, step.tick)
    step.result["changed"] = bool(ours)

    changed = [host for host in healthy if host.stage == "verified" and not host.failed]
    for host in healthy:
        host.stage, host.cordoned = "done", False
    for host in changed:
        host.status = "changed"
    if changed and ours and not step.halted:
        before = changed[0].pods_before or PodsBefore()
        names = [host.node_name for host in changed]
        _judge(step, wait_for_pods(api, names, before, variables.verify_timeout, step.tick, variables.watch_seconds))
        step.note(wait_for_displaced(api, before, variables.verify_timeout, step.tick))


def release_and_fail(step: Step) -> None:
    """For the `node` role's rescue, which must not make a failure look like a success."""
    release(step)
    causes = [finding for host in step.hosts() for finding in errors_in(host.findings)]
    step.errors += causes or [WAVE_UNFINISHED.finding("A task failed on this node.", "See the error above.")]


def _is_healthy(step: Step, host: Host) -> bool:
    if host.stage == "verified" and not host.failed:
        return True
    if host.stage in ("planned", "drained") or (host.outcome and host.outcome.record["phase"] == "aborted"):
        # This run has not touched it, but an interrupted one may have.
        before = host.planned.before
        return host.restarts and not before.is_down and not before.snapshot.journal["interrupted"]
    if host.status != "rolled_back":
        return False
    expectation = Expectation(_restarted_at(host))
    checks = verify_kubelets(step.api, {host.node_name: expectation}, step.variables.verify_timeout, step.tick)
    return not findings_for(checks[host.node_name], host.node_name)


def _restarted_at(host: Host) -> float | None:
    process = host.reading.process if host.reading else None
    return process["started"] if process else None


def _expectation(host: Host) -> Expectation:
    change = host.planned
    boot_id = host.reading.snapshot.raw["boot_id"] if host.reading else None
    process = host.reading.process if host.reading else None
    watched = host.outcome and process and host.outcome.record.get("kubelet") == process["identity"]
    stable_for = host.variables.stable_seconds if watched else 0
    return Expectation(_restarted_at(host), change.requested, change.after.allocatable_millicores, boot_id, stable_for)


def _judge(step: Step, findings: Iterable[Finding]) -> None:
    findings = list(findings)
    step.note(finding for finding in findings if finding.severity != "error")
    if errors_in(findings):
        step.fail(errors_in(findings))


def _probe(step: Step, host: Host) -> None:
    variables, pinning = step.variables, pinning_of(host.planned.after)
    if not variables.probe_image or pinning is None:
        return
    check = run_probe(
        step.api,
        host.node_name,
        variables.probe_image,
        variables.verify_timeout,
        step.tick,
        namespace=variables.probe_namespace,
        cpus=pinning.topology.threads_per_core if pinning.full_pcpus_only else 1,
        reserved=pinning.reserved_cpus,
    )
    host.checks.append(check)
    if failed := findings_for([check], host.node_name):
        step.fail_host(host, failed)
