"""What a Guaranteed pod is due from the managers of one kubelet version."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from .cpus import Claim
from .pods import Amounts, Container, Kind, Needs, peak
from .rules import Rules


class Claims(NamedTuple):
    """`memory` goes with `cpus`, item by item. `pooled` says that the pod gets its share as a whole."""

    cpus: tuple[Claim, ...] = ()
    memory: tuple[Amounts | None, ...] = ()
    total_cpus: int = 0
    total_memory: Amounts | None = ()
    pooled: bool = False

    @property
    def leaves_no_cpus(self) -> bool:
        """Would a container that relies on the pod's pool find it empty?"""
        return _runs_dry([(kind, count or None) for __, kind, count in self.cpus], self.total_cpus)

    @property
    def leaves_no_memory(self) -> bool:
        parts = [(kind, dict(sizes or ())) for (__, kind, _amounts), sizes in zip(self.cpus, self.memory, strict=True)]
        return any(
            _runs_dry([(kind, sizes.get(resource, 0) if sizes else None) for kind, sizes in parts], total)
            for resource, total in self.total_memory or ()
        )


def is_passed_over(rules: Rules, needs: Needs) -> bool:
    """From 1.34 the managers leave a pod with pod-level resources alone, unless they have learnt to serve it."""
    if needs.pod_level is None or rules.minor < 34:
        return False
    if rules.minor < 36:
        return rules.pod_level_gate
    return not (rules.pod_level_gate and rules.pod_level_managers_gate)


def is_eligible(rules: Rules, needs: Needs, container: Container) -> bool:
    """Under pod-level resources only a container that is Guaranteed on its own gets anything of its own."""
    return container.guaranteed or not (needs.pod_level and rules.pod_level_managers_gate)


def claims_of(rules: Rules, needs: Needs) -> Claims:
    if is_passed_over(rules, needs):
        return Claims()
    cpus: list[Claim] = []
    memory: list[Amounts | None] = []
    for container in needs.containers:
        eligible = is_eligible(rules, needs, container)
        # The managers know of sidecars from 1.29.
        kind = "init" if container.kind == "sidecar" and rules.minor < 29 else container.kind
        cpus.append((container.name, kind, _whole_cpus(rules, container) if eligible else 0))
        memory.append(container.memory if eligible else ())

    if needs.pod_level and rules.pod_level_managers_gate and rules.pod_scope:
        sizes = needs.pod_level.memory and tuple(item for item in needs.pod_level.memory if item[1])
        return Claims(tuple(cpus), tuple(memory), _whole_cpus(rules, needs.pod_level), sizes, pooled=True)
    total_cpus = peak((kind, count) for __, kind, count in cpus)
    return Claims(tuple(cpus), tuple(memory), total_cpus, _total_memory([kind for __, kind, _amounts in cpus], memory))


def _whole_cpus(rules: Rules, container: Container) -> int:
    return 0 if rules.reserved_cpus is None or container.millicores % 1000 else container.millicores // 1000


def _total_memory(kinds: Sequence[Kind], memory: Sequence[Amounts | None]) -> Amounts | None:
    if None in memory:
        return None
    parts = [(kind, dict(sizes or ())) for kind, sizes in zip(kinds, memory, strict=True)]
    # The kubelet forgets a kind of memory that only init containers ask for.
    resources = sorted({resource for kind, sizes in parts if kind == "app" for resource in sizes})
    return tuple((resource, peak((kind, sizes.get(resource, 0)) for kind, sizes in parts)) for resource in resources)


def _runs_dry(parts: Sequence[tuple[Kind, int | None]], pool: int) -> bool:
    """An amount is None for a container that relies on the pool."""
    lasting = 0
    for kind, amount in parts:
        if kind != "init":
            lasting += amount or 0
        elif amount is None and lasting >= pool:
            return True
    return lasting >= pool and any(amount is None for kind, amount in parts if kind != "init")
