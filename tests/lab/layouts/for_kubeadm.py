"""A node on which the real kubeadm is yet to make a cluster: see `tests.lab.kubeadm`."""

from dataclasses import replace
from pathlib import Path

from .. import kubeadm_releases
from ..files import Files
from . import Kubelet, kubeadm

REGISTERS = False
CONTAINERD = True


def install(files: Files, kubelet: Kubelet) -> None:
    drives()  # nothing can be fetched later, in the lab's network
    if kubelet.config.get("enforceNodeAllocatable") == []:  # a sandbox needs that, and kubeadm drops empty lists
        kubelet = replace(kubelet, extra_flags=["--enforce-node-allocatable=", *kubelet.extra_flags])
    kubeadm.install_unit(files, kubelet, "/etc/default/kubelet", restart_seconds=10)
    files.write("/etc/sysctl.d/kubernetes.conf", "net.ipv4.ip_forward = 1\n")


def drives() -> dict[str, Path]:
    return kubeadm_releases.drives()
