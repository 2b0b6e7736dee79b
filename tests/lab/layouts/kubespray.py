"""The kubelet as Kubespray leaves it, with the files of `kubeadm join` that its unit never reads."""

from ..files import Files
from . import Kubelet

UNIT = """\
[Unit]
Description=Kubernetes Kubelet Server
After=containerd.service
Wants=containerd.service

[Service]
EnvironmentFile=-/etc/kubernetes/kubelet.env
ExecStart=/usr/local/bin/kubelet \\
\t\t$KUBE_LOGTOSTDERR \\
\t\t$KUBE_LOG_LEVEL \\
\t\t$KUBELET_API_SERVER \\
\t\t$KUBELET_ADDRESS \\
\t\t$KUBELET_HOSTNAME \\
\t\t$KUBELET_ARGS \\
\t\t$KUBELET_CLOUDPROVIDER
Restart=always
RestartSec={restart_seconds}s

[Install]
WantedBy=multi-user.target
"""
ENVIRONMENT = """\
KUBE_LOG_LEVEL="--v=2"
KUBELET_ADDRESS="--node-ip={kubelet.address}"
KUBELET_HOSTNAME="--hostname-override={kubelet.node_name}"

KUBELET_ARGS="{arguments}"
KUBELET_CLOUDPROVIDER=""

PATH=/usr/local/bin:/usr/local/sbin:/usr/sbin:/usr/bin:/sbin:/bin
"""
RESERVED = {"kubeReserved": {"cpu": "100m", "memory": "256Mi"}, "systemReserved": {"cpu": "500m", "memory": "512Mi"}}


def install(files: Files, kubelet: Kubelet, restart_seconds: int = 10) -> None:
    flags = ["--config=/etc/kubernetes/kubelet-config.yaml", "--kubeconfig=/etc/kubernetes/kubelet.conf"]
    arguments = " \\\n".join([*flags, *kubelet.runtime_flags, *kubelet.extra_flags])
    files.link("/usr/local/bin/kubelet", kubelet.binary)
    files.service("kubelet", UNIT.format(restart_seconds=restart_seconds), "/etc/systemd/system")
    files.write("/etc/kubernetes/kubelet.env", ENVIRONMENT.format(kubelet=kubelet, arguments=arguments), 0o600)
    files.write("/etc/kubernetes/kubelet.conf", kubelet.kubeconfig, 0o600)
    reserved = {key: value for key, value in RESERVED.items() if key not in kubelet.config}
    files.write("/etc/kubernetes/kubelet-config.yaml", {**kubelet.config, **reserved}, 0o600)
    files.write("/var/lib/kubelet/config.yaml", kubelet.config)
    files.write("/var/lib/kubelet/kubeadm-flags.env", f'KUBELET_KUBEADM_ARGS="{" ".join(kubelet.runtime_flags)}"\n')
