"""The kubelet as the Kubernetes packages and `kubeadm join` leave it."""

from ..files import Files
from . import Kubelet

KUBECONFIG = "/etc/kubernetes/kubelet.conf"
UNIT = """\
[Unit]
Description=kubelet: The Kubernetes Node Agent
After=containerd.service

[Service]
ExecStart=/usr/bin/kubelet
Restart=always
StartLimitInterval=0
RestartSec={restart_seconds}

[Install]
WantedBy=multi-user.target
"""
DROP_IN = """\
[Service]
Environment="KUBELET_KUBECONFIG_ARGS={kubeconfig_args}"
Environment="KUBELET_CONFIG_ARGS=--config=/var/lib/kubelet/config.yaml"
# Written by kubeadm.
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
# The administrator's.
EnvironmentFile=-{env_file}
ExecStart=
ExecStart=/usr/bin/kubelet $KUBELET_KUBECONFIG_ARGS $KUBELET_CONFIG_ARGS $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS
"""


def install(files: Files, kubelet: Kubelet, env_file: str = "/etc/default/kubelet", restart_seconds: int = 10) -> None:
    """The RPM packages have `env_file="/etc/sysconfig/kubelet"`."""
    files.link("/usr/bin/kubelet", kubelet.binary)
    install_unit(files, kubelet, env_file, restart_seconds)
    files.write("/var/lib/kubelet/kubeadm-flags.env", f'KUBELET_KUBEADM_ARGS="{" ".join(kubelet.runtime_flags)}"\n')
    files.write(KUBECONFIG, kubelet.kubeconfig, 0o600)
    # kubeadm writes out the zero value of each duration.
    files.write("/var/lib/kubelet/config.yaml", {**kubelet.config, **_missing(kubelet.config)})


def install_unit(files: Files, kubelet: Kubelet, env_file: str, restart_seconds: int) -> None:
    """The files that come with the packages, as opposed to those that kubeadm writes."""
    files.service("kubelet", UNIT.format(restart_seconds=restart_seconds))
    kubeconfigs = "--bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf --kubeconfig=" + KUBECONFIG
    drop_in = DROP_IN.format(kubeconfig_args=kubeconfigs, env_file=env_file)
    files.write("/usr/lib/systemd/system/kubelet.service.d/10-kubeadm.conf", drop_in)
    files.write(env_file, f"KUBELET_EXTRA_ARGS={' '.join(kubelet.extra_flags)}\n")


def _missing(config: dict) -> dict:
    return {key: "0s" for key in ("cpuManagerReconcilePeriod", "syncFrequency") if key not in config}
