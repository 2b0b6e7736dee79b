"""Runs the list of checks on a run's hosts, for the steps and the platforms alike."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from .._change.reboot import has_started
from .._cluster.probe import require_probe_allowed
from .._cluster.verification import CHECKS, Check, Expectation, Probe, Subject, Verification
from .._common.findings import errors_in
from .._kubelet.fields import CHOICES, Settings
from .._kubelet.quantity import parse_duration
from .._node import cpusets
from .._node.reading import Reading
from .._planning.interface import Pinning
from .capacity import pinning_of
from .context import Context
from .host import Host
from .variables import Variables

_PIN_MARGIN_SECONDS = 20
_DEFAULT_PERIOD = 10  # also for the zero that kubeadm writes
# The kubelet fills other fields in by itself.
_COMPARED_EVEN_IF_UNSET = (*CHOICES, "reservedSystemCPUs", "cpuManagerPolicyOptions")
_PERIOD = "cpuManagerReconcilePeriod"


def checks_where(condition: Callable[[Check], bool]) -> list[Check]:
    return [check for check in CHECKS if condition(check)]


def verification_for(context: Context, watch: bool = False, recreate: bool = False) -> Verification:
    variables = context.variables
    return Verification(
        context.api if context.operation.needs_api else None,
        kubelet_timeout=variables.verify_timeout,
        pods_timeout=variables.verify_timeout,
        tick=context.tick,
        watch_seconds=variables.watch_seconds if watch else 0,
        recreate_rejected=recreate and variables.recreate_rejected,
    )


def verify_through_api(context: Context, hosts: Sequence[Host]) -> None:
    """From `applied` to `verified`. What needs an open node waits for the uncordon, if that is ours to do."""
    for host in hosts:
        host.started = host.started or host.latest  # an interrupted run has started it
    for under_our_cordon in (True, False):
        if group := [host for host in hosts if host.reached("cordoned") == under_our_cordon]:
            due = [each for each in CHECKS if each.needs == "api" and not (under_our_cordon and each.needs_open_node)]
            run_checks(context, group, due, verification_for(context, watch=not under_our_cordon, recreate=True))
    for host in hosts:
        if not host.failed:
            host.advance("verified")


def verify_on_node(context: Context, host: Host) -> None:
    """Reads the node anew, so that it is judged as it is now."""
    earlier = host.latest
    period = float(parse_duration(earlier.settings.get(_PERIOD) or "0s")) or _DEFAULT_PERIOD
    host.reading = context.session(host).study(
        lambda reading: reading,
        known_versions=earlier.snapshot.raw["versions_by_file"],
        expected_cpusets=cpusets.expected_cpusets(earlier),
        cpuset_timeout=min(period + _PIN_MARGIN_SECONDS, host.variables.verify_timeout),
    )
    subject = subject_of(context, host)
    subject.before, subject.started, subject.now = host.planned.before, host.started, host.reading
    timeout = host.variables.verify_timeout
    checks = checks_where(lambda check: check.needs == "node")
    Verification(None, timeout, timeout, context.tick).run(checks, [subject])
    record_results(context, host, subject, checks)


def run_checks(context: Context, hosts: Sequence[Host], checks: Sequence[Check], verification: Verification) -> None:
    subjects = [subject_of(context, host) for host in hosts]
    try:
        verification.run(checks, subjects)
    finally:
        for host, subject in zip(hosts, subjects, strict=True):
            record_results(context, host, subject, checks)
    if verification.recreated:
        context.result.update(changed=True, recreated=verification.recreated)


def record_results(context: Context, host: Host, subject: Subject, checks: Iterable[Check]) -> None:
    host.checks.update(subject.results)
    host.baseline = subject.baseline
    if errors := errors_in(subject.findings):
        context.fail_host(host, errors)
        failed = {name for name, result in subject.results.items() if result.failed}
        host.must_undo = host.must_undo or any(check.undoes and check.name in failed for check in checks)


def subject_of(context: Context, host: Host) -> Subject:
    change, started = host.planned, host.started or host.latest
    process = started.process
    watched = host.outcome and process and host.outcome.record.get("kubelet") == process["identity"]
    expected = Expectation(
        restarted_at=process["started"] if process else None,
        # A boot starts the kubelet long before we read its files, which may have been edited in between.
        settings={**settings_in_files(started), **change.requested} if context.operation.reboots else change.requested,
        allocatable_millicores=change.after.allocatable_millicores,
        boot_id=started.snapshot.raw["boot_id"],
        seen_stable_for=host.variables.stable_seconds if watched else 0,
        seen_started=has_started(started, stable_seconds=0),
        static_pods=change.before.static_pods,
        isolation=_expected_isolation(context, host),
    )
    probe = probe_for(context.variables, pinning_of(change.after)) if context.variables.probe_image else None
    passed = {name: result for name, result in host.checks.items() if not result.failed}
    return Subject(host.node or host.name, expected, host.baseline, probe, results=passed)


def _expected_isolation(context: Context, host: Host) -> dict[str, str]:
    """Of the parts that were switched or asked for. A repair and a rollback ask for none."""
    after, asked = host.planned.after, host.variables.host if context.operation.journal_purpose == "change" else {}
    names = {*after.snapshot.raw.get("switched", ()), *(name for name, value in asked.items() if value)}
    return {
        each.name: each.describe(after.snapshot) for each in after.host_settings if each.isolates and each.name in names
    }


def settings_in_files(reading: Reading) -> Settings:
    """What the /configz of a kubelet must show if it has read these files."""
    return {**dict.fromkeys(_COMPARED_EVEN_IF_UNSET), **reading.settings}


def probe_for(variables: Variables, pinning: Pinning | None, knows_reserved_cpus: bool = True) -> Probe | None:
    if not variables.probe_image or pinning is None:
        return None
    cpus = pinning.topology.threads_per_core if pinning.full_pcpus_only else 1
    reserved = pinning.reserved_cpus if knows_reserved_cpus else ()
    return Probe(variables.probe_image, variables.probe_namespace, cpus, reserved)


def require_probe_possible(context: Context, pinning_nodes: Sequence[str]) -> None:
    """Before the first cordon: a proof that was asked for must not be skipped for lack of permission."""
    variables = context.variables
    if variables.probe_image and pinning_nodes:
        require_probe_allowed(context.api, pinning_nodes[0], variables.probe_image, variables.probe_namespace)
