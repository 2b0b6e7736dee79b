import copy

import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils import _explain
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._common.errors import CpuManagerError
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._explain.causes import edits_to_pin
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._explain.selection import find_pods
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._kubelet.admission import (
    Kubelet,
    Managers,
    Rules,
    read_pod,
)
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._kubelet.topology import Topology
from hypothesis import given
from hypothesis import strategies as st

from tests.unit import snapshots
from tests.unit.explain.world import STATIC, Api, explained, node, pod, reading, said, threads

DB = {"db": "1,5"}
TWO_NUMA_NODES = {"cpus": [[cpu, cpu % 4 // 2, cpu % 2, cpu % 4 // 2] for cpu in range(8)]}
TWO_CACHES = {"uncore_caches": [[cpu, cpu % 4 // 2] for cpu in range(8)]}


def answer(seen, subject=None, **api):
    (told,) = explained(Api(node(), subject or pod(), **api), {"w1": seen}, "shop/db")[0].pods
    return told


def quota(throttled):
    return [{"pod_uid": "db", "container": "main", "millicores": 2000, "periods": 90, "throttled_periods": throttled}]


def interrupt(cpu, rate):
    return [{"number": 30, "handlers": ["eth0-rx-0"], "cpus": "0-7", "per_second": [[cpu, rate]]}]


def test_idle_neighbours_and_busy_ones_elsewhere_are_no_finding():
    others = [
        threads("container", "shop/db/main", "1,5", 2000),
        {**threads("process", "postgres", "1,5", 2000), "pod_uid": "db"},
        threads("service", "cron.service", "0-7", 10),
        threads("service", "backup.service", "0,4", 900),
    ]
    told = answer(reading(DB, threads=others, interrupts=interrupt(0, 9000), quotas=quota(0), isolated="3"))
    assert (told["verdict"], told["findings"]) == ("pinned", [])
    assert [each["name"] for each in told["containers"][0]["surroundings"]["neighbours"]] == ["cron.service", "eth0"]


@pytest.mark.parametrize(
    ("seen", "code", "words"),
    [
        ({"threads": [threads("service", "backup.service", "0-7", 900)]}, "busy_neighbour", "backup.service (900m)"),
        ({"interrupts": interrupt(5, 9000)}, "busy_neighbour", "eth0 (9000 a second)"),
        ({"threads": [threads("container", "shop/web/main", "0-1")]}, "cpus_not_exclusive", "shop/web/main (on 1)"),
        ({"threads": [threads("container", "shop/db/main", "1")]}, "affinity_narrowed", "threads keep to 1"),
        ({"quotas": quota(7)}, "cpu_throttled", "in 7 of 90 periods"),
        ({"isolated": "1-3"}, "isolcpus_in_use", "takes 1 out"),
    ],
)
def test_what_disturbs_a_pinned_pod(seen, code, words):
    told = answer(reading(DB, **seen))
    assert told["verdict"] == "pinned" and list(said(told)) == [code] and words in said(told)[code]


@pytest.mark.parametrize(("hardware", "code"), [(TWO_NUMA_NODES, "numa_split"), (TWO_CACHES, "cache_split")])
def test_a_split_is_a_finding_only_where_it_was_avoidable(hardware, code):
    assert list(said(answer(reading({"db": "1-2,5-6"}, hardware=hardware), pod(cpu="4")))) == [code]
    assert said(answer(reading({"db": "2-3,6-7"}, hardware=hardware), pod(cpu="4"))) == {}
    assert said(answer(reading({"db": "1-3,5-7"}, hardware=hardware), pod(cpu="6"))) == {}


def test_whoever_has_the_sibling_threads():
    told = answer(reading({"db": "1-3", "web": "5"}, config={**STATIC, "reservedSystemCPUs": "6"}), pod(cpu="3"))
    assert "5 (shop/web/main); 6 (reserved); 7 (shared pool)" in said(told)["core_shared"]


@pytest.mark.parametrize(
    ("seen", "cpu", "verdict", "codes"),
    [
        (reading(DB, real={"db": "0-7"}), "2", "not_pinned", ["cpuset_mismatch"]),
        (reading({}), "2", "not_pinned", ["state_mismatch"]),
        (reading(DB), "4", "pinned", ["state_mismatch"]),
        (reading(DB), "500m", "pinned", ["state_mismatch"]),
        (reading({"web": "1,5"}, real={"db": "0-7"}), "500m", "not_pinned", ["fractional_cpu", "cpuset_mismatch"]),
        (reading({}, real={"db": "1,5"}, config={}), "2", "not_pinned", ["policy_none", "stale_cpuset"]),
        (reading({}, isolated="2-3"), "500m", "not_pinned", ["fractional_cpu", "isolcpus_in_use"]),
    ],
)
def test_the_model_the_state_and_the_cgroup_are_held_against_each_other(seen, cpu, verdict, codes):
    told = answer(seen, pod(cpu=cpu))
    assert (told["verdict"], list(said(told))) == (verdict, codes)


def test_a_pod_that_has_not_started_is_not_taken_for_a_lost_assignment():
    starting = pod()
    starting["status"] = {"phase": "Pending"}
    told = answer(reading({}), starting)
    assert (told["verdict"], told["findings"]) == ("unknown", [])


def test_a_pod_that_goes_while_its_node_is_read_has_ended():
    api = Api(node(), pod())
    question = _explain.ask(api, "shop/db", None)
    api.objects.pop()
    (told,) = _explain.answer(api, question, {"w1": _explain.view_of(api, node(), reading({}))}).pods
    assert (told["verdict"], list(said(told))) == ("ended", ["pod_ended"])


def test_the_running_kubelet_outranks_its_files():
    told = answer(reading({}), configs={"w1": {"cpuManagerPolicy": "none"}})
    assert "Its files say static" in said(told)["policy_none"]


def test_settings_that_no_kubelet_runs_with_leave_the_answer_open():
    assert answer(reading(DB, config={**STATIC, "reservedSystemCPUs": "zero"}))["verdict"] == "unknown"


def test_the_state_of_kubelets_that_go_by_container_id():
    seen = reading({})
    state = '{"policyName":"static","defaultCpuSet":"0,2-4,6-7","entries":{"db":"1,5"},"checksum":1}'
    assert answer(seen.on(seen.snapshot.with_files({snapshots.STATE: state})))["verdict"] == "pinned"


def test_with_neither_the_node_nor_its_kubelet_only_the_pods_own_reasons_are_told():
    assert answer(None)["verdict"] == "unknown"
    assert list(said(answer(None, pod(guaranteed=False)))) == ["not_guaranteed"]


def test_a_container_that_is_not_guaranteed_itself_under_pod_level_managers():
    subject = pod(guaranteed=False, resources={"limits": {"cpu": "2", "memory": "64Mi"}})
    new = node(version="v1.36.0")
    api = Api(new, subject, configs={"w1": {**STATIC, "featureGates": {"PodLevelResourceManagers": True}}})
    (told,) = explained(api, {}, "shop/db")[0].pods
    assert "main is not Guaranteed by its own resources. Set the CPU request" in said(told)["pod_level_resources"]


def test_the_fix_for_the_policy_does_not_hide_what_the_pod_lacks():
    told = answer(reading({}, config={}), pod(cpu="1500m"))
    assert "also set the CPU request and limit of main to 2." in said(told)["policy_none"]


def test_a_rejection_that_todays_figures_do_not_explain_says_so():
    rejected = pod(phase="Failed")
    rejected["status"].update(reason="SMTAlignmentError", message="not enough free physical CPUs")
    assert "would fit now. The kubelet said: not enough free" in said(answer(reading({}), rejected))["not_admitted"]


def amounts(*choices):
    return st.lists(st.sampled_from([None, "0", *choices]), min_size=2, max_size=2).map(
        lambda pair: sorted(pair, key=lambda each: [None, "0", *choices].index(each))[:: -1 if pair[0] is None else 1]
    )


@st.composite
def specs(draw):
    spec = {"initContainers": [], "containers": []}
    for number, kind in enumerate(["app", *draw(st.lists(st.sampled_from(["app", "init", "sidecar"]), max_size=3))]):
        pairs = {"cpu": draw(amounts("100m", "1", "1500m", "3")), "memory": draw(amounts("1Mi", "2Mi"))}
        resources = {
            part: {name: pair[index] for name, pair in pairs.items() if pair[index]}
            for index, part in enumerate(("requests", "limits"))
        }
        container = {"name": f"c{number}", "resources": resources, "restartPolicy": kind == "sidecar" and "Always"}
        spec["containers" if kind == "app" else "initContainers"].append(container)
    return spec


@given(specs(), st.sampled_from([1, 2]))
def test_following_the_fix_pins_the_pod(spec, step):
    fixed = copy.deepcopy(spec)
    containers = {each["name"]: each["resources"] for each in (*fixed["initContainers"], *fixed["containers"])}
    for name, resource, amount in edits_to_pin({"spec": spec}, step):
        for part in ("requests", "limits"):
            containers[name][part][resource] = amount or {"cpu": "100m", "memory": "1Mi"}[resource]
    topology = Topology.from_rows([cpu, 0, cpu % 16, 0] for cpu in range(32))
    rules = Rules(topology, frozenset({0, 16}), cpu_options=frozenset(["full-pcpus-only"] * (step - 1)))
    subject = read_pod({"spec": fixed}, "")
    verdict = Kubelet(Managers(rules), {}).offer(subject)
    assert any(verdict.containers[name].cpus for name, kind, _ in subject.containers if kind != "init")
    assert edits_to_pin({"spec": fixed}, step) == []


def owned(name, kind, owner, **labels):
    made = pod(name)
    made["metadata"].update(labels=labels, ownerReferences=[{"kind": kind, "name": owner, "controller": True}])
    return made


CLUSTER = Api(
    owned("web-5d-a", "ReplicaSet", "web-5d", **{"pod-template-hash": "5d", "app.kubernetes.io/name": "web"}),
    owned("web-api-77-a", "ReplicaSet", "web-api-77", **{"pod-template-hash": "77"}),
    owned("db-0", "StatefulSet", "db"),
    owned("night-29000000-a", "Job", "night-29000000"),
    owned("pg-1", "Cluster", "pg"),
)


@pytest.mark.parametrize(
    ("wanted", "names"),
    [
        ("shop/db-0", ["db-0"]),
        ("shop/pod/db-0, shop/sts/db", ["db-0"]),
        ("shop/Deployment/web", ["web-5d-a"]),
        ("shop/deployments.apps/web-api,shop/rs/web-5d", ["web-5d-a", "web-api-77-a"]),
        ("shop/cronjob/night", ["night-29000000-a"]),
        ("shop/cluster/pg", ["pg-1"]),
        ("app.kubernetes.io/name=web", ["web-5d-a"]),
    ],
)
def test_ways_to_name_pods(wanted, names):
    assert [each["metadata"]["name"] for each in find_pods(CLUSTER, wanted)] == names


@pytest.mark.parametrize(
    ("wanted", "words"),
    [
        ("shop/web", "Did you mean shop/deployment/web?"),
        ("shop/deployment/db", "Did you mean shop/statefulset/db?"),
        ("shop/db-0,shop/nothing-like-it", "There is no pod shop/nothing-like-it."),
        ("shpo/db-0", "The namespace shpo has no pods"),
        ("db-0", "Give NAMESPACE/NAME"),
    ],
)
def test_what_matches_nothing_is_an_error(wanted, words):
    with pytest.raises(CpuManagerError) as caught:
        find_pods(CLUSTER, wanted)
    assert caught.value.code.name == "pod_not_found" and words in str(caught.value)
