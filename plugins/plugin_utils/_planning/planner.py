"""Plans the waves of a rollout, and checks each one again before it starts."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import pairwise

from .._common.errors import CpuManagerError
from .._common.findings import Code, Finding, errors_in
from .._common.wording import counted, nearest, shown
from .admission import admission_findings
from .drain_findings import BUDGET_UNCOUNTED, NOT_MODELLED, OPERATOR_BUDGET, doubtful_drains, drain_findings
from .findings import IN_DOUBT, Trials, doubt, proven_failure, proven_failure_of_order, try_repeatedly, waits
from .garbage_collection import collector_paused
from .interface import CapacityPlan, NodeChange, PlanOptions, Verdict, WaveCheck, parse_max_unavailable
from .objects import Cluster, Node
from .pinned_admission import ADMISSION_IN_DOUBT
from .problem import Problem
from .search import confine_failure, search, worth_scoring
from .shared_pool import shared_pool_findings
from .unpinning import pinned_workloads, pinning_at_risk, turns_that_keep_pinning
from .waves import SimulatedWaves, Width, described, groups_in_order, replay
from .wording import MAX_UNAVAILABLE, listed

NODES_DOWN = Code("nodes_down_already", "warning", "Nodes that are down already count against max_unavailable.")
TOO_MANY_DOWN = Code("too_many_nodes_down", "error", "More nodes have gone down than max_unavailable allows.")
STAYS_CORDONED = Code("node_stays_cordoned", "info", "Someone else cordoned a target, so it stays cordoned.")
WAVE_TOO_WIDE = Code("wave_too_wide", "warning", "More than one node of the next wave has a drain that is in doubt.")
WIDTH_CAPPED = Code("wave_capped_by_forks", "info", "Ansible's forks make waves narrower than max_unavailable.")
WAVES_NARROWED = Code("waves_narrowed", "info", "Capacity or budgets make waves narrower than max_unavailable.")

_DOUBTS = {
    code.name for code in (ADMISSION_IN_DOUBT, BUDGET_UNCOUNTED, IN_DOUBT, NOT_MODELLED, OPERATOR_BUDGET, WAVE_TOO_WIDE)
}


@collector_paused()
def plan_waves(cluster: Cluster, changes: Mapping[str, NodeChange], options: PlanOptions) -> CapacityPlan:
    _check_names(cluster, changes)
    _check_counts(options)
    fleet = _fleet(cluster, changes, options)
    unavailable = parse_max_unavailable(options.max_unavailable, len(fleet))
    down = tuple(node.name for node in fleet if node.down)
    by_name = [cluster.nodes[name] for name in sorted(changes)]
    turns = turns_that_keep_pinning(cluster, changes, options)
    names = [name for group in groups_in_order(by_name, changes, options.ordered, turns) for name in group.nodes]
    chosen = names[: options.max_nodes]
    if not chosen:
        return CapacityPlan("fits", (), (), (), down)

    changing = {name: changes[name] for name in chosen}
    problem = Problem(cluster, changing, options, unscored=True, turns=turns)
    findings = [*admission_findings(problem), *drain_findings(problem), *shared_pool_findings(problem)]
    most = min(unavailable, options.max_width or unavailable)
    doubtful = _doubtful_nodes(problem, findings) if options.ordered else frozenset()
    width = Width(unavailable, most, frozenset(problem.position[name] for name in down), doubtful)
    run, trouble = search(problem, width, refused=bool(errors_in(findings)))
    if not errors_in([*findings, *trouble]) and worth_scoring(problem, width, bool(trouble) or run.tight):
        problem = Problem(cluster, changing, options, turns=turns)
        run, trouble = search(problem, width, refused=False)
    findings += [*trouble, *waits(problem, run, numbered=True), *_width_findings(problem, width, run)]
    findings += pinning_at_risk(problem, run.waves)
    deferred = tuple(names[len(chosen) :])
    return CapacityPlan(
        _verdict(findings), described(problem, run), _sorted(findings), deferred, down, pinned_workloads(problem)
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
    doubtful = _doubtful_nodes(problem, findings)
    if problem.drains and wave_nodes:
        run, trials = _simulate_one_wave(problem)
        if trials.failure is None:
            findings += waits(problem, run, numbered=False)
        elif proven := (
            proven_failure(problem, run.waves, trials.failure, numbered=False)
            or proven_failure_of_order(problem, trials.failure, numbered=False)
        ):
            findings.append(proven)
        elif not errors_in(findings):
            findings.append(doubt(problem, trials, numbered=False))
            if len(wave_nodes) > 1:
                confined = confine_failure(problem, trials, lambda rest, __: _simulate_one_wave(rest))
                doubtful |= confined[1] if confined else frozenset(problem.changes)
    in_doubt = [name for name in wave_nodes if problem.position[name] in doubtful]
    if in_doubt[1:]:
        findings.append(
            WAVE_TOO_WIDE.finding(
                f"The next wave holds {len(in_doubt)} nodes whose change is in doubt, and may take one: "
                f"{listed(in_doubt)}.",
                "Run the same command again: it plans from the cluster as it is now.",
            )
        )
    # Planning anew would give the same wave, so one such node is no reason to halt.
    verdict = _verdict([finding for finding in findings if finding.code != NOT_MODELLED.name])
    return WaveCheck(verdict, _sorted(findings), tuple(in_doubt[1:]))


def _simulate_one_wave(problem: Problem) -> tuple[SimulatedWaves, Trials]:
    run = replay(problem, [tuple(problem.changes)], seed=0)
    return run, try_repeatedly(problem, run)


def _doubtful_nodes(problem: Problem, findings: list[Finding]) -> frozenset[int]:
    admission = (finding.node for finding in findings if finding.code == ADMISSION_IN_DOUBT.name)
    return frozenset(doubtful_drains(problem).union(problem.position[name] for name in admission if name))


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
            f"Bring those nodes back first, or let more be out at once ({MAX_UNAVAILABLE}).",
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
            f"Bring them back, or let more be out at once ({MAX_UNAVAILABLE}). Then run again.",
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
