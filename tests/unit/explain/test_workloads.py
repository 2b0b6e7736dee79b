"""Manifests that are not applied, and the outlook of a plan."""

from pathlib import Path

import pytest
import yaml
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._common.errors import CpuManagerError
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._explain import outlook_of
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._explain.manifest import read_workloads
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._kubelet.topology import Topology
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._planning import (
    NodeChange,
    Pinning,
    cluster_from_objects,
)

from tests.unit.explain.world import STATIC, Api, explained, node, pod, reading, said
from tests.unit.planning.manifests import HOSTNAME, apart

SAMPLE = Path(__file__).with_name("shop.yml")
WHOLE_CORES = {**STATIC, "cpuManagerPolicyOptions": {"full-pcpus-only": "true"}}


@pytest.fixture
def tried(tmp_path):
    def run(api, readings, kind="Deployment", replicas=2, **fields):
        template = {"metadata": {"labels": {"app": "new"}}, "spec": pod("new", None, **fields)["spec"]}
        manifest = {"kind": kind, "metadata": {"name": "new"}, "spec": {"replicas": replicas, "template": template}}
        (tmp_path / "new.yml").write_text(yaml.safe_dump(manifest))
        answers, views = explained(api, readings, manifest=tmp_path / "new.yml")
        (workload,) = answers.workloads
        return workload, {each["node"]: (each["verdict"], each["replicas"]) for each in workload["nodes"]}, list(views)

    return run


def test_each_node_gets_its_own_answer_and_only_usable_ones_are_read(tried):
    taint = [{"key": "gpu", "effect": "NoSchedule"}]
    nodes = [*map(node, ("busy", "full", "none", "unread")), node("gpu", taints=taint), node("out", unschedulable=True)]
    api = Api(*nodes, pod("db", "busy"), pod("big", "full", "5", guaranteed=False))
    readings = {"busy": reading({"db": "1,5"}), "full": reading({}), "none": reading({}, config={})}
    workload, fits, asked = tried(api, readings, replicas=9)
    assert fits == {
        "busy": ("pinned", 2),
        "full": ("no_room", 0),
        "none": ("not_pinned", 3),
        "unread": ("unknown", None),
        "gpu": ("excluded", 0),
        "out": ("excluded", 0),
    }
    assert (workload["fit"], workload["fit_pinned"]) == (5, 2) and "gpu" not in asked
    assert "room for 5, not counting 1 node in doubt" in said(workload)["replicas_do_not_fit"]


def test_the_kubelet_can_stop_short_of_the_scheduler(tried):
    seen = reading({}, config={**WHOLE_CORES, "reservedSystemCPUs": "0-1"})
    workload, fits, _ = tried(Api(node()), {"w1": seen}, replicas=3)
    assert (
        fits == {"w1": ("pinned", 2)} and "(SMTAlignmentError). On w1, after 2 pods" in said(workload)["not_admitted"]
    )


def test_cpus_of_pods_that_are_gone_count_as_free(tried):
    assert tried(Api(node()), {"w1": reading({"gone": "1-3,5-7"})})[1] == {"w1": ("pinned", 3)}


@pytest.mark.parametrize(("config", "told"), [(STATIC, ("pinned", 3)), (WHOLE_CORES, ("unknown", None))])
def test_the_api_alone_answers_unless_the_layout_decides(tried, config, told):
    assert tried(Api(node(), configs={"w1": config}), {})[1] == {"w1": told}


SPREAD = [{"topologyKey": HOSTNAME, "maxSkew": 1, "labelSelector": {"matchLabels": {"app": "new"}}}]


@pytest.mark.parametrize(
    ("fields", "counts"),
    [
        ({}, [3, 1]),
        ({"affinity": apart("new")}, [1, 1]),
        ({"topologySpreadConstraints": SPREAD}, [2, 1]),
        ({"kind": "DaemonSet"}, [1, 1]),
        ({"nodeName": "w2"}, [0, 1]),
    ],
)
def test_the_pods_of_a_workload_count_against_each_other(tried, fields, counts):
    workload, fits, _ = tried(Api(node(), node("w2", "2")), {"w1": reading({}), "w2": reading({})}, **fields)
    assert [count for _, count in fits.values()] == counts and workload["fit"] == sum(counts)


@pytest.mark.parametrize(
    "saved",
    [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"), lambda text: text.encode("utf-16")],
)
def test_a_file_as_editors_save_it(tmp_path, saved):
    (tmp_path / "shop.yml").write_bytes(saved(SAMPLE.read_text()))
    answers, _ = explained(Api(node()), {"w1": reading({})}, manifest=tmp_path / "shop.yml")
    (workload,) = answers.workloads
    assert (workload["name"], workload["replicas"], workload["fit_pinned"]) == ("shop/statefulset/db", 3, 2)
    assert "exporter requests 500m" in said(workload)["fractional_cpu"]


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("cpu: 0.5", "cpu: half", "document 2 .StatefulSet db.: the pod's spec.containers.1..resources.limits.cpu"),
        ("limits:", "limit:", "Did you mean limits"),
        ("replicas: 3", 'replicas: "3"', "spec.replicas"),
        ("replicas: 3", "replicas: {{ .Values.count }}", "not valid YAML.*render a Helm chart"),
        ("  template:", "  templates:", "spec is missing"),
        ("containers:", "container:", "spec.containers is missing"),
    ],
)
def test_a_flaw_is_named_with_its_place(tmp_path, old, new, words):
    (tmp_path / "shop.yml").write_text(SAMPLE.read_text().replace(old, new))
    with pytest.raises(CpuManagerError, match=words):
        read_workloads(str(tmp_path / "shop.yml"))


def test_a_file_without_a_workload_is_an_error(tmp_path):
    (tmp_path / "shop.yml").write_text(SAMPLE.read_text().rpartition("---")[0])
    with pytest.raises(CpuManagerError, match="holds no Pod"):
        read_workloads(str(tmp_path / "shop.yml"))


def outlook(*pods, today=(), **switches):
    topology = Topology.from_rows([cpu, 0, cpu % 4, 0] for cpu in range(8))
    change = NodeChange(pinning=Pinning.from_switches(topology, frozenset({0, 4}), **switches))
    api = Api(node(), node("other"), *pods)
    return outlook_of(api, cluster_from_objects(api.objects), {"w1": change}, today, drains=True)


def test_a_plan_names_what_becomes_pinned_and_what_nearly_does():
    told = outlook(
        pod("db-0"),
        pod("agent-0", cpu="1", owner="DaemonSet"),
        pod("cache-0", cpu="1500m"),
        pod("web-0", cpu="100m", guaranteed=False),
        pod("far-0", "other"),
        pod("done-0", phase="Succeeded"),
    )
    assert [(pin["name"], pin["cpus_each"], pin["may_land_unpinned"]) for pin in told["pinned"]] == [
        ("shop/daemonset/agent", 1, False),
        ("shop/replicaset/db", 2, True),
    ]
    assert [(miss["name"], miss["code"]) for miss in told["nearly"]] == [("shop/replicaset/cache", "fractional_cpu")]
    assert told["shared_pools"] == [{"node": "w1", "cpus": 8, "shared_cpus": 5, "requested_millicores": 1600}]


def test_a_plan_promises_nothing_for_pods_that_are_pinned_already_rejected_or_lost():
    assert outlook(pod("db-0"), today=["w1"])["pinned"] == []
    assert outlook(pod("db-0", cpu="3"), full_pcpus_only=True)["pinned"] == []
    assert outlook(pod("db-0", owner=None))["pinned"] == []


def test_strictly_reserved_cpus_are_no_part_of_the_shared_pool():
    assert outlook(pod("db-0"), strict_cpu_reservation=True)["shared_pools"][0]["shared_cpus"] == 4
