import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._change.diagnosis import health
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._change.host_load import LOAD_PROBE

from tests.unit.flavors.tree_node import TreeNode
from tests.unit.sizing.cases import node, plan, rows, said
from tests.unit.snapshots import KUBEADM

CODE = "host_exceeds_reservation"


def busy(cpus, cgroup_version=2, uptime=3600, config=None):
    """Half of the use is the services', and half that of users who are logged in."""
    seconds, values = cpus * uptime / 2, {"/proc/uptime": f"{uptime}.25 99999.00"}
    for name in ("system.slice", "user.slice"):
        if cgroup_version == 2:
            values[f"/sys/fs/cgroup/{name}/cpu.stat"] = f"usage_usec {int(seconds * 1e6)}\nuser_usec 7\nsystem_usec 9"
        else:
            values[f"/sys/fs/cgroup/cpuacct/{name}/cpuacct.usage"] = str(int(seconds * 1e9))
    reading = node(rows(1, 8, 2), config)
    asked = {path: values.get(path, "") for path in LOAD_PROBE.kernel_values}
    return reading.on(reading.snapshot.assuming({"kernel_values": {**reading.snapshot.raw["kernel_values"], **asked}}))


@pytest.mark.parametrize("cgroup_version", [1, 2])
def test_a_busy_host_is_warned_of_until_the_remedy_is_followed(cgroup_version):
    (warning,) = [each for each in plan(busy(3, cgroup_version), profile="pinned").findings if each.code == CODE]
    assert warning.severity == "warning" and "3.0 CPUs on average, and the reservation is 2 CPUs" in warning.message
    assert "at least 4 CPUs" in warning.remedy
    assert not said(plan(busy(3, cgroup_version), profile="pinned", reserved_cores=2), CODE)


def test_no_warning_for_a_quiet_host_a_fresh_boot_or_a_node_that_pins_nothing():
    assert not said(plan(busy(1.5), profile="pinned"), CODE)
    assert not said(plan(busy(3, uptime=120), profile="pinned"), CODE)
    assert not said(plan(busy(3), policy="none", reserved_cpus="0"), CODE)


def test_an_audit_judges_the_present_reservation():
    reading = busy(3, config={"cpuManagerPolicy": "static", "reservedSystemCPUs": "0"})
    assert CODE in [finding.code for finding in health(reading)]


def test_the_counters_come_with_the_first_visit(tmp_path):
    counters = {"/proc/uptime": "1000.00 1.00\n", "/sys/fs/cgroup/system.slice/cpu.stat": "usage_usec 2500000000\n"}
    tree = TreeNode(tmp_path, {**KUBEADM, **counters})
    assert "used 2.5 CPUs" in said(tree.study(lambda reading: plan(reading, profile="pinned")), CODE)
    assert tree.visits == 1
