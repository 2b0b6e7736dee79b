"""The things that a transaction can control, by the `kind` that the controller names."""

from __future__ import absolute_import, division, print_function

from . import kubelet_container, watcher
from .confinement import ConfinementSwitch
from .kernel_values import KernelValueSwitch
from .systemd import SystemdService

MYPY = False
if MYPY:
    from typing import Any

# A service runs the kubelet; see SystemdService for the methods.
_SERVICES = {"systemd": SystemdService, "docker": kubelet_container.DockerService}  # type: dict[str, Any]

# A switch is a change that is not a file. `apply()` and `revert()` run while the kubelet is stopped, and can be
# repeated. `check()` runs before the kubelet is stopped, and `finish()` once the change is committed.
# One with `follows_files` is reverted after the files are back, and any other before.
_SWITCHES = {
    "kernel_value": KernelValueSwitch,
    "container": kubelet_container.ArgumentsSwitch,
    "confinement": ConfinementSwitch,
}  # type: dict[str, Any]

# Further parts of a snapshot, by key. Each function takes the snapshot's Reader.
SECTIONS = {"kubelet_container": kubelet_container.describe, "watcher": watcher.describe}  # type: dict[str, Any]


def service_for(spec):
    # type: (dict[str, Any]) -> Any
    return _SERVICES[spec["kind"]](spec)


def switch_for(spec):
    # type: (dict[str, Any]) -> Any
    return _SWITCHES[spec["kind"]](spec)
