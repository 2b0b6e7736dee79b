"""What the CPU, memory and topology managers of a restarted kubelet say to the pods that it finds."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from .._common.findings import Code, Finding
from .._common.wording import counted
from .._kubelet.admission import SMT_ALIGNMENT, Managers, Outcome
from .nodesets import NodeSet
from .objects import Pod
from .pinning import StaticKubelet
from .problem import Problem
from .wording import ALIGNMENT, DRAIN, POLICY_OPTIONS, RESERVATION, listed

POD_REJECTED = Code(
    "pod_would_be_rejected", "error", "The restarted kubelet would reject a pod that stays on the node."
)
ADMISSION_IN_DOUBT = Code(
    "admission_in_doubt", "warning", "Whether the restarted kubelet admits a pod depends on what cannot be seen."
)
SMT_MISALIGNED = Code(
    "smt_misaligned_pod", "warning", "A pod asks for part of a core, and may be sent to a node that refuses that."
)

_REJECTING_POLICIES = ("restricted", "single-numa-node")


def pinning_rejections(problem: Problem, node: int, staying: list[Pod]) -> Iterator[Finding]:
    """`staying` is in the order of admission: the oldest first."""
    name, kubelet = problem.name(node), problem.static_kubelet(node, changed=True)
    if kubelet is None:
        return
    if misaligned := [pod for pod in staying if kubelet.misaligned(pod.requests)]:
        threads = kubelet.rules.topology.threads_per_core
        yield POD_REJECTED.finding(
            f"With full-pcpus-only, a restart of the kubelet on {name} would reject {listed(misaligned)} "
            f"({SMT_ALIGNMENT}): a container asks for a number of CPUs that is no multiple of {threads}.",
            f"Make each whole-number CPU request a multiple of {threads}, or leave full-pcpus-only off "
            f"({POLICY_OPTIONS}).",
            name,
        )
    pods = [pod for pod in staying if kubelet.takes_part(pod.requests) and pod not in misaligned]
    if not pods:
        return
    managers = kubelet.start()
    outcomes = _admit(managers, pods)
    is_certain = problem.changes[node].resets_state and _order_is_known(pods)
    if not is_certain and not _rejected(outcomes):
        outcomes = _admit(kubelet.start(), _another_order(pods))
    if _rejected(outcomes):
        yield _too_few_cpus(name, kubelet, outcomes, is_certain)
    elif doubts := {pod: each.doubt for pod, each in outcomes.items() if each.doubt and each.admitted is None}:
        yield ADMISSION_IN_DOUBT.finding(
            f"Whether the kubelet on {name} admits {listed(doubts)} again cannot be told. "
            f"{list(doubts.values())[0].finding.message}",
            "Be ready to re-create these pods, or take them off the node first.",
            name,
        )
    elif not problem.changes[node].resets_state:
        yield from _with_state_kept(problem, node, kubelet, managers, pods)


def _admit(managers: Managers, pods: list[Pod]) -> dict[Pod, Outcome]:
    return {pod: managers.admit(pod, pod.requests.needs, at_start=True) for pod in pods}


def _rejected(outcomes: dict[Pod, Outcome]) -> dict[Pod, str]:
    return {pod: outcome.reason for pod, outcome in outcomes.items() if outcome.reason}


def _order_is_known(pods: list[Pod]) -> bool:
    """Pods of the same second come in any order, and so do static pods, which have a source of their own."""
    shapes = {pod.requests.needs for pod in pods}
    moments = {pod.created for pod in pods}
    if len(shapes) == 1:
        return True
    unambiguous = len({(pod.created, pod.requests.needs) for pod in pods}) == len(moments)
    return unambiguous and all(pod.created and not pod.is_static for pod in pods)


def _another_order(pods: list[Pod]) -> list[Pod]:
    """Static pods first, and those of the same second the other way round."""
    place = {pod: number for number, pod in enumerate(pods)}
    return sorted(pods, key=lambda pod: (not pod.is_static, pod.created, -place[pod]))


def _too_few_cpus(name: str, kubelet: StaticKubelet, outcomes: dict[Pod, Outcome], as_simulated: bool) -> Finding:
    rejected = _rejected(outcomes)
    wanted = sum(kubelet.exclusive_cpus(pod.requests) for pod in outcomes)
    certain = (
        wanted > kubelet.pinnable_cpus
        or any(kubelet.never_admits(pod.requests) for pod in rejected)
        or (as_simulated and any(outcome.admitted is False for outcome in outcomes.values()))
    )
    free = kubelet.start().free_cpus
    by_numa = [str(len(cpus & free)) for cpus in kubelet.rules.topology.numa_nodes.values()]
    parts = f" ({' and '.join(by_numa)} by NUMA node)" if len(by_numa) > 1 else ""
    memory = " with their memory" if kubelet.rules.memory else ""
    return (POD_REJECTED if certain else ADMISSION_IN_DOUBT).finding(
        f"The pods that stay on {name} need {counted(wanted, 'exclusive CPU')}{memory}, and it will have "
        f"{kubelet.pinnable_cpus}{parts}. Its kubelet {'would' if certain else 'may'} reject {listed(rejected)} "
        f"({listed(rejected.values())}).",
        f"Reserve fewer CPUs ({RESERVATION}), relax the alignment ({ALIGNMENT}), or first shrink these pods or take "
        "them off the node.",
        name,
    )


def _with_state_kept(
    problem: Problem, node: int, kubelet: StaticKubelet, holding: Managers, pods: list[Pod]
) -> Iterator[Finding]:
    """The pods have their CPUs already. How many is known here, but not which."""
    name, rules, today = problem.name(node), kubelet.rules, problem.static_kubelet(node, changed=False)
    movable = len(problem.nodes) > 1 and all(pod.on_drain != "stays" for pod in pods)
    remedy = f"Drain the node ({DRAIN})" if movable else "Take these pods off the node for the restart"
    free = holding.room
    rejected = _rejected(_admit(holding, pods))
    if large := [pod for pod, reason in rejected.items() if reason == SMT_ALIGNMENT]:
        yield (POD_REJECTED if problem.nodes[node].version else ADMISSION_IN_DOUBT).finding(
            f"With full-pcpus-only, a restart of the kubelet on {name} would reject {listed(large)} "
            f"({SMT_ALIGNMENT}): kubelets 1.27 to 1.36 compare a running container with the free cores, "
            f"and those hold only {counted(free, 'CPU')}.",
            f"{remedy}, or upgrade the kubelet first.",
            name,
        )
        return
    newly_aligned = (
        today is not None
        and rules.topology_policy in _REJECTING_POLICIES
        and len(rules.numa_nodes) > 1
        and (today.rules.topology_policy, today.rules.pod_scope) != (rules.topology_policy, rules.pod_scope)
    )
    if at_risk := [
        pod for pod in pods if pod in rejected or (newly_aligned and kubelet.exclusive_cpus(pod.requests) > 1)
    ]:
        yield ADMISSION_IN_DOUBT.finding(
            f"On {name}, {listed(at_risk)} keep the CPUs that they have. The restarted kubelet rejects a pod whose "
            f"CPUs do not suit the topology policy {rules.topology_policy}.",
            f"{remedy}.",
            name,
        )


def misaligned_arrivals(problem: Problem) -> Iterator[Finding]:
    strict: defaultdict[StaticKubelet, NodeSet] = defaultdict(int)
    for node, change in problem.changes.items():
        if change.pinning and change.pinning.full_pcpus_only and (kubelet := problem.static_kubelet(node, True)):
            strict[kubelet] |= 1 << node
    by_threads: defaultdict[int, list[Pod]] = defaultdict(list)
    for node, running in enumerate(problem.running if strict else ()):
        for pod, pod_class in running:
            if pod.requests.needs and pod.on_drain == "moves" and (problem.drains or node not in problem.changes):
                for kubelet, nodes in strict.items():
                    if kubelet.misaligned(pod.requests) and pod_class.eligible & nodes:
                        by_threads[kubelet.rules.topology.threads_per_core].append(pod)
    for threads, pods in by_threads.items():
        yield SMT_MISALIGNED.finding(
            f"The scheduler does not know of full-pcpus-only, and can send {listed(pods)} to a node that will "
            f"reject them ({SMT_ALIGNMENT}): a container's CPUs are no multiple of {threads}.",
            f"Make those requests multiples of {threads}, or keep the pods off these nodes.",
        )
