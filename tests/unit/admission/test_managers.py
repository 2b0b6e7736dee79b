"""The state that simulations work with."""

import random

import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._kubelet.admission import Managers, Rules, needs_of
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._kubelet.topology import Topology

from tests.unit.admission.cases import container, machine, pod

TOPOLOGY = Topology.from_rows(machine(4)["cpus"])
RESERVED = frozenset({0, 1})


def needs(*containers, **spec):
    return needs_of(pod(*containers, **spec)["spec"])


def test_equal_pods_have_equal_needs_and_others_none():
    assert len({needs(2), needs("2000m"), needs(3)}) == 2
    assert needs(container("bare")) is None
    assert needs_of(pod(2)["spec"], {"qosClass": "Burstable"}) is None


def test_a_copy_goes_its_own_way():
    node = Managers(Rules(TOPOLOGY, RESERVED))
    node.admit("first", needs(2))
    twin = node.copy()
    twin.remove("first")
    assert twin.admit("second", needs(2)).cpus == {"c0": {2, 3}}
    assert node.admit("second", needs(2)).cpus == {"c0": {4, 5}}
    assert (node.holders, twin.holders) == (["first", "second"], ["second"])


def test_room_and_alignment_follow_whole_cores():
    node = Managers(Rules(TOPOLOGY, frozenset({0}), cpu_options=frozenset({"full-pcpus-only"})))
    assert node.room == 30
    assert node.misaligned(needs(2, 3)) and not node.misaligned(needs(2, "500m"))
    assert node.cpus_wanted(needs(2, initContainers=[container("side", 2, sidecar=True), container("init", 4)])) == 6


def test_a_doubt_leaves_with_its_pods():
    node = Managers(Rules(TOPOLOGY, RESERVED, topology_policy="restricted"))
    assert node.admit("gpu", needs(container("c0", 2, **{"example.com/gpu": 1}))).admitted is None
    assert node.admit("later", needs(2)).admitted is None
    node.remove("gpu")
    node.remove("later")
    assert node.admit("fresh", needs(2)).admitted is True


# Under best-effort the kubelet mixes groups of NUMA nodes, and then loses track of some memory.
@pytest.mark.parametrize("policy", ["none", "restricted", "single-numa-node"])
def test_no_cpu_is_given_twice_and_removing_every_pod_frees_everything(policy):
    memory = tuple((numa, (("memory", 4 * 2**30),)) for numa in range(4))
    rules, draw = Rules(TOPOLOGY, RESERVED, topology_policy=policy, memory=memory), random.Random(policy)
    node, running = Managers(rules), {}

    def some(name):
        return container(name, draw.randint(1, 9), draw.choice(("64Mi", "2Gi", "5Gi")), sidecar=draw.random() < 0.3)

    for key in range(150):
        if running and draw.random() < 0.4:
            gone = draw.choice(list(running))
            node.remove(gone)
            del running[gone]
        outcome = node.admit(key, needs(some("app"), initContainers=[some("init")] * draw.randint(0, 1)))
        if outcome.admitted:
            running[key] = frozenset().union(*outcome.cpus.values())
        assert sorted(cpu for cpus in (*running.values(), node.free_cpus, RESERVED) for cpu in cpus) == list(range(32))

    assert running
    for key in running:
        node.remove(key)
    # Each of these needs a NUMA node to itself.
    whole_node = needs(container("c0", 6, "4Gi"))
    assert [node.admit(key, whole_node).admitted for key in "abcde"] == [True] * 4 + [False]


def test_core_ids_that_repeat_on_each_numa_node_are_different_cores():
    assert Topology.from_rows(machine(2, sockets=1)["cpus"]).threads_per_core == 2
