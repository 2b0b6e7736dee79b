"""The files that nodeadm writes on Amazon Linux 2023. Nothing here writes them anew at boot."""

import json

from ..files import Files
from . import Kubelet

CONFIG = "/etc/kubernetes/kubelet/config.json"
KUBECONFIG = "/var/lib/kubelet/kubeconfig"
UNIT = """\
[Unit]
Description=Kubernetes Kubelet
After=containerd.service

[Service]
EnvironmentFile=/etc/eks/kubelet/environment
ExecStart=/usr/bin/kubelet $NODEADM_KUBELET_ARGS
Restart=on-failure
RestartSec=5

[Install]
WantedBy=multi-user.target
"""


def install(files: Files, kubelet: Kubelet) -> None:
    flags = [f"--config={CONFIG}", f"--kubeconfig={KUBECONFIG}", *kubelet.runtime_flags, *kubelet.extra_flags]
    files.link("/usr/bin/kubelet", kubelet.binary)
    files.service("kubelet", UNIT, "/etc/systemd/system")
    files.write("/etc/eks/kubelet/environment", f'NODEADM_KUBELET_ARGS="{" ".join(flags)}"')
    files.write(CONFIG, json.dumps({"kubeReserved": {"cpu": "90m", "memory": "255Mi"}, **kubelet.config}, indent=4))
    files.write(KUBECONFIG, kubelet.kubeconfig, 0o600)
