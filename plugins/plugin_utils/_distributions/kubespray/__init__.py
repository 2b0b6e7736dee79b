"""Kubespray."""

from .flavor import Kubespray

FLAVORS = (Kubespray,)
