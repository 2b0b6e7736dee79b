import json
from itertools import permutations

import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.cordon import cordon_patch
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._common.errors import CpuManagerError
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._planning import (
    NodeChange,
    PlanOptions,
    check_wave,
    cluster_from_objects,
    parse_max_unavailable,
)

from tests.unit.planning.manifests import (
    ZONE,
    apart,
    budget,
    codes,
    incident_d,
    message,
    node,
    plan,
    pod,
    spread,
    waves,
)

SIX = dict.fromkeys("abcdef")


def interrupted(name, cordoned_before=False):
    before = node(name, unschedulable=cordoned_before)
    before["metadata"]["resourceVersion"] = "1"
    annotations = cordon_patch(before, 0)["metadata"]["annotations"]
    return node(name, unschedulable=True, annotations=annotations)


@pytest.mark.parametrize(("value", "count"), [(3, 3), (" 3", 3), ("25%", 2), ("1%", 1), ("100%", 10)])
def test_max_unavailable(value, count):
    assert parse_max_unavailable(value, 10) == count


@pytest.mark.parametrize("value", [0, -1, "0%", "101%", "two", "", "1.5", 1.5, True, None, [1], "%"])
def test_a_bad_max_unavailable_is_named(value):
    with pytest.raises(CpuManagerError, match="max_unavailable cannot be") as raised:
        parse_max_unavailable(value, 10)
    assert json.dumps(value) in raised.value.message


def test_canaries_then_zones_then_the_control_plane_singly():
    objects = [node(f"w{number}", labels={ZONE: "xy"[number % 2]}) for number in range(8)]
    objects += [node(name, labels={"node-role.kubernetes.io/control-plane": ""}) for name in ("cp1", "cp2")]
    changes = {each["metadata"]["name"]: NodeChange(hardware="small") for each in objects}
    result = plan(objects, {**changes, "w7": NodeChange(hardware="large")}, max_unavailable=2)
    assert waves(result) == [["w0"], ["w7"], ["w2", "w4"], ["w6"], ["w1", "w3"], ["w5"], ["cp1"], ["cp2"]]
    assert [wave.canary for wave in result.waves] == [True, True] + [False] * 6
    assert [wave.zone for wave in result.waves[2:]] == ["x", "x", "y", "y", None, None]


def test_a_percentage_is_of_the_whole_fleet():
    result = plan(map(node, "abcdef"), dict.fromkeys("abc"), max_unavailable="34%", fleet=SIX)
    assert waves(result) == [["a"], ["b", "c"]]


def test_nodes_that_are_down_narrow_a_wave_but_not_below_one():
    objects = [*map(node, "abcde"), node("f", ready=False)]
    assert waves(plan(objects, dict.fromkeys("abcde"), max_unavailable=3, fleet=SIX)) == [["a"], ["b", "c"], ["d", "e"]]
    result = plan(objects, dict.fromkeys("ab"), fleet=SIX)
    assert (waves(result), codes(result), result.down) == ([["a"], ["b"]], ["nodes_down_already"], ("f",))


def test_an_interrupted_node_goes_first_and_takes_pods_afterwards():
    result = plan([node("a"), interrupted("b"), pod("web-1", "a", "1")], {"a": 500, "b": 4000})
    assert (result.verdict, waves(result), codes(result)) == ("fits", [["b"], ["a"]], [])


@pytest.mark.parametrize("cordoned", [node("b", unschedulable=True), interrupted("b", cordoned_before=True)])
def test_a_node_that_someone_else_cordoned_takes_no_pods(cordoned):
    result = plan([node("a"), cordoned, pod("web-1", "a", "1")], {"a": 500, "b": 4000})
    assert result.verdict == "does_not_fit"
    assert "node_stays_cordoned" in codes(result)


def test_max_nodes_defers_the_rest_and_judges_only_the_next():
    result = plan(incident_d("1500m"), dict.fromkeys(("w1", "w2", "w3"), 500), max_nodes=1)
    assert (result.verdict, waves(result), result.deferred) == ("fits", [["w1"]], ("w2", "w3"))


def test_forks_cap_a_wave_with_a_finding():
    result = plan(map(node, SIX), SIX, max_unavailable=5, max_width=3)
    assert (waves(result), codes(result)) == ([["a"], ["b", "c", "d"], ["e", "f"]], ["wave_capped_by_forks"])
    assert codes(plan(map(node, SIX), SIX, max_unavailable=50, max_width=5)) == []


def test_capacity_narrows_a_wave():
    pods = [pod(f"web-{name}{number}", name, "1") for name in SIX for number in range(2)]
    result = plan([*map(node, SIX), *pods], SIX, max_unavailable="100%")
    assert (result.verdict, codes(result)) == ("fits", ["waves_narrowed"])
    assert max(map(len, waves(result))) == 3
    assert min(wave.cpu_headroom_millicores for wave in result.waves) == 0


def test_a_platform_has_no_canary_and_may_take_any_order():
    assert waves(plan(map(node, SIX), SIX, max_unavailable=4, ordered=False)) == [["a", "b", "c", "d"], ["e", "f"]]
    objects = [node("a", "500m"), node("b", "2"), pod("web-1", "b", "2")]
    assert plan(objects, {"a": 2000, "b": 500}).verdict == "fits"
    assert plan(objects, {"a": 2000, "b": 500}, ordered=False).verdict == "unknown"


def test_a_mistyped_node_is_an_error():
    with pytest.raises(CpuManagerError, match="Did you mean worker-1"):
        plan([node("worker-1")], {"wroker-1": None})


def test_the_live_check_refuses_when_more_nodes_have_gone_down():
    cluster = cluster_from_objects([*map(node, "abcde"), node("f", ready=False)])

    def check(**options):
        return check_wave(cluster, ["a"], {"a": NodeChange()}, PlanOptions(fleet=SIX, **options))

    assert (check().verdict, codes(check())) == ("does_not_fit", ["too_many_nodes_down"])
    assert check(max_unavailable=2).verdict == check(down_at_start=["f"]).verdict == "fits"


@pytest.mark.parametrize(("allocatable", "verdict"), [(3000, "fits"), (1500, "does_not_fit")])
def test_a_large_cluster_keeps_to_the_rules(allocatable, verdict):
    names = [f"n{number:03}" for number in range(120)]
    objects = [node(name, labels={ZONE: f"z{number % 3}"}) for number, name in enumerate(names)]
    for number, name in enumerate(names):
        web, db = f"web{number // 12}", f"db{number // 12}"
        objects.append(pod(f"{web}-{name}", name, "1", topologySpreadConstraints=spread(web)))
        objects.append(pod(f"{db}-{name}", name, "1", affinity=apart(db)))
    result = plan(objects, dict.fromkeys(names, allocatable), max_unavailable="10%")
    assert result.verdict == verdict
    assert sorted(name for wave in waves(result) for name in wave) == names
    if verdict == "fits":
        assert max(map(len, waves(result))) > 6
    else:
        assert "60000m CPU is missing" in message(result, "pod_has_no_place")


@pytest.mark.parametrize("sizes", sorted(set(permutations(("1", "500m", "500m")))))
def test_only_the_wave_in_which_a_budget_depends_on_luck_is_halved(sizes):
    """With b and c out, the large pod has a place only if the small ones do not take one spare node each first."""
    web = {"nodeSelector": {"pool": "web"}}
    objects = [node(name, "1500m", {"pool": "web"}) for name in "bc"] + [node(name) for name in "ade"]
    objects += [node(name, "1", {"pool": "web"}) for name in ("spare1", "spare2")]
    objects += [pod(f"web-{number}", "bbc"[number], cpu, **web) for number, cpu in enumerate(sizes)]
    result = plan([*objects, budget("web", maxUnavailable=3)], dict.fromkeys("abcde"), max_unavailable=2)
    assert result.verdict == "fits"
    assert waves(result)[:2] == [["a"], ["b"]]
    assert max(map(len, waves(result))) == 2
    assert [wave.canary for wave in result.waves] == [True] + [False] * (len(result.waves) - 1)
