"""K3s and RKE2."""

from .flavor import K3s, Rke2

FLAVORS = (Rke2, K3s)
