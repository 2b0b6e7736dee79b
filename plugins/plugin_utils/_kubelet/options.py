"""The options of the CPU and topology managers: which version has which, and which go together."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from .._common.findings import Code, Finding
from .._common.wording import nearest, shown
from .effective import Effective
from .fields import go_boolean
from .gates import GATE_OFF, NEVER
from .machine import Machine
from .remedies import set_to

OPTION_UNKNOWN = Code("option_unknown", "error", "This kubelet version has no such policy option.")
OPTION_VALUE = Code("option_bad_value", "error", "A policy option has a value that the kubelet refuses.")
OPTION_CONFLICT = Code("option_conflict", "error", "A policy option does not go with another setting or the machine.")
TOO_MANY_NUMA_NODES = Code("too_many_numa_nodes", "error", "The topology manager refuses this many NUMA nodes.")

WHOLE_CORES = "full-pcpus-only"
STRICT = "strict-cpu-reservation"
UNCORE = "prefer-align-cpus-by-uncorecache"
ACROSS_CORES = "distribute-cpus-across-cores"
_ACROSS_NUMA = "distribute-cpus-across-numa"
_NUMA_LIMIT = "max-allowable-numa-nodes"
_DEFAULT_NUMA_LIMIT = 8


@dataclass(frozen=True)
class _Stages:
    added: int
    beta: int = NEVER
    stable: int = NEVER


_CPU_OPTIONS = {
    WHOLE_CORES: _Stages(22, 23, 33),
    _ACROSS_NUMA: _Stages(23, 33),
    "align-by-socket": _Stages(25),
    ACROSS_CORES: _Stages(31),
    STRICT: _Stages(32, 33, 35),
    UNCORE: _Stages(32, 34, 36),
}
_TOPOLOGY_OPTIONS = {"prefer-closest-numa-nodes": _Stages(26, 28, 32), _NUMA_LIMIT: _Stages(31, 31, 35)}
_EXCLUSIVE = (
    (WHOLE_CORES, ACROSS_CORES),
    (_ACROSS_NUMA, ACROSS_CORES),
    (UNCORE, ACROSS_CORES),
    (UNCORE, _ACROSS_NUMA),
)


def enabled_options(effective: Effective) -> frozenset[str]:
    options = effective.config.get("cpuManagerPolicyOptions", {})
    return frozenset(name for name, value in options.items() if go_boolean(value))


def cpu_option_gate(name: str, minor: int) -> str | None:
    """The gate for alpha or beta options that this one needs."""
    return _stage_gate(_CPU_OPTIONS[name], "CPUManagerPolicy", minor)


def _stage_gate(stages: _Stages, prefix: str, minor: int) -> str | None:
    """These gates came in 1.23. They are checked even for an option set to false."""
    return f"{prefix}{'Beta' if minor >= stages.beta else 'Alpha'}Options" if 23 <= minor < stages.stable else None


def cpu_option_findings(effective: Effective, machine: Machine, policy: str, openshift: bool) -> Iterator[Finding]:
    field = "cpuManagerPolicyOptions"
    yield from _field_gate(effective, field, "CPUManagerPolicyOptions")
    if policy == "none":
        if options := effective.config.get(field):
            yield OPTION_CONFLICT.finding(
                f"{effective.where(field)} has {shown(options)}, and any option is fatal under the policy none.",
                set_to({field: None}),
            )
        return
    known = {**_CPU_OPTIONS, UNCORE: replace(_CPU_OPTIONS[UNCORE], added=31)} if openshift else _CPU_OPTIONS
    yield from _each_option(effective, field, known, "CPUManagerPolicy")

    enabled = enabled_options(effective)
    conflicts = [pair for pair in _EXCLUSIVE if enabled.issuperset(pair)]
    if "align-by-socket" in enabled:
        if effective.config["topologyManagerPolicy"] == "single-numa-node":
            conflicts.append(("align-by-socket", "the topology policy single-numa-node"))
        if len(machine.topology.sockets) > len(machine.topology.numa_nodes):
            conflicts.append(("align-by-socket", "a machine that has more sockets than NUMA nodes"))
    for option, other in conflicts:
        message = f"{effective.where(field)} turns on {option}, which the kubelet refuses together with {other}."
        yield OPTION_CONFLICT.finding(message, set_to({f"{field}.{option}": None}))


def topology_findings(effective: Effective, machine: Machine) -> Iterator[Finding]:
    field, policy = "topologyManagerPolicyOptions", effective.config["topologyManagerPolicy"]
    if not effective.gate("TopologyManager"):
        for name, default in (("topologyManagerPolicy", "none"), ("topologyManagerScope", "container")):
            if effective.config[name] != default:
                yield _gate_off(effective.where(name), "TopologyManager", name)
        return
    yield from _field_gate(effective, field, "TopologyManagerPolicyOptions")
    if policy != "none" or effective.minor == 26:
        yield from _each_option(effective, field, _TOPOLOGY_OPTIONS, "TopologyManagerPolicy")
    limit = _numa_limit(effective.config.get(field, {}).get(_NUMA_LIMIT, "")) or _DEFAULT_NUMA_LIMIT
    if policy != "none" and len(machine.numa_ids) > limit:
        remedy = set_to({"topologyManagerPolicy": "none"})
        if effective.minor >= _TOPOLOGY_OPTIONS[_NUMA_LIMIT].added:
            remedy = f"{set_to({f'{field}.{_NUMA_LIMIT}': str(len(machine.numa_ids))})} Or: {remedy}"
        yield TOO_MANY_NUMA_NODES.finding(
            f"{effective.where('topologyManagerPolicy')} is {shown(policy)}, which allows {limit} NUMA nodes;"
            f" the machine has {len(machine.numa_ids)}.",
            remedy,
        )


def _field_gate(effective: Effective, field: str, gate: str) -> Iterator[Finding]:
    if field in effective.config and not effective.gate(gate):
        yield _gate_off(effective.where(field), gate, field)


def _each_option(effective: Effective, field: str, known: Mapping[str, _Stages], prefix: str) -> Iterator[Finding]:
    minor = effective.minor
    for name, value in effective.config.get(field, {}).items():
        subject = f"The option {shown(name)} in {effective.where(field)}"
        stages, remove = known.get(name), set_to({f"{field}.{name[:200]}": None})
        if stages is None:
            usable = [option for option in known if known[option].added <= minor]
            meant = nearest(name, usable)
            hint = f"Did you mean {meant}?" if meant else f"This version has {', '.join(usable)}."
            yield OPTION_UNKNOWN.finding(f"{subject} does not exist. {hint}", remove)
            continue
        if minor < stages.added:
            message = f"{subject} exists from kubelet 1.{stages.added}, and this is 1.{minor}."
            yield OPTION_UNKNOWN.finding(message, remove)
            continue
        if (gate := _stage_gate(stages, prefix, minor)) and not effective.gate(gate):
            yield _gate_off(subject, gate, f"{field}.{name}")
        if name == _NUMA_LIMIT and _numa_limit(value) is None:
            yield OPTION_VALUE.finding(f"{subject} is {shown(value)}.", "Use a whole number of at least 8.")
        elif name != _NUMA_LIMIT and go_boolean(value) is None:
            yield OPTION_VALUE.finding(f"{subject} is {shown(value)}.", 'Use "true" or "false".')


def _numa_limit(value: str) -> int | None:
    return int(value) if re.fullmatch(r"\+?[0-9]{1,18}", value) and int(value) >= _DEFAULT_NUMA_LIMIT else None


def _gate_off(subject: str, gate: str, setting: str) -> Finding:
    remedy = f"{set_to({f'featureGates.{gate}': True})} Or: {set_to({setting: None})}"
    return GATE_OFF.finding(f"{subject} needs the feature gate {gate}, which is off.", remedy)
