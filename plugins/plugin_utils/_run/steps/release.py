"""Putting a wave back in service. The cordon goes first, and our mark only once the node is proven with its pods."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

from ..._cluster import cordon
from ..._cluster.baseline import joined
from ..._cluster.client import ApiClient, concurrently
from ..._cluster.displaced import NOT_REPLACED, WAITS_FOR_NODE
from ..._cluster.nodes import read_node
from ..._cluster.soak import soak
from ..._cluster.verification import Check, Subject
from ..._cluster.verification.runner import failed_by
from ..._cluster.waiting import patiently
from ..._cluster.workloads import POD_STUCK
from ..._common.checks import CheckResult
from ..._common.errors import CpuManagerError
from ..._fleet.context import Context
from ..._fleet.host import Host, SeenNode
from ..._fleet.host_checks import checks_where, run_checks, subject_of, verification_for
from ..._fleet.locking import confirm_lock
from ..._fleet.stages import UNPROVEN
from ..failures import UNFINISHED
from ..hooks import is_cleared
from ..labelling import label_verified
from ..pace import canaries_among

# These may be no fault of the node, and a cordon would only keep the pods from running.
_NO_REASON_TO_CORDON = (NOT_REPLACED.name, POD_STUCK.name)


def uncordon(context: Context) -> None:
    """Also after a halt: a node that is healthy goes back in service."""
    hosts = [host for host in context.hosts("inspected") if is_cleared(host, "before_uncordon")]
    if not hosts:
        return
    with reading_back(context, hosts):
        run_checks(context, hosts, _checks_while_cordoned(), verification_for(context))
        hosts = [host for host in hosts if not host.failed]
        _write(context, cordon.uncordon, hosts)
        for host in hosts:
            host.advance("uncordoned")
        run_checks(context, hosts, _checks_while_cordoned(), verification_for(context, watch=True))
        _cordon_again(context, hosts)
        hosts = [host for host in hosts if not _must_stay_out(host)]
        run_checks(context, hosts, _checks_once_open(), verification_for(context))
        _cordon_again(context, hosts)
        _soak_canaries(context)
        _cordon_again(context, hosts)


def about_to_be_uncordoned(context: Context, hosts: Sequence[Host]) -> list[Host]:
    """Those that are proven so far, and those that go back in service without our change."""
    proven = [host for host in hosts if host.stage == "inspected" and not host.failed]
    as_before = {host: _as_before(context, host) for host in hosts if host.reached("cordoned") and _is_as_before(host)}
    if as_before:
        verification_for(context).run(_checks_while_cordoned(), list(as_before.values()))
    return proven + [host for host, subject in as_before.items() if not subject.failed]


def _soak_canaries(context: Context) -> None:
    """While they still have our mark, so that a run which fails or is killed here is resumed here."""
    seconds, hosts = context.variables.soak_seconds, context.hosts("uncordoned")
    canaries = canaries_among(context, hosts) if seconds and hosts else []
    if not canaries:
        return
    names, before = [host.node_name for host in canaries], joined(host.baseline for host in canaries if host.baseline)
    trouble = soak(context.api, names, before, seconds, context.variables.verify_timeout, context.tick)
    for host in canaries:
        if own := [finding for finding in trouble if finding.node == host.node]:
            host.checks["soak"] = failed_by("soak", own)
            context.fail_host(host, own)
        elif trouble:
            host.checks["soak"] = CheckResult("soak", "not_checked", "the watch ended at another node's failure")
        else:
            host.checks["soak"] = CheckResult("soak", "passed", f"no restart, rejection or NotReady in {seconds} s")


def release(context: Context) -> None:
    hosts = [host for host in context.hosts() if host.reached("cordoned") and host.stage != "done"]
    if hosts:
        with reading_back(context, hosts):
            _cordon_again(context, hosts)
            _reopen_unchanged(context, [host for host in hosts if _is_as_before(host)])
            _release_proven(context, hosts)
    if not context.operation.is_playbook:
        context.errors += [error for host in hosts for error in host.errors]


def release_and_fail(context: Context) -> None:
    """For the `node` role's rescue, which must not make a failure look like a success."""
    release(context)
    context.errors += [error for host in context.hosts() for error in host.errors]
    if not context.errors:
        context.fail([UNFINISHED.finding("A task failed on this node.", "See the error above.")])


@contextmanager
def reading_back(context: Context, hosts: Sequence[Host]) -> Iterator[None]:
    """Whatever became of our writes, the report tells what the Nodes say."""

    def read(host: Host) -> None:
        with suppress(CpuManagerError):  # the last that was seen then stands
            host.seen = SeenNode.of(read_node(api, host.node_name))

    api = context.api
    try:
        yield
    finally:
        concurrently(read, hosts)


def _release_proven(context: Context, wave: Sequence[Host]) -> None:
    checks = checks_where(lambda check: check.needs == "api" and not check.once)
    run_checks(context, context.hosts("rechecked"), checks, verification_for(context))
    _cordon_again(context, wave)
    if len(context.hosts("rechecked")) == len(wave):
        _fail_where_pods_wait(context, wave)
    proven = context.hosts("rechecked")
    label_verified(context, proven)
    # Pods that wait for a failed node of this wave must not be forgotten by the run that resumes it.
    unfinished = len(proven) < len(wave)
    _write(context, cordon.release, [host for host in proven if not (unfinished and _has_waiting_pods(host.checks))])
    for host in proven:
        host.advance("done")


def _fail_where_pods_wait(context: Context, hosts: Sequence[Host]) -> None:
    """Our cordons are lifted, so these pods wait for someone else's. We have evicted them, and they are not back."""
    remedy = "Lift the cordon that is not ours, or make room on another node. Then run the same command again."
    for host in hosts:
        findings = [finding for check in host.checks.values() for finding in check.findings]
        if waiting := [finding for finding in findings if finding.code == WAITS_FOR_NODE.name]:
            context.fail_host(host, [NOT_REPLACED.finding(finding.message, remedy) for finding in waiting])


def _is_as_before(host: Host) -> bool:
    """This run has not changed it. An interrupted one may have, and then only the next run can prove it."""
    if host.seen and not host.seen.marked:
        return False  # released already
    if host.stage == "rolled_back":
        return True
    before = host.planned.before
    was_sound = host.restarts and not before.is_down and not before.snapshot.journal["interrupted"]
    return host.stage in ("cordoned", "drained", "aborted") and was_sound


def _reopen_unchanged(context: Context, hosts: Sequence[Host]) -> None:
    """The results stay out of the report, which keeps those that have stopped the change."""
    if not hosts:
        return
    subjects = {host.name: _as_before(context, host) for host in hosts}
    verification = verification_for(context)
    verification.run(_checks_while_cordoned(), list(subjects.values()))
    healthy = [host for host in hosts if not subjects[host.name].failed and is_cleared(host, "before_uncordon")]
    _write(context, cordon.uncordon, healthy)
    verification.run(_checks_once_open(), [subjects[host.name] for host in healthy])
    _write(context, cordon.release, [host for host in healthy if not _has_waiting_pods(subjects[host.name].results)])
    for host in hosts:
        host.note(replace(finding, severity="warning") for finding in subjects[host.name].findings)


def _as_before(context: Context, host: Host) -> Subject:
    if host.stage != "rolled_back":
        return Subject(host.node_name, baseline=host.baseline)
    restarted = subject_of(context, host).expected
    return Subject(host.node_name, replace(restarted, settings={}, allocatable_millicores=None), host.baseline)


def _has_waiting_pods(results: Mapping[str, CheckResult]) -> bool:
    return any(results[check.name].result != "passed" for check in _checks_once_open())


def _must_stay_out(host: Host) -> bool:
    return any(error.code not in _NO_REASON_TO_CORDON for error in host.errors)


def _cordon_again(context: Context, hosts: Sequence[Host]) -> None:
    """A changed node that has failed must not take pods, which a controller would send there again and again."""
    changed = [host for host in hosts if host.stage in UNPROVEN and host.drains and _must_stay_out(host)]
    _write(context, cordon.cordon, changed)


def _write(context: Context, write: Callable[[ApiClient, str], bool], hosts: Sequence[Host]) -> None:
    if not hosts:
        return
    confirm_lock(context)
    api, timeout = context.api, context.variables.verify_timeout
    if any(patiently(lambda: concurrently(lambda host: write(api, host.node_name), hosts), timeout, context.tick)):
        context.result["changed"] = True


def _checks_while_cordoned() -> list[Check]:
    return checks_where(lambda check: check.needs == "api" and not check.once and not check.needs_open_node)


def _checks_once_open() -> list[Check]:
    return checks_where(lambda check: check.needs_open_node)
