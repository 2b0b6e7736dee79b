import copy
import json

import pytest
import yaml
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._common.errors import CpuManagerError
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._planning import (
    NodeChange,
    PlanOptions,
    cluster_from_objects,
    plan_waves,
    read_cluster_file,
)
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.unit.planning.manifests import (
    ZONE,
    apart,
    budget,
    ephemeral,
    incident_d,
    mounts,
    node,
    pod,
    spread,
    storage_class,
    together,
    volume,
)

OBJECTS = incident_d("1500m")
LIST = {"apiVersion": "v1", "kind": "List", "items": OBJECTS}
SMT_OFF = dict.fromkeys(("w1", "w2", "w3"), NodeChange(500))


def typed_lists():
    for kind in ("Node", "Pod", "PodDisruptionBudget"):
        items = [{key: each[key] for key in each if key != "kind"} for each in OBJECTS if each["kind"] == kind]
        yield json.dumps({"kind": f"{kind}List", "items": items})


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(LIST).encode(),
        json.dumps(OBJECTS).encode("utf-8-sig"),
        json.dumps(LIST).encode("utf-16"),
        "\n".join(typed_lists()).encode(),
        yaml.safe_dump(LIST).replace("\n", "\r\n").encode(),
        yaml.safe_dump_all([*OBJECTS, None, {"kind": "Service"}]).encode(),
    ],
    ids=["json", "array with a mark", "utf-16", "lists in a row", "yaml with crlf", "yaml documents"],
)
def test_every_form_of_export_gives_the_same_plan(tmp_path, content):
    (tmp_path / "cluster").write_bytes(content)
    expected = plan_waves(cluster_from_objects(OBJECTS), SMT_OFF, PlanOptions())
    assert plan_waves(read_cluster_file(tmp_path / "cluster"), SMT_OFF, PlanOptions()) == expected


@pytest.mark.parametrize(
    ("content", "place"),
    [
        ('{"items": [\n  {"token": "hunter2" "x"}]}', "line 2, column 23: not valid JSON"),
        ("items:\n- a: b\n  token: hunter2: x\n", "line 3, column 17: not valid YAML"),
        ("a: *hunter2", "line 1, column 4"),
        ("a: \0 hunter2", "position 3"),
        ("a: 2026-13-45", "date"),
        ("[" * 100_000, "nested too deeply"),
        ("a:\n" + "- " * 100_000, "nested too deeply"),
        ("", "holds no Node"),
        ("NAME STATUS", "neither a Kubernetes object nor a list"),
        ('{"items": 3}', "items is not a list"),
        ('{"kind": "List", "items": [{}]}', "items[0] has no kind"),
        ('{"items": [], "metadata": {"continue": "x"}}', "only one page"),
        (json.dumps([node("a"), node("a")]), "items[1]: Node a is listed twice"),
        (
            json.dumps([node("a"), pod("web-1", "a", "lots")]),
            "items[1] (Pod shop/web-1): spec.containers[0].resources.requests.cpu",
        ),
        (json.dumps([{**node("a"), "status": {}}]), "(Node a): status.allocatable is missing"),
        (json.dumps([budget("web", minAvailable="half")]), "spec.minAvailable is not a count or a percentage"),
    ],
    ids=lambda value: value[:20],
)
def test_a_broken_file_gets_the_place_and_no_quotation(tmp_path, content, place):
    (tmp_path / "cluster").write_text(content)
    with pytest.raises(CpuManagerError) as raised:
        read_cluster_file(tmp_path / "cluster")
    assert str(tmp_path / "cluster") in str(raised.value)
    assert place in str(raised.value)
    assert "hunter2" not in str(raised.value)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(CpuManagerError, match="absent.json cannot be read: No such file"):
        read_cluster_file(tmp_path / "absent.json")


def paths_in(value, path=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield (*path, key)
            yield from paths_in(value[key], (*path, key))


RULED = {"affinity": apart("db"), "topologySpreadConstraints": spread("db"), "ports": [{"hostPort": 80}]}
RICH = [
    node("a", labels={ZONE: "x"}, taints=[{"key": "k", "effect": "NoSchedule"}]),
    node("b", labels={ZONE: "x"}),
    pod("db-1", "a", volumes=mounts("data"), tolerations=[{"key": "k", "operator": "Exists"}], priority=1, **RULED),
    {**budget("db", maxUnavailable=1), "status": {"expectedPods": 1, "observedGeneration": 1}},
    *volume("data", ZONE, "x"),
    pod("web-1", "a", volumes=ephemeral(storageClassName="fast"), affinity=together("db"), runtimeClassName="kata"),
    storage_class("fast", "2020", allowedTopologies=[{"matchLabelExpressions": [{"key": ZONE, "values": ["x"]}]}]),
    {"kind": "RuntimeClass", "metadata": {"name": "kata"}, "overhead": {"podFixed": {"cpu": "1"}}},
]


@settings(max_examples=200)
@given(
    st.sampled_from(list(paths_in(RICH))), st.sampled_from([None, 0, -1, 1.5, True, "", "x", [], [[]], {}, {"x": {}}])
)
def test_damage_anywhere_gives_a_plan_or_our_own_error(tmp_path_factory, path, junk):
    objects = parent = copy.deepcopy(RICH)
    for key in path[:-1]:
        parent = parent[key]
    parent[path[-1]] = junk
    file = tmp_path_factory.getbasetemp() / "damaged.json"
    file.write_text(json.dumps(objects))
    try:
        cluster = read_cluster_file(file)
    except CpuManagerError as error:
        assert f"items[{path[0]}]" in error.message
    else:
        changes = dict.fromkeys(cluster.nodes, NodeChange(500))
        assert len(plan_waves(cluster, changes, PlanOptions()).waves) == len(changes)
