"""The scheduler knows nothing of CPU policies, so a drain can move a pinned pod to a node that does not pin it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache

from .._common.findings import Code, Finding
from .interface import NodeChange, PinnedWorkload, PlanOptions
from .nodesets import members, node_set
from .objects import Cluster, Owner, Pod
from .pinning import asks_for_whole_cpus
from .problem import Problem
from .wording import listed

PINNING_AT_RISK = Code(
    "pinning_at_risk", "warning", "A drain can move a pinned pod to a node without the static policy."
)
PINNING_LOST = Code("pinning_lost", "warning", "A drain moved a pinned pod to a node without the static policy.")

_KEEP_PINNED = (
    "Keep them on nodes with the static policy by a nodeSelector, or give the other nodes that policy too "
    "(`cpu_manager_hosts`; in capacity_info, `changes` and `pinned`)."
)


def turns_that_keep_pinning(
    cluster: Cluster, changes: Mapping[str, NodeChange], options: PlanOptions
) -> dict[str, int]:
    """Nodes with pinned pods wait for those that gain the policy. Nodes that lose it go last of all."""
    if not options.drain or not options.pinned:
        return {}
    keeping = {name for name, change in changes.items() if change.pinning and name in options.pinned}
    holders = {str(pod.node) for pod in cluster.pods if pod.node in keeping and _qualifies(pod)}
    if not holders:
        return {}
    gaining = any(change.pinning and name not in options.pinned for name, change in changes.items())
    losing = [name for name, change in changes.items() if not change.pinning and name in options.pinned]
    return {**dict.fromkeys(holders if gaining else (), 1), **dict.fromkeys(losing, 2)}


def pinning_at_risk(problem: Problem, waves: Sequence[tuple[int, ...]]) -> Iterator[Finding]:
    """Whatever one simulation did, the real scheduler may choose any node that a pod can use."""
    if not problem.drains or not problem.options.pinned:
        return
    if not problem.options.ordered:  # Then any node may be the first.
        waves = [tuple(node for wave in waves for node in wave)]
    unpinning = node_set(node for node in members(problem.up) if not problem.static_kubelet(node, changed=False))
    pods, destinations = [], 0
    for wave in waves:
        out = node_set(wave) if problem.options.ordered else 0
        for node in wave:
            # Who takes the policy off a node expects its pods to lose their CPUs.
            if problem.static_kubelet(node, changed=False) and problem.static_kubelet(node, changed=True):
                for pod, pod_class in problem.evicted(node):
                    if _qualifies(pod) and (nodes := pod_class.eligible & unpinning & ~out):
                        pods.append(pod)
                        destinations |= nodes
        unpinning &= ~node_set(wave)
        unpinning |= node_set(
            node
            for node in wave
            if problem.is_uncordoned_after(node) and not problem.static_kubelet(node, changed=True)
        )
    if pods:
        yield PINNING_AT_RISK.finding(
            f"These pods have exclusive CPUs today: {listed(pods)}. Their replacements can land on "
            f"{listed(map(problem.name, members(destinations)))}, not known to run the static policy by then, "
            "and would run there without them.",
            _KEEP_PINNED,
            pods[0].node,
        )


def pinned_workloads(problem: Problem) -> tuple[PinnedWorkload, ...]:
    """Those with a pinned pod that a drain evicts, unless its node is meant to lose the policy."""
    pinned = problem.options.pinned
    evicted = {
        (pod.namespace, pod.owner)
        for node, change in problem.changes.items()
        if change.pinning and problem.name(node) in pinned
        for pod, __ in problem.evicted(node)
        if _qualifies(pod)
    }
    if not evicted:
        return ()
    found = []
    for (namespace, owner), pods in _by_workload(each.pod for running in problem.running for each in running).items():
        if (namespace, owner) in evicted:
            count = sum(pod.node in pinned for pod in pods)
            found.append(PinnedWorkload(namespace, owner.kind, owner.name, count, len(pods) - count))
    return tuple(found)


def lost_pinning(
    before: Iterable[PinnedWorkload], cluster: Cluster, is_static: Callable[[str], bool | None]
) -> list[Finding]:
    """One finding for each workload that has fewer pinned pods than before, and more that are not.

    `is_static` tells whether a node runs the static policy now, or None if that is not known. It is asked once for
    each node that holds a pod of these workloads.
    """
    is_static, now = cache(is_static), _by_workload(cluster.pods)
    findings = []
    for workload in before:
        pods = now.get((workload.namespace, Owner(workload.kind, workload.name)), [])
        unpinned = [pod for pod in pods if not is_static(str(pod.node))]
        if len(unpinned) > workload.unpinned and len(pods) - len(unpinned) < workload.pinned:
            certain = sum(is_static(str(pod.node)) is False for pod in unpinned) > workload.unpinned
            findings.append(
                (PINNING_LOST if certain else PINNING_AT_RISK).finding(
                    f"The {workload.kind} {workload.namespace}/{workload.name} {'has' if certain else 'may have'} lost "
                    f"exclusive CPUs: {listed(unpinned)} went to {listed(pod.node for pod in unpinned)}, where the "
                    f"policy is {'not static' if certain else 'not known'}. Pinned pods: {workload.pinned} before, "
                    f"{len(pods) - len(unpinned)} now.",
                    f"{_KEEP_PINNED} Then delete those pods, so that they are placed anew.",
                    unpinned[0].node,
                )
            )
    return findings


def _by_workload(pods: Iterable[Pod]) -> dict[tuple[str, Owner], list[Pod]]:
    found = defaultdict(list)
    for pod in pods:
        if pod.owner and pod.node and _qualifies(pod):
            found[pod.namespace, pod.owner].append(pod)
    return found


def _qualifies(pod: Pod) -> bool:
    return asks_for_whole_cpus(pod.requests) and pod.on_drain == "moves" and pod.state != "completed"
