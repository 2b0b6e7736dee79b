"""Checks of what only the node can show: its process, its files, and where containers really run."""

from __future__ import annotations

from dataclasses import asdict, replace

from ..._common.checks import CHECK_FAILED, CheckResult
from ..._common.findings import Code, errors_in
from ..._common.wording import census_text, some
from ..._kubelet.settings import FIELDS, same_value
from ..._node import cpusets
from ..._node.isolation import census_of
from ..._node.reading import Reading
from .runner import Subject, Verification, failed_by

NEXT_START_FAILS = Code("next_start_fails", "error", "The kubelet runs, but would not start again.")
FILES_EDITED = Code("files_edited_meanwhile", "error", "The kubelet's files no longer say what it was started with.")
NOT_ISOLATED = Code(
    "isolation_failed", "error", "After the change, the host is not kept on the CPUs that it should be."
)

_MOST_PODS_NAMED = 10


def stable_process(verification: Verification, subject: Subject) -> CheckResult:
    now, started = _now(subject).process, subject.started.process if subject.started else None
    if now and started and now["identity"] == started["identity"]:
        return CheckResult("stable process", "passed", f"pid {now['identity'][0]}")
    exited = CHECK_FAILED.finding("The kubelet exited after it had started.", "Read its own error.", subject.node)
    return failed_by("stable process", [exited])


def state_file(verification: Verification, subject: Subject) -> CheckResult:
    state = _now(subject).cpu_state
    if state is None:
        return CheckResult.not_applicable("state file", "there is none that can be read")
    policy = (subject.started or _now(subject)).settings.get("cpuManagerPolicy") or "none"
    return CheckResult("state file", "passed" if state.policy == policy else "failed", f"policy {state.policy}")


def next_start(verification: Verification, subject: Subject) -> CheckResult:
    """Files can be edited while we work, and a kubelet can write a state that it will itself refuse."""
    now = _now(subject)
    if now.verdict.starts is False:
        reasons = errors_in(now.verdict.findings)
        fatal = NEXT_START_FAILS.finding(
            f"The kubelet runs, but would not start again. {' '.join(reason.message for reason in reasons)}",
            " ".join(dict.fromkeys(reason.remedy for reason in reasons)),
            subject.node,
        )
        return failed_by("next start", [fatal])
    running = (subject.started or now).settings
    if edited := [name for name in FIELDS if not same_value(name, running.get(name), now.settings.get(name))]:
        places = some([f"{name} ({now.source_of(name)})" for name in edited])
        differs = FILES_EDITED.finding(
            f"Since the kubelet started, its files were given another {places}, which its next start would apply.",
            "Find out what edits them, and run the same command again.",
            subject.node,
        )
        return failed_by("next start", [differs])
    if now.verdict.starts is None:
        return CheckResult("next start", "not_checked", "we cannot tell whether the kubelet would start again")
    return CheckResult("next start", "passed", "the files and the state would start this kubelet again")


def pinned_cpusets(verification: Verification, subject: Subject) -> CheckResult:
    now = _now(subject)
    if result := cpusets.check_pins(now):
        return result
    stale = tuple(finding.on(subject.node) for finding in cpusets.stale_cpusets(now))
    if _has_left_static(subject):
        detail = "some containers keep the cpusets of the static policy until they are created anew"
        return CheckResult(cpusets.CHECK, "not_checked", detail, stale) if stale else _after_static(subject, now)
    return replace(CheckResult.not_applicable(cpusets.CHECK, "no container is pinned"), findings=stale)


def isolation(verification: Verification, subject: Subject) -> CheckResult:
    now, expected = _now(subject), subject.expected.isolation
    if not expected:
        return CheckResult.not_applicable("isolation", "it was neither asked for nor changed")
    wrong = [
        f"{setting.name} should be {expected[setting.name]}, and is {found}"
        + "".join(f"; {departure}" for departure in setting.departures(now.snapshot))
        for setting in now.host_settings
        if setting.name in expected and (found := setting.describe(now.snapshot)) != expected[setting.name]
    ]
    if wrong:
        remedy = "Find out what else places the host's threads or interrupts, and run the same command again."
        return failed_by("isolation", [NOT_ISOLATED.finding(f"{'. '.join(wrong)}.", remedy, subject.node)])
    left = tuple(each.on(subject.node) for setting in now.host_settings for each in setting.leftovers(now.snapshot))
    census = census_of(now)
    return CheckResult("isolation", "passed", census_text(asdict(census)) if census else "no CPU is reserved", left)


def _has_left_static(subject: Subject) -> bool:
    earlier, now = subject.before.cpu_state if subject.before else None, _now(subject).cpu_state
    return earlier is not None and now is not None and (earlier.policy, now.policy) == ("static", "none")


def _after_static(subject: Subject, now: Reading) -> CheckResult:
    """Under `none` nothing moves a container, so one that ran on through the restart keeps its last cpuset."""
    containers = now.snapshot.raw["containers"]
    if containers and all(container["cpus"] for container in containers):
        return CheckResult(cpusets.CHECK, "passed", "no container keeps a cpuset of the static policy")
    if subject.baseline:
        stayed = sorted({pod.name for pod in subject.baseline.pods if pod.phase == "Running"})
    else:
        stayed = sorted(now.snapshot.raw["pod_names"].values())
    if not stayed:
        return CheckResult(cpusets.CHECK, "passed", "no pod ran on through the restart")
    warning = cpusets.STALE_CPUSET.finding(
        f"These pods ran on through the restart, so they may keep the CPUs that the static policy gave them: "
        f"{some(stayed, _MOST_PODS_NAMED)}.",
        "Delete them, so that they are created anew on all CPUs.",
        subject.node,
    )
    return CheckResult(cpusets.CHECK, "not_checked", "the containers' cpusets cannot be read on this node", (warning,))


def _now(subject: Subject) -> Reading:
    if subject.now is None:
        raise RuntimeError("A check that reads the node must say that it needs it.")
    return subject.now
