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
from .fields import CHOICES, DEFAULTS, RESERVABLE, RESERVATION_FIELDS
from .machine import Machine
from .options import STRICT, UNCORE, cpu_option_findings, enabled_options
from .picking import pick_reserved
from .quantity import parse_quantity
from .remedies import RESERVED_CGROUP_FIELDS, can_list_cpus, reserve_quantity, set_to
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
        findings.append(RESERVATION_TOO_LARGE.finding(message, set_to(reserve_quantity(effective.config, 1))))

    policy = effective.config["cpuManagerPolicy"]
    if not effective.gate("CPUManager"):
        if policy != "none":
            findings.append(manager_off(effective, "cpuManagerPolicy", "CPUManager"))
        return CpuSetup(None, findings=tuple(findings))
    if unknown := choice_findings(effective, "cpuManagerPolicy"):
        if effective.minor >= 16:
            return CpuSetup(None, findings=(*findings, *unknown))
        message = f"{unknown[0].message} This version takes it for none."
        findings.append(POLICY_UNKNOWN.finding(message, _keep_default("cpuManagerPolicy"), severity="warning"))
        policy = "none"

    findings += cpu_option_findings(effective, machine, policy, openshift)
    if policy == "static" and millicores == 0:
        findings.append(
            RESERVATION_MISSING.finding(
                f"{effective.where('cpuManagerPolicy')} is static, and no CPU is reserved.",
                _reserve_a_cpu(effective, machine),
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
        f"{_keep_default(field)} Turn {gate} on in that change too.",
    )


def _keep_default(field: str) -> str:
    """Making a dormant policy take effect can be fatal: its reservation and the state file were never checked."""
    return f"{set_to({field: DEFAULTS[field]})} That is what runs. Ask for another policy in a change that is checked."


def _reserve_a_cpu(effective: Effective, machine: Machine) -> str:
    by_quantity = set_to(reserve_quantity(effective.config, 1))
    if not can_list_cpus(effective.config, effective.minor):
        return by_quantity
    return f"{set_to({'reservedSystemCPUs': str(min(machine.topology.online))})} Or: {by_quantity}"


def _make_the_pick_certain(effective: Effective, machine: Machine, cpus: frozenset[int]) -> str:
    # Before 1.22 the kubelet takes no number above its count of CPUs.
    is_accepted = effective.minor >= 22 or max(cpus) < len(machine.topology.online)
    if is_accepted and can_list_cpus(effective.config, effective.minor):
        return set_to({"reservedSystemCPUs": format_cpuset(cpus)})
    return "None needed. This kubelet cannot be given the CPUs as a list, and picks them itself."


def reserve_online(effective: Effective, machine: Machine, listed: frozenset[int]) -> str:
    online = machine.topology.online
    usable = online if effective.minor >= 22 else frozenset(cpu for cpu in online if cpu < len(online))
    if not usable or not can_list_cpus(effective.config, effective.minor):
        return _as_quantity(effective, machine, listed)
    return set_to({"reservedSystemCPUs": format_cpuset(listed & usable or [min(usable)])})


def _as_quantity(effective: Effective, machine: Machine, listed: frozenset[int]) -> str:
    return set_to(reserve_quantity(effective.config, len(listed & machine.topology.online) or 1))


def _reserved_cpus(effective: Effective, machine: Machine, count: int) -> tuple[frozenset[int] | None, list[Finding]]:
    if listed := parse_cpuset(effective.config.get("reservedSystemCPUs", "")):
        return listed, []
    options = enabled_options(effective)
    picked = pick_reserved(machine, count, effective.minor, options)
    lowest = frozenset([cpu for core in machine.topology.cores for cpu in sorted(core)][:count])
    name_them = _make_the_pick_certain(effective, machine, picked if picked and len(picked) == count else lowest)
    if picked is None:
        message = f"Which {counted(count, 'CPU')} this kubelet reserves on this machine cannot be foretold."
        return None, [RESERVED_UNCERTAIN.finding(message, name_them, severity="warning")]
    if len(picked) != count:
        message = f"The kubelet cannot pick {counted(count, 'CPU')} where sockets and NUMA nodes cut across each other."
        can_list = can_list_cpus(effective.config, effective.minor)
        return None, [
            RESERVATION_INVALID.finding(message, name_them if can_list else _reserve_a_cpu(effective, machine))
        ]
    if UNCORE in options and not machine.uncore_caches:
        message = f"The reserved CPUs are {format_cpuset(picked)} if each socket has one L3 cache."
        return picked, [RESERVED_UNCERTAIN.finding(message, name_them)]
    return picked, []


def _quantities(effective: Effective) -> str:
    return " and ".join(map(effective.where, RESERVATION_FIELDS))


def _amount_findings(effective: Effective) -> Iterator[Finding]:
    resources = RESERVABLE if effective.minor >= 14 else tuple(name for name in RESERVABLE if name != "pid")
    for field in RESERVATION_FIELDS:
        for resource, amount in effective.config.get(field, {}).items():
            if resource not in resources:
                message = f"{effective.where(field)} names {shown(resource)}, which cannot be reserved."
                yield RESERVATION_INVALID.finding(
                    message, f"{set_to({f'{field}.{resource[:200]}': None})} This version has {', '.join(resources)}."
                )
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
    try:
        listed = parse_cpuset(text)
    except CpuManagerError as error:
        listed = frozenset()
        yield RESERVATION_INVALID.finding(f"{subject}: {error.message}", error.remedy)
    for field in RESERVED_CGROUP_FIELDS:
        # The cgroup must stay: enforceNodeAllocatable may need it.
        if effective.config.get(field):
            message = f"{subject} is set together with {effective.where(field)}, which the kubelet refuses."
            yield RESERVED_WITH_CGROUP.finding(message, _as_quantity(effective, machine, listed))
    online = machine.topology.online
    message = f"{subject} is {shown(text)}, and the online CPUs are {format_cpuset(online)}."
    # Before 1.22 the kubelet compares the highest number with the count of online CPUs.
    if effective.minor < 22 and max(listed, default=0) >= len(online):
        message += f" This version takes only CPUs below {len(online)}."
        yield RESERVED_OFFLINE.finding(message, reserve_online(effective, machine, listed))
    elif not listed <= online:
        severity: Severity = "error" if effective.minor >= 22 else "warning"
        yield RESERVED_OFFLINE.finding(message, reserve_online(effective, machine, listed), severity=severity)
