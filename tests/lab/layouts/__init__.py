"""Where a distribution keeps the kubelet's files. Each module here is a layout of that name.

A layout defines `install(files, kubelet, **options)`, which writes the node's files. It may also define `packages()`,
more unpacked Debian trees to lay under a sandbox's `/usr`; `drives()`, files by NAME that a guest can read as
`/dev/disk/by-id/virtio-NAME`; and `REGISTERS = False` if no Node is to be waited for.
"""

import importlib
import pkgutil
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from ..errors import LabError

CA_FILE = "/etc/kubernetes/pki/ca.crt"  # on every node


@dataclass(frozen=True)
class Kubelet:
    """What a layout has to put in place."""

    node_name: str
    address: str
    version: str
    binary: Path  # the same path on the host and the node: link to it
    kubeconfig: str  # the text, with the node's own credentials
    config: dict  # a whole KubeletConfiguration: what the lab needs, then the test's own
    runtime_flags: list[str]  # what the lab needs
    extra_flags: list[str]  # the test's own


def find(name: str) -> ModuleType:
    names = [module.name for module in pkgutil.iter_modules(__path__)]
    if name not in names:
        raise LabError(f"There is no layout {name!r}. Choose from {', '.join(names)}.")
    return importlib.import_module(f"{__name__}.{name}")
