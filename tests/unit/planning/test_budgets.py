import pytest

from tests.unit.planning.manifests import (
    HOSTNAME,
    budget,
    codes,
    message,
    mounts,
    node,
    plan,
    pod,
    volume,
    waves,
)

THREE = [node("a"), node("b"), node("c")]


def test_one_eviction_at_a_time_is_slow_but_finishes():
    pods = [pod(f"web-{number}", "a") for number in range(5)]
    result = plan([*THREE, *pods, budget("web", minAvailable=4)], {"a": None})
    assert (result.verdict, result.waves[0].moved_pods) == ("fits", 5)


@pytest.mark.parametrize(
    "spec", [{"maxUnavailable": 0}, {"maxUnavailable": "0%"}, {"minAvailable": 2}, {"minAvailable": "51%"}]
)
def test_a_budget_that_never_allows_one_is_refused_only_where_it_is_in_the_way(spec):
    objects = [*THREE, pod("web-1", "a"), pod("web-2", "b"), budget("web", **spec)]
    result = plan(objects, {"a": None})
    assert (result.verdict, codes(result), waves(result)) == ("does_not_fit", ["budget_never_allows"], [["a"]])
    assert plan(objects, {"c": None}).verdict == "fits"
    assert plan(objects, {"a": None}, drain=False).verdict == "fits"


def test_a_pod_under_two_budgets_is_refused_unless_it_is_pending():
    budgets = [budget("web", maxUnavailable=1), budget("web", "second", maxUnavailable=1)]
    assert "shop/web, shop/second" in message(
        plan([*THREE, pod("web-1", "a"), *budgets], {"a": None}), "pod_under_two_budgets"
    )
    assert plan([*THREE, pod("web-1", "a", phase="Pending"), *budgets], {"a": None}).verdict == "fits"


def test_a_budget_used_up_by_an_unready_pod_is_a_doubt_since_that_may_recover():
    objects = [*THREE, pod("web-1", "a"), pod("web-2", "b", ready=False), budget("web", maxUnavailable=1)]
    result = plan(objects, {"a": None})
    assert result.verdict == "unknown"
    assert "shop/web (1 Ready today, 1 needed)" in message(result, "placement_in_doubt")
    assert plan(objects, {"b": None}).verdict == "fits"


@pytest.mark.parametrize(("policy", "verdict"), [("AlwaysAllow", "fits"), ("IfHealthyBudget", "unknown")])
def test_unready_pods_leave_as_the_policy_says(policy, verdict):
    pods = [pod("web-1", "a", ready=False), pod("web-2", "b", ready=False)]
    objects = [*THREE, *pods, budget("web", minAvailable=1, unhealthyPodEvictionPolicy=policy)]
    assert plan(objects, {"a": None}).verdict == verdict


@pytest.mark.parametrize(("version", "verdict"), [("policy/v1", "does_not_fit"), ("policy/v1beta1", "fits")])
def test_an_empty_selector_covers_the_namespace_only_in_v1(version, verdict):
    everything = {**budget("all", selector={}, maxUnavailable=0), "apiVersion": version}
    assert plan([*THREE, pod("web-1", "a"), everything], {"a": None}).verdict == verdict


def test_a_budget_whose_controller_cannot_count_is_a_doubt():
    failed = {**budget("web", maxUnavailable=1), "status": {"conditions": [{"reason": "SyncFailed"}]}}
    result = plan([*THREE, pod("web-1", "a"), failed], {"a": None})
    assert (result.verdict, codes(result)) == ("unknown", ["budget_not_counted"])


def test_replacements_without_room_block_a_drain_although_the_end_would_fit():
    objects = [node("a"), node("b", "500m"), pod("web-1", "a", "1"), pod("web-2", "a", "1")]
    assert plan(objects, {"a": None}).verdict == "fits"
    assert codes(plan([*objects, budget("web", minAvailable=1)], {"a": None})) == ["drain_cannot_finish"]


def test_two_budgets_that_need_the_same_room_block_a_drain():
    pods = [pod(f"{app}-{number}", "a", "1") for app in ("web", "db") for number in (1, 2)]
    objects = [node("a"), node("b", "1500m"), *pods, budget("web", minAvailable=1), budget("db", minAvailable=1)]
    text = message(plan(objects, {"a": None}), "drain_cannot_finish")
    assert "shop/web (1 pod of 1000m CPU), shop/db (1 pod of 1000m CPU)" in text


def test_nodes_whose_local_volumes_share_a_budget_go_in_separate_waves():
    objects = [*map(node, "abcde"), budget("db", maxUnavailable=1)]
    for name in "bc":
        objects += [pod(f"db-{name}", name, volumes=mounts(name)), *volume(name, HOSTNAME, name)]
    result = plan(objects, dict.fromkeys("abcde"), max_unavailable=4)
    assert result.verdict == "fits"
    assert not any({"b", "c"} <= set(wave) for wave in waves(result))
    assert max(map(len, waves(result))) > 1


def owned_by(kind, manifest):
    manifest["metadata"]["ownerReferences"] = [{"kind": kind, "name": "db"}]
    return manifest


@pytest.mark.parametrize(
    ("owner_of_pod", "budgets", "code"),
    [
        ("InstanceManager", [budget("db", minAvailable=1)], "budget_of_operator"),
        ("StatefulSet", [owned_by("Cluster", budget("db", minAvailable=1))], "budget_of_operator"),
        ("ReplicaSet", [owned_by("Deployment", budget("db", minAvailable=1))], "budget_never_allows"),
        (
            "ReplicaSet",
            [budget("db", maxUnavailable=1), owned_by("CephCluster", budget("db", "second", maxUnavailable=1))],
            "budget_of_operator",
        ),
    ],
)
def test_an_operator_may_lift_its_budget(owner_of_pod, budgets, code):
    result = plan([*THREE, pod("db-1", "a", owner=owner_of_pod), *budgets], {"a": None})
    assert (result.verdict, codes(result)) == ("unknown" if code == "budget_of_operator" else "does_not_fit", [code])


def test_no_proof_rests_on_the_budget_of_an_operator():
    objects = [node("a"), node("b", "500m"), pod("db-1", "a", "1"), pod("db-2", "a", "1")]
    assert plan([*objects, owned_by("Cluster", budget("db", minAvailable=1))], {"a": None}).verdict == "unknown"
