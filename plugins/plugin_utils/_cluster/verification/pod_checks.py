"""Checks of a changed node's pods, and of those that its drain displaced."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ..._common.checks import CheckResult
from ..._common.errors import Refused
from ..._common.findings import Code, Finding, errors_in
from ..baseline import PodsBefore, joined, remember
from ..displaced import wait_for_displaced
from ..probe import run_probe
from ..static_pods import wait_for_static_pods
from ..waiting import patiently
from ..workloads import recreate_rejected, wait_for_pods
from .runner import Subject, Verification, failed_by

PROBE_INCONCLUSIVE = Code("probe_inconclusive", "warning", "The probe pod that was asked for could not prove pinning.")


def static_pods(verification: Verification, subject: Subject) -> CheckResult:
    timeout, expected = verification.pods_timeout, subject.expected.static_pods
    try:
        return wait_for_static_pods(verification.api, subject.node, timeout, verification.tick, expected)
    except Refused as refusal:
        return failed_by("static_pods", refusal.reasons)


def pods(verification: Verification, subjects: Sequence[Subject]) -> Iterator[CheckResult]:
    api, timeout, tick = verification.api, verification.pods_timeout, verification.tick
    names = [subject.node for subject in subjects]
    before = joined(subject.baseline or _late_baseline(verification, subject) for subject in subjects)
    findings = wait_for_pods(api, names, before, timeout, tick, verification.watch_seconds)
    if errors_in(findings) and verification.recreate_rejected:
        recreated = recreate_rejected(api, names, before, timeout, tick)
        if recreated.pods:
            verification.recreated += recreated.pods
            findings = wait_for_pods(api, names, recreated.before, timeout, tick, verification.watch_seconds)
            for subject in subjects:
                subject.baseline = subject.baseline and recreated.before.of_node(subject.node)

    for subject in subjects:
        own = _about(subject, findings)
        if errors_in(own):
            yield failed_by("pods", own)
        elif subject.baseline:
            yield CheckResult("pods", "passed", "the pods that stayed are Ready, and none was rejected", own)
        else:
            detail = "no pod was newly rejected or is stuck; the pods before the change are not known"
            yield CheckResult("pods", "passed", detail, own)


def workloads(verification: Verification, subjects: Sequence[Subject]) -> Iterator[CheckResult]:
    before = joined(subject.baseline for subject in subjects if subject.baseline)
    try:
        findings = wait_for_displaced(verification.api, before, verification.pods_timeout, verification.tick)
    except Refused as refusal:
        findings = refusal.reasons

    for subject in subjects:
        own = _about(subject, findings)
        if subject.baseline is None:
            yield CheckResult.not_applicable("workloads", "the pods before the change are not known")
        elif errors_in(own):
            yield failed_by("workloads", own)
        elif own:
            yield CheckResult("workloads", "not_checked", "some pods cannot be placed while the node is cordoned", own)
        elif errors_in(findings):
            yield CheckResult("workloads", "not_checked", "the wait ended at another node's failure")
        else:
            yield CheckResult("workloads", "passed", "the owners of evicted pods have as many Ready pods as before")


def probe(verification: Verification, subject: Subject) -> CheckResult:
    asked = subject.probe
    if asked is None:
        return CheckResult.not_applicable("probe", "no probe image was given, or this is check mode")
    api, timeout, tick = verification.api, verification.pods_timeout, verification.tick
    result = run_probe(api, subject.node, asked.image, timeout, tick, asked.namespace, asked.cpus, asked.reserved)
    if result.result != "not_checked":
        return result
    warning = PROBE_INCONCLUSIVE.finding(
        f"Pinning is not proven: {result.detail}.", "Remove that cause, or verify with a pod of your own.", subject.node
    )
    return CheckResult(result.name, result.result, result.detail, (warning,))


def _late_baseline(verification: Verification, subject: Subject) -> PodsBefore:
    since = subject.expected.restarted_at
    api, timeout = verification.api, verification.pods_timeout
    return patiently(lambda: remember(api, [subject.node], since), timeout, verification.tick)


def _about(subject: Subject, findings: Sequence[Finding]) -> tuple[Finding, ...]:
    return tuple(finding for finding in findings if finding.node in (subject.node, None))
