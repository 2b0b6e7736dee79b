"""The capacity verdict against the real kube-scheduler. `benchmarks/scheduler.py` plays many more clusters.

DIFFERENTIAL_SEED changes the draw. DIFFERENTIAL_CLUSTERS is the number of small clusters, of which half have unusual
pods, and DIFFERENTIAL_MEDIUM that of clusters with 30 to 100 nodes.
"""

import os

import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.connection import connect
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._planning import (
    NodeChange,
    PlanOptions,
    plan_waves,
    read_cluster,
)

from tests.differential.cluster_cases import MEDIUM, SMALL, UNUSUAL, App, Case, Machine, draw
from tests.differential.scheduler_play import Play, play_all
from tests.lab import rbac
from tests.lab.site import Site

SEED = int(os.environ.get("DIFFERENTIAL_SEED", "1"))
COUNT = int(os.environ.get("DIFFERENTIAL_CLUSTERS", "10"))
MEDIUM_COUNT = int(os.environ.get("DIFFERENTIAL_MEDIUM", "1"))


@pytest.fixture(scope="module")
def site():
    with Site("scheduler") as site:
        yield site


@pytest.fixture(scope="module")
def results(site):
    counts = ((MEDIUM, MEDIUM_COUNT), (SMALL, COUNT // 2), (UNUSUAL, COUNT - COUNT // 2))
    cases = [draw(SEED, number, size) for size, count in counts for number in range(count)]
    return list(play_all(site, cases, at_once=8))


def test_no_refused_rollout_gets_through(results):
    endings = {result.case: result.ending for result in results if result.verdict == "does_not_fit"}
    assert endings and set(endings.values()) <= {"stranded", "stuck"}, endings


def test_rollouts_that_fit_finish(results):
    """One may fail by the scheduler's luck, and then the live check must have warned."""
    passed = [result for result in results if result.verdict == "fits"]
    wrong = [result for result in passed if result.ending != "finished"]
    assert len(wrong) < len(passed) and len(wrong) <= max(1, len(passed) // 20), wrong
    assert all(result.live_verdict != "fits" for result in wrong), wrong


def test_the_live_check_refuses_no_wave_that_goes_well(results):
    assert not [result for result in results if result.false_alarms or result.budget_broken]


def test_a_live_cluster_is_read_with_its_budgets_and_volumes(site):
    cases = (draw(SEED, number) for number in range(COUNT, COUNT + 1000))
    case = next(case for case in cases if any(app.rule == "volume" and app.budget for app in case.apps))
    Play(site, case).create()
    with site.network():
        cluster = read_cluster(connect({"kubeconfig": str(site.kubeconfig)}, {}))

    assert [cluster.nodes[each.name].allocatable["cpu"] for each in case.machines] == [m.cpu for m in case.machines]
    names = {machine.name for machine in case.machines}
    assert sum(pod.requests.cpu for pod in cluster.pods if pod.node in names) == case.requested()
    assert {app.name for app in case.apps if app.budget} <= {budget.name for budget in cluster.budgets}
    for app in case.apps:
        if app.rule == "volume":
            [[requirement]] = cluster.volumes[cluster.claims[site.namespace, app.name]]
            assert requirement.values == (app.homes[0].name,)


@pytest.mark.parametrize(("permitted", "verdict"), [(True, "fits"), (False, "unknown")])
def test_storage_and_runtime_classes_are_read_if_the_role_allows_it(site, request, permitted, verdict):
    """The role of 0.1.0 does not."""
    machines = [Machine(f"classes-{permitted}-{name}".lower(), 4000, 4000, 4096, "zone-0", "blue") for name in "ab"]
    name = machines[0].name
    apps = [App(f"{name}-{rule}", 100, 64, rule, False, [machines[0]]) for rule in ("ephemeral", "runtime")]
    play = Play(site, Case(name, machines, apps, 1))
    request.addfinalizer(play.remove)
    play.create()
    role = rbac.role("cpu-manager", site.name, site.namespace)
    if not permitted:
        role["rules"] = [rule for rule in role["rules"] if not rule["resources"][0].endswith("classes")]
    site.apply(role)
    with site.network():
        cluster = read_cluster(connect({"kubeconfig": str(site.rollout_kubeconfig)}, {}))

    assert plan_waves(cluster, {name: NodeChange()}, PlanOptions()).verdict == verdict
