"""A proof must never be wrong. Here it meets brute force, and the simulation."""

from itertools import product

from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._planning import (
    NodeChange,
    PlanOptions,
    cluster_from_objects,
)
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._planning.drain_proofs import (
    prove_drain_stuck,
    prove_wave_stuck,
)
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._planning.free_capacity import FreeCapacity
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._planning.problem import Problem
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._planning.proofs import prove_no_place
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._planning.waves import replay
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.unit.planning.manifests import (
    HOSTNAME,
    ZONE,
    apart,
    budget,
    node,
    pod,
    together,
)

NAMES = "abc"
ZONES = {"a": "x", "b": "x", "c": "y"}
RULES = {
    "plain": {},
    "host": {"affinity": apart("host")},
    "zone": {"affinity": apart("zone", ZONE)},
    "shy": {"affinity": apart("plain")},
    "picky": {"nodeSelector": {ZONE: "x"}},
}
PODS = st.lists(st.tuples(st.sampled_from(list(RULES)), st.integers(1, 5), st.sampled_from(NAMES)), max_size=6)
SIZES = st.tuples(*[st.integers(0, 9)] * len(NAMES))


def problem_of(pods, before, after, budgets=()):
    objects = [node(name, str(cpu), {ZONE: ZONES[name]}) for name, cpu in zip(NAMES, before, strict=True)]
    objects += [pod(f"{app}-{number}", on, str(cpu), **RULES[app]) for number, (app, cpu, on) in enumerate(pods)]
    changes = {name: NodeChange(1000 * cpu) for name, cpu in zip(NAMES, after, strict=True)}
    return Problem(cluster_from_objects([*objects, *budgets]), changes, PlanOptions())


def is_valid(pods, sizes):
    def where(wanted):
        return [on for app, _, on in pods if app == wanted]

    return (
        all(sum(cpu for _, cpu, on in pods if on == name) <= size for name, size in zip(NAMES, sizes, strict=True))
        and len(set(where("host"))) == len(where("host"))
        and len({ZONES[on] for on in where("zone")}) == len(where("zone"))
        and not set(where("shy")) & set(where("plain"))
        and "c" not in where("picky")
    )


@settings(max_examples=200)
@given(PODS, SIZES)
def test_no_place_is_proven_exactly_when_no_arrangement_exists(pods, after):
    possible = any(
        is_valid([(app, cpu, on) for (app, cpu, _), on in zip(pods, places, strict=True)], after)
        for places in product(NAMES, repeat=len(pods))
    )
    assert (prove_no_place(problem_of(pods, (30, 30, 30), after), range(len(NAMES))) is None) == possible


@settings(max_examples=200)
@given(PODS, st.tuples(*[st.integers(0, 3)] * len(NAMES)), SIZES)
def test_no_drain_that_is_proven_stuck_finishes_in_a_simulation(pods, spare, after):
    before = [extra + sum(cpu for _, cpu, on in pods if on == name) for name, extra in zip(NAMES, spare, strict=True)]
    problem = problem_of(pods, before, after, [budget(app, maxUnavailable=1) for app in RULES])
    capacity, order = FreeCapacity(problem, problem.changes, at_its_largest=True), [(0,), (1,), (2,)]
    for number, wave in enumerate(order):
        if prove_drain_stuck(problem, capacity, wave, number) or prove_wave_stuck(problem, range(number), wave):
            assert all(replay(problem, order[: number + 1], seed).failed for seed in range(5))


@settings(max_examples=100)
@given(PODS, st.sampled_from(list(RULES)), st.sampled_from([HOSTNAME, ZONE]), SIZES, st.sets(st.sampled_from(NAMES)))
def test_no_pod_with_an_affinity_is_proven_to_lack_a_place_that_a_simulation_finds(pods, app, key, after, targets):
    objects = [node(name, "30", {ZONE: ZONES[name]}) for name in NAMES]
    objects += [pod(f"{kind}-{number}", on, str(cpu), **RULES[kind]) for number, (kind, cpu, on) in enumerate(pods)]
    objects.append(pod("follower-1", "a", "2", affinity=together(app, key)))
    changes = {name: NodeChange(3000 * cpu) for name, cpu in zip(NAMES, after, strict=True) if name in {"a", *targets}}
    problem = Problem(cluster_from_objects(objects), changes, PlanOptions())
    if prove_no_place(problem, problem.changes):
        assert all(replay(problem, [(each,) for each in problem.changes], seed).failed for seed in range(5))
