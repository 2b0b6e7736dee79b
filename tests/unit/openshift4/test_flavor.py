import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._change.plan import Wanted, plan_change
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._common.errors import CpuManagerError
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._distributions.openshift4.flavor import OpenShift4
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._node.flavor import Choices
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._node.reading import Reading
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._node.snapshot import Snapshot

UNIT, STATE = "/etc/systemd/system/kubelet.service", "/var/lib/kubelet/cpu_manager_state"
OLD_START = "ExecStart=/usr/bin/hyperkube kubelet --config=/etc/kubernetes/kubelet.conf --system-reserved=cpu=500m"
REMOVAL = f"ExecStartPre=/bin/rm -f {STATE}"


def reading(*lines, markers=("/etc/machine-config-daemon",)):
    texts = {
        UNIT: "\n".join(["[Service]", *lines, ""]),
        "/etc/kubernetes/kubelet.conf": "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n",
        STATE: "{",
        "/var/lib/kubelet/memory_manager_state": None,
    }
    hardware = {"cpus": [[0, 0, 0, 0], [1, 0, 1, 0]], "numa": [], "uncore_caches": [], "memory_bytes": None}
    raw = {
        "files": {path: {"text": text} for path, text in texts.items()},
        "directories": {},
        "units": {"kubelet.service": {"files": [UNIT], "main": None}},
        "kubelets": [],
        "markers": markers,
        "versions": {"/usr/bin/hyperkube": "Kubernetes v1.23.5+3afdacb"},
        "hardware": hardware,
    }
    flavor = OpenShift4.detect(Snapshot(raw), Choices())
    return flavor and Reading(flavor, Snapshot(raw))


def test_it_takes_both_the_operators_traces_and_its_use_of_kubelet_conf():
    assert reading(OLD_START).inputs.flags[0] == "--config=/etc/kubernetes/kubelet.conf"
    assert reading(OLD_START, markers=()) is None
    assert reading("ExecStart=/usr/bin/kubelet --kubeconfig=/etc/kubernetes/kubelet.conf") is None


def test_a_state_that_the_unit_deletes_stops_nothing():
    assert reading(OLD_START).verdict.starts is False
    assert reading(REMOVAL, OLD_START).verdict.starts is True
    assert reading(f"# {REMOVAL}", OLD_START).verdict.starts is False


def test_workload_partitioning_is_told_by_its_file():
    markers = ("/etc/machine-config-daemon", "/etc/kubernetes/openshift-workload-pinning")
    assert reading(OLD_START, markers=markers).inputs.workload_partitioning is True
    assert reading(OLD_START).inputs.workload_partitioning is False


def test_a_change_is_refused():
    with pytest.raises(CpuManagerError, match="cpu_manager_pool"):
        plan_change(reading(OLD_START), Wanted({"cpuManagerPolicy": "static"}))


def test_a_hosted_clusters_node_is_pointed_to_its_node_pool():
    hosted = reading(OLD_START, markers=("/etc/machine-config-daemon", "/etc/kubernetes/apiserver-proxy-config"))
    with pytest.raises(CpuManagerError, match="NodePool's spec.config") as caught:
        plan_change(hosted, Wanted({"cpuManagerPolicy": "static"}))
    assert "cpu_manager_pool" not in str(caught.value)
