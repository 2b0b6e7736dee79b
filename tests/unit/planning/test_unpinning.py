import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._planning import (
    NodeChange,
    cluster_from_objects,
    lost_pinning,
)

from tests.unit.planning.manifests import codes, message, node, pinning, plan, pod, waves

STATIC = pinning(8, {0, 8})
TO_STATIC = NodeChange(14000, pinning=STATIC, resets_state=True)
NODES = [node("a", "14", {"pins": "yes"}), node("b", "14", {"pins": "yes"}), node("c", "16")]
TODAY = dict.fromkeys("ab", STATIC)


def solver(number, on, **spec):
    return pod(f"solver-{number}", on, "2", guaranteed=True, **spec)


def test_a_pinned_pod_that_can_land_on_a_node_without_the_policy_is_named():
    result = plan([*NODES, solver(1, "a"), pod("web-1", "a")], dict.fromkeys("ab", TO_STATIC), pinned=TODAY)
    assert (result.verdict, codes(result)) == ("fits", ["pinning_at_risk"])
    assert "today: shop/solver-1. Their replacements can land on c," in message(result, "pinning_at_risk")


@pytest.mark.parametrize(
    ("workload", "change", "options"),
    [
        (solver(1, "a", nodeSelector={"pins": "yes"}), TO_STATIC, {}),
        (solver(1, "a", owner="DaemonSet"), TO_STATIC, {}),
        (solver(1, "c"), TO_STATIC, {}),
        (solver(1, "a"), TO_STATIC, {"drain": False}),
        (solver(1, "a"), NodeChange(), {}),
    ],
    ids=["selector", "stays", "not pinned today", "no drain", "policy is taken off"],
)
def test_no_warning_where_no_pinning_is_lost_by_accident(workload, change, options):
    result = plan([*NODES, workload], dict.fromkeys("ab", change), pinned=TODAY, **options)
    assert codes(result) == []


def test_nodes_that_gain_the_policy_go_before_those_with_pinned_pods():
    objects, changes = [*NODES, solver(1, "a")], dict.fromkeys("abc", TO_STATIC)
    result = plan(objects, changes, pinned=TODAY, max_unavailable=3)
    assert (waves(result), codes(result)) == ([["b"], ["c"], ["a"]], [])
    assert plan(objects, changes, pinned=TODAY, max_nodes=2).deferred == ("a",)
    assert "pinning_at_risk" in codes(plan(objects, changes, pinned=TODAY, ordered=False))


def test_a_node_that_loses_the_policy_goes_after_those_with_pinned_pods():
    objects = [*NODES, solver(1, "b")]
    result = plan(objects, {"a": NodeChange(), "b": TO_STATIC}, pinned=dict.fromkeys("abc", STATIC))
    assert (waves(result), codes(result)) == ([["b"], ["a"]], [])


def test_a_place_for_every_pod_comes_before_pinning():
    """Only once `a` has grown is there a place for the pod of `c`, which shrinks."""
    objects = [node("a", "2"), node("c", "16"), solver(1, "a"), pod("web-1", "c", "10")]
    result = plan(objects, {"a": TO_STATIC, "c": NodeChange(4000, pinning=STATIC)}, pinned={"a": STATIC})
    assert (result.verdict, waves(result)) == ("fits", [["a"], ["c"]])
    assert "pinning_at_risk" in codes(result)


@pytest.mark.parametrize(
    ("homes", "policy_of_c", "expected"),
    [
        ("bbc", False, []),
        ("bcc", False, ["pinning_lost"]),
        ("bcc", None, ["pinning_at_risk"]),
        ("bcc", True, []),
        ("bc", False, []),
        ("abcc", False, []),
    ],
    ids=["as before", "lost", "policy unknown", "static by now", "scaled down", "scaled up"],
)
def test_a_workload_that_lost_its_pinning_is_reported(homes, policy_of_c, expected):
    before = [solver(number, on) for number, on in enumerate("abc")]
    workloads = plan([*NODES, *before], {"a": TO_STATIC}, pinned=TODAY).pinned_workloads
    after = cluster_from_objects([*NODES, *(solver(number, on) for number, on in enumerate(homes, 5))])
    findings = lost_pinning(workloads, after, {"a": True, "b": True, "c": policy_of_c}.get)
    assert [finding.code for finding in findings] == expected
    assert all("ReplicaSet shop/solver" in each.message and "2 before, 1 now" in each.message for each in findings)
