"""The policies that each profile stands for, and the feature gates that those need."""

from __future__ import annotations

from typing import Any, NamedTuple

from ..._common.errors import CpuManagerError
from ..._common.findings import Code
from ..fields import SINCE_MINOR, go_boolean
from ..gates import gate_enabled
from ..options import ACROSS_CORES, WHOLE_CORES, cpu_option_gate
from ..remedies import set_to
from .draft import NOT_POSSIBLE, OUTRANKED, Draft

PROFILE_POLICIES = Code("profile_policies", "info", "The policies that the profile chose, and why.")
PROFILE_GATES = Code("profile_gates", "info", "The feature gates that the profile turns on for this kubelet.")

_OPTIONS = "cpuManagerPolicyOptions"


class _Choice(NamedTuple):
    name: str
    value: Any
    purpose: str


_STATIC = _Choice("cpuManagerPolicy", "static", "Guaranteed pods get CPUs of their own")
_WHOLE_CORES = _Choice(f"{_OPTIONS}.{WHOLE_CORES}", "true", "no two of them share a core")
_ONE_NUMA_NODE = _Choice("topologyManagerPolicy", "single-numa-node", "each container lies on one NUMA node")
_LOCAL_MEMORY = _Choice("memoryManagerPolicy", "Static", "its memory lies there too")


def choose_policies(draft: Draft, profile: str) -> None:
    choices = [_STATIC, *(_numa_choices(draft) if profile == "numa" else ())]
    chosen = [choice for choice in choices if not draft.is_given(choice.name)]
    _require_known(draft, profile, chosen)
    for choice in chosen:
        draft.choose(choice.name, choice.value)
    if told := [f"{name} to {'null' if value is None else value} ({purpose})" for name, value, purpose in chosen]:
        draft.explain(PROFILE_POLICIES, f"The profile {profile} sets {', '.join(told)}.")
    if outranked := [choice.name for choice in choices if choice not in chosen]:
        draft.explain(OUTRANKED, f"What is given for {', '.join(outranked)} outranks the profile {profile}.")


def _numa_choices(draft: Draft) -> list[_Choice]:
    """A choice gives way to a given value with which the kubelet would refuse it."""
    whole_cores, topology = _WHOLE_CORES, _ONE_NUMA_NODE
    if draft.is_given("cpuManagerPolicy") and draft.value("cpuManagerPolicy") != "static":
        return [topology, _LOCAL_MEMORY]
    if go_boolean(draft.given_value(f"{_OPTIONS}.{ACROSS_CORES}")):
        whole_cores = whole_cores._replace(value=None, purpose=f"{ACROSS_CORES} rules it out")
    if go_boolean(draft.given_value(f"{_OPTIONS}.align-by-socket")):
        topology = topology._replace(value="restricted", purpose="the strictest that align-by-socket allows")
    return [whole_cores, topology, _LOCAL_MEMORY]


def _require_known(draft: Draft, profile: str, choices: list[_Choice]) -> None:
    fields = [choice.name.partition(".")[0] for choice in choices]
    if missing := [field for field in fields if draft.minor < SINCE_MINOR.get(field, 0)]:
        lacks = ", ".join(f"{field} (from 1.{SINCE_MINOR[field]})" for field in missing)
        raise CpuManagerError(
            f"The profile {profile} needs what kubelet 1.{draft.minor} does not have: {lacks}.",
            f"Give the playbook cpu_manager_profile=pinned for this node. Or: {set_to(dict.fromkeys(missing))}",
            NOT_POSSIBLE,
        )


def open_gates(draft: Draft, profile: str) -> None:
    gates = [gate for gate in _gates_in_use(draft, profile) if _must_be_named(draft, gate)]
    for gate in gates:
        draft.choose(f"featureGates.{gate}", True)
    if gates:
        message = (
            f"The profile {profile} turns on {', '.join(gates)}: kubelet 1.{draft.minor} needs that for its policies."
        )
        draft.explain(PROFILE_GATES, message)


def _gates_in_use(draft: Draft, profile: str) -> list[str]:
    is_static = draft.value("cpuManagerPolicy") == "static"
    gates = ["CPUManager"] if is_static else []
    if profile == "numa":
        if is_static and draft.value(_WHOLE_CORES.name) is not None:
            gates += filter(None, ["CPUManagerPolicyOptions", cpu_option_gate(WHOLE_CORES, draft.minor)])
        if draft.value("topologyManagerPolicy") != "none":
            gates.append("TopologyManager")
        if draft.value("memoryManagerPolicy") == "Static":
            gates.append("MemoryManager")
    return gates


def _must_be_named(draft: Draft, gate: str) -> bool:
    """A later kubelet may refuse a gate, so none is named without need. One that the node names stays asked for."""
    name = f"featureGates.{gate}"
    is_locked_on = gate_enabled(gate, {gate: False}, draft.minor)
    return not (is_locked_on or draft.is_given(name)) and (draft.value(name) is not None or not draft.after.gate(gate))
