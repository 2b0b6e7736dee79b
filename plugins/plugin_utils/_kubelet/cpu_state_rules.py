"""When `cpu_manager_state` stops the kubelet."""

from __future__ import annotations

from collections.abc import Iterator

from .._common.findings import Code, Finding
from .._common.wording import shown
from .checkpoint import CpuState, restore_cpu_state
from .checksum import RESET_REMEDY, BadState
from .cpu_rules import CpuSetup
from .cpuset import format_cpuset

POLICY_MISMATCH = Code("state_policy_mismatch", "error", "A state file was written under another policy.")
CPUS_CHANGED = Code("state_cpus_changed", "error", "The CPUs in the state file are not those that the machine has.")
RESERVED_CONFLICT = Code("state_reserved_conflict", "error", "The state file does not go with the reserved CPUs.")
INCONSISTENT = Code("state_inconsistent", "error", "A state file contradicts itself.")
UNDECIDED = Code("state_undecided", "warning", "Whether the kubelet accepts a state file depends on something unknown.")


def check_cpu_state(
    text: str | None,
    path: str,
    setup: CpuSetup,
    online: frozenset[int],
    minor: int,
    pod_level: bool = False,
    openshift: bool = False,
) -> list[Finding]:
    if text is None or setup.policy is None or (text == "" and minor < 12):
        return []
    try:
        state = restore_cpu_state(text, minor, pod_level)
    except BadState as error:
        return [error.code.finding(f"{path} {error.problem}.", RESET_REMEDY)]
    if state.policy != setup.policy:
        return [policy_mismatch(path, state.policy, setup.policy)]
    problems = list(_static_problems(state, setup, online, minor, openshift)) if setup.policy == "static" else []
    if not problems and state.entries and state.by_container_id and minor >= 18:
        problem = "is in the format of 1.17 and older, and is fatal unless each container in it still exists"
        problems = [(UNDECIDED, problem)]
    return [code.finding(f"{path} {problem}.", RESET_REMEDY) for code, problem in problems]


def policy_mismatch(path: str, stored: str, configured: str) -> Finding:
    message = f"{path} was written under the policy {shown(stored)}, and the configured policy is {shown(configured)}."
    return POLICY_MISMATCH.finding(message, RESET_REMEDY)


def _static_problems(
    state: CpuState, setup: CpuSetup, online: frozenset[int], minor: int, openshift: bool
) -> Iterator[tuple[Code, str]]:
    shared, reserved = state.default_cpus, setup.reserved
    if not shared:
        if state.entries:
            yield INCONSISTENT, "has entries and an empty defaultCpuSet"
        return
    if twice := shared & state.assigned_cpus:
        yield INCONSISTENT, f"has the CPUs {format_cpuset(twice)} both in an entry and in its defaultCpuSet"

    if reserved is None:
        if setup.strict or state.entries:
            yield UNDECIDED, "cannot be compared with the reserved CPUs, because those are not known"
        if setup.strict:
            return
    elif setup.strict and reserved & shared:
        yield (
            RESERVED_CONFLICT,
            f"has the reserved CPUs {format_cpuset(reserved & shared)} in its defaultCpuSet,"
            " which strict-cpu-reservation forbids",
        )
        return
    elif not setup.strict and not reserved <= shared:
        yield (
            RESERVED_CONFLICT,
            f"lacks the reserved CPUs {format_cpuset(reserved - shared)} in its defaultCpuSet {format_cpuset(shared)}",
        )

    # OpenShift's kubelet forgets the strict option in this comparison.
    expected = online - reserved if setup.strict and reserved and not openshift else online
    known = shared | state.assigned_cpus
    if minor >= 12 and known != expected:
        yield CPUS_CHANGED, f"covers the CPUs {format_cpuset(known)}, and the kubelet has {format_cpuset(expected)}"
