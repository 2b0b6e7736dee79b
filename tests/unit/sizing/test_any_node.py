"""Whatever is sized starts, keeps what was given, and is not changed by a second run."""

from collections import Counter

import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._common.errors import CpuManagerError
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._kubelet.cpuset import parse_cpuset
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._kubelet.settings import needed_changes

from tests.unit.sizing.cases import draw, plan, said, wanted

CASES = 40


@pytest.mark.parametrize("minor", [22, 23, 25, 27, 29, 31, 32, 34, 36])
def test_every_sized_configuration_starts(minor):
    outcomes = Counter()
    for seed in range(CASES):
        case = draw(seed, f"1.{minor}.4")
        try:
            change = case.plan()
        except CpuManagerError as error:
            assert error.code.name == "node_too_small" and is_small(case), (case, error)
            continue
        after = change.after
        assert after.verdict.starts is True, (case, after.verdict.findings)
        assert after.settings["cpuManagerPolicy"] == "static", case
        assert not needed_changes(after.settings, wanted(**case.variables).settings), case
        again = plan(after, **case.variables)
        assert not again.writes and again.requested == change.requested, case
        if said(change, "sized_cpus"):
            reserved, topology = parse_cpuset(after.settings["reservedSystemCPUs"]), after.topology
            assert reserved < topology.online and all(core <= reserved for core in topology.cores if core & reserved)
            if case.variables.get("profile") != "pinned":
                assert all(cpus & reserved for cpus in topology.numa_nodes.values()), case
        outcomes.update({finding.code for finding in change.findings})
    assert min(outcomes["sized_cpus"], outcomes["sized_memory"]) > CASES // 4


def is_small(case):
    """Of the cases drawn, only these can be refused: two cores on a NUMA node, or little room beside huge pages."""
    cores = Counter(numa for _, _, numa in {tuple(row[1:]) for row in case.cpus})
    room = [case.memory[numa] - case.huge_gib[numa] * 2**30 for numa in cores]
    return min(cores.values()) <= 2 or len(case.cpus) <= 4 or max(room) < 2**30 * 6
