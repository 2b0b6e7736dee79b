"""Pods that stay on a node are admitted again when its kubelet starts, as if they had just been scheduled."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from .._common.findings import Code, Finding
from .._common.selectors import matches
from .._kubelet.version import Version
from .objects import HostPort, Pod
from .pinned_admission import ADMISSION_IN_DOUBT, POD_REJECTED, misaligned_arrivals, pinning_rejections
from .problem import MANAGEMENT_CORES, Problem
from .wording import DRAIN, RESERVATION, listed, quantity

THIN_MARGIN = Code("thin_cpu_margin", "warning", "The pods that stay on a node leave it very little CPU.")
COMPLETED_PODS = Code(
    "completed_pods_counted", "warning", "This kubelet version can count Completed pods when it starts."
)
WORKLOAD_PARTITIONING = Code(
    "workload_partitioning", "info", "Some pods request OpenShift's management cores instead of CPU."
)

_BROKEN_RULES = {
    "NodeAffinity": (
        "the node's labels no longer match their nodeSelector or required node affinity",
        "Put the labels back on the node",
    ),
    "NodePorts": ("an older pod has the same host port", "Take one of the two pods off the node"),
    "TaintToleration": ("they do not tolerate a NoExecute taint of the node", "Take the taint off the node"),
}
THIN_MARGIN_PERCENT = 5
# From 1.22 a starting kubelet admitted finished pods again. The fix is in 1.32 and from these patch releases.
_FIXED_IN_PATCH = {28: 14, 29: 9, 30: 5, 31: 1}


def admission_findings(problem: Problem) -> Iterator[Finding]:
    for node in problem.changes:
        # The kubelet admits the oldest first.
        pods = sorted((each.pod for each in problem.staying(node)), key=lambda pod: pod.created)
        rejections = [
            *_breaking_rules(problem, node, pods),
            *_over_allocatable(problem, node, pods),
            *pinning_rejections(problem, node, pods),
        ]
        yield from rejections
        if not rejections:
            yield from _thin_margin(problem, node, pods)
        yield from _completed_pods(problem, node, pods)
        yield from _partitioning(problem, node)
    yield from misaligned_arrivals(problem)


def _breaking_rules(problem: Problem, node: int, pods: list[Pod]) -> Iterator[Finding]:
    """A running pod is not checked when a label or taint changes, but a starting kubelet checks them all."""
    target = problem.nodes[node]
    taints = [taint for taint in target.taints if taint.effect == "NoExecute"]
    if taints and target.version and not target.version.at_least(1, 24):
        taints = []
    ports: list[HostPort] = []
    rejected: defaultdict[str, list[Pod]] = defaultdict(list)
    for pod in pods:
        if not any(matches(term, target.labels) for term in pod.rules.node_terms):
            rejected["NodeAffinity"].append(pod)
        elif any(port.collides_with(taken) for port in pod.rules.host_ports for taken in ports):
            rejected["NodePorts"].append(pod)
        elif not pod.is_static and not all(map(pod.rules.tolerates, taints)):
            rejected["TaintToleration"].append(pod)
        else:
            ports += pod.rules.host_ports
    for reason, refused in rejected.items():
        cause, remedy = _BROKEN_RULES[reason]
        movable = any(pod.on_drain == "moves" for pod in refused) and len(problem.nodes) > 1
        yield POD_REJECTED.finding(
            f"A restart of the kubelet on {target.name} would reject {listed(refused)} ({reason}): {cause}.",
            f"{remedy}, or drain it ({DRAIN})." if movable else f"{remedy}.",
            target.name,
        )


def _over_allocatable(problem: Problem, node: int, pods: list[Pod]) -> Iterator[Finding]:
    allocatable = problem.allocatable(node, changed=True)
    asked = {pod: dict(pod.requests.for_kubelet.amounts) for pod in pods}
    for resource, available in allocatable.items():
        # For a device, the kubelet makes up the number to what it has handed out already.
        if "/" in resource and resource != MANAGEMENT_CORES:
            continue
        used, total, rejected = 0, 0, []
        for pod in pods:
            amount = asked[pod].get(resource, 0)
            total += amount
            if used + amount > available:
                rejected.append(pod)
            else:
                used += amount
        if rejected:
            yield POD_REJECTED.finding(
                f"The pods that stay on {problem.name(node)} request {quantity(resource, total)}, and it will have "
                f"{quantity(resource, available)}: {quantity(resource, total - available)} is missing. "
                f"Its kubelet would reject {listed(rejected)} (OutOf{resource}).",
                f"Reserve less ({RESERVATION}), or first lower the requests of these pods or take them off the node.",
                problem.name(node),
            )


def _thin_margin(problem: Problem, node: int, pods: list[Pod]) -> Iterator[Finding]:
    allocatable, used = (
        problem.allocatable(node, changed=True).get("cpu", 0),
        sum(pod.requests.for_kubelet.cpu for pod in pods),
    )
    if used and (allocatable - used) * 100 < THIN_MARGIN_PERCENT * allocatable:
        largest = sorted(pods, key=lambda pod: -pod.requests.for_kubelet.cpu)
        yield THIN_MARGIN.finding(
            f"The pods that stay on {problem.name(node)} request {used}m of {allocatable}m CPU, which leaves "
            f"{allocatable - used}m. Anything more that its kubelet counts at start gets a pod rejected. "
            f"Largest first: {listed(largest)}.",
            "Free some CPU first, or be ready to re-create a rejected pod.",
            problem.name(node),
        )


def _completed_pods(problem: Problem, node: int, pods: list[Pod]) -> Iterator[Finding]:
    name, version = problem.name(node), problem.nodes[node].version
    completed = [pod for pod in problem.completed[node] if pod.requests.for_kubelet.cpu]
    if problem.drains:
        completed = [pod for pod in completed if pod.on_drain == "stays"]
    if not completed or not version or not _counts_completed_pods(version):
        return
    message = (
        f"Kubelet {version} on {name} can count Completed pods when it starts, and these request "
        f"{sum(pod.requests.for_kubelet.cpu for pod in completed)}m CPU: {listed(completed)}."
    )
    if problem.options.clear_completed:
        yield COMPLETED_PODS.finding(message, "They will be deleted before the restart.", name, "info")
        return
    remedy = "Delete them first, or set `cpu_manager_clear_completed` (in capacity_info, `clear_completed`)."
    yield COMPLETED_PODS.finding(message, remedy, name)
    both = pods + completed
    excess = sum(pod.requests.for_kubelet.cpu for pod in both) - problem.allocatable(node, changed=True).get("cpu", 0)
    if kubelet := problem.static_kubelet(node, changed=True):
        excess = max(excess, 1000 * (sum(kubelet.exclusive_cpus(pod.requests) for pod in both) - kubelet.pinnable_cpus))
    if excess > 0 and pods:
        yield ADMISSION_IN_DOUBT.finding(
            f"With its Completed pods counted, {name} is {excess}m CPU short, and a running pod may be rejected. "
            f"Youngest first: {listed(pod for pod in reversed(pods) if pod.requests.for_kubelet.cpu)}.",
            remedy,
            name,
        )


def _counts_completed_pods(version: Version) -> bool:
    fixed = version.at_least(1, 32) or version.patch >= _FIXED_IN_PATCH.get(version.minor, version.patch + 1)
    return version.at_least(1, 22) and not fixed


def _partitioning(problem: Problem, node: int) -> Iterator[Finding]:
    if MANAGEMENT_CORES not in problem.nodes[node].allocatable:
        return
    asked = sum(dict(each.pod.requests.amounts).get(MANAGEMENT_CORES, 0) for each in problem.running[node])
    pinning = problem.changes[node].pinning
    reserved = 1000 * len(pinning.reserved_cpus) if pinning else None
    if asked:
        crowded = reserved is not None and asked > reserved
        yield WORKLOAD_PARTITIONING.finding(
            f"Platform pods on {problem.name(node)} request {asked}m of {MANAGEMENT_CORES}. They run on the "
            f"reserved CPUs{f', which will be only {reserved}m' if crowded else ''} and do not count as CPU requests.",
            f"Keep the reserved CPUs ({RESERVATION}) equal to the partition's CPU set, and large enough "
            "for these pods.",
            problem.name(node),
            "warning" if crowded else "info",
        )
