"""What can be said about a drain before any pod is placed: hopeless budgets, and rules that are not modelled."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from .._common.findings import Code, Finding
from .._common.wording import counted
from .problem import BudgetStatus, PodInfo, Problem
from .wording import listed

BUDGET_NEVER_ALLOWS = Code("budget_never_allows", "error", "A disruption budget can never allow an eviction.")
BUDGETS_OVERLAP = Code("pod_under_two_budgets", "error", "The API server evicts no pod that two budgets cover.")
BUDGET_UNCOUNTED = Code(
    "budget_not_counted", "warning", "A disruption budget allows nothing, because its pods could not be counted."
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
            f"The place of {_names(pods)} depends on {rule}, which the check does not model.",
            "Make sure that these pods can run on another node. Waves take one node at a time.",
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


def _budget_findings(problem: Problem) -> Iterator[Finding]:
    shared: defaultdict[tuple[int, ...], list[PodInfo]] = defaultdict(list)
    for pod_info in problem.leaving:
        if pod_info.pod_class.budgets and pod_info.pod.state != "pending":  # A Pending pod is evicted regardless.
            shared[pod_info.pod_class.budgets].append(pod_info)
    for budgets, pods in shared.items():
        pdbs = [problem.pdbs[budget] for budget in budgets]
        ready = [each for each in pods if each.pod.state == "ready"]
        if len(pdbs) > 1:
            yield BUDGETS_OVERLAP.finding(
                f"The budgets {listed(pdb.budget for pdb in pdbs)} each cover {_names(pods)}, "
                f"so the drain of {_nodes(pods)} cannot finish.",
                "Change the selectors so that one budget covers each pod.",
                pods[0].pod.node,
            )
        elif ready and pdbs[0].needed >= pdbs[0].expected:
            yield _never_allows(pdbs[0], ready)
        elif ready and pdbs[0].budget.uncounted:
            yield BUDGET_UNCOUNTED.finding(
                f"The controller of the budget {pdbs[0].budget} has not counted its pods, and refuses to let "
                f"{_names(ready)} go until it has.",
                "See `kubectl describe pdb`. Pods whose owner cannot be scaled need a whole-number minAvailable.",
                ready[0].pod.node,
            )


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
