"""OpenShift 4."""

from .flavor import OpenShift4
from .platform import MachineConfigOperator

FLAVORS = (OpenShift4,)
PLATFORMS = (MachineConfigOperator,)
