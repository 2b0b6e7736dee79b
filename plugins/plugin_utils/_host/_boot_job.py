"""A shell script that runs at every boot, before the kubelet. Whatever becomes of it, the boot goes on."""

from __future__ import annotations

from dataclasses import dataclass

from .._node.reading import Reading
from ._confinement import UNITS

# Drivers choose CPUs for their interrupts as a link comes up, so this waits for the network if anything does.
_UNIT = """\
[Unit]
Description=Keep {part} on the reserved CPUs
After=network.target network-online.target
Before={kubelet}

[Service]
Type=oneshot
TimeoutStartSec=60
ExecStart=-/bin/sh {script}
"""
# What it finds is noted for the way back, where and as the node code's `confinement.py` does.
_SCRIPT_HEAD = """\
notes=/run/nodeops-cpu-manager/{part}
mkdir -p $notes
test -s $notes/before || grep -H . {paths} >$notes/before
"""


@dataclass(frozen=True)
class BootJob:
    part: str

    @property
    def unit(self) -> str:
        return f"nodeops-cpu-manager-{self.part}.service"

    @property
    def files(self) -> tuple[str, str, str]:
        """The script, its unit, and the drop-in that pulls that in, so that enabling it is a write like any other."""
        wanted_by = f"{UNITS}/multi-user.target.d/nodeops-cpu-manager-{self.part}.conf"
        return f"{UNITS}/{self.unit}.d/confine.sh", f"{UNITS}/{self.unit}", wanted_by

    def texts(self, node: Reading, paths: str, commands: str) -> dict[str, str]:
        """`paths` are those that the commands write to, as shell words."""
        script, unit, wanted_by = self.files
        kubelet = node.flavor.service(node.snapshot).get("unit", "docker.service")
        return {
            script: _SCRIPT_HEAD.format(part=self.part, paths=paths) + commands,
            unit: _UNIT.format(part=self.part, kubelet=kubelet, script=script),
            wanted_by: f"[Unit]\nWants={self.unit}\n",
        }
