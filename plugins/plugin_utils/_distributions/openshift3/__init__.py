"""OpenShift 3.9 to 3.11."""

from .flavor import OpenShift3

FLAVORS = (OpenShift3,)
