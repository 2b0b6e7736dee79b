"""A node of OpenShift 4.14 or later, with an upstream kubelet. `stand_ins/openshift4` plays its operator.

Follows openshift/machine-config-operator at afed09939 (4.20): units and files in templates/worker/01-worker-kubelet,
and kubelet-auto-node-size.service.yaml and kubelet-auto-node-sizing-enabled.yaml in templates/common.
"""

from ..files import Files
from . import Kubelet

KUBELET_CONF = "/etc/kubernetes/kubelet.conf"
SIZING_FILE = "/etc/node-sizing-enabled.env"
SIZING = """\
NODE_SIZING_ENABLED={automatic}
SYSTEM_RESERVED_MEMORY={memory}
SYSTEM_RESERVED_CPU={cpu}
SYSTEM_RESERVED_ES={storage}
"""
DEFAULT_SIZING = SIZING.format(automatic="false", memory="1Gi", cpu="500m", storage="1Gi")

KUBELET_UNIT = """\
[Unit]
Description=Kubernetes Kubelet
Requires=containerd.service kubelet-auto-node-size.service
After=containerd.service kubelet-auto-node-size.service

[Service]
EnvironmentFile=/etc/node-sizing.env
ExecStart=/usr/local/bin/kubenswrapper \\
    /usr/bin/kubelet \\
      --config={config} \\
      --kubeconfig=/var/lib/kubelet/kubeconfig \\
      --system-reserved=cpu=${{SYSTEM_RESERVED_CPU}},memory=${{SYSTEM_RESERVED_MEMORY}} \\
      {flags}
Restart=always
RestartSec=10

[Install]
WantedBy=multi-user.target
"""
ONCE_AT_BOOT = """\
[Unit]
Before=kubelet.service

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart={command}

[Install]
WantedBy=multi-user.target
"""
STATE_FILES = "/var/lib/kubelet/cpu_manager_state /var/lib/kubelet/memory_manager_state"


def install(files: Files, kubelet: Kubelet) -> None:
    units = "/etc/systemd/system"
    flags = " ".join([*kubelet.runtime_flags, *kubelet.extra_flags])
    files.link("/usr/bin/kubelet", kubelet.binary)
    files.write("/usr/local/bin/kubenswrapper", '#!/bin/sh\nexec "$@"\n', 0o755)
    files.service("kubelet", KUBELET_UNIT.format(config=KUBELET_CONF, flags=flags), units)
    files.service("kubelet-cleanup", ONCE_AT_BOOT.format(command=f"/bin/rm -f {STATE_FILES}"), units)
    # Automatic sizing is not played: the amounts in the file are always the ones used.
    sizing = ONCE_AT_BOOT.format(command=f"/bin/cp {SIZING_FILE} /etc/node-sizing.env")
    files.service("kubelet-auto-node-size", sizing, units)
    files.write(SIZING_FILE, DEFAULT_SIZING)
    files.write(KUBELET_CONF, kubelet.config)
    files.write("/var/lib/kubelet/kubeconfig", kubelet.kubeconfig, 0o600)
    files.directory("/etc/machine-config-daemon")
