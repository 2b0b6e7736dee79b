"""The little that planning keeps of a cluster. Replicas share their `PodRequests`, `Rules` and labels."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from .._common.errors import CpuManagerError
from .._common.selectors import Requirement, Selector
from .._kubelet.admission import Needs
from .._kubelet.version import Version

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
NODE_NAME = "metadata.name"  # `matchFields` is read as a requirement on this label, which every node is given.
DECLARED_FEATURE = "status.declaredFeatures/"  # Likewise, each feature of a node becomes a label.
CORDON_TAINT = "node.kubernetes.io/unschedulable"
DOWN_TAINTS = (CORDON_TAINT, "node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")

# Any other kind that owns a pod or a budget is an operator's.
BUILT_IN_OWNERS = frozenset(
    ("CronJob", "DaemonSet", "Deployment", "Job", "Node", "ReplicaSet", "ReplicationController", "StatefulSet")
)

NodeTerms = tuple[Selector, ...]  # Any one of them must match.


class Taint(NamedTuple):
    key: str
    value: str
    effect: str


class Toleration(NamedTuple):
    key: str
    operator: str
    value: str
    effect: str

    def tolerates(self, taint: Taint) -> bool:
        if self.key not in ("", taint.key) or self.effect not in ("", taint.effect):
            return False
        if self.operator in ("Exists", "Equal"):
            return self.operator == "Exists" or self.value == taint.value
        # Unlike in a label, a number in a taint may have no leading zero.
        if self.operator in ("Gt", "Lt") and not re.fullmatch("0|-?[1-9][0-9]*", taint.value):
            return False
        return Requirement(self.key, self.operator, (self.value,)).accepts(taint.value)


class PodTerm(NamedTuple):
    """Some pods, counted for each value of a node label."""

    topology_key: str
    selector: Selector
    namespaces: tuple[str, ...]
    namespace_selector: Selector | None = None


class Spread(NamedTuple):
    term: PodTerm
    max_skew: int
    min_domains: int
    honors_affinity: bool
    honors_taints: bool


class Owner(NamedTuple):
    kind: str
    name: str


class HostPort(NamedTuple):
    protocol: str
    port: int
    address: str  # Empty for every address.

    def collides_with(self, other: HostPort) -> bool:
        return self[:2] == other[:2] and (self.address == other.address or "" in (self.address, other.address))


@dataclass(frozen=True, eq=False, slots=True)
class PodRequests:
    amounts: tuple[tuple[str, int], ...]  # CPU in millicores; `pods` is always there.
    cpu: int
    memory: int
    needs: Needs | None  # What the kubelet's CPU and memory managers see, if the pod is Guaranteed.
    # Only during an in-place resize: what the kubelet has granted, and so admits again when it restarts.
    allocated: PodRequests | None = None

    @property
    def for_kubelet(self) -> PodRequests:
        return self.allocated or self


@dataclass(frozen=True, eq=False, slots=True)
class Rules:
    """Where a pod may go, and where it would like to."""

    node_terms: NodeTerms
    tolerations: tuple[Toleration, ...]
    host_ports: tuple[HostPort, ...]
    affinity: tuple[PodTerm, ...]
    anti_affinity: tuple[PodTerm, ...]
    spreads: tuple[Spread, ...]
    preferred_nodes: tuple[tuple[int, Selector], ...]
    preferred_pods: tuple[tuple[int, PodTerm], ...]  # Anti-affinity has a negative weight.
    soft_spreads: tuple[Spread, ...]
    default_scheduler: bool
    node_features: tuple[str, ...]
    ephemeral_volumes: tuple[str | None, ...]  # The StorageClass of each; None for the default one.
    runtime_class: str | None
    overhead: Mapping[str, int]
    unmodelled: tuple[str, ...]

    def tolerates(self, taint: Taint) -> bool:
        return any(toleration.tolerates(taint) for toleration in self.tolerations)


@dataclass(frozen=True, eq=False, slots=True)
class Pod:
    namespace: str
    name: str
    node: str | None
    labels: Mapping[str, str]
    requests: PodRequests
    rules: Rules
    claims: tuple[str, ...]
    on_drain: Literal["moves", "stays", "vanishes"]
    owner: Owner | None
    state: Literal["ready", "unready", "pending", "completed"]
    priority: int
    preempts: bool
    created: str

    @property
    def is_static(self) -> bool:
        return self.owner is not None and self.owner.kind == "Node"

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


@dataclass(frozen=True, slots=True)
class Node:
    name: str
    labels: Mapping[str, str]
    taints: tuple[Taint, ...]  # Without those that only say that it is down.
    allocatable: Mapping[str, int]
    ready: bool
    cordoned: bool
    held_by_us: bool  # An interrupted run had begun on it.
    cordon_stays: bool  # Someone else cordoned it.
    control_plane: bool
    zone: str | None
    kubelet_version: str

    @property
    def down(self) -> bool:
        return self.cordoned or not self.ready

    @property
    def version(self) -> Version | None:
        try:
            return Version.parse(self.kubelet_version)
        except CpuManagerError:
            return None


@dataclass(frozen=True, slots=True)
class Budget:
    namespace: str
    name: str
    selector: Selector
    min_available: int | str | None
    max_unavailable: int | str | None
    always_evicts_unready: bool
    expected_pods: int  # As its controller last counted them; 0 if it has not.
    uncounted: bool  # Its controller cannot count the pods, and so allows nothing.
    owned_by_operator: bool

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


@dataclass(frozen=True, slots=True)
class StorageClass:
    allowed_nodes: NodeTerms
    provisions: bool  # Otherwise it only hands out volumes that someone has made.
    waits_for_pod: bool  # volumeBindingMode: WaitForFirstConsumer
    default_since: str | None


@dataclass
class Cluster:
    nodes: dict[str, Node] = field(default_factory=dict)
    pods: list[Pod] = field(default_factory=list)
    budgets: list[Budget] = field(default_factory=list)
    claims: dict[tuple[str, str], str] = field(default_factory=dict)  # The volume of each bound claim.
    volumes: dict[str, NodeTerms] = field(default_factory=dict)
    namespaces: dict[str, Mapping[str, str]] = field(default_factory=dict)
    storage_classes: dict[str, StorageClass] = field(default_factory=dict)
    # By StorageClass: whether any of its volumes is tied to some nodes.
    volumes_have_topology: dict[str, bool] = field(default_factory=dict)
    runtime_overheads: dict[str, Mapping[str, int]] = field(default_factory=dict)  # By RuntimeClass.
