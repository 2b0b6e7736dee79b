"""A host that can be logged in to, and has no kubelet."""

from ..files import Files
from . import Kubelet

REGISTERS = False


def install(files: Files, kubelet: Kubelet) -> None:
    pass
