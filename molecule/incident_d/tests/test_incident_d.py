"""Without SMT three 2-CPU workers have 500m each, and two of them carry 1200m and 1010m.

The kubelets, the scheduler and the budget are real. The SMT control is a stand-in; `guest_smt` has the real one.
"""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.lab import smt
from tests.lab.evidence import availability, findings, nothing_changes, report_of, statuses
from tests.lab.waiting import wait_until
from tests.lab.workloads import budget, daemon_set, deployment, is_ready

WORKERS = ("w1", "w2", "w3")


def on_workers():
    return {"nodeSelector": {"node-role.kubernetes.io/worker": ""}}


def allocatable(site):
    return [site.node(name).object()["status"]["allocatable"]["cpu"] for name in WORKERS]


def requested(site, name):
    requests = [pod["spec"]["containers"][0]["resources"]["requests"]["cpu"] for pod in site.pods(node=name)]
    return sum(int(request.removesuffix("m")) for request in requests)


def deploy(site, node, *deployments):
    """Onto one worker, by closing the others for the moment, so that nothing ties the pods to it."""
    others = [site.node(name).node_name for name in WORKERS if name != node]
    for name in others:
        site.patch("node", name, {"spec": {"unschedulable": True}})
    site.apply(deployments, wait=True)
    for name in others:
        site.patch("node", name, {"spec": {"unschedulable": None}})


def boot_workers(site, topology):
    def boot(node):
        smt.install_stand_in(node, topology)
        node.reboot(topology)

    with ThreadPoolExecutor() as pool:
        list(pool.map(boot, map(site.node, WORKERS)))


def load_workers(site):
    site.apply(daemon_set("agent", cpu="100m", **on_workers()), wait=True)
    deploy(
        site, "w1", deployment("metrics", 2, cpu="370m", **on_workers()), deployment("logs", cpu="360m", **on_workers())
    )
    deploy(
        site,
        "w3",
        deployment("router", 2, cpu="100m", **on_workers()),
        deployment("registry", cpu="710m", **on_workers()),
    )
    site.apply(budget("router", max_unavailable="50%"), wait=True)
    assert [requested(site, name) for name in WORKERS] == [1200, 100, 1010]


def start_afresh(site, topology):
    site.kubectl("delete", "deployments,daemonsets,pdb", "--all")
    wait_until(lambda: not site.pods(), "the pods to go")
    boot_workers(site, topology)
    load_workers(site)


def why_pending(site, app):
    conditions = [condition for pod in site.pods(app) for condition in pod["status"].get("conditions", ())]
    return next((each["message"] for each in conditions if each.get("reason") == "Unschedulable"), None)


@pytest.fixture(scope="module", autouse=True)
def reports(site):
    site.set_vars(cpu_manager_report_dir=str(site.directory))


def test_with_the_check_overridden_the_scheduler_strands_the_router(site):
    for name in WORKERS:
        smt.install_stand_in(site.node(name), "1x1x2")
    load_workers(site)
    assert allocatable(site) == ["1500m"] * 3

    with availability(site, "router") as routers:
        run = site.start_playbook(
            "rollout", vars={"cpu_manager_allow_does_not_fit": True, "cpu_manager_drain_timeout": 20}
        )
        wait_until(lambda: why_pending(site, "router") or run.process.poll() is not None, "a Pending router", 900)
        schedulers_words = why_pending(site, "router")
        result = run.wait()

    report = report_of(result)
    assert result.rc != 0 and allocatable(site) == ["500m", "500m", "1500m"]
    assert "2 Insufficient cpu" in schedulers_words and "node affinity/selector" in schedulers_words
    (stuck,) = findings(report, "drain_timeout")
    assert (
        stuck["node"] == site.node("w3").node_name and "/router-" in stuck["message"] and "budget" in stuck["message"]
    )
    assert routers.lowest == 1
    assert not site.node("w3").is_cordoned()


def test_the_rollout_is_refused_before_any_cordon(site):
    start_afresh(site, "1x1x2")
    assert allocatable(site) == ["1500m"] * 3
    earlier = len(site.writes())

    result = site.playbook("rollout")

    report = report_of(result)
    assert result.rc != 0 and report["capacity_verdict"] == "does_not_fit"
    assert {write["resource"] for write in site.writes()[earlier:]} == {"configmaps"}, "only the lock"
    assert [site.node(name).read("/sys/devices/system/cpu/smt/control").strip() for name in WORKERS] == ["on"] * 3
    (refusal,) = findings(report, "pod_has_no_place")
    assert f"wave 3 ({site.node('w3').node_name})" in refusal["message"]
    assert all(pod["metadata"]["name"] in refusal["message"] for pod in site.pods("router"))
    assert f"budget refuses further evictions: {site.namespace}/router" in refusal["message"]
    assert "810m CPU is missing" in refusal["message"]


def test_four_cpu_workers_convert(site):
    start_afresh(site, "1x2x2")
    assert allocatable(site) == ["3500m"] * 3

    with availability(site, "router") as routers:
        result = site.playbook("rollout")

    report = report_of(result)
    assert result.rc == 0 and report["capacity_verdict"] == "fits"
    assert statuses(report) == dict.fromkeys(WORKERS, "changed") and allocatable(site) == ["1500m"] * 3
    assert routers.lowest >= 1 and all(map(is_ready, site.pods("router")))
    with nothing_changes(site):
        assert site.playbook("rollout").changed == 0
