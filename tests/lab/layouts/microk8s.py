"""The MicroK8s snap. `snap` is a stand-in, and `kubelite` is a kubelet alone."""

from ..files import Files
from . import Kubelet
from .k3s import STAND_INS

DATA = "/var/snap/microk8s/current"
UNIT = """\
[Unit]
Description=Service for snap application microk8s.daemon-kubelite
After=containerd.service

[Service]
EnvironmentFile=-/etc/environment
ExecStart=/usr/bin/snap run microk8s.daemon-kubelite
Restart=always
RestartSec=5

[Install]
WantedBy=multi-user.target
"""
ARGUMENTS = """\
# The kubelet's arguments.
--kubeconfig=${SNAP_DATA}/credentials/kubelet.config
--config=${SNAP_DATA}/args/lab.yaml
--root-dir=${SNAP_COMMON}/var/lib/kubelet
--eviction-hard="memory.available<100Mi"
"""


def install(files: Files, kubelet: Kubelet) -> None:
    files.copy(STAND_INS / "kubelite.py", "/usr/bin/snap", 0o755)
    files.link("/snap/microk8s/current/kubelite", kubelet.binary)
    files.write("/snap/microk8s/current/meta/snap.yaml", {"name": "microk8s", "version": f"v{kubelet.version}"})
    files.service("snap.microk8s.daemon-kubelite", UNIT, "/etc/systemd/system")
    flags = "".join(f"{flag}\n" for flag in [*kubelet.runtime_flags, *kubelet.extra_flags])
    files.write(f"{DATA}/args/kubelet", ARGUMENTS + flags)
    files.write(f"{DATA}/args/lab.yaml", kubelet.config)
    files.write(f"{DATA}/credentials/kubelet.config", kubelet.kubeconfig, 0o600)
