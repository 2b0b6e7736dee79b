"""The arithmetic behind a kubelet's reason to reject a pod."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from .._common.wording import counted
from .._kubelet.admission import NOT_ENOUGH, SMT_ALIGNMENT, TOPOLOGY_AFFINITY, Managers, Pod
from .._kubelet.admission.claims import claims_of
from .._kubelet.admission.outcome import EMPTY_POD_POOL
from .._planning.wording import quantity
from .nodes import NodeView
from .wording import joined

BY_THE_MANAGERS = (NOT_ENOUGH, SMT_ALIGNMENT, TOPOLOGY_AFFINITY, EMPTY_POD_POOL)
_GATES = {
    "InitContainerRestartPolicyForbidden": "SidecarContainers",
    "PodLevelResourcesNotSupported": "PodLevelResources",
}
_ELSEWHERE = "or send the pod to a node with more room: the scheduler does not see this"


class Told(NamedTuple):
    message: str
    remedy: str


def is_rejection(reason: str) -> bool:
    return reason in BY_THE_MANAGERS or reason in _GATES or reason.startswith("OutOf")


def why_rejected(reason: str, pod: Pod, view: NodeView, managers: Managers) -> Told:
    """For any reason but `OutOf...`. `managers` hold what the node's other pods have."""
    if reason in _GATES:
        return Told(f"The kubelet's gate {_GATES[reason]} is off.", "Do without that feature, or use a newer node.")
    if reason == EMPTY_POD_POOL:
        message = "Its pinned containers take all of spec.resources, and leave nothing for its other containers."
        return Told(message, "Raise spec.resources above the sum of the pinned containers.")
    if view.reading is None or pod.needs is None:
        return Told("The node's free CPUs were not read.", "Let Ansible reach the node, and ask again.")

    claims, step = claims_of(view.rules, pod.needs), view.cpu_step
    if managers.misaligned(pod.needs):
        odd = [(name, count) for name, __, count in claims.cpus if count % step] or [("the pod", claims.total_cpus)]
        asks = joined([f"{name} asks for {counted(count, 'CPU')}" for name, count in odd])
        sizes = joined([f"{count + -count % step} CPUs for {name}" for name, count in odd])
        return Told(f"Under full-pcpus-only CPUs come in cores of {step}, and {asks}.", f"Ask for {sizes}.")

    wanted = f"It needs {counted(claims.total_cpus, 'exclusive CPU')}"
    if claims.total_cpus > managers.room:
        most = managers.room // step * step
        remedy = f"Ask for at most {most}" if most else "Take a pinned pod off the node"
        return Told(f"{wanted}. {_free_cpus(view, managers)}", f"{remedy}, {_ELSEWHERE}.")
    memory = dict(claims.total_memory or ()) if view.rules.memory is not None else {}
    if claims.total_memory is None and view.rules.memory is not None:
        message = "The Static memory manager cannot read a request that is no whole number of bytes."
        return Told(message, "Write the memory as a whole number, such as 100Mi in place of 0.1Gi.")
    wanted = joined([wanted, *(quantity(*item) for item in memory.items())])
    policy = view.rules.topology_policy
    aligned = {"single-numa-node": " on one NUMA node", "restricted": " on as few NUMA nodes as can hold that"}
    return Told(
        f"{wanted}{aligned.get(policy, '')}. Free: {_free_by_numa(view, managers, memory)}.",
        f"Ask for no more than one NUMA node has free, {_ELSEWHERE}.",
    )


def shortage(resource: str, wanted: int, allocatable: int, free: int) -> str:
    taken = quantity(resource, allocatable - free)
    return (
        f"it requests {quantity(resource, wanted)}, and {quantity(resource, max(free, 0))} is free"
        f" ({quantity(resource, allocatable)} allocatable, {taken} requested by other pods)"
    )


def _free_cpus(view: NodeView, managers: Managers) -> str:
    online, reserved = view.rules.topology.online, view.rules.reserved_cpus or frozenset()
    free = len(managers.free_cpus)
    parts = [f"{len(reserved)} reserved", f"{len(online) - len(reserved) - free} pinned to other pods"]
    if beside := free - managers.room:
        parts.append(f"{beside} on the cores of reserved CPUs")
    return f"Of the node's {len(online)}, with {joined(parts)}, {managers.room} can be given."


def _free_by_numa(view: NodeView, managers: Managers, memory: Mapping[str, int]) -> str:
    parts = []
    for numa in view.rules.numa_nodes:
        cpus = view.rules.topology.numa_nodes.get(numa, frozenset()) & managers.free_cpus
        sizes = [quantity(resource, managers.free_memory(numa).get(resource, 0)) for resource in memory]
        parts.append(f"{joined([counted(len(cpus), 'CPU'), *sizes])} on NUMA node {numa}")
    return "; ".join(parts)
