import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.baseline import remember
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.cordon import cordon, held_by_us, release
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.displaced import wait_for_displaced
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.drain import (
    DrainOptions,
    drain,
    pods_to_evict,
)
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.objects import epoch
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.waiting import Tick, silent
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._common.errors import Refused

from tests.lab.waiting import wait_until
from tests.lab.workloads import budget, deployment, is_ready, pod, stateful_set

PROMPTLY = DrainOptions(timeout=90)


def codes(result):
    return sorted(finding["code"] for finding in result["findings"])


def apps(pods):
    return sorted(each["metadata"]["labels"]["app"] for each in pods)


def test_a_drain_is_predicted_done_once_and_released(site, w1, start_on_w1, run_modules):
    start_on_w1(deployment("web"))
    site.apply(pod("done", node="w1", command=["true"], restartPolicy="Never"))
    wait_until(lambda: site.get("pod", "done")["status"]["phase"] == "Succeeded")
    task = {"node_drain": {"name": w1.node_name, "delete_completed": True}}
    released = {"node_drain": {"name": w1.node_name, "state": "released"}}
    writes = site.writes()

    (predicted,) = run_modules({**task, "check_mode": True})
    assert site.writes() == writes

    done, again, freed = run_modules(task, task, released)
    assert [result["changed"] for result in (predicted, done, again, freed)] == [True, True, False, True]
    assert predicted["diff"] == done["diff"] and len(done["evicted"]) == 1
    assert done["cleared"] == [f"{site.namespace}/done"]
    assert apps(site.pods(node="w1")) == ["agent"]
    assert not w1.is_cordoned() and not held_by_us(w1.object())


def test_budgets_one_at_a_time_and_a_returning_name(site, api, w1, start_on_w1):
    """The test decides when a pod is Ready. A quick replacement would free the budget before it refuses anything."""
    gate = "example.com/let-through"

    def let_through():
        for each in site.pods("web"):
            if not is_ready(each) and each["spec"].get("nodeName") and "deletionTimestamp" not in each["metadata"]:
                path = site.api.path("pod", site.namespace, each["metadata"]["name"])
                condition = {"status": {"conditions": [{"type": gate, "status": "True"}]}}
                site.api.request("PATCH", f"{path}/status", condition, "strategic-merge-patch+json")

    def ready(app, node=None):
        return sum(map(is_ready, site.pods(app, node)))

    start_on_w1(deployment("web", 2, readinessGates=[{"conditionType": gate}]), stateful_set("db"))
    let_through()
    wait_until(lambda: (ready("web"), ready("db")) == (2, 1))
    site.apply(budget("web", max_unavailable=1), wait=True)
    before, left_while_held, ready_counts = remember(api, [w1.node_name]), [], []
    earlier_writes = len(site.writes())
    cordon(api, w1.node_name)

    def free_the_budget_once_it_has_refused(status):
        ready_counts.append(ready("web"))
        if "1 may not be evicted yet" in status:
            left_while_held.append(ready("web", "w1"))
            let_through()

    result = drain(api, [w1.node_name], PROMPTLY, Tick(free_the_budget_once_it_has_refused), {})

    assert len(result.evicted[w1.node_name]) == 3 and left_while_held[0] == 1 and min(ready_counts) == 1
    assert 429 in [write["status"] for write in site.writes()[earlier_writes:] if write["subresource"] == "eviction"]
    wait_until(lambda: len(site.pods("web", "w2")) == 2)
    let_through()
    assert wait_for_displaced(api, before, 90, silent) == []
    assert apps(filter(is_ready, site.pods(node="w2"))) == ["agent", "db", "web", "web"]
    assert pods_to_evict(api, w1.node_name) == []


def test_a_pod_that_can_leave_only_after_another(site, api, w1, start_on_w1):
    """The first by name waits for a budget that only the second one's replacement frees."""
    start_on_w1(deployment("z-free"))
    site.apply(deployment("a-guarded", node="w1"), wait=True)
    site.apply(budget("a-guarded", min_available=1), wait=True)
    cordon(api, w1.node_name)

    def lift_budget_once_the_other_has_moved(status):
        if "z-free" in apps(site.pods(node="w2")):
            site.patch("pdb", "a-guarded", {"spec": {"minAvailable": 0}})

    drain(api, [w1.node_name], PROMPTLY, Tick(lift_budget_once_the_other_has_moved), {})
    assert apps(site.pods(node="w1")) == ["agent"]


def test_what_cannot_be_drained_is_refused_before_the_cordon(site, api, w1, run_modules):
    scratch = deployment("cache", node="w1", volumes=[{"name": "tmp", "emptyDir": {}}])
    site.apply(
        scratch, pod("bare", node="w1"), pod("automation-job-7", node="w1"), deployment("solo", node="w1"), wait=True
    )
    twin = {**budget("cache", max_unavailable=1), "metadata": {"name": "twin"}}
    site.apply(budget("solo", min_available=1), budget("cache", max_unavailable=1), twin, wait=True)
    writes = site.writes()

    (result,) = run_modules({"node_drain": {"name": w1.node_name}, "environment": {"POD_NAME": "automation-job-7"}})

    assert codes(result) == [
        "drain_bare_pod",
        "drain_budget_forbids",
        "drain_budgets_overlap",
        "drain_emptydir",
        "drain_own_pod",
    ]
    assert site.writes() == writes

    forced = DrainOptions(timeout=60, force=True, delete_emptydir_data=True)
    with pytest.raises(Refused, match="automation-job-7 on .* runs this playbook"):
        drain(api, [w1.node_name], forced, silent, {"POD_NAME": "automation-job-7"})
    assert site.writes() == writes
    cordon(api, w1.node_name)
    with pytest.raises(Refused, match=f"several budgets .*{site.namespace}/twin"):
        drain(api, [w1.node_name], forced, silent, {})


def test_a_timeout_names_the_pod_and_the_budget(site, api, w1, sync_scheduler, run_modules):
    site.apply(deployment("router", 2, node="w1"), wait=True)
    site.apply(budget("router", min_available=1), wait=True)
    cordon(api, w1.node_name)
    sync_scheduler()

    (result,) = run_modules({"node_drain": {"name": w1.node_name, "timeout": 3}})

    (stranded,) = [each["metadata"]["name"] for each in site.pods("router") if is_ready(each)]
    assert result["failed"] and set(codes(result)) == {"drain_timeout"}
    assert f"{stranded} is still on {w1.node_name} after 3 s: the budget {site.namespace}/router" in result["msg"]
    assert w1.is_cordoned()


def test_late_arrivals_go_and_pods_that_ignore_the_cordon_are_not_chased(site, api, w1, sync_scheduler):
    tolerant = deployment("tolerant", node="w1", tolerations=[{"operator": "Exists"}])
    site.apply(tolerant, deployment("named", nodeName=w1.node_name), deployment("local", node="w1"), wait=True)
    wait_until(lambda: api.now() > max(map(created_at, site.pods())) + 1)
    before, arrivals = remember(api, [w1.node_name]), [pod("late", nodeName=w1.node_name)]
    cordon(api, w1.node_name)
    sync_scheduler()

    def arrive(status):
        if arrivals:
            site.apply(arrivals.pop())

    result = drain(api, [w1.node_name], DrainOptions(timeout=90, force=True, grace_period=1), Tick(arrive), {})

    assert f"{site.namespace}/late" in result.evicted[w1.node_name] and len(result.evicted[w1.node_name]) == 4
    assert pods_to_evict(api, w1.node_name) == []
    (deferred,) = wait_for_displaced(api, before, 90, silent)
    assert deferred.code == "workload_waits_for_node" and "/local-" in deferred.message
    release(api, w1.node_name)
    assert wait_for_displaced(api, before, 90, silent) == []
    assert apps(filter(is_ready, site.pods(node="w1"))) == ["agent", "local", "named", "tolerant"]


def created_at(item):
    return epoch(item["metadata"]["creationTimestamp"])


def test_the_eviction_of_old_servers_is_well_formed(site, api, w1, start_on_w1, monkeypatch):
    """New servers still accept it, but no longer offer it."""
    monkeypatch.setattr(sys.modules[drain.__module__], "eviction_version", lambda discovery: "policy/v1beta1")
    start_on_w1(deployment("web"))
    cordon(api, w1.node_name)
    drain(api, [w1.node_name], PROMPTLY, silent, {})
    assert apps(site.pods(node="w1")) == ["agent"]


def test_a_wave_is_drained_at_once(site, api, w1, w2, sync_scheduler):
    site.apply(deployment("one", node="w1"), deployment("two", node="w2"), wait=True)
    names = [w1.node_name, w2.node_name]
    for name in names:
        cordon(api, name)
    sync_scheduler()
    result = drain(api, names, PROMPTLY, silent, {})
    assert [len(result.evicted[name]) for name in names] == [1, 1]
    assert apps(site.pods(node="w1") + site.pods(node="w2")) == ["agent", "agent"]


def test_someone_elses_cordon_is_kept(site, api, w1, w2):
    site.kubectl("cordon", w1.node_name)
    assert cordon(api, w1.node_name) and cordon(api, w2.node_name)
    site.kubectl("uncordon", w2.node_name)
    site.kubectl("cordon", w2.node_name)

    for node in (w1, w2):
        assert release(api, node.node_name) and not release(api, node.node_name)
        assert node.is_cordoned() and not held_by_us(node.object())


def test_an_operator_lifts_its_budget_after_the_cordon(site, w1, run_modules):
    """The thread is a stand-in for an operator such as Longhorn's."""
    managed = pod("engine", node="w1")
    owner = {"apiVersion": "example.com/v1", "kind": "InstanceManager", "name": "im", "uid": "im", "controller": True}
    managed["metadata"]["ownerReferences"] = [owner]
    site.apply(managed, wait=True)
    site.apply(budget("engine", min_available=1), wait=True)
    earlier_writes = len(site.writes())

    def operate():
        wait_until(lambda: 429 in [write["status"] for write in site.writes()[earlier_writes:]], "a refused eviction")
        site.delete("pdb", "engine")

    with ThreadPoolExecutor(1) as beside:
        operator = beside.submit(operate)
        (result,) = run_modules({"node_drain": {"name": w1.node_name, "timeout": 90}})
    assert result.get("evicted") == [f"{site.namespace}/engine"], result
    operator.result()


def held_pod(site, app):
    (name,) = [each["metadata"]["name"] for each in site.pods(app)]
    site.patch("pod", name, {"metadata": {"finalizers": ["example.com/hold"]}})
    return name


@pytest.mark.parametrize("name", ["w1", "w2"])
def test_a_finalizer_holds_up_only_the_drain_that_evicts_its_pod(site, api, name, sync_scheduler):
    node = site.node(name).node_name
    site.apply(deployment("held", node=name), wait=True)
    held = held_pod(site, "held")
    cordon(api, node)
    sync_scheduler()

    def interrupt_a_drain_that_still_waits(status):
        seen.append(site.get("pod", held)["metadata"].get("deletionGracePeriodSeconds"))
        if seen[-2:] == [0, 0]:
            raise InterruptedError

    seen = []
    with pytest.raises(InterruptedError):
        drain(api, [node], PROMPTLY, Tick(interrupt_a_drain_that_still_waits), {})

    assert pods_to_evict(api, node) == []
    assert drain(api, [node], PROMPTLY, silent, {}).terminating == {node: [f"{site.namespace}/{held}"]}


def test_a_pod_that_its_kubelet_does_not_end_is_named_before_the_cordon(site, api, w1, run_modules):
    site.apply(pod("stuck", node="w1"), wait=True)
    task = {"name": w1.node_name, "timeout": 1}
    w1.run("systemctl stop kubelet")
    try:
        site.kubectl("delete", "pod", "stuck", "--grace-period=1", "--wait=false")
        wait_until(lambda: api.now() > epoch(site.get("pod", "stuck")["metadata"]["deletionTimestamp"]) + 1)
        refused, untouched, skipped = run_modules(
            {"node_drain": task},
            {"node_drain": {"name": w1.node_name, "state": "released"}},
            {"node_drain": {**task, "skip_wait_for_delete_timeout": 1}},
        )
    finally:
        w1.run("systemctl start kubelet")
    assert codes(refused) == ["drain_pod_stuck_terminating"] and not untouched["changed"]
    assert skipped["terminating"] == [f"{site.namespace}/stuck"]
