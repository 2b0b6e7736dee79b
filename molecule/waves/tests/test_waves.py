"""The order and width of waves as the API server saw them, the check before each, and the watch after it."""

from pathlib import Path

import pytest

from tests.lab.evidence import STATIC, availability, findings, fingerprint, report_of, statuses
from tests.lab.faults.restart_gate import held_at
from tests.lab.workloads import budget, deployment, pod


@pytest.fixture(scope="module", autouse=True)
def reports(site):
    site.set_vars(cpu_manager_report_dir=str(site.directory))


def waves_in(site, writes):
    """From the audit log, where a node has three patches: its cordon, its uncordon and its release."""
    waves, out, evicting = [], {}, False
    for write in writes:
        evicting |= write["subresource"] == "eviction"
        if write["resource"] != "nodes" or write["status"] != 200:
            continue
        name = site.node(write["name"]).name
        if name in out:
            out[name] += 1
            out = {each: patches for each, patches in out.items() if patches < 3}
            continue
        if not out:
            waves.append(set())
            evicting = False
        assert not evicting, f"{name} was cordoned after its wave's drain had begun"
        out[name] = 1
        waves[-1].add(name)
    assert not out
    return waves


def converted(site):
    return {node.name for node in site.nodes if node.live_config()["cpuManagerPolicy"] == "static"}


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


def test_a_long_plan_and_a_long_check_show_progress(site):
    """The call that shows it also renews the lock."""
    slowly = {"ANSIBLE_CALLBACK_PLUGINS": str(Path(__file__).with_name("slow_planner"))}
    request = {**STATIC, "cpu_manager_reserved_cpus": "2", "cpu_manager_hosts": "a1,a2"}

    result = site.playbook("rollout", vars=request, env=slowly)

    assert result.rc == 0
    assert "... planning the waves" in result.output and "... checking wave 2 against" in result.output


def test_a_wave_that_is_no_longer_sure_to_fit_is_stopped_before_its_cordon(site):
    a1, a2 = site.node("a1"), site.node("a2")
    earlier, untouched = len(site.writes()), fingerprint(a2)
    request = {**STATIC, "cpu_manager_reserved_cpus": "3", "cpu_manager_hosts": "a1,a2"}

    with held_at(site, a1, request) as run:
        strict = budget("batch", min_available=1)
        strict["metadata"]["ownerReferences"] = [
            {"apiVersion": "lab.example/v1", "kind": "Batch", "name": "x", "uid": "x"}
        ]
        site.apply(deployment("batch", nodeName=a2.node_name), strict, wait=True)
    result = run.wait()
    site.delete("poddisruptionbudget", "batch")
    site.delete("deployment", "batch")

    report = report_of(result)
    assert result.rc != 0 and report["capacity_verdict"] == "fits"
    (halt,) = findings(report, "capacity_plan_outdated")
    assert "wave 2" in halt["message"]
    (cause,) = findings(report, "budget_of_operator")
    assert f"{site.namespace}/batch-" in cause["message"]
    assert waves_in(site, site.writes()[earlier:]) == [{"a1"}] and fingerprint(a2) == untouched


def test_a_wave_whose_room_has_gone_is_stopped_before_its_cordon(site):
    a1, a2, b1 = map(site.node, ("a1", "a2", "b1"))
    site.delete("deployment", "web")
    site.patch("node", a2.node_name, {"metadata": {"labels": {"database": "yes"}}})
    site.apply(deployment("database", 2, cpu="1100m", nodeSelector={"database": "yes"}), wait=True)
    site.apply(budget("database", min_available=1), wait=True)
    site.patch("node", b1.node_name, {"metadata": {"labels": {"database": "yes"}}})
    earlier, untouched = len(site.writes()), fingerprint(a2)

    with availability(site, "database") as database:
        with held_at(site, a1, {**STATIC, "cpu_manager_hosts": "a1,a2"}) as run:
            site.apply(pod("newcomer", cpu="2500m", node="b1"), wait=True)
        result = run.wait()

    report = report_of(result)
    assert result.rc != 0 and report["capacity_verdict"] == "fits"
    assert statuses(report)["a1"] == "changed" and fingerprint(a2) == untouched
    (stuck,) = findings(report, "drain_cannot_finish")
    assert a2.node_name in stuck["message"] and f"{site.namespace}/database" in stuck["message"]
    assert waves_in(site, site.writes()[earlier:]) == [{"a1"}] and database.lowest == 2


def test_a_pod_that_is_rejected_after_the_uncordon_halts_the_rollout(site):
    a3, b1 = site.node("a3"), site.node("b1")
    site.delete("pod", "newcomer")
    untouched = fingerprint(b1)
    whole_cores = {"cpu_manager_policy_options": "full-pcpus-only=true", "cpu_manager_watch_seconds": 10}

    with held_at(site, a3, {**whole_cores, "cpu_manager_hosts": "a3,b1"}) as run:
        site.apply(pod("odd", cpu=1, guaranteed=True, node="a3"))  # Pending for as long as a3 is cordoned
    result = run.wait()

    (rejected,) = findings(report_of(result), "pod_rejected")
    assert result.rc != 0 and f"{site.namespace}/odd: SMTAlignmentError" in rejected["message"]
    assert fingerprint(b1) == untouched and a3.is_cordoned()
    site.delete("pod", "odd")
    assert site.playbook("rollout", vars={**whole_cores, "cpu_manager_hosts": "a3"}).rc == 0 and not a3.is_cordoned()


def test_a_displaced_pod_that_sticks_in_container_creating_halts_the_rollout(site):
    a3, b1 = site.node("a3"), site.node("b1")
    volume = {"name": "device", "hostPath": {"path": "/etc/device", "type": "File"}}
    mount = {"volumeMounts": [{"name": "device", "mountPath": "/device"}]}
    a3.write("/etc/device", "")
    site.apply(deployment("driver", node="a3", volumes=[volume], container=mount), wait=True)
    a3.run("rm /etc/device")
    untouched = fingerprint(b1)

    result = site.playbook("rollout", vars={**STATIC, "cpu_manager_hosts": "a3,b1", "cpu_manager_verify_timeout": 15})

    (short,) = findings(report_of(result), "workload_not_recovered")
    assert result.rc != 0 and f"{site.namespace}/driver-" in short["message"]
    assert "ContainerCreating" in short["message"]
    assert fingerprint(b1) == untouched and not a3.is_cordoned()
