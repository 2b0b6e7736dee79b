"""The choice in sets of nodes, against the scheduler's scores worked out node by node from where the pods are."""

import math
import random
from collections import Counter

import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._planning import (
    NodeChange,
    PlanOptions,
    cluster_from_objects,
)
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._planning.choosing import Chooser
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._planning.node_resources import NodeResources
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._planning.nodesets import members
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._planning.objects import PodRequests
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._planning.placement import Placement
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._planning.problem import Problem
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._planning.simulation import Simulation

from tests.unit.planning.manifests import HOSTNAME, ZONE, node, pod

NODES = 24
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
LIKES_SSD = [{"weight": 10, "preference": {"matchExpressions": [{"key": "disk", "operator": "In", "values": ["ssd"]}]}}]
NEAR_PLAIN = [
    {"weight": 5, "podAffinityTerm": {"topologyKey": ZONE, "labelSelector": {"matchLabels": {"app": "plain"}}}}
]
APPS = {
    "plain": ("300m", {}),
    "ssd": ("700m", {"affinity": {"nodeAffinity": {PREFERRED: LIKES_SSD}}}),
    "near": ("1100m", {"affinity": {"podAffinity": {PREFERRED: NEAR_PLAIN}}}),
}


def scaled(values, floor):
    span = max(values.values()) - floor
    return {key: 100 * (value - floor) // span if span else 0 for key, value in values.items()}


def scores_by_node(placement, changed, newcomer):
    problem, app, wanted = placement.problem, newcomer.labels["app"], newcomer.requests
    scores = {}
    for position in members(placement.open):
        size, pods = problem.allocatable(position, position in changed), placement.pods[position]
        cpu = size["cpu"] - wanted.cpu - sum(each.requests.cpu for each in pods)
        memory = size["memory"] - wanted.memory - sum(each.requests.memory for each in pods)
        if cpu >= 0:
            balance = int(100 - 50 * abs(cpu / size["cpu"] - memory / size["memory"]))
            scores[position] = (cpu * 100 // size["cpu"] + memory * 100 // size["memory"]) // 2 + balance
    if not scores:
        return scores

    def label(position, key):
        return problem.nodes[position].labels.get(key)

    def replicas(of, key):
        found = Counter(label(n, key) for n in range(NODES) for each in placement.pods[n] if each.labels["app"] == of)
        return {n: found[label(n, key)] if label(n, key) else 0 for n in scores}

    crowding = dict.fromkeys(scores, 0)
    for key, skew in ((HOSTNAME, 3), (ZONE, 5)):
        weight = math.log(len({label(n, key) for n in scores}) + 2)
        for n, count in replicas(app, key).items():
            crowding[n] += count * weight + skew - 1 if label(n, key) else 0
    most, least = round(max(crowding.values())), round(min(crowding.values()))
    liked = scaled({n: app == "ssd" and label(n, "disk") == "ssd" for n in scores}, 0)
    near = {n: count * (app == "near") for n, count in replicas("plain", ZONE).items()}
    near = scaled(near, min(near.values()))
    spread = {n: 100 * (most + least - round(value)) // most for n, value in crowding.items()}
    return {n: score + 2 * (spread[n] + liked[n] + near[n]) for n, score in scores.items()}


@pytest.mark.parametrize("seed", range(6))
def test_each_pod_goes_to_a_node_whose_score_is_the_best_or_one_less(seed, monkeypatch):
    chance, names = random.Random(seed), [f"n{number:02}" for number in range(NODES)]
    objects = [
        node(
            name,
            chance.choice("246"),
            {"disk": chance.choice(["ssd", "hdd"]), **({ZONE: f"z{n % 3}"} if n % 7 else {})},
        )
        for n, name in enumerate(names)
    ]
    for app, (cpu, rules) in APPS.items():
        objects += [pod(f"{app}-{replica}", chance.choice(names), cpu, **rules) for replica in range(30)]
    problem = Problem(cluster_from_objects(objects), dict.fromkeys(names, NodeChange(3000)), PlanOptions())
    example = {each.pod_class: each.pod for pods in problem.running for each in pods}
    changed, gaps, choose, reconfigure = set(), Counter(), Placement.choose, Placement.reconfigure

    def noted_reconfigure(placement, position, **how):
        (changed.add if how["changed"] else changed.discard)(position)
        reconfigure(placement, position, **how)

    def checked_choose(placement, pod_class):
        chosen, scores = choose(placement, pod_class), scores_by_node(placement, changed, example[pod_class])
        assert (chosen is None) == (not scores)
        gaps[max(scores.values()) - scores[chosen] if scores else 0] += 1
        return chosen

    monkeypatch.setattr(Placement, "reconfigure", noted_reconfigure)
    monkeypatch.setattr(Placement, "choose", checked_choose)
    simulation = Simulation(problem, seed)
    for first in range(0, NODES, 3):
        simulation.play(range(first, min(first + 6, NODES)))
        simulation.undo(range(first, min(first + 6, NODES)))
        simulation.play(range(first, first + 3))

    assert set(gaps) <= {0, 1} and gaps[0] > 100


@pytest.mark.parametrize("with_room", [0, 7, 100, 101, 250])
def test_a_sample_has_a_hundred_nodes_with_room_and_in_time_each_of_them(with_room):
    roomy = set(random.Random(1).sample(range(300), with_room))
    resources = NodeResources([{"cpu": 2000 if position in roomy else 500} for position in range(300)])
    chooser, requests = Chooser(resources, random.Random(2)), PodRequests((("cpu", 1000),), 1000, 0, None)

    samples = [set(members(chooser.sample(requests, 2**300 - 1))) for _ in range(40)]

    assert {len(sample) for sample in samples} == {min(with_room, 100)} and set().union(*samples) == roomy
