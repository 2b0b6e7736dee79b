"""The sentences about pods, workloads and a plan's outlook, alike in the terminal and on the page."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .._common.errors import present
from .._common.findings import Finding
from .._common.wording import some
from .model import Report
from .pinning import ContainerReport, FuturePin, NeighbourReport, Outlook, PodReport, WorkloadReport, about
from .wording import counted, cpu_amount, natural_order

# Those that need a look come first.
VERDICTS = {
    "rejected": "rejected",
    "pending": "pending",
    "not_pinned": "not pinned",
    "unknown": "cannot tell",
    "partly_pinned": "partly pinned",
    "ended": "ended",
    "pinned": "pinned",
    "no_room": "no room",
    "excluded": "excluded",
}
_FIT_ORDER = ("pinned", "partly_pinned", "not_pinned", "rejected", "unknown", "no_room", "excluded")
_NEIGHBOURS = {"container": "container", "service": "service", "process": "other program", "kernel": "kernel thread"}


class FitRow(NamedTuple):
    """Nodes on which a workload fares alike."""

    verdict: str
    replicas: int | None
    text: str
    nodes: list[str]


def general_findings(report: Report) -> list[Finding]:
    """Those that are not shown with their pod or workload."""
    subjects: list[PodReport | WorkloadReport] = [*report.pods, *report.workloads]
    shown = {about(each["name"], finding["message"]) for each in subjects for finding in each["findings"]}
    return [finding for finding in report.findings if finding.message not in shown]


def pods_in_order(pods: Sequence[PodReport]) -> list[PodReport]:
    ranks = list(VERDICTS)
    return sorted(pods, key=lambda pod: (ranks.index(pod["verdict"]), not pod["findings"], natural_order(pod["name"])))


def subjects_text(report: Report) -> str:
    counts = Counter[str](pod["verdict"] for pod in report.pods)
    verdicts = ", ".join(f"{counts[verdict]} {text}" for verdict, text in VERDICTS.items() if counts[verdict])
    parts = [f"{counted(len(report.pods), 'pod')}: {verdicts}"] if report.pods else []
    return ". ".join([*parts, *([counted(len(report.workloads), "workload")] if report.workloads else [])])


def container_lines(pod: PodReport) -> Iterator[str]:
    """Of those that have CPUs of their own, or should have. The findings speak for the others."""
    for container in pod["containers"]:
        name, around = container["name"], container["surroundings"]
        if container["pinned"] and around:
            yield f"{name} has {_placement(container)}."
            if quiet := _neighbours(around["neighbours"] or []):
                yield f"{quiet}."
        elif container["pinned"] is None and container["kind"] != "init":
            due = counted(container["due_cpus"] or 0, "exclusive CPU")
            yield f"{name} qualifies for {due}. It is not running, or its node was not read."


def _placement(container: ContainerReport) -> str:
    around, cpus = present(container["surroundings"]), container["assigned_cpus"] or ""
    numa = around["numa_nodes"]
    facts = [] if around["siblings"] else ["whole cores"]
    facts.append(f"NUMA node{'s' * (len(numa) > 1)} {','.join(map(str, numa))}")
    facts += [counted(around["caches"], "L3 cache")] if around["caches"] else []
    proof = "its cgroup agrees" if container["real_cpus"] else "its cgroup was not seen"
    return f"CPU{'' if cpus.isdigit() else 's'} {cpus} ({', '.join(facts)}) by the kubelet's state; {proof}"


def _neighbours(neighbours: Sequence[NeighbourReport]) -> str:
    def names(kind: str) -> list[str]:
        return [each["name"] for each in neighbours if each["kind"] == kind]

    def total(kind: str) -> int:
        return sum(each["count"] for each in neighbours if each["kind"] == kind)

    parts = [
        f"{counted(len(names(kind)), noun)} ({some(names(kind))})"
        for kind, noun in _NEIGHBOURS.items()
        if names(kind) and kind != "kernel"
    ]
    parts += [f"{counted(total('interrupt'), 'interrupt')} ({some(names('interrupt'))})"] if names("interrupt") else []
    parts += [counted(total("kernel"), _NEIGHBOURS["kernel"])] if names("kernel") else []
    calm = "" if any(each["busy"] for each in neighbours) else ", none of them busy"
    return f"May also run there{calm}: {', '.join(parts)}" if parts else ""


def workload_text(workload: WorkloadReport) -> str:
    pinned = f", {workload['fit_pinned']} of them pinned" if workload["fit"] else ""
    return f"asks for {counted(workload['replicas'], 'pod')}; there is room for {workload['fit']}{pinned}"


def fit_rows(workload: WorkloadReport) -> list[FitRow]:
    nodes = defaultdict(list)
    for each in workload["nodes"]:
        reason = each["reason"] if each["verdict"] in ("rejected", "not_pinned", "partly_pinned") else None
        nodes[each["verdict"], each["replicas"], ": ".join(filter(None, (reason, each["detail"])))].append(each["node"])
    rows = [FitRow(*key, names) for key, names in nodes.items()]
    return sorted(rows, key=lambda row: (_FIT_ORDER.index(row.verdict), -(row.replicas or 0), -len(row.nodes)))


def pin_text(pin: FuturePin) -> str:
    risk = "; a drain can also send it to a node without the static policy" if pin["may_land_unpinned"] else ""
    return f"{counted(pin['pods'], 'pod')} with {counted(pin['cpus_each'], 'CPU')}{' each' * (pin['pods'] > 1)}{risk}"


def pool_text(outlook: Outlook) -> str:
    pools = outlook["shared_pools"]
    shared, cpus = sum(pool["shared_cpus"] for pool in pools), sum(pool["cpus"] for pool in pools)
    requested = cpu_amount(sum(pool["requested_millicores"] for pool in pools))
    text = f"The shared pool keeps {shared} of {counted(cpus, 'CPU')}, for containers that request {requested}."
    if len({pool["shared_cpus"] for pool in pools}) == 1:
        return text
    least = min(pools, key=lambda pool: pool["shared_cpus"])
    return f"{text} It is smallest on {least['node']}, with {least['shared_cpus']}."
