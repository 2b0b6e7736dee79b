"""Questions about a node that change nothing: would it start, has it drifted, why is it down?"""

from __future__ import annotations

from dataclasses import replace

from .._common.errors import CpuManagerError
from .._common.findings import Code, Finding, errors_in
from .._common.wording import shown
from .._kubelet.cpuset import format_cpuset, parse_cpuset
from .._kubelet.settings import FIELDS, Settings, same_value
from .._kubelet.version import Version
from .._node.flavor import PLATFORM_DRIFT, ApiReader
from .._node.reading import Reading

KUBELET_DOWN = Code("kubelet_down", "error", "The kubelet is not running, or is in a crash loop.")
RESTART_PENDING = Code("restart_pending", "warning", "The kubelet runs with other settings than its files now give.")
INTERRUPTED = Code("change_interrupted", "warning", "An earlier change on the node was cut off before its end.")
CPUS_OFFLINE = Code("cpus_offline", "warning", "CPUs are offline that a reboot may bring back, changing the CPU set.")


def differences(first: Settings, second: Settings, first_is: str, second_is: str) -> str:
    return "; ".join(
        f"{name} is {_shown(first, name)} {first_is} and {_shown(second, name)} {second_is}"
        for name in FIELDS
        if not same_value(name, first.get(name), second.get(name))
    )


def _shown(settings: Settings, name: str) -> str:
    return shown(settings[name]) if name in settings else "unset"


def down_finding(own_error: str | None, remedy: str) -> Finding:
    said = f"Its last error: {own_error}" if own_error else "Its log shows no fatal error."
    return KUBELET_DOWN.finding(f"The kubelet is down. {said}", remedy)


def health(reading: Reading) -> list[Finding]:
    """What the node's own process, files and journal say against each other."""
    findings = []
    running, state = reading.running, reading.cpu_state
    if reading.is_down:
        findings.append(down_finding(reading.own_error, "Run the `repair` playbook on this node."))
    elif running:
        # The state file names the policy that the process started with, even if the files have changed since.
        policy = {"cpuManagerPolicy": state.policy} if state and running.changed_files else {}
        drift = differences({**running.settings, **policy}, reading.settings, "in the process", "in the files")
        if drift or running.changed_files:
            message = drift or f"{', '.join(running.changed_files)} changed after the kubelet started"
            remedy = "Run `rollout` with the settings that you want, before a restart applies the files unchecked."
            findings.append(RESTART_PENDING.finding(f"{message}.", remedy, severity=None if drift else "info"))
    if reading.snapshot.journal["interrupted"]:
        findings.append(INTERRUPTED.finding("An earlier change was cut off.", "Run the same command again."))
    return findings


def after_reboot(reading: Reading) -> tuple[bool | None, list[Finding]]:
    booted = reading.flavor.after_reboot(reading.with_host_rebooted().snapshot)
    if booted is None:
        return None, []
    later = reading.on(booted)
    offline = parse_cpuset(booted.raw["hardware"]["present"]) - later.topology.online
    stay_offline = any(setting.keeps_cpus_offline(booted) for setting in reading.host_settings)
    if later.verdict.starts and later.verdict.reserved_cpus and offline and not stay_offline:
        message = (
            f"CPUs {format_cpuset(offline)} are offline. If a reboot brings them back, the state stops the kubelet."
        )
        return None, [CPUS_OFFLINE.finding(message, "Reboot this node with the `reboot` playbook.")]
    return later.verdict.starts, _news(later, reading, "After a reboot")


def on_version(reading: Reading, version: Version) -> tuple[bool | None, list[Finding]]:
    later = replace(reading, what_if_version=version)
    return later.verdict.starts, _news(later, reading, f"On kubelet {version}")


def platform_drift(reading: Reading, api: ApiReader) -> list[Finding]:
    """What would happen if the platform wrote its own source over this node."""
    try:
        rewritten = reading.flavor.from_platform(reading.snapshot, api)
        if rewritten is None:
            return []
        snapshot, cause, remedy = rewritten
        later = reading.on(snapshot)
        drift = differences(reading.settings, later.settings, "on the node", f"after {cause}")
    except CpuManagerError as error:
        message = f"The platform's own source was not checked. {error.message}"
        return [PLATFORM_DRIFT.finding(message, error.remedy, severity="info")]
    if not drift:
        return []
    fatal = " ".join(finding.message for finding in errors_in(later.verdict.findings))
    return [PLATFORM_DRIFT.finding(f"{drift}.{f' The kubelet would then not start: {fatal}' if fatal else ''}", remedy)]


def _news(later: Reading, now: Reading, when: str) -> list[Finding]:
    return [
        replace(finding, message=f"{when}: {finding.message}")
        for finding in later.verdict.findings
        if finding not in now.verdict.findings
    ]
