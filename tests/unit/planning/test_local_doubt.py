"""What cannot be judged slows the nodes that it touches, and not the fleet."""

import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._planning import (
    NodeChange,
    PlanOptions,
    check_wave,
    cluster_from_objects,
)

from tests.unit.planning.manifests import (
    HOSTNAME,
    REQUIRED,
    ZONE,
    budget,
    codes,
    ephemeral,
    message,
    mounts,
    node,
    on_nodes,
    plan,
    pod,
    storage_class,
    together,
    volume,
    waves,
)

NAMES = [f"n{number:02}" for number in range(40)]
HOME = "n17"
OTHER = {"schedulerName": "volcano"}


def fleet(zones=1):
    return [node(name, "16", {ZONE: f"z{number % zones}"}) for number, name in enumerate(NAMES)]


def odd(**spec):
    return pod("odd-1", HOME, **spec)


NEW_FIELD = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{"matchCELExpressions": ["true"]}]}}}
TIED_DB = [pod("db-1", HOME, volumes=mounts("data")), *volume("data", HOSTNAME, HOME)]
NOT_MODELLED = {
    "the scheduler volcano": odd(**OTHER),
    "resource claims": odd(resourceClaims=[{"name": "gpu"}]),
    "gang scheduling": odd(schedulingGroup={"podGroupName": "train"}),
    "the overhead of the RuntimeClass kata": odd(runtimeClassName="kata"),
    "a volume claim": odd(volumes=mounts("absent")),
    "a disk attached without a claim": odd(volumes=[{"name": "disk", "iscsi": {}}]),
    "a generic ephemeral volume": odd(volumes=ephemeral()),
    "the node selector operator Glob": odd(affinity=on_nodes(("rack", "Glob", ["r*"]))),
    "the node selector field matchCELExpressions": odd(affinity=NEW_FIELD),
    "the toleration operator Glob": odd(tolerations=[{"key": "rack", "operator": "Glob", "value": "r*"}]),
}
UNUSUAL = {
    "pod affinity": ("fits", [odd(affinity=together("db")), pod("db-1", HOME)]),
    "pod affinity to a pod that is tied to its node": ("fits", [odd(affinity=together("db")), *TIED_DB]),
    "ephemeral volume": ("fits", [odd(volumes=ephemeral()), storage_class("fast", "2020")]),
    "numeric toleration": ("fits", [odd(tolerations=[{"key": "level", "operator": "Gt", "value": "9"}])]),
    "not modelled": ("unknown", [odd(**OTHER)]),
    "budget of an operator": ("unknown", [odd(owner="Cluster"), budget("odd", minAvailable=1)]),
    "budget used up": ("unknown", [odd(), pod("odd-2", "n03", ready=False), budget("odd", maxUnavailable=1)]),
    "drain stuck in simulations": (
        "unknown",
        [*(pod(f"odd-{n}", HOME, affinity=together("odd")) for n in (1, 2)), budget("odd", maxUnavailable=1)],
    ),
}


@pytest.mark.parametrize("zones", [1, 3])
@pytest.mark.parametrize("kind", UNUSUAL)
def test_forty_nodes_with_one_unusual_pod_need_at_most_eight_waves(kind, zones):
    verdict, objects = UNUSUAL[kind]
    result = plan([*fleet(zones), *objects], dict.fromkeys(NAMES), max_unavailable="25%")
    assert result.verdict == verdict
    assert len(result.waves) <= (5 if zones == 1 else 7) + ("tied" in kind)
    assert sorted(name for wave in waves(result) for name in wave) == NAMES


@pytest.mark.parametrize("rule", NOT_MODELLED)
def test_what_is_not_modelled_is_named(rule):
    result = plan([*fleet(), NOT_MODELLED[rule]], dict.fromkeys(NAMES), max_unavailable="25%")
    assert (result.verdict, len(result.waves)) == ("unknown", 5)
    assert f"shop/odd-1 depends on {rule}" in message(result, "constraint_not_modelled")


def test_a_wave_takes_one_node_in_doubt_and_fills_up_with_others():
    pods = [pod(f"odd-{name}", name, **OTHER) for name in NAMES[-3:]]
    pods += [pod("db-1", NAMES[-4], owner="Cluster"), budget("db", minAvailable=1)]
    result = plan([*fleet(), *pods], dict.fromkeys(NAMES), max_unavailable="25%")
    assert [len(set(wave) & set(NAMES[-4:])) for wave in waves(result)] == [0, 1, 1, 1, 1]


def test_a_cluster_that_may_be_too_full_goes_one_node_at_a_time():
    objects = [node("a", "2"), *(node(name, "100m") for name in "bcde"), pod("web-1", "a", "1")]
    result = plan([*objects, pod("batch-1", None, "2")], dict.fromkeys("abcde"), max_unavailable=4)
    assert (result.verdict, len(result.waves)) == ("unknown", 5)


def check(objects):
    wave = NAMES[15:20]
    changes = dict.fromkeys(wave, NodeChange())
    return check_wave(cluster_from_objects([*fleet(), *objects]), wave, changes, PlanOptions(max_unavailable=5))


def test_the_check_before_a_wave_lets_one_node_with_pods_that_are_not_modelled_go():
    result = check([odd(**OTHER), pod("odd-2", HOME, **OTHER), pod("odd-3", "n30", **OTHER)])
    assert (result.verdict, codes(result), result.postponed) == ("fits", ["constraint_not_modelled"], ())


@pytest.mark.parametrize("kind", [kind for kind, (verdict, _) in UNUSUAL.items() if verdict == "unknown"])
def test_the_check_before_a_wave_postpones_a_second_node_in_doubt(kind):
    objects = UNUSUAL[kind][1]
    assert check(objects).postponed == ()
    result = check([*objects, pod("second-1", "n19", **OTHER)])
    assert (result.verdict, result.postponed) == ("unknown", ("n19",))
    assert f"{HOME}, n19" in message(result, "wave_too_wide")
