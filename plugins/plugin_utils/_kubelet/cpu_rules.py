"""What the CPU manager demands of its configuration."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

from .._common.errors import CpuManagerError
from .._common.findings import Code, Finding, Severity, errors_in
from .._common.wording import counted, shown
from .cpuset import format_cpuset, parse_cpuset
from .effective import Effective
from .fields import CHOICES, RESERVABLE, RESERVATION_FIELDS
from .machine import Machine
from .options import STRICT, UNCORE, cpu_option_findings, enabled_options
from .picking import pick_reserved
from .quantity import parse_quantity
from .reservation import reserved_millicores

POLICY_UNKNOWN = Code("policy_unknown", "error", "A policy or scope has a name that the kubelet does not know.")
MANAGER_OFF = Code("manager_disabled", "warning", "A feature gate turns a manager off, so its policy has no effect.")
RESERVATION_INVALID = Code("reservation_invalid", "error", "A reservation has a name or amount that is not valid.")
RESERVATION_MISSING = Code("reservation_missing", "error", "The static policy has no reserved CPU.")
RESERVATION_TOO_LARGE = Code("reservation_too_large", "error", "More is reserved than the machine has.")
RESERVED_OFFLINE = Code("reserved_cpus_offline", "error", "A reserved CPU is not online.")
RESERVED_WITH_CGROUP = Code(
    "reserved_cpus_with_cgroup", "error", "A reserved CPU list is set beside a reserved cgroup."
)
RESERVED_UNCERTAIN = Code("reserved_cpus_uncertain", "info", "Which CPUs the quantity reserves is not certain.")

_NAME_THE_CPUS = "Name the CPUs with reservedSystemCPUs (kubelet 1.17 and later)."


@dataclass(frozen=True)
class CpuSetup:
    """`policy` is None if the manager is off or the name is unknown; `reserved` if there is none or it is unknown."""

    policy: str | None
    reserved: frozenset[int] | None = None
    strict: bool = False
    findings: tuple[Finding, ...] = ()


def cpu_setup(effective: Effective, machine: Machine, openshift: bool = False) -> CpuSetup:
    findings = [*_amount_findings(effective), *_list_findings(effective, machine)]
    millicores = None if errors_in(findings) else reserved_millicores(effective.config)
    online = len(machine.topology.online)
    if millicores is not None and millicores > online * 1000:
        message = f"{_quantities(effective)} reserve {millicores}m of CPU on a machine with {counted(online, 'CPU')}."
        findings.append(RESERVATION_TOO_LARGE.finding(message, "Reserve less."))

    policy = effective.config["cpuManagerPolicy"]
    if not effective.gate("CPUManager"):
        if policy != "none":
            findings.append(manager_off(effective, "cpuManagerPolicy", "CPUManager"))
        return CpuSetup(None, findings=tuple(findings))
    if unknown := choice_findings(effective, "cpuManagerPolicy"):
        if effective.minor >= 16:
            return CpuSetup(None, findings=(*findings, *unknown))
        message = f"{unknown[0].message} This version takes it for none."
        findings.append(POLICY_UNKNOWN.finding(message, unknown[0].remedy, severity="warning"))
        policy = "none"

    findings += cpu_option_findings(effective, machine, policy, openshift)
    if policy == "static" and millicores == 0:
        findings.append(
            RESERVATION_MISSING.finding(
                f"{effective.where('cpuManagerPolicy')} is static, and no CPU is reserved.",
                "Set reservedSystemCPUs, or a cpu above zero in kubeReserved or systemReserved.",
            )
        )
    reserved = None
    if policy == "static" and millicores and not errors_in(findings):
        reserved, notes = _reserved_cpus(effective, machine, math.ceil(millicores / 1000))
        findings += notes
    return CpuSetup(policy, reserved, STRICT in enabled_options(effective), tuple(findings))


def choice_findings(effective: Effective, field: str) -> list[Finding]:
    value = effective.config[field]
    if value in CHOICES[field]:
        return []
    message = f"{effective.where(field)} is {shown(value)}, which the kubelet does not know."
    return [POLICY_UNKNOWN.finding(message, f"Use one of {', '.join(CHOICES[field])}, in exactly that spelling.")]


def manager_off(effective: Effective, field: str, gate: str) -> Finding:
    return MANAGER_OFF.finding(
        f"{effective.where(field)} is {shown(effective.config[field])}, but the feature gate {gate} is off.",
        f"Set featureGates.{gate} to true.",
    )


def _reserved_cpus(effective: Effective, machine: Machine, count: int) -> tuple[frozenset[int] | None, list[Finding]]:
    if listed := parse_cpuset(effective.config.get("reservedSystemCPUs", "")):
        return listed, []
    options = enabled_options(effective)
    picked = pick_reserved(machine, count, effective.minor, options)
    if picked is None:
        message = f"Which {counted(count, 'CPU')} this kubelet reserves on this machine cannot be foretold."
        return None, [RESERVED_UNCERTAIN.finding(message, _NAME_THE_CPUS, severity="warning")]
    if len(picked) != count:
        message = f"The kubelet cannot pick {counted(count, 'CPU')} where sockets and NUMA nodes cut across each other."
        return None, [RESERVATION_INVALID.finding(message, _NAME_THE_CPUS)]
    if UNCORE in options and not machine.uncore_caches:
        message = f"The reserved CPUs are {format_cpuset(picked)} if each socket has one L3 cache."
        return picked, [RESERVED_UNCERTAIN.finding(message, _NAME_THE_CPUS)]
    return picked, []


def _quantities(effective: Effective) -> str:
    return " and ".join(map(effective.where, RESERVATION_FIELDS))


def _amount_findings(effective: Effective) -> Iterator[Finding]:
    resources = RESERVABLE if effective.minor >= 14 else tuple(name for name in RESERVABLE if name != "pid")
    for field in RESERVATION_FIELDS:
        for resource, amount in effective.config.get(field, {}).items():
            if resource not in resources:
                message = f"{effective.where(field)} names {shown(resource)}, which cannot be reserved."
                yield RESERVATION_INVALID.finding(message, f"Use one of {', '.join(resources)}.")
            # A list of CPUs overwrites the cpu amounts before they are read.
            elif not _is_amount(amount) and not (resource == "cpu" and effective.config.get("reservedSystemCPUs")):
                message = f"{effective.where(field)} has {shown(amount)} for {resource}, which is not an amount."
                yield RESERVATION_INVALID.finding(message, 'Write zero or more, such as "500m" or "1Gi".')


def _is_amount(text: str) -> bool:
    try:
        return parse_quantity(text) >= 0
    except CpuManagerError:
        return False


def _list_findings(effective: Effective, machine: Machine) -> Iterator[Finding]:
    text, subject = effective.config.get("reservedSystemCPUs"), effective.where("reservedSystemCPUs")
    if not text:
        return
    for field in ("kubeReservedCgroup", "systemReservedCgroup"):
        if effective.config.get(field):
            message = f"{subject} is set together with {effective.where(field)}, which the kubelet refuses."
            yield RESERVED_WITH_CGROUP.finding(message, f"Reserve a quantity of cpu instead, or remove {field}.")
    try:
        listed = parse_cpuset(text)
    except CpuManagerError as error:
        yield RESERVATION_INVALID.finding(f"{subject}: {error.message}", error.remedy)
        return
    online = machine.topology.online
    message = f"{subject} is {shown(text)}, and the online CPUs are {format_cpuset(online)}."
    # Before 1.22 the kubelet compares the highest number with the count of online CPUs.
    if effective.minor < 22 and max(listed) >= len(online):
        yield RESERVED_OFFLINE.finding(
            message, f"Reserve online CPUs below {len(online)}: this version takes no other."
        )
    elif not listed <= online:
        severity: Severity = "error" if effective.minor >= 22 else "warning"
        yield RESERVED_OFFLINE.finding(message, "Reserve CPUs that are online.", severity=severity)
