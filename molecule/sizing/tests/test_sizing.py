"""One variable converts three topologies and two kubelet versions. Each test goes on from the one before."""

from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._kubelet.cpuset import parse_cpuset

from tests.lab import workloads
from tests.lab.evidence import findings, nothing_changes, report_of, statuses

NUMA = {"cpu_manager_profile": "numa"}
RESERVED = {"small": "0,4", "old": "0,2,4,6", "large": "0-1,18-19"}


def test_the_plan_gives_each_value_and_its_reason(site):
    with nothing_changes(site):
        result = site.playbook("rollout", "--check", vars=NUMA)
    assert result.rc == 0 and set(statuses(report_of(result)).values()) == {"planned"}
    for cpus in RESERVED.values():
        assert f"reservedSystemCPUs is {cpus} on" in result.output
    assert "topologyManagerPolicy to single-numa-node (each container lies on one NUMA node)" in result.output
    assert "turns on CPUManagerPolicyOptions: kubelet 1.22" in result.output
    assert "The kubelet demands the sum: kubeReserved.memory 300Mi +" in result.output


def test_the_profile_alone_converts_the_fleet(site):
    result = site.playbook("rollout", vars=NUMA)
    report = report_of(result)
    assert result.rc == 0 and set(statuses(report).values()) == {"changed"}
    assert len(findings(report, "sized_cpus")) == 3
    assert [finding["node"] for finding in findings(report, "reserved_memory_fragile")] == [
        site.node("large").node_name
    ]
    for node in site.nodes:
        live = node.live_config()
        assert (live["cpuManagerPolicy"], live["memoryManagerPolicy"]) == ("static", "Static")
        assert live["topologyManagerPolicy"] == "single-numa-node"
        assert live["cpuManagerPolicyOptions"] == {"full-pcpus-only": "true"}
        assert live["reservedSystemCPUs"] == RESERVED[node.name]
        assert len(live["reservedMemory"]) == (1 if node.name == "small" else 2)


def test_a_pod_gets_cpus_of_its_own_on_each_node(site):
    pods = [workloads.pod(f"on-{node.name}", cpu=2, guaranteed=True, node=node.name) for node in site.nodes]
    site.apply(*pods, wait=True)
    for node in site.nodes:
        (containers,) = node.cpu_manager_state()["entries"].values()
        cpus = parse_cpuset(containers["app"])
        assert len(cpus) == 2 and not cpus & parse_cpuset(RESERVED[node.name])


def test_a_second_run_changes_nothing(site):
    with nothing_changes(site):
        result = site.playbook("rollout", vars=NUMA)
    assert result.rc == 0 and not result.changed


def test_the_zero_period_that_kubeadm_writes_is_the_default(site):
    small = site.node("small")
    assert "cpuManagerReconcilePeriod: 0s" in small.read("/var/lib/kubelet/config.yaml")
    assert small.live_config()["cpuManagerReconcilePeriod"] == "10s"
    for asked in ("0s", "10s"):
        settings = {"cpu_manager_hosts": "small", "cpu_manager_settings": {"cpuManagerReconcilePeriod": asked}}
        with nothing_changes(site, small):
            assert site.playbook("rollout", vars=settings).rc == 0
