"""An RKE2 agent from the tarball, which also installs the server's unit. The program is a stand-in."""

import json

from ..files import Files
from . import Kubelet
from .k3s import install_program

UNIT = """\
[Unit]
Description=Rancher Kubernetes Engine v2 ({role})
After=containerd.service

[Service]
EnvironmentFile=-/etc/default/%N
EnvironmentFile=-/etc/sysconfig/%N
KillMode=process
TimeoutStartSec=0
Restart=always
RestartSec=5s
ExecStart=/usr/local/bin/rke2 {role}

[Install]
WantedBy=multi-user.target
"""


def install(files: Files, kubelet: Kubelet, rancher: dict | None = None) -> None:
    """`rancher` is what Rancher's plan holds, for a node that it provisions. The test's flags are `kubelet-arg`."""
    install_program(files, kubelet, "rke2", "+rke2r1", "/var/lib/rancher/rke2/bin/kubelet")
    files.service("rke2-agent", UNIT.format(role="agent"))
    files.write("/usr/lib/systemd/system/rke2-server.service", UNIT.format(role="server"))
    config = {"server": "https://server.invalid:9345", "kubelet-arg": kubelet.extra_flags}
    if rancher is None:
        files.write("/etc/rancher/rke2/config.yaml", config, 0o600)
    else:
        plan = json.dumps({**config, **rancher}, indent=2)
        files.write("/etc/rancher/rke2/config.yaml.d/50-rancher.yaml", plan, 0o600)
