"""kubeadm."""

from .flavor import Kubeadm

FLAVORS = (Kubeadm,)
