"""Exclusive CPUs, which the kubelet checks at admission and the scheduler does not see.

The answers come from the admission model. This module only asks it what planning needs to know.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from .._kubelet.admission import Managers, Needs, Rules
from .._kubelet.effective import NEWEST_MINOR
from .._kubelet.gates import gate_enabled
from .interface import Pinning
from .nodesets import NodeSet
from .objects import Node, PodRequests

# For a Node that reports no version: the last one that can reject a running pod at a plain restart.
_ASSUMED_MINOR = 36


class StaticKubelet:
    """One configuration of the static policy, and the nodes that have it before or after their change."""

    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self.nodes: NodeSet = 0
        self._empty = Managers(rules)
        self.pinnable_cpus = self._empty.room

    def start(self) -> Managers:
        """With no state, and no pod yet."""
        return self._empty.copy()

    def takes_part(self, requests: PodRequests) -> bool:
        return self._empty.takes_part(requests.needs)

    def exclusive_cpus(self, requests: PodRequests) -> int:
        return self._empty.cpus_wanted(requests.needs)

    def misaligned(self, requests: PodRequests) -> bool:
        return self._empty.misaligned(requests.needs)

    def never_admits(self, requests: PodRequests) -> bool:
        """Whatever else runs there. An empty node is not the best case: an init container can pick a bad NUMA node."""
        needs = requests.needs
        if needs is None or not self.takes_part(requests):
            return False
        if self.exclusive_cpus(requests) > self.pinnable_cpus:
            return True
        parts = [needs] if self.rules.pod_scope or needs.pod_level else _each_container_alone(needs)
        return any(self.start().admit(None, part).admitted is False for part in parts)

    def doubt(self, requests: PodRequests) -> str | None:
        """Why the model cannot tell whether the pod is admitted, even to an empty node."""
        if not self.takes_part(requests):
            return None
        outcome = self.start().admit(None, requests.needs)
        return outcome.doubt.finding.message if outcome.doubt and outcome.admitted is None else None


class StaticKubelets:
    """A fleet has few different configurations, so each question is asked once for all nodes that share one."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self._nodes = nodes
        self._by_rules: dict[Rules, StaticKubelet] = {}

    def __iter__(self) -> Iterator[StaticKubelet]:
        return iter(self._by_rules.values())

    def add(self, node: int, pinning: Pinning) -> StaticKubelet:
        rules = pinning.rules if pinning.has_version else _for_version(pinning.rules, self._nodes[node])
        kubelet = self._by_rules.get(rules) or self._by_rules.setdefault(rules, StaticKubelet(rules))
        kubelet.nodes |= 1 << node
        return kubelet

    def doubts(self, requests: PodRequests, eligible: NodeSet) -> set[str]:
        return {doubt for kubelet in self if kubelet.nodes & eligible and (doubt := kubelet.doubt(requests))}

    def fewest_exclusive_cpus(self, requests: PodRequests) -> int:
        return min((kubelet.exclusive_cpus(requests) for kubelet in self), default=0)


def _for_version(rules: Rules, node: Node) -> Rules:
    minor = min(node.version.minor, NEWEST_MINOR) if node.version else _ASSUMED_MINOR
    return replace(
        rules,
        minor=minor,
        sidecars_gate=gate_enabled("SidecarContainers", {}, minor),
        pod_level_gate=gate_enabled("PodLevelResources", {}, minor),
        pod_level_managers_gate=gate_enabled("PodLevelResourceManagers", {}, minor),
    )


def _each_container_alone(needs: Needs) -> Iterable[Needs]:
    return (needs._replace(containers=(container._replace(kind="app"),)) for container in needs.containers)


def asks_for_whole_cpus(requests: PodRequests) -> bool:
    """Whether a container that keeps running is pinned under the static policy with its default gates."""
    needs = requests.needs
    if needs is None or needs.pod_level:
        return False
    return any(each.kind != "init" and each.millicores and not each.millicores % 1000 for each in needs.containers)
