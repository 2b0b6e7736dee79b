"""Will this kubelet start, and if not, would moving its state aside be enough?"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from .._common.findings import Code, Finding, errors_in
from .checkpoint import CPU_STATE_FILE
from .cpu_rules import CpuSetup, choice_findings, cpu_setup, reserve_online
from .cpu_state_rules import STRICT_OFF, UNDECIDED, check_cpu_state
from .cpuset import format_cpuset
from .effective import DROP_IN_RESETS, NEWEST_MINOR, OLDEST_MINOR, Effective, KubeletInputs, resolve
from .enforcement import enforcement_findings
from .flag_names import FLAG_UNKNOWN
from .machine import Machine
from .memory_checkpoint import MEMORY_STATE_FILE
from .memory_rules import MEMORY_UNKNOWN, check_memory_state, memory_findings
from .options import topology_findings
from .uneven_cores import uneven_findings

__all__ = ["Machine", "Verdict", "predict_start"]

VERSION_NEWER = Code("version_newer", "warning", "The kubelet is newer than the rules, and is judged as the newest.")
VERSION_OLDER = Code("version_older", "warning", "The kubelet is older than the rules, so there is no verdict.")
SECOND_START = Code(
    "second_start_fails", "warning", "The kubelet starts, and writes a state that stops its next start."
)

_DOUBTS = frozenset(code.name for code in (DROP_IN_RESETS, MEMORY_UNKNOWN, FLAG_UNKNOWN))


@dataclass(frozen=True)
class Verdict:
    """`starts` is None for "cannot tell". `reserved_cpus` is None unless the policy is static.

    `resets` names the state files that stop the kubelet, or may. `reset_fixes` says that there are some, and that
    it starts without them.
    """

    starts: bool | None
    reserved_cpus: frozenset[int] | None
    reset_fixes: bool
    resets: tuple[str, ...]
    findings: tuple[Finding, ...]


def predict_start(
    inputs: KubeletInputs,
    machine: Machine,
    cpu_state: str | None,
    memory_state: str | None = None,
    root_dir: str = "/var/lib/kubelet",
) -> Verdict:
    """A state is its file's text, or None if there is no file."""
    if not inputs.version.at_least(1, OLDEST_MINOR):
        message = f"Kubelet {inputs.version} is older than 1.{OLDEST_MINOR}, where the rules begin."
        return Verdict(None, None, False, (), (VERSION_OLDER.finding(message, "Try the change on one node first."),))

    effective = resolve(inputs)
    setup = cpu_setup(effective, machine, inputs.is_openshift4)
    findings = [*_version_findings(inputs), *effective.findings]
    # A value that could not be read would look like a missing one to the rules that follow.
    if not errors_in(findings):
        findings += setup.findings
        findings += choice_findings(effective, "topologyManagerPolicy")
        findings += choice_findings(effective, "topologyManagerScope")
        findings += topology_findings(effective, machine)
        findings += memory_findings(effective, machine)
        findings += enforcement_findings(effective)
    config_starts = False if errors_in(findings) else None if _in_doubt(findings) else True
    if config_starts is not False:
        findings += _second_start(setup, machine, inputs, effective)
        findings += uneven_findings(effective, machine, setup.reserved)

    directory = root_dir.rstrip("/")
    by_file = {
        CPU_STATE_FILE: check_cpu_state(cpu_state, f"{directory}/{CPU_STATE_FILE}", setup, inputs, effective, machine),
        MEMORY_STATE_FILE: check_memory_state(memory_state, f"{directory}/{MEMORY_STATE_FILE}", effective, machine),
    }
    if config_starts is False:
        by_file = {name: errors_in(found) for name, found in by_file.items()}
    state_findings = [finding for found in by_file.values() for finding in found]
    resets = tuple(name for name, found in by_file.items() if found)

    starts = config_starts
    if config_starts and state_findings:
        starts = None if all(finding.code == UNDECIDED.name for finding in state_findings) else False
    elif errors_in(state_findings) and not any(finding.code == DROP_IN_RESETS.name for finding in findings):
        starts = False
    reserved = None if config_starts is False else setup.reserved
    return Verdict(starts, reserved, bool(config_starts and resets), resets, (*findings, *state_findings))


def _in_doubt(findings: list[Finding]) -> bool:
    return any(finding.code in _DOUBTS for finding in findings)


def _version_findings(inputs: KubeletInputs) -> Iterator[Finding]:
    if inputs.version.at_least(1, NEWEST_MINOR + 1):
        yield VERSION_NEWER.finding(
            f"Kubelet {inputs.version} is newer than the rules, and is judged as 1.{NEWEST_MINOR}.",
            "Update the collection, or try the change on one node first.",
        )


def _second_start(setup: CpuSetup, machine: Machine, inputs: KubeletInputs, effective: Effective) -> Iterator[Finding]:
    """A start without a state file skips the checks that the next start makes on the file that it wrote."""
    if setup.reserved is None:
        return
    if offline := setup.reserved - machine.topology.online:
        yield SECOND_START.finding(
            f"The reserved CPUs {format_cpuset(offline)} are offline. Kubelet {inputs.version} starts without a"
            " state file, and then refuses the one that it wrote.",
            reserve_online(effective, machine, setup.reserved),
        )
    if setup.strict and inputs.is_openshift4 and not inputs.workload_partitioning:
        yield SECOND_START.finding(
            "With strict-cpu-reservation OpenShift's kubelet refuses the state file that it wrote itself,"
            " unless workload partitioning is on.",
            STRICT_OFF,
        )
