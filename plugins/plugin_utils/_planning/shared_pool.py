"""With strict-cpu-reservation the reserved CPUs are not shared, so pinned pods can leave no CPU for the others."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from .._common.findings import Code, Finding
from .._common.wording import counted
from .objects import Pod
from .pinning import StaticKubelet
from .pod_classes import PodClass
from .problem import Problem
from .wording import POLICY_OPTIONS, listed

SHARED_POOL_EMPTY = Code(
    "shared_pool_may_empty",
    "warning",
    "Pinned pods can take every CPU that is not reserved, after which the kubelet does not start again.",
)


def shared_pool_findings(problem: Problem) -> Iterator[Finding]:
    strict = {
        node: (kubelet, len(change.pinning.topology.online - change.pinning.reserved_cpus))
        for node, change in problem.changes.items()
        if change.pinning and change.pinning.strict_cpu_reservation and (kubelet := problem.static_kubelet(node, True))
    }
    if not strict:
        return
    arriving: dict[PodClass, list[Pod]] = {}
    for pod, pod_class in (*problem.leaving, *problem.pending):
        if pod.requests.needs and (pod.on_drain == "moves" or pod.node is None):
            arriving.setdefault(pod_class, []).append(pod)
    for node, (kubelet, unreserved) in strict.items():
        if pods := _pods_that_fill(problem, node, kubelet, unreserved, arriving):
            yield SHARED_POOL_EMPTY.finding(
                f"With strict-cpu-reservation, {listed(pods)} can take all {counted(unreserved, 'CPU')} of "
                f"{problem.name(node)} that are not reserved. The shared pool is then empty, and the kubelet writes a "
                "state file that it refuses at its next start.",
                f"Leave strict-cpu-reservation off ({POLICY_OPTIONS}), or keep a CPU free: a DaemonSet pod that "
                "requests part of one is enough.",
                problem.name(node),
            )


def _pods_that_fill(
    problem: Problem, node: int, kubelet: StaticKubelet, unreserved: int, arriving: dict[PodClass, list[Pod]]
) -> list[Pod]:
    """Pods that pin exactly `unreserved` CPUs and fit on the node together, if there are any."""

    def shared_millicores(pod: Pod) -> int:
        return max(0, pod.requests.for_kubelet.cpu - 1000 * kubelet.exclusive_cpus(pod.requests))

    staying = [each.pod for each in problem.staying(node)]
    spare = problem.allocatable(node, changed=True).get("cpu", 0) - 1000 * unreserved
    spare -= sum(map(shared_millicores, staying))
    missing = unreserved - sum(kubelet.exclusive_cpus(pod.requests) for pod in staying)
    if spare < 0 or missing < 0 or kubelet.pinnable_cpus < unreserved:
        return []
    # For each number of CPUs, some pods that add up to it.
    sums: dict[int, list[Pod]] = {0: [pod for pod in staying if kubelet.exclusive_cpus(pod.requests)]}
    tried: Counter[int] = Counter()
    for pod_class, pods in arriving.items():
        cpus = kubelet.exclusive_cpus(pod_class.requests)
        if not cpus or not pod_class.eligible >> node & 1 or shared_millicores(pods[0]) > spare:
            continue
        for pod in pods[: missing // cpus - tried[cpus]]:
            if kubelet.never_admits(pod.requests):
                break
            tried[cpus] += 1
            sums = {total + cpus: [*chosen, pod] for total, chosen in sums.items() if total < missing} | sums
            if missing in sums:
                return sums[missing]
    return sums.get(missing, [])
