"""The order and width of waves as the API server saw them, and the check before each."""

import contextlib

import pytest

from tests.lab.evidence import STATIC, availability, findings, fingerprint, report_of, statuses
from tests.lab.waiting import wait_until
from tests.lab.workloads import budget, deployment, pod

GATE = "/etc/systemd/system/kubelet.service.d/gate.conf"


@pytest.fixture(scope="module", autouse=True)
def reports(site):
    site.set_vars(cpu_manager_report_dir=str(site.directory))


def waves_in(site, writes):
    """From the audit log, where a node has two patches: its cordon and its release."""
    waves, out, evicting = [], set(), False
    for write in writes:
        evicting |= write["subresource"] == "eviction"
        if write["resource"] != "nodes" or write["status"] != 200:
            continue
        name = site.node(write["name"]).name
        if name in out:
            out.remove(name)
            continue
        if not out:
            waves.append(set())
            evicting = False
        assert not evicting, f"{name} was cordoned after its wave's drain had begun"
        out.add(name)
        waves[-1].add(name)
    assert not out
    return waves


def converted(site):
    return {node.name for node in site.nodes if node.live_config()["cpuManagerPolicy"] == "static"}


@contextlib.contextmanager
def start_held_back(node):
    """The kubelet's next start waits for the end of this block."""
    node.write(GATE, "[Service]\nExecStartPre=/bin/sh -c 'touch /run/held; until [ -e /run/go ]; do sleep 0.1; done'\n")
    node.run("systemctl daemon-reload")
    try:
        yield
    finally:
        node.run("touch /run/go")


def test_max_nodes_converts_only_the_next(site):
    # A Node whose kubelet has never reported is no obstacle.
    site.apply({"apiVersion": "v1", "kind": "Node", "metadata": {"name": f"{site.name}-unborn"}})

    result = site.playbook("rollout", vars={**STATIC, "cpu_manager_max_nodes": 1, "cpu_manager_max_unavailable": 3})

    assert result.rc == 0 and converted(site) == {"a1"}
    assert statuses(report_of(result)) == {**{node.name: "deferred" for node in site.nodes}, "a1": "changed"}


def test_canaries_then_a_zone_at_a_time_then_the_control_plane(site):
    earlier = len(site.writes())
    request = {**STATIC, "cpu_manager_reserved_cpus": "1", "cpu_manager_max_unavailable": "50%"}

    with availability(site, "web") as web:
        result = site.playbook("rollout", vars=request)

    assert result.rc == 0 and len(converted(site)) == 6
    # Three nodes may be out, but b1 joins neither the other zone nor the control plane.
    assert waves_in(site, site.writes()[earlier:]) == [{"a1"}, {"b2"}, {"a2", "a3"}, {"b1"}, {"a0"}]
    assert [wave["canary"] for wave in report_of(result)["waves"]] == [True, True, False, False, False]
    assert web.lowest >= 3


def test_a_wave_whose_room_has_gone_is_stopped_before_its_cordon(site):
    a1, a2, b1 = map(site.node, ("a1", "a2", "b1"))
    site.delete("deployment", "web")
    site.patch("node", a2.node_name, {"metadata": {"labels": {"database": "yes"}}})
    site.apply(deployment("database", 2, cpu="1100m", nodeSelector={"database": "yes"}), wait=True)
    site.apply(budget("database", min_available=1), wait=True)
    site.patch("node", b1.node_name, {"metadata": {"labels": {"database": "yes"}}})
    earlier, untouched = len(site.writes()), fingerprint(a2)

    with availability(site, "database") as database:
        with start_held_back(a1):
            run = site.start_playbook("rollout", vars={**STATIC, "cpu_manager_hosts": "a1,a2"})
            wait_until(lambda: a1.exists("/run/held") or run.process.poll() is not None, "the first wave", 600)
            site.apply(pod("newcomer", cpu="2500m", node="b1"), wait=True)
        result = run.wait()

    report = report_of(result)
    assert result.rc != 0 and report["capacity_verdict"] == "fits"
    assert statuses(report)["a1"] == "changed" and fingerprint(a2) == untouched
    (stuck,) = findings(report, "drain_cannot_finish")
    assert a2.node_name in stuck["message"] and f"{site.namespace}/database" in stuck["message"]
    assert waves_in(site, site.writes()[earlier:]) == [{"a1"}] and database.lowest == 2
