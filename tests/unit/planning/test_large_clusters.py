"""Above 100 nodes, placement takes shortcuts. Each choice is compared with a search of every node."""

import random
from collections import Counter

import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._planning import (
    NodeChange,
    PlanOptions,
    cluster_from_objects,
)
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._planning.placement import Placement
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._planning.problem import Problem
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._planning.simulation import Simulation

from tests.unit.planning.manifests import ZONE, apart, budget, node, pod, spread

NODES = 120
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
    return Problem(cluster_from_objects(objects), changes, PlanOptions())


def fullness_of_usable_nodes(placement, changed, newcomer):
    problem, app = placement.problem, newcomer.labels["app"]
    replicas = [sum(each.labels["app"] == app for each in pods) for pods in placement.pods]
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
        cpu, memory = sum(one.demand.cpu for one in pods), sum(one.demand.memory for one in pods)
        if allowed and placement.open >> position & 1 and cpu + newcomer.demand.cpu <= size["cpu"]:
            found[position] = cpu / size["cpu"] + memory / size["memory"]
    return found


@pytest.mark.parametrize("seed", range(4))
def test_a_pod_goes_to_the_emptiest_node_that_takes_it_and_waits_only_if_none_does(seed, monkeypatch):
    chance = random.Random(seed)
    problem = tight_problem(chance)
    example = {each.profile: each.pod for pods in problem.running for each in pods}
    changed, placed = set(), Counter()
    choose, convert = Placement.choose, Placement.convert

    def noted_convert(placement, node, **how):
        (changed.add if how["changed"] else changed.discard)(node)
        convert(placement, node, **how)

    def checked_choose(placement, profile):
        chosen = choose(placement, profile)
        usable = fullness_of_usable_nodes(placement, changed, example[profile])
        if usable:
            assert usable.get(chosen) == pytest.approx(min(usable.values()), abs=1e-6)
        else:
            assert chosen is None
        placed[bool(usable)] += 1
        return chosen

    monkeypatch.setattr(Placement, "convert", noted_convert)
    monkeypatch.setattr(Placement, "choose", checked_choose)
    simulation = Simulation(problem, seed)
    order = chance.sample(range(NODES), NODES)
    while order:
        wave = order[: chance.randint(1, 20)]
        simulation.play(wave)
        if len(wave) > 1 and chance.random() < 0.3:
            simulation.take_back(wave)
        else:
            del order[: len(wave)]
    assert placed[True] > 100
    assert placed[False] > 0
