"""A worker as `k0s install worker` leaves it. The program is a stand-in."""

from ..files import Files
from . import Kubelet
from .k3s import STAND_INS

UNIT = """\
[Unit]
Description=k0s - Zero Friction Kubernetes
After=containerd.service

[Service]
ExecStart=/usr/local/bin/k0s worker "--kubelet-extra-args={extra}" --token-file=/etc/k0s/token
Restart=always
RestartSec=10

[Install]
WantedBy=multi-user.target
"""


def install(files: Files, kubelet: Kubelet) -> None:
    files.copy(STAND_INS / "k0s.py", "/usr/local/bin/k0s", 0o755)
    files.link("/var/lib/k0s/bin/kubelet", kubelet.binary)
    extra = " ".join([*kubelet.runtime_flags, *kubelet.extra_flags])
    files.service("k0sworker", UNIT.format(extra=extra), "/etc/systemd/system")
    files.write("/var/lib/k0s/worker-profile.yaml", kubelet.config)
    files.write("/var/lib/k0s/kubelet.conf", kubelet.kubeconfig, 0o600)
