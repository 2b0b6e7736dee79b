"""A unit written by hand, with its flags on the command line."""

from ..files import Files
from . import Kubelet

UNIT = """\
[Unit]
Description=Kubernetes Kubelet
After=containerd.service
Requires=containerd.service

[Service]
ExecStart={command}
Restart=on-failure
RestartSec={restart_seconds}

[Install]
WantedBy=multi-user.target
"""


def install(files: Files, kubelet: Kubelet, restart_seconds: int = 5) -> None:
    config, kubeconfig = "/var/lib/kubelet/kubelet-config.yaml", "/var/lib/kubelet/kubeconfig"
    words = ["/usr/local/bin/kubelet", f"--config={config}", f"--kubeconfig={kubeconfig}"]
    command = " \\\n  ".join([*words, *kubelet.runtime_flags, *kubelet.extra_flags])
    files.link("/usr/local/bin/kubelet", kubelet.binary)
    files.service("kubelet", UNIT.format(command=command, restart_seconds=restart_seconds), "/etc/systemd/system")
    files.write(config, kubelet.config)
    files.write(kubeconfig, kubelet.kubeconfig, 0o600)
