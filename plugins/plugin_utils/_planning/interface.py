"""What callers give the planner, and what they get back."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from .._common.errors import CpuManagerError
from .._common.findings import Finding
from .._common.wording import shown
from .._kubelet import admission
from .._kubelet.options import STRICT
from .._kubelet.topology import Topology

Verdict = Literal["fits", "does_not_fit", "unknown"]

_FULL_PCPUS_ONLY = "full-pcpus-only"


@dataclass(frozen=True)
class Pinning:
    """A node under the static policy, as the admission model knows it."""

    rules: admission.Rules
    has_version: bool = True  # Otherwise the rules are for whatever version the Node reports.

    @classmethod
    def from_switches(
        cls,
        topology: Topology,
        reserved_cpus: frozenset[int],
        full_pcpus_only: bool = False,
        single_numa_node: bool = False,
        pod_scope: bool = False,
        strict_cpu_reservation: bool = False,
    ) -> Pinning:
        """For a node whose whole configuration is not at hand."""
        options = frozenset([_FULL_PCPUS_ONLY] * full_pcpus_only + [STRICT] * strict_cpu_reservation)
        rules = admission.Rules(
            topology,
            reserved_cpus,
            cpu_options=options,
            topology_policy="single-numa-node" if single_numa_node else "none",
            pod_scope=pod_scope and single_numa_node,
        )
        return cls(rules, has_version=False)

    @property
    def topology(self) -> Topology:
        return self.rules.topology

    @property
    def reserved_cpus(self) -> frozenset[int]:
        return self.rules.reserved_cpus or frozenset()

    @property
    def full_pcpus_only(self) -> bool:
        return _FULL_PCPUS_ONLY in self.rules.cpu_options

    @property
    def strict_cpu_reservation(self) -> bool:
        return STRICT in self.rules.cpu_options


@dataclass(frozen=True)
class NodeChange:
    """A node as it will be afterwards. An amount left out stays as it is."""

    allocatable_millicores: int | None = None
    allocatable_memory: int | None = None
    hardware: str = ""  # Each kind gets a canary.
    pinning: Pinning | None = None
    resets_state: bool = False  # Whether the kubelet starts without its CPU manager's state.
    canary: bool = False  # The user has named it, so it goes first and alone.


@dataclass(frozen=True)
class PlanOptions:
    max_unavailable: int | str = 1
    max_nodes: int | None = None
    max_width: int | None = None  # Ansible's forks.
    drain: bool = True
    fleet: Collection[str] = ()  # Every targeted node, converged ones too.
    pinned: Mapping[str, Pinning] = field(default_factory=dict)  # Nodes that pin today.
    ordered: bool = True  # False when a platform picks the order.
    clear_completed: bool = False
    down_at_start: Collection[str] = ()  # For `check_wave`: `CapacityPlan.down` of the plan being followed.


@dataclass(frozen=True)
class Wave:
    nodes: tuple[str, ...]
    canary: bool
    zone: str | None
    cpu_headroom_millicores: int  # Left for the displaced pods while the wave is out; negative when some must wait.
    moved_pods: int

    def as_dict(self) -> dict[str, Any]:
        return {**vars(self), "nodes": list(self.nodes)}


@dataclass(frozen=True)
class PinnedWorkload:
    """The pods of one controller that qualify for exclusive CPUs, of which some had them before the first drain."""

    namespace: str
    kind: str
    name: str
    pinned: int
    unpinned: int


@dataclass(frozen=True)
class CapacityPlan:
    verdict: Verdict
    waves: tuple[Wave, ...]
    findings: tuple[Finding, ...]
    deferred: tuple[str, ...] = ()  # Left out by `max_nodes`.
    down: tuple[str, ...] = ()  # Nodes of the fleet that are cordoned or not Ready already.
    pinned_workloads: tuple[PinnedWorkload, ...] = ()  # For `lost_pinning`.


@dataclass(frozen=True)
class WaveCheck:
    """A pod that is not modelled leaves the verdict at `fits` while only one node of the wave has such pods."""

    verdict: Verdict
    findings: tuple[Finding, ...]
    postponed: tuple[str, ...] = ()  # Nodes in doubt beyond the first. They must not be drained with this wave.


def parse_max_unavailable(value: object, total: int) -> int:
    """A count, or a percentage of `total` that is rounded down, but never to zero."""
    match = re.fullmatch(r"([0-9]{1,9}) ?(%?)", str(value).strip()) if isinstance(value, int | str) else None
    if not match or int(match[1]) == 0 or (match[2] and int(match[1]) > 100):
        raise CpuManagerError(
            f"max_unavailable cannot be {shown(value)}.",
            'Give a whole number of nodes from 1, or a percentage from "1%" to "100%".',
        )
    return max(1, total * int(match[1]) // 100) if match[2] else int(match[1])
