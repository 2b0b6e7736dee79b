"""What the managers answer for one pod, and why an answer can be in doubt."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from ..._common.findings import Code, Finding
from ..bitmask import members

# The kubelet's reasons, as in a rejected pod's `status.reason`.
NOT_ENOUGH = "UnexpectedAdmissionError"
SMT_ALIGNMENT = "SMTAlignmentError"
TOPOLOGY_AFFINITY = "TopologyAffinityError"
EMPTY_POD_POOL = "EmptyPodSharedPoolError"

DEVICES = Code("depends_on_devices", "warning", "What a pod gets depends on devices, which are not modelled.")
GATE_NOT_MODELLED = Code("gate_not_modelled", "warning", "A feature gate is on whose effect on pods is not modelled.")
UNFORESEEABLE = Code(
    "admission_unforeseeable", "warning", "What a pod gets is left to chance, or lies beyond the model's limits."
)


class Rejected(Exception):
    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


class Doubt(NamedTuple):
    """`cpus_only` says that the verdict holds, and only which CPUs are picked is open.

    `gave_up` says that there is not even a guess.
    """

    finding: Finding
    cpus_only: bool = False
    gave_up: bool = False


class Outcome(NamedTuple):
    """`masks` has the exclusive CPUs of each container that gets some. `pod_mask` is the pod's own pool, if any."""

    reason: str | None = None
    masks: Mapping[str, int] = {}
    pod_mask: int = 0
    doubt: Doubt | None = None

    @property
    def admitted(self) -> bool | None:
        return None if self.doubt and not self.doubt.cpus_only else self.reason is None

    @property
    def cpus(self) -> dict[str, frozenset[int]]:
        return {name: frozenset(members(mask)) for name, mask in self.masks.items()}


def worse(first: Doubt | None, second: Doubt | None) -> Doubt | None:
    return second if first is None or (second and first.cpus_only and not second.cpus_only) else first
