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
from .._node.reading import MEMORY_STATE, STATE_FILES, Reading
from .drift import undone_change
from .host_load import load_findings

KUBELET_DOWN = Code("kubelet_down", "error", "The kubelet is not running, or is in a crash loop.")
RESTART_PENDING = Code("restart_pending", "warning", "The kubelet runs with other settings than its files now give.")
INTERRUPTED = Code("change_interrupted", "warning", "An earlier change on the node was cut off before its end.")
CPUS_OFFLINE = Code("cpus_offline", "warning", "CPUs are offline that a reboot may bring back, changing the CPU set.")
NOT_ENABLED = Code("kubelet_not_enabled", "warning", "The kubelet's unit is not enabled, so a boot may not start it.")
STATE_REMOVED = Code("state_removed_at_start", "info", "The kubelet's unit deletes a state file at each start.")
MEMORY_MAY_SHIFT = Code(
    "numa_memory_may_shift", "warning", "The Static memory manager refuses its state if a boot changes a NUMA total."
)
RUNNING_UNKNOWN = Code("running_unknown", "warning", "The node alone cannot tell what its kubelet was started with.")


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


def unknown_finding(reading: Reading, remedy: str) -> Finding:
    files = ", ".join(reading.running.unverified_files if reading.running else ())
    message = f"The files are as asked, but we cannot tell whether the running kubelet has read them so: {files}."
    return RUNNING_UNKNOWN.finding(message, remedy)


def health(reading: Reading, wanted: Settings | None = None) -> list[Finding]:
    """What the node's own process, files and journal say against each other. `wanted` is what the inventory asks."""
    findings = []
    running = reading.running
    if reading.is_down:
        findings.append(down_finding(reading.own_error, "Run the `repair` playbook on this node."))
    elif running:
        drift = differences(running.settings, reading.settings, "in the process", "in the files")
        if drift or running.changed_files:
            message = drift or f"{', '.join(running.changed_files)} changed after the kubelet started"
            remedy = "Run `rollout` with the settings that you want, before a restart applies the files unchecked."
            findings.append(RESTART_PENDING.finding(f"{message}.", remedy, severity=None if drift else "info"))
    if reading.snapshot.journal["interrupted"]:
        findings.append(INTERRUPTED.finding("An earlier change was cut off.", "Run the same command again."))
    if removed := [name for name in STATE_FILES if _is_removed_at_start(reading, name)]:
        message = (
            f"The unit deletes {' and '.join(removed)} at each start. That state never stops the kubelet, "
            "but every restart forgets what running containers were given."
        )
        findings.append(STATE_REMOVED.finding(message, "None needed."))
    findings += reading.flavor.ignored_keys(reading.snapshot)
    findings += load_findings(reading) + reading.host_findings()
    return findings + undone_change(reading, wanted or {})


def _is_removed_at_start(reading: Reading, name: str) -> bool:
    return reading.flavor.removes_at_start(reading.snapshot, reading.state_path(name))


def after_reboot(reading: Reading) -> tuple[bool | None, list[Finding]]:
    booted = reading.flavor.after_reboot(reading.with_host_rebooted().snapshot)
    if booted is None:
        return None, []
    later = reading.on(booted)
    starts, findings = later.verdict.starts, _news(later, reading, "After a reboot")
    if starts and later.settings.get("memoryManagerPolicy") == "Static" and _keeps_memory_state(reading, later):
        findings.append(
            MEMORY_MAY_SHIFT.finding(
                f"After a reboot: NUMA memory totals can shift at boot, and {MEMORY_STATE} then stops the kubelet.",
                "Reboot this node with the `reboot` playbook. After any other reboot, `repair` brings it back.",
            )
        )
    offline = parse_cpuset(booted.raw["hardware"]["present"]) - later.topology.online
    stay_offline = any(setting.keeps_cpus_offline(booted) for setting in reading.host_settings)
    if starts and later.verdict.reserved_cpus and offline and not stay_offline:
        message = (
            f"CPUs {format_cpuset(offline)} are offline. If a reboot brings them back, the state stops the kubelet."
        )
        starts = None
        findings.append(CPUS_OFFLINE.finding(message, "Reboot this node with the `reboot` playbook."))
    at_boot = reading.flavor.starts_at_boot(reading.snapshot)
    if not at_boot:
        unit = reading.flavor.service(reading.snapshot).get("unit", "the kubelet's unit")
        effect = "systemd will not start it" if at_boot is False else "it starts only if another unit pulls it in"
        message = f"After a reboot: {unit} is not enabled, so {effect}."
        starts = False if starts is False else at_boot
        findings.append(NOT_ENABLED.finding(message, f"Run `systemctl enable {unit}` on the node."))
    return starts, findings


def _keeps_memory_state(now: Reading, booted: Reading) -> bool:
    path = now.state_path(MEMORY_STATE)
    is_removed_at_boot = now.snapshot.text(path) is not None and booted.snapshot.text(path) is None
    return not is_removed_at_boot and not _is_removed_at_start(booted, MEMORY_STATE)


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
