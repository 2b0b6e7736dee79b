"""MicroK8s."""

from .flavor import MicroK8s

FLAVORS = (MicroK8s,)
