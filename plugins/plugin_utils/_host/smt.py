"""SMT, switched through the kernel's runtime control and kept across boots by a unit of ours."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .._common.errors import CpuManagerError
from .._common.findings import Code
from .._kubelet.cpuset import parse_cpuset
from .._node.flavor import Edit
from .._node.snapshot import Probe, Snapshot

SMT_FIXED = Code("smt_not_switchable", "error", "The kernel cannot switch SMT on this machine.")

UNIT = "/etc/systemd/system/nodeops-cpu-manager-smt.service"
# A drop-in pulls the unit in, not a link, so that enabling it is a file write like any other.
WANTED_BY = "/etc/systemd/system/sysinit.target.d/nodeops-cpu-manager-smt.conf"
PROBE = Probe(files=(UNIT, WANTED_BY))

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


def smt_edit(snapshot: Snapshot, wanted: str | None) -> Edit:
    """`wanted` is "on", "off", or None to leave it alone."""
    control = snapshot.raw["hardware"]["smt"]
    if wanted is None or at_boot(snapshot) == control == wanted:
        return Edit()
    if control not in ("on", "off"):
        if wanted == "off" and snapshot.machine.topology.threads_per_core == 1:
            return Edit()
        raise CpuManagerError(
            f'SMT cannot be turned {wanted}: the kernel\'s control says "{control or "nothing"}".',
            "Change it in the firmware, the hypervisor or the kernel's arguments, with the `reboot` playbook.",
            SMT_FIXED,
        )
    texts = {UNIT: _UNIT_TEXT.format(state=wanted), WANTED_BY: _WANTED_BY_TEXT}
    if control == wanted:
        return Edit(texts)
    switch = {"kind": "smt", "before": control, "after": wanted}
    return Edit(texts, (switch,), switched(snapshot, wanted))


def at_boot(snapshot: Snapshot) -> str:
    """What the control will say after the next boot."""
    hardware = snapshot.raw["hardware"]
    if hardware["smt"] not in ("on", "off"):
        return hardware["smt"]
    unit = snapshot.text(UNIT)
    if unit and snapshot.text(WANTED_BY):
        return "off" if "echo off" in unit else "on"
    return "off" if hardware["nosmt"] else "on"


def after_reboot(snapshot: Snapshot) -> Snapshot:
    return snapshot.assuming(switched(snapshot, at_boot(snapshot)))


def switched(snapshot: Snapshot, state: str) -> Mapping[str, Any]:
    """The snapshot's hardware with the control at `state`."""
    hardware = snapshot.raw["hardware"]
    if hardware["smt"] == state:
        return {}
    topology = snapshot.machine.topology
    if state == "off":
        rows = topology.without_smt().rows
    else:
        # The kernel hides where an offline CPU sits. Siblings are numbered in the order of their cores.
        offline = sorted(parse_cpuset(hardware["present"]) - topology.online)
        online = topology.rows
        rows = sorted(online + [[cpu, *online[index % len(online)][1:]] for index, cpu in enumerate(offline)])
    caches = dict(hardware["uncore_caches"])
    uncore_caches = [[row[0], caches.get(row[0])] for row in rows]
    return {"hardware": {**hardware, "cpus": rows, "smt": state, "uncore_caches": uncore_caches}}
