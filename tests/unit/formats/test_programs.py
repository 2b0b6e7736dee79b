"""`kubelet_args_file` gives flags only to a program that takes the kubelet's."""

import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._common.errors import CpuManagerError
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._formats.systemd_unit import patch_text

FLAG = "--reserved-cpus=0"


def patched(command, variable=None, lines=""):
    return patch_text(f"[Service]\n{lines}ExecStart={command}\n", "/u.service", {"reservedSystemCPUs": "0"}, variable)


@pytest.mark.parametrize(
    "command",
    [
        "kubelet",
        "-/opt/kubelet-v1.29.4-linux-amd64 --v=2",
        "/usr/bin/hyperkube kubelet",
        "/usr/bin/env A=1 kubelet",
        "/usr/bin/taskset -c 0 /usr/bin/kubelet",
        "/usr/local/bin/kubenswrapper /usr/bin/kubelet",
        "/usr/lib/coreos/kubelet-wrapper --v=2",
        "/usr/bin/docker run image /hyperkube kubelet",
        "/usr/bin/podman run quay.io/site/kubelet:v1.33.0 --v=2",
    ],
)
def test_a_kubelet_gets_the_flag(command):
    assert patched(command).endswith(f"{command} {FLAG}\n")


@pytest.mark.parametrize(
    ("command", "place"),
    [
        ("/usr/local/bin/k3s server --kubelet-arg reserved-cpus=1", "/etc/rancher/k3s/config.yaml"),
        ("/usr/bin/rke2 agent", "/etc/rancher/rke2/config.yaml"),
        ("/usr/local/bin/k0s worker", "worker profile"),
        ("/usr/bin/snap run kubelet.daemon", "`path`"),
        ("/usr/bin/hyperkube proxy", "`path`"),
        ("/opt/bin/health-monitor.sh kubelet", "`path`"),
        ("/usr/bin/kubelet-csr-approver", "`path`"),
        ("/usr/bin/kube-proxy --root /var/lib/kubelet", "`path`"),
        ("/usr/bin/docker start -a kubelet", "`path`"),
        ("/bin/sh -c 'exec /opt/start.sh'", "`path`"),
    ],
)
def test_another_program_is_refused(command, place):
    with pytest.raises(CpuManagerError, match="line 2: ExecStart starts") as refusal:
        patched(command)
    assert place in refusal.value.remedy


def test_a_script_gets_the_flag_through_a_variable():
    assert f'"ARGS={FLAG}"' in patched("/opt/start.sh $ARGS", "ARGS")
    assert FLAG in patched("/opt/start.sh $KUBELET_EXTRA_ARGS", lines="Environment=KUBELET_EXTRA_ARGS=\n")
    with pytest.raises(CpuManagerError, match="starts k3s"):
        patched("/usr/bin/k3s agent $ARGS", "ARGS")
