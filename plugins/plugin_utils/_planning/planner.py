"""Plans the waves of a rollout, and checks each one again before it starts."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import pairwise

from .._common.errors import CpuManagerError
from .._common.findings import Code, Finding, errors_in
from .._common.wording import counted, nearest, shown
from .admission import ADMISSION_IN_DOUBT, admission_findings
from .drain_findings import BUDGET_UNCOUNTED, NOT_MODELLED, drain_findings
from .findings import IN_DOUBT, doubt, proven_failure, proven_failure_of_order, try_repeatedly, waits
from .garbage_collection import collector_paused
from .interface import CapacityPlan, NodeChange, PlanOptions, Verdict, WaveCheck, parse_max_unavailable
from .objects import Cluster, Node
from .problem import Problem
from .search import search, worth_scoring
from .waves import SimulatedWaves, Width, described, groups_in_order, replay
from .wording import listed

NODES_DOWN = Code("nodes_down_already", "warning", "Nodes that are down already count against max_unavailable.")
TOO_MANY_DOWN = Code("too_many_nodes_down", "error", "More nodes have gone down than max_unavailable allows.")
STAYS_CORDONED = Code("node_stays_cordoned", "info", "Someone else cordoned a target, so it stays cordoned.")
WIDTH_CAPPED = Code("wave_capped_by_forks", "info", "Ansible's forks make waves narrower than max_unavailable.")
WAVES_NARROWED = Code("waves_narrowed", "info", "Capacity or budgets make waves narrower than max_unavailable.")

_DOUBTS = {code.name for code in (ADMISSION_IN_DOUBT, BUDGET_UNCOUNTED, IN_DOUBT, NOT_MODELLED)}


@collector_paused()
def plan_waves(cluster: Cluster, changes: Mapping[str, NodeChange], options: PlanOptions) -> CapacityPlan:
    _check_names(cluster, changes)
    _check_counts(options)
    fleet = _fleet(cluster, changes, options)
    unavailable = parse_max_unavailable(options.max_unavailable, len(fleet))
    down = tuple(node.name for node in fleet if node.down)
    by_name = [cluster.nodes[name] for name in sorted(changes)]
    names = [name for group in groups_in_order(by_name, changes, options.ordered) for name in group.nodes]
    chosen = names[: options.max_nodes]
    if not chosen:
        return CapacityPlan("fits", (), (), (), down)

    changing = {name: changes[name] for name in chosen}
    problem = Problem(cluster, changing, options, unscored=True)
    findings = [*admission_findings(problem), *drain_findings(problem)]
    most = min(unavailable, options.max_width or unavailable)
    width = Width(unavailable, most, frozenset(problem.position[name] for name in down))
    run, trouble = search(problem, width, _verdict(findings))
    if not errors_in([*findings, *trouble]) and worth_scoring(problem, width, bool(trouble) or run.tight):
        problem = Problem(cluster, changing, options)
        run, trouble = search(problem, width, _verdict(findings))
    findings += [*trouble, *waits(problem, run, numbered=True), *_width_findings(problem, width, run)]
    return CapacityPlan(
        _verdict(findings), described(problem, run), _sorted(findings), tuple(names[len(chosen) :]), down
    )


@collector_paused()
def check_wave(
    cluster: Cluster, wave_nodes: Sequence[str], changes: Mapping[str, NodeChange], options: PlanOptions
) -> WaveCheck:
    """Can this wave be drained now, and has every pod a place once it is back? Later waves are not looked at."""
    _check_names(cluster, wave_nodes)
    problem = Problem(cluster, {name: changes.get(name, NodeChange()) for name in wave_nodes}, options)
    findings = [
        *_newly_down(cluster, wave_nodes, changes, options),
        *admission_findings(problem),
        *drain_findings(problem),
    ]
    if problem.drains and wave_nodes:
        run = replay(problem, [tuple(problem.changes)], seed=0)
        trials = try_repeatedly(problem, run)
        if trials.failure is None:
            findings += waits(problem, run, numbered=False)
        elif proven := (
            proven_failure(problem, run.waves, trials.failure, numbered=False)
            or proven_failure_of_order(problem, trials.failure, numbered=False)
        ):
            findings.append(proven)
        elif not errors_in(findings):
            findings.append(doubt(problem, trials, numbered=False))
    return WaveCheck(_verdict(findings), _sorted(findings))


def _width_findings(problem: Problem, width: Width, run: SimulatedWaves) -> Iterator[Finding]:
    for node in problem.changes:
        if problem.nodes[node].cordon_stays:
            yield STAYS_CORDONED.finding(
                f"{problem.name(node)} was cordoned by someone else. It stays cordoned and takes no pods.",
                "Uncordon it yourself when its reason is gone.",
                problem.name(node),
            )
    down = [problem.name(node) for node in sorted(width.down) if not problem.nodes[node].held_by_us]
    if down:
        effect = "narrower" if len(down) < width.unavailable else "of one node, which is one more than it allows"
        yield NODES_DOWN.finding(
            f"Cordoned or not Ready already: {listed(down)}. With max_unavailable at {width.unavailable}, "
            f"waves are {effect}.",
            "Bring those nodes back first, or accept that more are out at once.",
        )
    if width.most < width.unavailable - len(down) and _fills_a_wave_with_nodes_to_spare(problem, width, run):
        yield WIDTH_CAPPED.finding(
            f"max_unavailable allows {width.unavailable} nodes at once, but Ansible works on only {width.most}.",
            f"Run with `--forks {width.unavailable}` for wider waves.",
        )
    if run.narrowed:
        yield WAVES_NARROWED.finding(
            f"Some waves take fewer than {counted(width.most, 'node')}: wider ones would leave pods without a place, "
            "or be blocked by a budget.",
            "Nothing needs doing. More spare capacity would make the rollout faster.",
        )


def _fills_a_wave_with_nodes_to_spare(problem: Problem, width: Width, run: SimulatedWaves) -> bool:
    def kind(wave: tuple[int, ...]) -> tuple[str | None, bool]:
        return problem.nodes[wave[0]].zone, problem.nodes[wave[0]].control_plane

    waves = [wave for number, wave in enumerate(run.waves) if number not in run.canaries]
    return any(
        len(wave) == width.most and kind(wave) == kind(after) and not kind(wave)[1] for wave, after in pairwise(waves)
    )


def _newly_down(
    cluster: Cluster, wave: Collection[str], changes: Mapping[str, NodeChange], options: PlanOptions
) -> Iterator[Finding]:
    fleet = _fleet(cluster, [*changes, *wave], options)
    unavailable = parse_max_unavailable(options.max_unavailable, len({*options.fleet, *changes, *wave}))
    down = {node.name for node in fleet if node.down}
    new = sorted(down.difference(wave, options.down_at_start))
    if new and len(down.union(wave)) > unavailable:
        yield TOO_MANY_DOWN.finding(
            f"Cordoned or not Ready since the rollout began: {listed(new)}. With {listed(wave)}, "
            f"{len(down.union(wave))} nodes would be out, and max_unavailable allows {unavailable}.",
            "Find out why they are down and bring them back, then run again.",
        )


def _fleet(cluster: Cluster, changing: Iterable[str], options: PlanOptions) -> list[Node]:
    return [cluster.nodes[name] for name in sorted({*options.fleet, *changing}) if name in cluster.nodes]


def _verdict(findings: list[Finding]) -> Verdict:
    if errors_in(findings):
        return "does_not_fit"
    return "unknown" if any(finding.code in _DOUBTS for finding in findings) else "fits"


def _sorted(findings: list[Finding]) -> tuple[Finding, ...]:
    return tuple(sorted(findings, key=lambda finding: ("error", "warning", "info").index(finding.severity)))


def _check_names(cluster: Cluster, names: Iterable[str]) -> None:
    for name in names:
        if name not in cluster.nodes:
            similar = nearest(name, cluster.nodes)
            raise CpuManagerError(
                f"The cluster has no node {shown(name)}.",
                f"{f'Did you mean {similar}? ' if similar else ''}Use a name from `kubectl get nodes`.",
            )


def _check_counts(options: PlanOptions) -> None:
    for name, value in (("max_nodes", options.max_nodes), ("max_width", options.max_width)):
        if value is not None and value < 1:
            raise CpuManagerError(f"{name} cannot be {value}.", "Give a whole number from 1, or leave it out.")
