"""OpenShift 4."""

from .flavor import OpenShift4

FLAVORS = (OpenShift4,)
