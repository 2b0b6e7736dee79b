"""Following a remedy ends its finding and never stops a kubelet. Real kubelets judge a sample in tests/differential."""

import random

import pytest
from ansible_collections.nodeops.cpu_manager.plugins.filter.start_verdict import start_verdict
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._kubelet.settings import normalise_settings

from tests.differential.remedies import followed, ways_to_follow
from tests.differential.start_cases import Cases
from tests.unit.kubelet.starts import STATIC, codes, judge, rows

ENFORCED = {"kubeReservedCgroup": "/kube.slice", "enforceNodeAllocatable": ["pods", "kube-reserved"]}


def drawn(number):
    version = f"1.{random.Random(number).choice((16, 21, 22, 25, 29, 31, 32, 34, 37))}"
    cases = Cases(f"remedies/{number}", version)
    cpus = cases.cpus()
    memory = {cpu[3]: 2**32 for cpu in cpus}
    config = cases.cpu_settings(cpus) | cases.topology_settings()
    config |= cases.memory_settings(config, memory) | (ENFORCED if cases.chance(0.3) else {})
    return {"kubelet_version": version, "cpus": cpus, "numa_memory": memory, "config": config}


def test_every_remedy_that_sets_something():
    seen = set()
    for case in map(drawn, range(400)):
        verdict = start_verdict(case)
        for finding in verdict["findings"]:
            for changes in ways_to_follow(finding["remedy"]):
                seen.add(finding["code"])
                for name, value in changes.items():
                    field, _, key = name.partition(".")
                    assert field in normalise_settings({field: {key: value} if key else value})
                after = start_verdict(followed(case, changes))
                assert finding not in after["findings"], (case, finding)
                assert after["starts"] or not verdict["starts"], (case, finding)
    assert len(seen) >= 12, seen


def test_a_reserved_cgroup_is_kept():
    case = {"kubelet_version": "1.34.3", "cpus": rows(), "config": {**STATIC, **ENFORCED}}
    (finding,) = start_verdict(case)["findings"]
    assert "Cgroup" not in finding["remedy"]
    (changes,) = ways_to_follow(finding["remedy"])
    after = start_verdict(followed(case, changes))
    assert (after["starts"], after["reserved_cpus"], after["findings"]) == (True, "0", [])


@pytest.mark.parametrize(
    ("version", "config", "more", "code"),
    [
        ("1.25", {"cpuManagerPolicy": "static", "featureGates": {"CPUManager": False}}, {}, "manager_disabled"),
        ("1.31", {"memoryManagerPolicy": "Static", "featureGates": {"MemoryManager": False}}, {}, "manager_disabled"),
        ("1.15", {"cpuManagerPolicy": "Static"}, {}, "policy_unknown"),
        ("1.34", {"cpuManagerPolicyOptions": {"full-pcpus-only": "true"}}, {}, "option_conflict"),
        ("1.34", {"cpuManagerPolicy": "static", **ENFORCED}, {}, "reservation_missing"),
        ("1.16", {"cpuManagerPolicy": "static"}, {}, "reservation_missing"),
        ("1.34", {"featureGates": {"CpuManager": True}}, {}, "gate_unknown"),
        ("1.34", {"memoryManagerPolicy": "Static", "evictionHard": {}}, {}, "reserved_memory_sum"),
        ("1.34", {"enforceNodeAllocatable": ["pods", "system-reserved"]}, {}, "enforcement_invalid"),
        (
            "1.34",
            {**STATIC, "cpuManagerPolicyOptions": {"strict-cpu-reservation": "true"}},
            {"distribution": "openshift"},
            "second_start_fails",
        ),
    ],
)
def test_remedies_whose_obvious_form_would_stop_the_kubelet(version, config, more, code):
    verdict = judge(config, version, **more)
    assert codes(verdict) == [code]
    ways = ways_to_follow(verdict["findings"][0]["remedy"])
    assert ways
    for changes in ways:
        after = judge(followed({"config": config}, changes)["config"], version, **more)
        assert (after["starts"], after["findings"]) == (True, [])
