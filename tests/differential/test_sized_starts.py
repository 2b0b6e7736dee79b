"""Real kubelets start with what we size for them, and reserve the CPUs that we chose.

DIFFERENTIAL_SEED, DIFFERENTIAL_COUNT (cases for each version) and DIFFERENTIAL_VERSIONS (with commas) change the draw.
"""

import itertools
import os

import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._kubelet.cpuset import format_cpuset

from tests.lab.start_probe import try_start
from tests.unit.sizing.cases import draw, node, plan, rows

SEED = os.environ.get("DIFFERENTIAL_SEED", "1")
COUNT = int(os.environ.get("DIFFERENTIAL_COUNT", "4"))
VERSIONS = os.environ.get("DIFFERENTIAL_VERSIONS", "1.22.4,1.29.4,1.34.3").split(",")


@pytest.mark.parametrize("number", range(COUNT))
@pytest.mark.parametrize("version", VERSIONS)
def test_a_real_kubelet_starts(version, number):
    cases = (draw(f"{SEED}/{number}/{attempt}", version, for_sandbox=True) for attempt in itertools.count())
    case = next(case for case in cases if has_cores_to_spare(case))
    after = case.plan().after
    config = {name: value for name, value in case.config.items() if name == "evictionHard"} | after.settings
    observed = try_start({"kubelet_version": version, "cpus": case.cpus, "numa_memory": case.memory, "config": config})
    assert observed["starts"], (case, config, observed["error"])
    if "reservedSystemCPUs" in config:
        assert observed["reserved_cpus"] == format_cpuset(after.verdict.reserved_cpus) == config["reservedSystemCPUs"]
    is_static = config.get("memoryManagerPolicy") == "Static"
    assert ('"policyName":"Static"' in observed["memory_state_after"]) == is_static


@pytest.mark.parametrize(
    ("variables", "starts"),
    [
        ({"system_reserved": "memory=0.3Gi"}, False),
        ({"system_reserved": "memory=0.3Gi", "kube_reserved": "memory=0.7Gi"}, True),
        ({"system_reserved": "memory=1436Mi", "reserved_memory": "0:memory=1.5Gi"}, True),
    ],
)
def test_amounts_with_a_point(variables, starts):
    after = plan(node(rows(1, 2, 1), version=VERSIONS[-1]), profile="numa", **variables).after
    observed = try_start({"kubelet_version": VERSIONS[-1], "cpus": "1x2x1", "config": after.settings})
    assert after.verdict.starts == observed["starts"] == starts, observed["error"]


def has_cores_to_spare(case):
    return len({tuple(row[1:]) for row in case.cpus}) >= 4 * len({row[3] for row in case.cpus})
