"""Gates and options of versions that the lab has no kubelet for. The expectations come from upstream's source."""

import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._kubelet.gates import gate_enabled

from tests.unit.kubelet.starts import STATIC, codes, judge


@pytest.mark.parametrize(
    ("version", "gates", "code"),
    [
        ("1.36", {"SidecarContainers": True}, None),
        ("1.37", {"SidecarContainers": True}, "gate_unknown"),
        ("1.34", {"InPlacePodVerticalScaling": False}, None),
        ("1.35", {"InPlacePodVerticalScaling": False}, "gate_locked"),
        ("1.36", {"DisableCPUQuotaWithExclusiveCPUs": False}, None),
        ("1.37", {"DisableCPUQuotaWithExclusiveCPUs": False}, "gate_locked"),
        ("1.35", {"MemoryManager": True}, None),
        ("1.36", {"MemoryManager": True}, "gate_unknown"),
        ("1.37", {"CPUManagerPolicyOptions": True, "TopologyManagerPolicyOptions": True}, None),
        ("1.35", {"PodLevelResourceManagers": True}, "gate_unknown"),
        ("1.35", {"PodLevelResources": False}, None),
        ("1.36", {"PodLevelResources": False}, "gate_dependency_off"),
        ("1.36", {"PodLevelResources": False, "InPlacePodLevelResourcesVerticalScaling": False}, None),
        ("1.37", {"PodLevelResources": False, "InPlacePodLevelResourcesVerticalScaling": False}, "gate_dependency_off"),
    ],
)
def test_gates(version, gates, code):
    verdict = judge({"featureGates": gates}, version)
    assert (verdict["starts"], set(codes(verdict))) == ((False, {code}) if code else (True, set()))


@pytest.mark.parametrize(
    ("name", "gates", "minor", "enabled"),
    [
        ("PodLevelResourceManagers", {}, 37, False),
        ("PodLevelResourceManagers", {"AllAlpha": True}, 36, True),
        ("PodLevelResourceManagers", {"AllAlpha": True}, 37, False),
        ("PodLevelResourceManagers", {"AllBeta": True}, 37, True),
        ("TopologyManagerPolicyOptions", {"AllBeta": False}, 31, False),
        ("TopologyManagerPolicyOptions", {"AllBeta": False}, 32, True),
    ],
)
def test_all_alpha_and_all_beta_follow_the_stage_of_a_gate(name, gates, minor, enabled):
    assert gate_enabled(name, gates, minor) is enabled


@pytest.mark.parametrize(
    ("option", "stable"), [("strict-cpu-reservation", 35), ("prefer-align-cpus-by-uncorecache", 36)]
)
def test_a_stable_option_needs_no_gate(option, stable):
    config = {**STATIC, "cpuManagerPolicyOptions": {option: "true"}}
    config["featureGates"] = {"CPUManagerPolicyBetaOptions": False}
    assert [judge(config, f"1.{minor}")["starts"] for minor in (stable - 1, stable, 37)] == [False, True, True]
