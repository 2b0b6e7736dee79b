from fractions import Fraction

import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._common.errors import CpuManagerError
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._kubelet.cpuset import (
    HIGHEST_CPU,
    format_cpuset,
    parse_cpuset,
)
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._kubelet.quantity import (
    millicores,
    parse_duration,
    parse_quantity,
)
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._kubelet.reservation import allocatable_millicores
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._kubelet.topology import Topology
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._kubelet.version import Version

from tests.unit.kubelet.starts import rows


@pytest.mark.parametrize(("text", "normal"), [("", ""), ("3,1,2", "1-3"), ("0-5,2-3,8", "0-5,8"), ("+1,007", "1,7")])
def test_cpusets(text, normal):
    assert format_cpuset(parse_cpuset(text)) == normal


@pytest.mark.parametrize("text", ["0, 1", "0,", "3-1", "-1", "1-2-3", "1.5", "a", "0\n", "\u0663", 0, None])
def test_cpusets_that_the_kubelet_refuses(text):
    with pytest.raises(CpuManagerError, match="not a CPU list"):
        parse_cpuset(text)


def test_cpuset_limits():
    assert len(parse_cpuset(",".join([f"0-{HIGHEST_CPU}"] * 20_000))) == HIGHEST_CPU + 1
    with pytest.raises(CpuManagerError, match="above the limit of 65535"):
        parse_cpuset("0-4000000000")
    with pytest.raises(CpuManagerError) as refusal:
        parse_cpuset("1," * 200_000 + "1")
    assert len(str(refusal.value)) < 300


@pytest.mark.parametrize(
    ("value", "number"),
    [("500m", Fraction(1, 2)), ("1.5Gi", 3 * 2**29), ("1e3", 1000), ("2E", 2 * 10**18), (0.8, Fraction(4, 5)), (2, 2)],
)
def test_quantities(value, number):
    assert parse_quantity(value) == number


@pytest.mark.parametrize("value", ["", "1GB", "1K", "1 m", "1e999999999", True, None, [1], float("nan")])
def test_what_is_no_quantity(value):
    with pytest.raises(CpuManagerError, match="not a quantity"):
        parse_quantity(value)


def test_millicores_round_up():
    assert [millicores(value) for value in ("100u", "0.1", 2, "1001u")] == [1, 100, 2000, 2]


def test_durations():
    assert [parse_duration(text) for text in ("1m30s", "500ms", "0", "1.5h")] == [90, Fraction(1, 2), 0, 5400]


def test_versions():
    version = Version.parse("v1.31.4+rke2r1")
    assert (version.minor, str(version)) == (31, "1.31.4+rke2r1")
    assert version.at_least(1, 31, 4) and not version.at_least(1, 32)
    assert Version.parse("Kubernetes v1.9.1-eks-a1\n") < Version.parse("1.10")
    with pytest.raises(CpuManagerError, match="quoted"):
        Version.parse(1.30)


def test_topology():
    topology = Topology.from_rows(rows(2, 2, 2))
    assert topology.rows == rows(2, 2, 2)
    assert topology.threads_per_core == 2
    assert topology.first_cores(2) == {0, 4, 1, 5}
    assert topology.numa_nodes == {0: {0, 1, 4, 5}, 1: {2, 3, 6, 7}}
    assert topology.without_smt().online == {0, 1, 2, 3}
    assert topology.shape == "8 CPUs, 4 cores, 2 sockets, 2 NUMA nodes"
    with pytest.raises(CpuManagerError, match="4 cores"):
        topology.first_cores(5)


@pytest.mark.parametrize("bad", [[], [[0, 0, 0]], [[0, 0, 0, 0]] * 2, [["0", 0, 0, 0]], "0-3", None])
def test_what_is_no_topology(bad):
    with pytest.raises(CpuManagerError):
        Topology.from_rows(bad)


@pytest.mark.parametrize(
    ("settings", "left"),
    [
        ({}, 8000),
        ({"kubeReserved": {"cpu": "100m"}, "systemReserved": {"cpu": "0.5"}}, 7400),
        ({"kubeReserved": {"cpu": "3"}, "reservedSystemCPUs": "0,4"}, 6000),
        ({"kubeReserved": {"cpu": "9"}}, 0),
    ],
)
def test_allocatable(settings, left):
    assert allocatable_millicores(settings, Topology.from_rows(rows())) == left
