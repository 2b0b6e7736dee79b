"""The things that a transaction can control, by the `kind` that the controller names.

Each is imported at its first use: this code is compiled at every visit, and most nodes need few of them.
"""

from __future__ import absolute_import, division, print_function

import importlib
import os

from . import docker
from .journal import DIRECTORY

MYPY = False
if MYPY:
    from typing import Any

# A service runs the kubelet; see SystemdService for the methods.
_SERVICES = {"systemd": "systemd.SystemdService", "docker": "kubelet_container.DockerService"}

# A switch is a change that is not a file. `apply()` and `revert()` run while the kubelet is stopped, and can be
# repeated. `check()` runs before the kubelet is stopped, and `finish()` once the change is committed.
# One with `follows_files` is reverted after the files are back, and any other before.
_SWITCHES = {
    "kernel_value": "kernel_values.KernelValueSwitch",
    "container": "kubelet_container.ArgumentsSwitch",
    "confinement": "confinement.ConfinementSwitch",
}
WATCHER_HOME = os.path.join(DIRECTORY, "watcher")


def load(name):
    # type: (str) -> Any
    """`name` is MODULE.MEMBER, in this package."""
    module, __, member = name.partition(".")
    return getattr(importlib.import_module("%s.%s" % (__name__.rpartition(".")[0], module)), member)


def service_for(spec):
    # type: (dict[str, Any]) -> Any
    return load(_SERVICES[spec["kind"]])(spec)


def switch_for(spec):
    # type: (dict[str, Any]) -> Any
    return load(_SWITCHES[spec["kind"]])(spec)


def sections(reader):
    # type: (Any) -> dict[str, Any]
    """The parts of a snapshot that only a node under RKE has."""
    return {
        "kubelet_container": load("kubelet_container.describe")(reader) if docker.is_running() else None,
        "watcher": load("watcher.describe")(reader) if os.path.isdir(WATCHER_HOME) else None,
    }
