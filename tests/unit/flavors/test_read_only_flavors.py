"""MicroK8s, k0s and EKS."""

import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._common.errors import CpuManagerError

from tests.unit.flavors.supervised_nodes import HEADER, STATIC, Node


def microk8s():
    arguments = '# --reserved-cpus=3\n--root-dir ${SNAP_COMMON}/k\n--kube-reserved="cpu=1,memory=1Gi"\n'
    files = {
        "/var/snap/microk8s/current/args/kubelet": arguments,
        "/snap/microk8s/current/meta/snap.yaml": "name: microk8s\nversion: v1.31.3\n",
    }
    return Node(files).unit("snap.microk8s.daemon-kubelite", "/usr/bin/snap run microk8s.daemon-kubelite")


def k0s(config="/run/k0s/kubelet/config.yaml"):
    extra = r"--kubelet-extra-args=--kube-reserved=cpu=2\x20--kube-reserved=cpu=1,memory=1Gi"
    return Node({config: HEADER}).unit("k0scontroller", f"/bin/k0s controller --single=true --data-dir /d {extra}")


def eks(environment="/etc/eks/kubelet/environment"):
    files = {environment: 'ARGS="--kube-reserved=cpu=1,memory=1Gi"'}
    return Node(files).unit("kubelet", "/usr/bin/kubelet $ARGS", lines=f"EnvironmentFile={environment}\n")


@pytest.mark.parametrize(
    ("node", "name", "root"),
    [
        (microk8s(), "microk8s", "/var/snap/microk8s/common/k"),
        (k0s(), "k0s", "/d/kubelet"),
        (k0s("/d/kubelet-config.yaml"), "k0s", "/d/kubelet"),
        (eks(), "eks", "/var/lib/kubelet"),
        (eks("/etc/sysconfig/kubelet"), "systemd", "/var/lib/kubelet"),
    ],
)
def test_it_is_recognised_and_read(node, name, root):
    found = node.study(lambda reading: (reading.flavor.name, reading.root_directory, reading.settings))
    assert found == (name, root, {"kubeReserved": {"cpu": "1", "memory": "1Gi"}})


@pytest.mark.parametrize(
    ("node", "remedy"),
    [
        (microk8s(), "--reserved-cpus=0 (one flag a line) and remove kube-reserved"),
        (k0s(), 'hold {"cpuManagerPolicy": "static", "reservedSystemCPUs": "0"}'),
        (eks(), "remove --kube-reserved from spec.kubelet.flags"),
    ],
)
def test_a_change_is_refused_with_where_to_make_it(node, remedy):
    with pytest.raises(CpuManagerError) as caught:
        node.plan({**STATIC, "kubeReserved": None})
    assert caught.value.code.name == "managed_elsewhere" and remedy in caught.value.remedy


def test_a_k0s_controller_alone_has_no_kubelet():
    with pytest.raises(CpuManagerError, match="no kubelet"):
        Node().unit("k0scontroller", "/bin/k0s controller").plan(STATIC)


def test_the_next_start_of_k0s_takes_the_profile_from_the_cluster():
    class ConfigMaps:
        def find(self, path):
            data = {"kubeletConfiguration": f"{HEADER}cpuManagerPolicy: static\n"}
            return {"data": data} if path.endswith("/worker-config-default-1.34") else None

    def next_start(reading):
        return reading.on(reading.flavor.from_platform(reading.snapshot, ConfigMaps())[0]).settings

    assert k0s().study(next_start)["cpuManagerPolicy"] == "static"
