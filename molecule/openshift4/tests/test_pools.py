import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import yaml

from tests.lab import workloads
from tests.lab.api import ApiError
from tests.lab.layouts.openshift4 import KUBELET_CONF
from tests.lab.stand_ins.openshift4 import crds, tuning
from tests.lab.stand_ins.openshift4.front_door import front_door
from tests.lab.waiting import wait_until

WORKERS = ("w1", "w2", "w3")
ON_WORKERS = {"node-role.kubernetes.io/worker": ""}
PINNED = {"policy": "static", "smt": "off"}
NOSMT = "99-worker-cpu-manager-nosmt"
IN_PROGRESS = "cpu-manager.nodeops/in-progress"
CONTROLLER_MANAGER = "openshift-kube-controller-manager"
DEGRADED_LINES = ("quota evaluation timed out", "secrets: service-account-private-key-7 {{ 7*7 }} is missing")


def pool_state(operator, name):
    """Whether it is paused, and whether a run of ours is unfinished."""
    pool = operator.get("MachineConfigPool", name)
    return pool["spec"].get("paused", False), IN_PROGRESS in pool["metadata"].get("annotations", {})


def names(operator, kind):
    return [each["metadata"]["name"] for each in operator.all(kind)]


def object_writes(site):
    return [write for write in site.writes() if write["resource"] != "configmaps"]


def allocatable(site, name):
    return site.node(name).object()["status"]["allocatable"]["cpu"]


def test_incident_d_is_refused_before_any_object_is_written(site, runs):
    site.apply(
        workloads.deployment("monitoring", cpu="1100m", prefer="w1", nodeSelector=ON_WORKERS),
        workloads.deployment("registry", cpu="910m", prefer="w2", nodeSelector=ON_WORKERS),
        workloads.deployment("router", replicas=2, cpu="100m", nodeSelector=ON_WORKERS),
        workloads.budget("router", max_unavailable="50%"),
        wait=True,
    )
    outcome = runs.on_pool("rollout", "worker", smt="off")
    assert (outcome.rc, outcome.statuses) == (2, ["refused"] * 3)
    for part in ("wave", "/monitoring-", "/registry-", "CPU"):
        assert part in outcome.said("pod_has_no_place")
    assert not outcome.said("cpu_layout_unknown")
    assert object_writes(site) == []


def test_four_cpu_workers_convert_with_one_reboot_although_the_first_run_is_killed(site, operator, runs):
    def grow(name):
        operator.daemons[name].hardware = "1x2x2"
        site.node(name).reboot("1x2x2")

    with ThreadPoolExecutor() as threads:
        list(threads.map(grow, WORKERS))
    operator.wait_until_updated("worker")

    written = site.writes()
    plan = runs.on_pool("rollout", "worker", "--check", "--diff", allow_reboot=False, **PINNED)
    assert (plan.rc, plan.changed, plan.statuses) == (0, 1, ["planned"] * 3)
    assert plan.report["nodes"][0]["after"]["allocatable_millicores"] == 1500 and site.writes() == written

    operator.holding = True
    killed = runs.start("rollout", "worker", **PINNED)
    wait_until(lambda: NOSMT in names(operator, "MachineConfig") or killed.process.poll() is not None, timeout=300)
    killed.kill()
    operator.holding = False
    assert pool_state(operator, "worker") == (True, True)

    audit = runs.on_pool("audit", "worker", reserved_cpus="9")
    assert (audit.rc, audit.changed, audit.statuses) == (0, 0, ["audited"] * 3)
    assert "left the pool paused" in audit.said("pool_change_unfinished")
    assert audit.report["nodes"][0]["starts"] == {"now": None, "after_reboot": True, "with_settings": False}

    outcome = runs.on_pool("rollout", "worker", "--diff", **PINNED)
    assert (outcome.rc, outcome.statuses) == (0, ["changed"] * 3)
    assert "left the pool paused" in outcome.said("pool_change_unfinished")
    assert pool_state(operator, "worker") == (False, False)
    assert names(operator, "KubeletConfig") == ["max-pods"]
    for name, report in zip(WORKERS, outcome.report["nodes"], strict=True):
        node = site.node(name)
        assert (node.live_config()["maxPods"], node.cpu_manager_state()["policyName"]) == (77, "static")
        assert (operator.daemons[name].reboots, allocatable(site, name), node.is_cordoned()) == (1, "1500m", False)
        unproven = {check["detail"] for check in report["checks"] if check["result"] != "passed"}
        assert unproven == {"it needs a login on the node"}

    written = site.writes()
    again = runs.on_pool("rollout", "worker", allow_reboot=False, **PINNED)
    assert (again.rc, again.changed, again.statuses) == (0, 0, ["unchanged"] * 3)
    assert site.writes() == written
    site.kubectl("delete", "deployments,pdb", "--all", "--cascade=foreground")


def release_held(site):
    site.kubectl("delete", "deployment", "held", "--wait=false", "--ignore-not-found")
    for pod in site.pods("held"):
        site.patch("pod", pod["metadata"]["name"], {"metadata": {"finalizers": None}})


def test_a_custom_pool_keeps_what_it_inherited_and_is_paused_at_each_failure(site, operator, runs, request):
    w3 = site.node("w3")
    operator.add_pool("canary")
    site.patch("node", w3.node_name, {"metadata": {"labels": {"node-role.kubernetes.io/canary": ""}}})
    held = workloads.deployment("held", node="w3")
    held["spec"]["template"]["metadata"]["finalizers"] = ["lab.invalid/hold"]
    request.addfinalizer(lambda: release_held(site))  # or the pod outlives the site, and stops the next one's drains
    site.apply(held, wait=True)
    operator.wait_until_updated("canary", "worker")
    wanted = {"settings": {"topologyManagerPolicy": "best-effort"}}

    managed = w3.read(KUBELET_CONF)
    w3.write(KUBELET_CONF, f"{managed}# edited by hand\n")
    degraded = runs.on_pool("rollout", "canary", **wanted)
    assert (degraded.rc, degraded.statuses, pool_state(operator, "canary")) == (2, ["failed"], (True, True))
    assert "content mismatch for file" in degraded.said("pool_degraded")

    # The drain begins once the file is right. A pod that is stuck before the run would be refused, not waited for.
    run = runs.start("rollout", "canary", drain_timeout=1, **wanted)
    wait_until(lambda: not pool_state(operator, "canary")[0] or run.process.poll() is not None, "the pause to end", 300)
    w3.write(KUBELET_CONF, managed)
    stuck = runs.finish(run)
    assert (stuck.rc, pool_state(operator, "canary")) == (2, (True, True))
    assert "/held-" in stuck.said("drain_timeout") and "lab.invalid/hold" in stuck.said("drain_timeout")

    release_held(site)
    outcome = runs.on_pool("rollout", "canary", **wanted)
    assert (outcome.rc, pool_state(operator, "canary")) == (0, (False, False))
    live = w3.live_config()
    assert (live["topologyManagerPolicy"], live["cpuManagerPolicy"], live["maxPods"]) == ("best-effort", "static", 77)
    assert "topologyManagerPolicy" not in operator.get("KubeletConfig", "max-pods")["spec"]["kubeletConfig"]


def test_a_rejected_pod_pauses_the_pool_and_rollback_respects_a_later_edit_and_a_cordon(site, operator, runs):
    site.apply(workloads.daemon_set("agent", cpu="1200m", node="w1"), wait=True)
    before = operator.get("KubeletConfig", "max-pods")["spec"]
    operator.not_yet = {"w2"}  # as if the operator were slower than the verification
    outcome = runs.on_pool("rollout", "worker", kube_reserved="cpu=500m", allow_does_not_fit=True, watch_seconds=5)
    assert (outcome.rc, outcome.statuses) == (2, ["failed", "not_started"])
    assert "/agent-" in outcome.said("pod_rejected") and "OutOfcpu" in outcome.said("pod_rejected")
    assert pool_state(operator, "worker") == (True, True)
    operator.not_yet = set()
    site.kubectl("delete", "daemonset", "agent", "--cascade=foreground")

    operator.patch("KubeletConfig", "max-pods", {"spec": {"kubeletConfig": {"maxPods": 78}}})
    written = object_writes(site)
    refused = runs.on_pool("rollback", "worker")
    assert refused.rc == 2 and "KubeletConfig/max-pods was edited" in refused.said("edited_since")
    assert object_writes(site) == written

    operator.patch("KubeletConfig", "max-pods", {"spec": {"kubeletConfig": {"maxPods": 77}}})
    w2 = site.node("w2").node_name
    site.kubectl("cordon", w2)
    no_room = runs.on_pool("rollback", "worker")
    assert no_room.rc == 2 and "spec.maxUnavailable to 2" in no_room.said("pool_not_settled")
    assert object_writes(site) == written

    operator.patch("MachineConfigPool", "worker", {"spec": {"maxUnavailable": 2}})
    partly = runs.on_pool("rollback", "worker")
    assert (partly.rc, partly.statuses, pool_state(operator, "worker")) == (2, ["changed", "failed"], (False, True))
    assert f"{w2} is cordoned" in partly.said("pool_node_down")

    site.kubectl("uncordon", w2)
    assert runs.on_pool("rollback", "worker").rc == 0
    assert operator.get("KubeletConfig", "max-pods")["spec"] == before
    assert (pool_state(operator, "worker"), allocatable(site, "w1")) == ((False, False), "1500m")


def test_a_disruption_policy_without_a_reboot_is_refused(site, operator, runs):
    restart = [{"type": "Restart", "restart": {"serviceName": "kubelet.service"}}]
    policies = {"clusterPolicies": {"files": [{"path": KUBELET_CONF, "actions": restart}]}}
    operator.create(crds.new("MachineConfiguration", "cluster", {}))
    operator.set_status("MachineConfiguration", "cluster", nodeDisruptionPolicyStatus=policies)
    written = object_writes(site)
    outcome = runs.on_pool("rollout", "worker", policy="none")
    site.api.request("DELETE", crds.path("MachineConfiguration", "cluster"))
    assert outcome.rc == 2 and f"Restart for {KUBELET_CONF}" in outcome.said("disruption_policy_skips_reboot")
    assert object_writes(site) == written


def test_a_performance_profile_is_patched_with_one_reboot_and_rolled_back(site, operator, runs):
    w3, daemon = site.node("w3"), operator.daemons["w3"]
    spec = {
        "cpu": {"reserved": "0", "isolated": "1"},
        "nodeSelector": {"node-role.kubernetes.io/canary": ""},
        "kernelPageSize": "4k",
    }
    snippet = {tuning.SNIPPET: '{"maxPods":66}'}
    operator.patch("MachineConfigPool", "canary", {"spec": {"paused": True}})
    operator.create(crds.new("PerformanceProfile", "fast", spec, annotations=snippet))
    wait_until(lambda: "99-canary-generated-kubelet-1" in str(operator.get("MachineConfigPool", "canary")["spec"]))
    operator.patch("MachineConfigPool", "canary", {"spec": {"paused": False}})
    operator.wait_until_updated("canary")
    site.apply(workloads.deployment("pinned", cpu=1, guaranteed=True, prefer="w3"), wait=True)
    wanted = {
        "reserved_cpus": "1",
        "kube_reserved": "memory=300Mi",
        "settings": {"topologyManagerPolicy": "restricted"},
    }
    wanted["allow_unknown"] = True  # the API does not show whether nosmt has left CPU 1 or CPU 2

    written, reboots = site.writes(), daemon.reboots
    plan = runs.on_pool("rollout", "canary", "--check", "--diff", **wanted)
    assert (plan.rc, plan.statuses, site.writes()) == (0, ["planned"], written)
    assert "memoryManagerPolicy to Static" in plan.said("profile_side_effects")
    assert "/pinned-" in plan.said("pinning_at_risk")
    site.kubectl("delete", "deployment", "pinned", "--cascade=foreground")

    operator.tuned_is_slow = True
    halted = runs.on_pool("rollout", "canary", verify_timeout=4, **wanted)
    operator.tuned_is_slow = False
    assert (halted.rc, pool_state(operator, "canary")) == (2, (True, True))
    assert "the kernel isolates CPUs 0 in the objects, and 1 in rendered-canary" in halted.said("pool_not_rendered")

    outcome = runs.on_pool("rollout", "canary", **wanted)
    assert (outcome.rc, outcome.statuses, daemon.reboots) == (0, ["changed"], reboots + 1)
    live = w3.live_config()
    assert (live["memoryManagerPolicy"], live["reservedMemory"][0]["limits"]) == ("Static", {"memory": "900Mi"})
    assert (live["reservedSystemCPUs"], live["maxPods"]) == ("1", 66)
    assert operator.get("PerformanceProfile", "fast")["spec"]["cpu"] == {"reserved": "1", "isolated": "0"}

    back = runs.on_pool("rollback", "canary")
    assert (back.rc, back.statuses, daemon.reboots) == (0, ["changed"], reboots + 2)
    restored, live = operator.get("PerformanceProfile", "fast"), w3.live_config()
    assert (restored["spec"], restored["metadata"]["annotations"]) == (spec, snippet)
    assert (live["reservedSystemCPUs"], live["memoryManagerPolicy"]) == ("0", "None")


def set_revision(operator, node, current, target=None, degraded=()):
    entry = {"nodeName": node.node_name, "currentRevision": current, **({"targetRevision": target} if target else {})}
    conditions = [{"type": f"Part{n}Degraded", "status": "True", "message": line} for n, line in enumerate(degraded)]
    status = {"latestAvailableRevision": target or current, "nodeStatuses": [entry], "conditions": conditions}
    operator.set_status("KubeControllerManager", "cluster", **status)


def install_static_pod(node, revision):
    pod = workloads.pod("kube-controller-manager")
    pod["metadata"].update(namespace=CONTROLLER_MANAGER, labels={"revision": str(revision)})
    node.write("/etc/kubernetes/manifests/kube-controller-manager-pod.yaml", json.dumps(pod))


def test_incident_e_on_a_single_node_times_out_and_rolls_back(site, operator, runs):
    m1 = site.node("m1")
    wait_until(lambda: not site.get("namespace", CONTROLLER_MANAGER), "an earlier site's namespace to go")
    site.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": CONTROLLER_MANAGER}})
    install_static_pod(m1, 5)
    operator.create(crds.new("KubeControllerManager", "cluster", {}))
    operator.set_status("Infrastructure", "cluster", controlPlaneTopology="SingleReplica")
    mirror = f"kube-controller-manager-{m1.node_name}"
    wait_until(lambda: site.get("pod", mirror, CONTROLLER_MANAGER), "the mirror pod")

    def names_it_all(outcome, seconds):
        said = outcome.said("static_pod_revision_unsettled")
        parts = (f"{CONTROLLER_MANAGER}/{mirror}", "revision 6", f"after {seconds} s", "not known", *DEGRADED_LINES)
        return outcome.rc == 2 and all(part in said for part in parts)

    set_revision(operator, m1, 5, 6, DEGRADED_LINES)
    written = object_writes(site)
    assert names_it_all(runs.on_pool("rollout", "master", verify_timeout=1, **PINNED), 1)
    assert object_writes(site) == written

    set_revision(operator, m1, 5)
    daemon = operator.daemons["m1"]
    with front_door(is_shut=lambda: daemon.rebooting) as door:
        run = runs.start("rollout", "master", api_server=door.url, verify_timeout=15, **PINNED)
        wait_until(lambda: daemon.rebooting or run.process.poll() is not None, "the reboot", 300)
        set_revision(operator, m1, 5, 6, DEGRADED_LINES)
        assert names_it_all(runs.finish(run), 15)
    assert door.turned_away and allocatable(site, "m1") == "3500m"
    assert pool_state(operator, "master") == (False, True)

    install_static_pod(m1, 6)
    set_revision(operator, m1, 6)
    assert "cpu-manager-master" in names(operator, "KubeletConfig")
    outcome = runs.on_pool("rollback", "master")
    assert (outcome.rc, outcome.statuses) == (0, ["changed"])
    assert {"name": "revisions", "result": "passed"}.items() <= outcome.report["nodes"][0]["checks"][3].items()
    assert (m1.live_config()["cpuManagerPolicy"], allocatable(site, "m1")) == ("none", "7500m")
    assert "cpu-manager-master" not in names(operator, "KubeletConfig")


def test_the_module_leaves_a_pause_alone_and_patches_a_performance_profile(site, operator, runs, tmp_path):
    for pool in ("master", "canary"):
        operator.patch("MachineConfigPool", pool, {"spec": {"paused": True}})

    def task(pool, settings, **keywords):
        return {"nodeops.cpu_manager.openshift_kubelet_config": {"pool": pool, "settings": settings}, **keywords}

    wanted = {"cpuManagerPolicy": "static", "systemReserved": {"cpu": 2}}
    tasks = [
        task("master", wanted, check_mode=True),
        task("master", wanted),
        task("master", wanted),
        task("master", {"reservedSystemCPUs": "8"}),
        task("canary", {"cpuManagerPolicy": "none"}),
        task("canary", {"topologyManagerPolicy": "none"}),
        task("worker", {"cpuManagerPolicy": "none"}),
    ]
    tasks = [{**each, "register": f"r{number}", "ignore_errors": True} for number, each in enumerate(tasks)]
    saved, results = tmp_path / "results.json", ", ".join(each["register"] for each in tasks)
    tasks.append({"ansible.builtin.copy": {"content": f"{{{{ [{results}] | to_json }}}}", "dest": str(saved)}})
    environment = {"K8S_AUTH_KUBECONFIG": str(site.rollout_kubeconfig)}
    play = {"hosts": "localhost", "gather_facts": False, "environment": environment, "tasks": tasks}
    assert site.playbook([play], "--diff").rc == 0

    checked, made, again, fatal, fixed, profile, unasked = json.loads(saved.read_text())
    assert [result["changed"] for result in (checked, made, again)] == [True, True, False]
    assert made["objects"] == ["KubeletConfig/cpu-manager-master"] and made["settings"]["systemReserved"]["cpu"] == "2"
    assert made["rendered_config"] == operator.get("MachineConfigPool", "master")["spec"]["configuration"]["name"]
    assert pool_state(operator, "master") == (True, False)
    codes = [result["findings"][0]["code"] for result in (fatal, fixed, unasked)]
    assert codes == ["reserved_cpus_offline", "profile_cannot_express", "reboot_not_allowed"]
    assert (profile["objects"], profile["kubelet_config"]) == (["PerformanceProfile/fast"], "performance-fast")


def test_over_ssh_a_node_is_audited_and_repaired_but_no_managed_file_changes(site, runs):
    w2 = site.node("w2")
    managed = w2.read(KUBELET_CONF)
    refused = runs.over_ssh("rollout", "w2", policy="none")
    assert refused.rc == 2 and "cpu_manager_pool" in refused.said("managed_elsewhere")

    w2.run("systemctl stop kubelet && echo '{' >/var/lib/kubelet/cpu_manager_state && systemctl start kubelet")
    wait_until(lambda: "could not restore state" in w2.journal(lines=200), "the kubelet to fail")
    (node,) = runs.over_ssh("audit", "w2").report["nodes"]
    assert (node["flavor"], node["starts"]) == ("openshift4", {"now": False, "after_reboot": True})

    assert runs.over_ssh("repair", "w2").statuses == ["repaired"]
    assert (w2.cpu_manager_state()["policyName"], w2.read(KUBELET_CONF)) == ("static", managed)


@pytest.mark.skipif(not Path(os.environ.get("OPENSHIFT_CRDS") or "/nonexistent").is_dir(), reason="no OPENSHIFT_CRDS")
def test_our_objects_are_valid_under_the_real_definitions(site, operator):
    """The definitions are served under another group, beside the minimal ones."""
    group = "upstream.lab.invalid"
    objects = {"KubeletConfig": "cpu-manager-canary", "MachineConfig": NOSMT, "MachineConfigPool": "master"}
    objects["PerformanceProfile"] = "fast"
    definitions = []
    for kind in objects:
        spec = yaml.safe_load(Path(os.environ["OPENSHIFT_CRDS"], f"{kind.lower()}s.crd.yaml").read_text())["spec"]
        spec["names"] = {"kind": f"Upstream{kind}", "plural": f"upstream{kind.lower()}s"}
        spec.pop("conversion", None)  # a webhook's, between versions
        spec["versions"] = [each for each in spec["versions"] if each["storage"]]
        header = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
        metadata = {"name": f"{spec['names']['plural']}.{group}"}
        definitions.append({**header, "metadata": metadata, "spec": {**spec, "group": group}})
    crds.establish(site, definitions)

    def validate(kind, stored, **more):
        metadata = {key: stored["metadata"].get(key) for key in ("name", "labels", "annotations")}
        body = {"apiVersion": f"{group}/{crds.version_of(kind)}", "kind": f"Upstream{kind}", "metadata": metadata}
        path = f"/apis/{body['apiVersion']}/upstream{kind.lower()}s"
        spec = {**stored["spec"], **more}
        return site.api.request("POST", path, {**body, "spec": spec}, dryRun="All", fieldValidation="Strict")["spec"]

    for kind, name in objects.items():
        stored = operator.get(kind, name)
        # Nothing is pruned or defaulted either, which `rollback` would take for an edit.
        assert validate(kind, stored) == stored["spec"]
        with pytest.raises(ApiError, match="unknown field"):
            validate(kind, stored, misspelt=True)
