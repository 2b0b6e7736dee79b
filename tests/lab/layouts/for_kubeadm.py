"""A guest on which the real kubeadm is yet to make a cluster: see `tests.lab.kubeadm`."""

from pathlib import Path

from .. import kubeadm_releases
from ..files import Files
from . import Kubelet, kubeadm

REGISTERS = False


def install(files: Files, kubelet: Kubelet) -> None:
    drives()  # nothing can be fetched later, in the lab's network
    kubeadm.install_unit(files, kubelet, "/etc/default/kubelet", restart_seconds=10)
    files.write("/etc/sysctl.d/kubernetes.conf", "net.ipv4.ip_forward = 1\n")


def drives() -> dict[str, Path]:
    return kubeadm_releases.drives()
