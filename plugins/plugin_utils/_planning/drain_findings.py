"""What can be said about a drain before any pod is placed: hopeless budgets, and rules that are not modelled."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from .._common.findings import Code, Finding
from .._common.wording import counted
from .findings import IN_DOUBT
from .problem import BudgetStatus, PodInfo, Problem
from .wording import listed

BUDGET_NEVER_ALLOWS = Code("budget_never_allows", "error", "A disruption budget can never allow an eviction.")
BUDGETS_OVERLAP = Code("pod_under_two_budgets", "error", "The API server evicts no pod that two budgets cover.")
BUDGET_UNCOUNTED = Code(
    "budget_not_counted", "warning", "A disruption budget allows nothing, because its pods could not be counted."
)
OPERATOR_BUDGET = Code(
    "budget_of_operator", "warning", "A disruption budget allows no eviction, but its operator may lift it."
)
NOT_MODELLED = Code("constraint_not_modelled", "warning", "A pod has a scheduling rule that the check does not model.")
PENDING_ALREADY = Code("pods_pending_already", "info", "Pods that are Pending already compete for room.")
RETURNS_TO_CORDONED = Code("pod_tolerates_cordon", "info", "A pod can be scheduled back onto the node being drained.")


def drain_findings(problem: Problem) -> Iterator[Finding]:
    if not problem.drains:
        return
    yield from _budget_findings(problem)

    unusual = {pod_class for pod_class in problem.moving if pod_class.unmodelled or pod_class.tolerates_cordon}
    moved = [each for each in problem.leaving if each.pod_class in unusual and each.pod.on_drain == "moves"]
    by_rule: defaultdict[str, list[PodInfo]] = defaultdict(list)
    for pod_info in moved:
        for rule in pod_info.pod_class.unmodelled:
            by_rule[rule].append(pod_info)
    for rule, pods in by_rule.items():
        yield NOT_MODELLED.finding(
            f"The place of {_names(pods)} depends on {rule}. The check does not model that.",
            f"Make sure that these pods can run on another node.{_one_in_a_wave(problem, pods)}",
        )
    if tolerant := [each for each in moved if each.pod_class.tolerates_cordon]:
        yield RETURNS_TO_CORDONED.finding(
            f"{_names(tolerant)} tolerate a cordon, so a replacement may land on the node that is being drained.",
            "Narrow their tolerations if they must not run through the restart.",
        )
    if problem.pending:
        yield PENDING_ALREADY.finding(
            f"Pending already: {_names(problem.pending)}. They need no place, but take the room that they find.",
            "Nothing needs doing, unless they ought to be running.",
        )


def doubtful_drains(problem: Problem) -> set[int]:
    """The targets whose drain cannot be judged, for a pod that is not modelled or a budget that may change."""
    pods = [each.pod for pdb in problem.pdbs if pdb.doubt for each in pdb.pods if pdb.protects(each)]
    if any(pod_class.unmodelled for pod_class in problem.moving):
        pods += [pod for pod, pod_class in problem.leaving if pod_class.unmodelled and pod.on_drain == "moves"]
    nodes = {problem.position[pod.node] for pod in pods if pod.node and pod.on_drain != "stays"}
    return nodes & problem.changes.keys() if problem.drains else set()


def _budget_findings(problem: Problem) -> Iterator[Finding]:
    shared: defaultdict[tuple[int, ...], list[PodInfo]] = defaultdict(list)
    for pod_info in problem.leaving:
        if pod_info.pod_class.budgets and pod_info.pod.state != "pending":  # A Pending pod is evicted regardless.
            shared[pod_info.pod_class.budgets].append(pod_info)
    for budgets, pods in shared.items():
        pdbs = [problem.pdbs[budget] for budget in budgets]
        fixed = [pdb for pdb in pdbs if not pdb.of_operator]
        if len(fixed) > 1:
            yield BUDGETS_OVERLAP.finding(
                f"The budgets {listed(pdb.budget for pdb in fixed)} each cover {_names(pods)}, "
                f"so the drain of {_nodes(pods)} cannot finish.",
                "Change the selectors so that one budget covers each pod.",
                pods[0].pod.node,
            )
            continue
        ready = [each for each in pods if each.pod.state == "ready"]
        for pdb in pdbs:
            protected = [each for each in pods if pdb.protects(each)]
            if pdb.doubt and protected:
                yield _budget_in_doubt(problem, pdb, protected)
            elif ready and pdb.needed >= pdb.expected:
                yield _never_allows(pdb, ready)


def _budget_in_doubt(problem: Problem, pdb: BudgetStatus, pods: list[PodInfo]) -> Finding:
    if pdb.doubt == "operator":
        code = OPERATOR_BUDGET
        message = (
            f"The budget {pdb.budget} does not let {_names(pods)} go today. It belongs to an operator, which may lift "
            "it once the node is cordoned; otherwise the drain times out."
        )
        remedy = "See in the operator's manual what it needs for a drain."
    elif pdb.doubt == "uncounted":
        code = BUDGET_UNCOUNTED
        message = (
            f"The controller of the budget {pdb.budget} has not counted its pods, and refuses to let "
            f"{_names(pods)} go until it has."
        )
        remedy = "See `kubectl describe pdb`. Pods whose owner cannot be scaled need a whole-number minAvailable."
    else:
        code = IN_DOUBT
        message = (
            f"The budget {pdb.budget} ({pdb.healthy} Ready today, {pdb.needed} needed) refuses to let "
            f"{_names(pods)} go until more of its pods are Ready."
        )
        remedy = "Get the budget's other pods Ready first."
    return code.finding(message, remedy + _one_in_a_wave(problem, pods), pods[0].pod.node)


def _one_in_a_wave(problem: Problem, pods: list[PodInfo]) -> str:
    return f" A wave takes at most one node in such doubt: {_nodes(pods)}." if problem.options.ordered else ""


def _never_allows(pdb: BudgetStatus, pods: list[PodInfo]) -> Finding:
    return BUDGET_NEVER_ALLOWS.finding(
        f"The budget {pdb.budget} needs {pdb.needed} of {counted(pdb.expected, 'pod')} Ready, so it never lets "
        f"{_names(pods)} go, and the drain of {_nodes(pods)} cannot finish.",
        "Add a replica, or change the budget to allow one disruption.",
        pods[0].pod.node,
    )


def _names(pods: list[PodInfo]) -> str:
    return listed(each.pod for each in pods)


def _nodes(pods: list[PodInfo]) -> str:
    return listed(each.pod.node for each in pods)
