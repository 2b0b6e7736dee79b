"""Planning the two sides of a reboot, across which CPUs and memory may change."""

from __future__ import annotations

from dataclasses import replace

from .._common.errors import CpuManagerError, Refused
from .._common.findings import Code, errors_in
from .._kubelet.cpuset import format_cpuset
from .._node.isolation import listed_cpus
from .._node.reading import CPU_STATE, MEMORY_STATE, Reading
from .plan import STATE_RESET, Change, Wanted, plan_change

RESERVED_VANISHED = Code("reserved_cpu_vanished", "error", "After the reboot the machine lacks a CPU that is reserved.")
HARDWARE_CHANGED = Code("hardware_changed", "info", "The machine came back from the reboot with other CPUs.")
CHANGED_AGAIN = Code("changed_after_boot", "warning", "The node did not boot as wanted, so it was changed once more.")

_RECORDS_HARDWARE = {CPU_STATE: ("cpuManagerPolicy", "static"), MEMORY_STATE: ("memoryManagerPolicy", "Static")}


def before_reboot(change: Change) -> Change:
    """Also resets each state file that describes the hardware: what the machine comes back with is not known yet."""
    resets = tuple(
        name
        for name, (setting, policy) in _RECORDS_HARDWARE.items()
        if change.after.settings.get(setting) == policy and name not in change.resets
    )
    if not resets:
        return change
    reason = STATE_RESET.finding(
        f"With other CPUs or memory after the reboot, {' and '.join(resets)} would stop the kubelet.",
        "None needed: the file is moved aside, with a backup.",
    )
    return replace(
        change,
        after=change.after.without_state(resets),
        resets=change.resets + resets,
        findings=(*change.findings, reason),
    )


def after_reboot(earlier: Reading, now: Reading, wanted: Wanted) -> Change:
    """What is left to do on the machine as it came back; usually nothing. Refuses if its kubelet cannot start."""
    change = plan_change(now, wanted)
    was, online = earlier.topology.online, change.after.topology.online
    if change.after.verdict.starts is False:
        if vanished := listed_cpus(change.after) - online:
            raise CpuManagerError(
                f"The machine came back with CPUs {format_cpuset(online)} and had {format_cpuset(was)}. It no longer "
                f"has the reserved {format_cpuset(vanished)}, so its kubelet cannot start.",
                "Run `repair` on this node with cpu_manager_reserved_cpus set to CPUs that it has, then `rollout` "
                "with the same value to release it.",
                RESERVED_VANISHED,
            )
        raise Refused(errors_in(change.after.verdict.findings))

    findings = list(change.findings)
    if online != was:
        message = f"The machine had CPUs {format_cpuset(was)}, and now has {format_cpuset(online)}."
        findings.append(HARDWARE_CHANGED.finding(message, "None needed."))
    if change.writes or change.switches:
        switched = (each["kind"] if each["kind"] == "container" else each["setting"] for each in change.switches)
        altered = [*change.paths, *dict.fromkeys(switched)]
        findings.append(
            CHANGED_AGAIN.finding(
                f"After the boot, {', '.join(altered)} had to be changed again.",
                "Expected if a reservation follows new hardware. Otherwise find out what undoes the change at boot.",
            )
        )
    return replace(change, findings=tuple(findings))


def has_started(reading: Reading, stable_seconds: float) -> bool:
    """Has the kubelet got past its state files, and kept running since?"""
    raw, process = reading.snapshot.raw, reading.process
    if process is None or reading.verdict.starts is False:
        return False
    if not raw["socket_made"]:  # some kubelets never have the socket
        return raw["now"] - process["started"] >= stable_seconds and reading.cpu_state is not None
    return process["started"] <= raw["socket_made"] <= raw["now"] - stable_seconds
