"""When `cpu_manager_state` stops the kubelet."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from .._common.findings import Code, Finding
from .._common.wording import shown
from .checkpoint import CpuState, restore_cpu_state
from .checksum import RESET_REMEDY, BadState
from .cpu_rules import CpuSetup
from .cpuset import format_cpuset
from .effective import Effective, KubeletInputs
from .machine import Machine
from .options import STRICT
from .remedies import set_to
from .uneven_cores import exposure_findings

POLICY_MISMATCH = Code("state_policy_mismatch", "error", "A state file was written under another policy.")
CPUS_CHANGED = Code("state_cpus_changed", "error", "The CPUs in the state file are not those that the machine has.")
RESERVED_CONFLICT = Code("state_reserved_conflict", "error", "The state file does not go with the reserved CPUs.")
INCONSISTENT = Code("state_inconsistent", "error", "A state file contradicts itself.")
UNDECIDED = Code("state_undecided", "warning", "Whether the kubelet accepts a state file depends on something unknown.")

STRICT_OFF = set_to({f"cpuManagerPolicyOptions.{STRICT}": None})
_COMES_BACK = "A reset alone lasts only until the same pods are admitted again."
# OpenShift 4.14. The source that we have of 4.12 and 4.13 lacks the checks for workload partitioning.
_PARTITIONING_CHECKED_SINCE = 27


def check_cpu_state(
    text: str | None, path: str, setup: CpuSetup, inputs: KubeletInputs, effective: Effective, machine: Machine
) -> list[Finding]:
    minor, pod_level = effective.minor, effective.gate("PodLevelResourceManagers")
    if text is None or setup.policy is None or (text == "" and minor < 12):
        return []
    try:
        state = restore_cpu_state(text, minor, pod_level)
    except BadState as error:
        return [error.code.finding(f"{path} {error.problem}.", RESET_REMEDY)]
    if state.policy != setup.policy:
        return [policy_mismatch(path, state.policy, setup.policy)]
    if not pod_level:
        state = replace(state, pod_entries={})
    problems = _problems(state, setup, machine.topology.online, inputs) if setup.policy == "static" else []
    if not problems and state.entries and state.by_container_id and minor >= 18:
        problem = "is in the format of 1.17 and older, and is fatal unless each container in it still exists"
        problems = [(UNDECIDED, problem)]
    remedy = _remedy(state, setup, effective, machine) if problems else ""
    return [code.finding(f"{path} {problem}.", remedy) for code, problem in problems]


def _remedy(state: CpuState, setup: CpuSetup, effective: Effective, machine: Machine) -> str:
    """A state that the kubelet wrote itself under these settings will come back after a reset."""
    if setup.reserved and setup.reserved & state.assigned_cpus:
        for exposure in exposure_findings(effective, machine, setup.reserved):
            return f"{exposure.remedy} {_COMES_BACK}"
    if setup.strict and not state.default_cpus:
        leave_one = "Or give pinned pods fewer CPUs, so that one stays shared, and then reset the state."
        return f"{STRICT_OFF} {leave_one} {_COMES_BACK}"
    return RESET_REMEDY


def policy_mismatch(path: str, stored: str, configured: str) -> Finding:
    message = f"{path} was written under the policy {shown(stored)}, and the configured policy is {shown(configured)}."
    return POLICY_MISMATCH.finding(message, RESET_REMEDY)


def _problems(
    state: CpuState, setup: CpuSetup, online: frozenset[int], inputs: KubeletInputs
) -> list[tuple[Code, str]]:
    problems = list(_static_problems(state, setup, online, inputs))
    if inputs.workload_partitioning and inputs.minor < _PARTITIONING_CHECKED_SINCE:
        unaware = _static_problems(state, setup, online, replace(inputs, workload_partitioning=False))
        if any(unaware) != bool(problems):
            return [(UNDECIDED, "may be fatal with workload partitioning, depending on the patch release")]
    return problems


def _static_problems(
    state: CpuState, setup: CpuSetup, online: frozenset[int], inputs: KubeletInputs
) -> Iterator[tuple[Code, str]]:
    shared, reserved, partitioned = state.default_cpus, setup.reserved, inputs.workload_partitioning
    if not shared:
        if state.entries:
            yield INCONSISTENT, "has entries and an empty defaultCpuSet: pinned pods hold every shared CPU"
        return
    if twice := shared & state.container_cpus:
        yield INCONSISTENT, f"has the CPUs {format_cpuset(twice)} both in an entry and in its defaultCpuSet"

    if reserved is None:
        if setup.strict or partitioned or state.entries:
            yield UNDECIDED, "cannot be compared with the reserved CPUs, because those are not known"
        if setup.strict or partitioned:
            return
    elif setup.strict and reserved & shared:
        yield (
            RESERVED_CONFLICT,
            f"has the reserved CPUs {format_cpuset(reserved & shared)} in its defaultCpuSet,"
            " which strict-cpu-reservation forbids",
        )
        return
    elif not setup.strict and not partitioned and not reserved <= shared:
        yield (
            RESERVED_CONFLICT,
            f"lacks the reserved CPUs {format_cpuset(reserved - shared)} in its defaultCpuSet {format_cpuset(shared)}",
        )

    # In this comparison OpenShift's kubelet looks at workload partitioning, and forgets the strict option.
    leaves_reserved_out = partitioned if inputs.is_openshift4 else setup.strict
    expected = online - reserved if leaves_reserved_out and reserved else online
    known = shared | state.assigned_cpus
    if inputs.minor >= 12 and known != expected:
        yield CPUS_CHANGED, f"covers the CPUs {format_cpuset(known)}, and the kubelet has {format_cpuset(expected)}"
