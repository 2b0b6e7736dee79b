"""SMT, switched through the kernel's runtime control and kept across boots by a unit of ours."""

from __future__ import annotations

import re
from typing import Any

from .._common.booleans import parse_boolean
from .._common.errors import CpuManagerError
from .._common.findings import Code
from .._kubelet.cpuset import parse_cpuset
from .._node.flavor import Edit
from .._node.host_setting import HostSetting
from .._node.protocol import Overrides
from .._node.reading import Reading
from .._node.snapshot import Probe, Snapshot

SMT_FIXED = Code("smt_not_switchable", "error", "The kernel cannot switch SMT on this machine.")

UNIT = "/etc/systemd/system/nodeops-cpu-manager-smt.service"
# A drop-in pulls the unit in, not a link, so that enabling it is a file write like any other.
WANTED_BY = "/etc/systemd/system/sysinit.target.d/nodeops-cpu-manager-smt.conf"
CONTROL = "/sys/devices/system/cpu/smt/control"
_KERNEL_ARGUMENTS = "/proc/cmdline"

_UNIT_TEXT = """\
# Written by nodeops.cpu_manager.
[Unit]
Description=Turn SMT {state} before the kubelet starts
DefaultDependencies=no
Before=sysinit.target

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/bin/sh -c 'echo {state} > /sys/devices/system/cpu/smt/control'
"""
_WANTED_BY_TEXT = """\
# Written by nodeops.cpu_manager.
[Unit]
Wants=nodeops-cpu-manager-smt.service
"""


class Smt(HostSetting):
    name = variable = "smt"
    doc = "Turn SMT on or off, now and at every boot."
    probe = Probe(files=(UNIT, WANTED_BY), kernel_values=(CONTROL, _KERNEL_ARGUMENTS))
    changes_cpus = True

    def parse(self, typed: Any) -> str:
        return "on" if parse_boolean(typed) else "off"

    def edit(self, node: Reading, wanted: str | None) -> Edit:
        snapshot = node.snapshot
        if wanted is None:
            return Edit()
        control = snapshot.kernel_value(CONTROL)
        if _at_boot(snapshot) == control == wanted:
            return Edit()
        if control not in ("on", "off"):
            if wanted == "off" and node.topology.threads_per_core == 1:
                return Edit()
            raise CpuManagerError(
                f'SMT cannot be turned {wanted}: the kernel\'s control says "{control or "nothing"}".',
                "Change it in the firmware, the hypervisor or the kernel's arguments, with the `reboot` playbook.",
                SMT_FIXED,
            )
        files = Edit({UNIT: _UNIT_TEXT.format(state=wanted), WANTED_BY: _WANTED_BY_TEXT})
        return files + self.switch(snapshot, CONTROL, wanted)

    def after_reboot(self, snapshot: Snapshot) -> Snapshot:
        return self.switch(snapshot, CONTROL, _at_boot(snapshot)).applied_to(snapshot)

    def describe(self, snapshot: Snapshot) -> str:
        return snapshot.kernel_value(CONTROL)

    def keeps_cpus_offline(self, snapshot: Snapshot) -> bool:
        return snapshot.kernel_value(CONTROL) in ("off", "forceoff")

    def switched(self, snapshot: Snapshot, path: str, value: str) -> Overrides:
        hardware, topology = snapshot.raw["hardware"], snapshot.machine.topology
        if value == "off":
            rows = topology.without_smt().rows
        else:
            # The kernel hides where an offline CPU sits. Siblings are numbered in the order of their cores.
            offline = sorted(parse_cpuset(hardware["present"]) - topology.online)
            online = topology.rows
            rows = sorted(online + [[cpu, *online[index % len(online)][1:]] for index, cpu in enumerate(offline)])
        caches = {row[0]: row[1] for row in hardware["uncore_caches"]}
        uncore_caches = [[row[0], caches.get(row[0])] for row in rows]
        return {
            **super().switched(snapshot, path, value),
            "hardware": {**hardware, "cpus": rows, "uncore_caches": uncore_caches},
        }


def _at_boot(snapshot: Snapshot) -> str:
    """What the control will say after the next boot."""
    control = snapshot.kernel_value(CONTROL)
    if control not in ("on", "off"):
        return control
    unit = snapshot.text(UNIT)
    if unit and snapshot.text(WANTED_BY):
        return "off" if "echo off" in unit else "on"
    return "off" if re.search(r"\bnosmt\b", snapshot.kernel_value(_KERNEL_ARGUMENTS)) else "on"


SETTING = Smt()
