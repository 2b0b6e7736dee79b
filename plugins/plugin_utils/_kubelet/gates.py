"""The feature gates that bear on the CPU, memory and topology managers and on what they give a pod."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from .._common.findings import Code, Finding, Severity
from .._common.wording import shown, squashed
from .remedies import set_to

GATE_UNKNOWN = Code("gate_unknown", "error", "A feature gate does not exist in this kubelet version.")
GATE_LOCKED = Code("gate_locked", "error", "A feature gate is turned off that this kubelet version has locked on.")
GATE_OFF = Code("gate_off", "error", "A setting needs a feature gate that is off.")
GATE_DEPENDENCY = Code("gate_dependency_off", "error", "A feature gate is on while one that it depends on is off.")

NEVER = 10**6


@dataclass(frozen=True)
class _Life:
    """Minor versions. `beta` is given where it is not the one that turned the gate on by default."""

    added: int
    on: int = NEVER
    locked: int = NEVER
    removed: int = NEVER
    beta: int = NEVER
    beta_until: int = NEVER  # where it became stable or deprecated before it was locked
    needs: str | None = None


_GATES = {
    "CPUManager": _Life(8, on=10, locked=26, removed=33),
    "CPUManagerPolicyOptions": _Life(22, on=23, locked=33),
    "CPUManagerPolicyAlphaOptions": _Life(23),
    "CPUManagerPolicyBetaOptions": _Life(23, on=23),
    "TopologyManager": _Life(16, on=18, locked=27, removed=29),
    "TopologyManagerPolicyOptions": _Life(26, on=28, beta_until=32, locked=36),
    "TopologyManagerPolicyAlphaOptions": _Life(26),
    "TopologyManagerPolicyBetaOptions": _Life(26, beta=26, on=28),
    "MemoryManager": _Life(21, on=22, locked=32, removed=36),
    "SidecarContainers": _Life(28, on=29, locked=33, removed=37),
    "DisableCPUQuotaWithExclusiveCPUs": _Life(33, on=33, beta_until=36, locked=37),
    "InPlacePodVerticalScaling": _Life(27, on=33, locked=35),
    "InPlacePodVerticalScalingExclusiveCPUs": _Life(32),
    "InPlacePodVerticalScalingExclusiveMemory": _Life(34),
    "PodLevelResources": _Life(32, on=34),
    "PodLevelResourceManagers": _Life(36, beta=37, needs="PodLevelResources"),
    "InPlacePodLevelResourcesVerticalScaling": _Life(35, on=36, needs="PodLevelResources"),
    "PodLevelResourcesFixDefaulting": _Life(37, on=37, needs="PodLevelResources"),
    "PodLevelResourcesFixKubeletQOSClass": _Life(37, on=37, needs="PodLevelResources"),
}
_GATE_OF_SQUASHED = {squashed(name): name for name in _GATES}


def gate_enabled(name: str, gates: Mapping[str, bool], minor: int) -> bool:
    life = _GATES[name]
    if minor < life.added or minor >= life.locked:
        return minor >= life.locked
    on_by_default = minor >= life.on
    if minor >= life.beta_until:
        return gates.get(name, on_by_default)
    is_beta = minor >= min(life.on, life.beta)
    return gates.get(name, gates.get("AllBeta" if is_beta else "AllAlpha", on_by_default))


def dependency_findings(gates: Mapping[str, bool], minor: int) -> list[Finding]:
    """The kubelet checks this from 1.35, which is when the first gate with `needs` was added."""
    return [
        GATE_DEPENDENCY.finding(
            f"The feature gate {name} is on, and kubelet 1.{minor} refuses that while {life.needs} is off.",
            set_to({f"featureGates.{life.needs}": True}),
        )
        for name, life in _GATES.items()
        if life.needs and gate_enabled(name, gates, minor) and not gate_enabled(life.needs, gates, minor)
    ]


def gate_findings(gates: Mapping[str, bool], minor: int, where: str, tolerates_unknown: bool) -> list[Finding]:
    """Gates of other features are not judged."""
    findings = []
    for name, enabled in gates.items():
        meant = _GATE_OF_SQUASHED.get(squashed(name))
        if meant is None:
            continue
        life = _GATES[meant]
        subject, remedy = f"The feature gate {shown(name)} in {where}", set_to({f"featureGates.{name}": None})
        if name != meant:
            problem = f"does not exist; upstream's spelling is {meant}"
        elif minor < life.added:
            problem = f"does not exist before kubelet 1.{life.added}"
        elif minor >= life.removed:
            problem = f"was removed in kubelet 1.{life.removed}; naming it is fatal from that version"
        else:
            if minor >= life.locked and not enabled:
                findings.append(GATE_LOCKED.finding(f"{subject} cannot be off from kubelet 1.{life.locked}.", remedy))
            continue
        severity: Severity = "warning" if tolerates_unknown else "error"
        findings.append(GATE_UNKNOWN.finding(f"{subject} {problem}.", remedy, severity=severity))
    return findings
