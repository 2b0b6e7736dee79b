"""Above 100 nodes the planner takes shortcuts, and must know when not to trust them."""

import random
import weakref
from collections import Counter

import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._planning import (
    NodeChange,
    PlanOptions,
    check_wave,
    cluster_from_objects,
)
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._planning.garbage_collection import collector_paused
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._planning.node_resources import NodeResources
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._planning.placement import Placement
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._planning.problem import Problem
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._planning.proofs import prove_no_place
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._planning.simulation import Simulation

from tests.unit.planning.manifests import ZONE, apart, budget, message, node, plan, pod, spread

NODES = 120
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
RULES = {
    "free": lambda app: {},
    "ssd": lambda app: {"nodeSelector": {"disk": "ssd"}},
    "apart": lambda app: {"affinity": apart(app)},
    "spread": lambda app: {"topologySpreadConstraints": spread(app)},
}


def tight_problem(chance):
    names = [f"n{number:03}" for number in range(NODES)]
    objects = [
        node(name, chance.choice("234"), {ZONE: f"z{number % 3}", "disk": ("ssd", "hdd")[number % 2]})
        for number, name in enumerate(names)
    ]
    for kind, rules in RULES.items():
        for cpu in ("100m", "400m", "1500m"):
            app = f"{kind}.{cpu}"
            homes = chance.sample(names, 30)
            objects += [pod(f"{app}-{replica}", home, cpu, **rules(app)) for replica, home in enumerate(homes)]
            objects.append(budget(app, maxUnavailable=chance.choice([2, 30])))
    changes = {name: NodeChange(chance.choice([1000, 2000, 3000])) for name in names}
    return Problem(cluster_from_objects(objects), changes, PlanOptions(), unscored=True)


def fullness_of_usable_nodes(placement, changed, newcomer):
    problem, app = placement.problem, newcomer.labels["app"]
    replicas = [sum(each.labels["app"] == app for each in placement.pods[position]) for position in range(NODES)]
    in_zone = Counter()
    for each, count in zip(problem.nodes, replicas, strict=True):
        in_zone[each.zone] += count
    found = {}
    for position, each in enumerate(problem.nodes):
        allowed = {
            "free": True,
            "ssd": each.labels["disk"] == "ssd",
            "apart": not replicas[position],
            "spread": in_zone[each.zone] == min(in_zone.values()),
        }[app.partition(".")[0]]
        size, pods = problem.allocatable(position, position in changed), placement.pods[position]
        cpu, memory = sum(one.requests.cpu for one in pods), sum(one.requests.memory for one in pods)
        if allowed and placement.open >> position & 1 and cpu + newcomer.requests.cpu <= size["cpu"]:
            found[position] = cpu / size["cpu"] + memory / size["memory"]
    return found


@pytest.mark.parametrize("seed", range(4))
def test_a_pod_goes_to_the_emptiest_node_that_takes_it_and_waits_only_if_none_does(seed, monkeypatch):
    chance = random.Random(seed)
    problem = tight_problem(chance)
    example = {each.pod_class: each.pod for pods in problem.running for each in pods}
    changed, placed = set(), Counter()
    choose, reconfigure = Placement.choose, Placement.reconfigure

    def noted_reconfigure(placement, node, **how):
        (changed.add if how["changed"] else changed.discard)(node)
        reconfigure(placement, node, **how)

    def checked_choose(placement, pod_class):
        chosen = choose(placement, pod_class)
        usable = fullness_of_usable_nodes(placement, changed, example[pod_class])
        if usable:
            assert usable.get(chosen) == pytest.approx(min(usable.values()), abs=1e-6)
        else:
            assert chosen is None
        placed[bool(usable)] += 1
        return chosen

    monkeypatch.setattr(Placement, "reconfigure", noted_reconfigure)
    monkeypatch.setattr(Placement, "choose", checked_choose)
    simulation = Simulation(problem, seed)
    order = chance.sample(range(NODES), NODES)
    while order:
        wave = order[: chance.randint(1, 20)]
        simulation.play(wave)
        if len(wave) > 1 and chance.random() < 0.3:
            simulation.undo(wave)
        else:
            del order[: len(wave)]
    assert placed[True] > 100
    assert placed[False] > 0


def one_refuge(**web):
    """The database's node shrinks last, and only `refuge` can take it. No other node is fuller than that one."""
    names = [f"n{number:03}" for number in range(NODES)]
    ssd = {"disk": "ssd"}
    objects = [
        *(node(name, "8", {ZONE: "a"}) for name in names),
        node("refuge", "8", {**ssd, ZONE: "b"}),
        pod("cache", "refuge", "3"),
        node("shrinking", "8", {**ssd, ZONE: "a"}),
        pod("db", "shrinking", "5", nodeSelector=ssd),
        *(pod(f"web-{number}", name, "100m", **web) for number, name in enumerate(names[:60])),
    ]
    return objects, {**dict.fromkeys(names), "shrinking": 4000}


def decoys():
    """The selectors match these, so no pod is confined to a few nodes. But they are too small for any."""
    return [node(f"decoy{number}", "50m", {"disk": "ssd", "pool": "small", ZONE: "a"}) for number in range(20)]


def crowded_pool():
    """Has nothing to do with the database: waves of more than one of these nodes leave a pod waiting."""
    names = [f"n{number:03}-pool" for number in range(100, 103)]
    objects = [node(name, "1", {"pool": "small", ZONE: "a"}) for name in names]
    objects += [pod(f"batch-{name}", name, "1", nodeSelector={"pool": "small"}) for name in names[:2]]
    return objects, dict.fromkeys(names)


@pytest.mark.parametrize("max_unavailable", [1, 20])
def test_where_room_is_short_the_scheduler_is_expected_to_spread_replicas(max_unavailable):
    (objects, changes), (pool, pool_changes) = one_refuge(), crowded_pool()
    result = plan(objects + pool + decoys(), {**changes, **pool_changes}, max_unavailable=max_unavailable)
    assert result.verdict == "unknown"
    assert "shop/db" in message(result, "placement_in_doubt")


def test_pods_that_prefer_a_node_are_expected_to_fill_it():
    term = {"weight": 100, "preference": {"matchExpressions": [{"key": "disk", "operator": "Exists"}]}}
    objects, changes = one_refuge(affinity={"nodeAffinity": {PREFERRED: [term]}})
    result = plan(objects + decoys(), changes)
    assert result.verdict == "unknown"
    assert "shop/db" in message(result, "placement_in_doubt")


def test_a_pod_that_is_confined_to_a_few_nodes_may_lose_its_place_in_an_empty_cluster():
    result = plan(*one_refuge())
    assert result.verdict == "unknown"
    assert "shop/db" in message(result, "placement_in_doubt")


def test_a_cluster_with_room_to_spare_is_planned_without_scoring(monkeypatch):
    monkeypatch.setattr(NodeResources, "score", lambda *_: pytest.fail("a node was scored"))
    names = [f"n{number:03}" for number in range(NODES)]
    objects = [*map(node, names), *(pod(f"web-{name}", name, "1") for name in names)]
    assert plan(objects, dict.fromkeys(names, 3000)).verdict == "fits"


def test_the_check_before_a_wave_always_scores_nodes():
    objects, changes = one_refuge()
    changes = {name: NodeChange(cpu) for name, cpu in changes.items()}
    options = PlanOptions(max_unavailable=20)
    assert check_wave(cluster_from_objects(objects), ["n000", "shrinking"], changes, options).verdict == "unknown"


def test_a_proof_and_a_simulation_let_go_of_the_problem_without_the_collector():
    with collector_paused():
        problem = tight_problem(random.Random(1))
        prove_no_place(problem, problem.changes)
        Simulation(problem, seed=0).play([0, 1])
        watched = weakref.ref(problem)
        del problem
        assert watched() is None
