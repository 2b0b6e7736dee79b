"""MicroShift is recognised only to say where its settings go. Its kubelet has no process or arguments to read."""

from __future__ import annotations

from ..._common.errors import CpuManagerError
from ..._node.flavor import OWNED_ELSEWHERE, Choices, Flavor
from ..._node.snapshot import Probe, Snapshot

_UNIT = "microshift.service"


class MicroShift(Flavor):
    name = "microshift"
    rank = 15  # before any flavor that a leftover unit would satisfy
    probe = Probe(units=("microshift",))

    @classmethod
    def detect(cls, snapshot: Snapshot, choices: Choices) -> None:
        if not snapshot.unit_files(_UNIT) or snapshot.kubelets or choices.unit not in (None, "microshift", _UNIT):
            return
        unit = snapshot.units[_UNIT]
        if not (unit["main"] or unit["properties"].get("UnitFileState") == "enabled"):
            return  # only installed
        raise CpuManagerError(
            "This host has MicroShift, which we neither read nor change: the kubelet runs inside its process, and "
            "every start writes the kubelet's file anew.",
            "Put the KubeletConfiguration fields under the key kubelet in /etc/microshift/config.yaml; the static "
            "policy needs reservedSystemCPUs too. Then stop microshift, delete cpu_manager_state and "
            "memory_manager_state in /var/lib/kubelet, and start it again.",
            OWNED_ELSEWHERE,
        )
