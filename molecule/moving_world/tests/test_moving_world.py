"""A second event, a rerun, or a world that moves during the run. tests/sequencing has more cases of each kind."""

import json
import re
import signal
import subprocess

import pytest

from tests.lab.evidence import STATIC, findings, fingerprint, nothing_changes, report_of, statuses
from tests.lab.faults.rounds import LOCK
from tests.lab.waiting import wait_until
from tests.lab.workloads import daemon_set, deployment, is_ready

CONFIG = "/var/lib/kubelet/config.yaml"
DROP_IN = "/etc/kubernetes/kubelet.conf.d/99-nodeops-cpu-manager.conf"
TOKEN = "planted-token-5f1e2d"
# For a run that has to sit a wait out.
IMPATIENT = {**STATIC, "cpu_manager_verify_timeout": 12}
# Ready until the file of that name exists on its node.
UNLESS_FILE = {
    "volumes": [{"name": "etc", "hostPath": {"path": "/etc/kubernetes"}}],
    "container": {"volumeMounts": [{"name": "etc", "mountPath": "/host"}]},
}


def ready_unless(path):
    probe = {"exec": {"command": ["sh", "-c", f"! test -e /host/{path}"]}, "periodSeconds": 1, "failureThreshold": 1}
    return {**UNLESS_FILE, "container": {**UNLESS_FILE["container"], "readinessProbe": {**probe, "timeoutSeconds": 30}}}


def codes(result):
    return {finding["code"] for finding in report_of(result)["findings"]}


def node_role(**play):
    return [{"hosts": "w1,w2", "gather_facts": False, "roles": ["nodeops.cpu_manager.node"], **play}]


@pytest.mark.parametrize(
    ("step", "command", "code"),
    [
        ("drained", f"echo 'maxPods: [110' >>{CONFIG}", "change_aborted"),
        ("applied", f"echo 'memoryManagerPolicy: Static' >>{CONFIG}", "next_start_fails"),
        ("applied", f"""sed -i 's/"0"/"1"/' {DROP_IN}""", "files_edited_meanwhile"),
        ("applied", "systemctl stop containerd", "verification_failed"),
        ("inspected", "systemctl stop kubelet", "rolled_back"),
    ],
    ids=["broken file", "fatal file", "our drop-in", "containerd", "kubelet"],
)
def test_an_event_in_mid_run_fails_it_with_a_report(site, held, step, command, code):
    w1 = site.node("w1")
    with held(step, IMPATIENT) as run:
        w1.run(command)
    result = run.wait()

    assert result.rc == 2 and code in codes(result)
    (node,) = report_of(result)["nodes"]
    assert node["cordoned"] == w1.is_cordoned() == (node["status"] == "failed")
    if node["status"] == "failed":
        assert node["after"]["reserved_cpus"] == "0"


@pytest.mark.parametrize(
    ("host", "cpus", "options"),
    [("hybrid", 2, {}), ("w1", 6, {"reserved_cpus": "0,4", "policy_options": "strict-cpu-reservation=true"})],
    ids=["hybrid cores", "empty shared pool"],
)
def test_a_state_that_the_kubelet_writes_and_then_refuses_is_no_success(site, host, cpus, options):
    node = site.node(host)
    site.apply(deployment("pinned", cpu=cpus, guaranteed=True, node=host), wait=True)
    variables = {**STATIC, "cpu_manager_hosts": host, **{f"cpu_manager_{key}": options[key] for key in options}}
    plan = report_of(site.playbook("rollout", "--check", vars=variables))
    assert plan["summary"]["findings"]["warning"] + plan["summary"]["findings"]["error"]

    result = site.playbook("rollout", vars={**variables, "cpu_manager_allow_does_not_fit": True})
    assert result.rc == 2 and "next_start_fails" in codes(result) and node.is_cordoned()

    node.run("systemctl restart kubelet")
    wait_until(lambda: "Main process exited" in node.journal(lines=60), "the kubelet to refuse its state")
    repair = site.playbook("repair", vars={"cpu_manager_hosts": host})
    assert repair.rc == 2 and "next_start_fails" in codes(repair)


def test_a_daemon_that_our_change_has_broken_fails_the_rerun_too(site):
    site.apply(daemon_set("agent", node="w1", **ready_unless(DROP_IN.removeprefix("/etc/kubernetes/"))), wait=True)
    said = []
    for _ in range(2):
        result = site.playbook("rollout", vars={**IMPATIENT, "cpu_manager_drain": False})
        said.append(codes(result))
        assert result.rc == 2 and "pod_not_back" in said[-1] and not site.node("w1").is_cordoned()
    assert not any("left_cordoned" in found for found in said)


@pytest.mark.parametrize(
    ("playbook", "variables"), [("rollout", STATIC), ("rollback", {})], ids=["rollout", "rollback"]
)
def test_a_resumed_run_remembers_the_displaced_workloads(site, held, playbook, variables):
    if playbook == "rollback":
        assert site.playbook("rollout", vars=STATIC).rc == 0
    site.apply(deployment("web", node="w1", **ready_unless("broken")), wait=True)
    with held("applied", variables, playbook) as run:
        run.kill()
    site.node("w1").write("/etc/kubernetes/broken", "")
    try:
        resumed = site.playbook(playbook, vars={**variables, "cpu_manager_verify_timeout": 12})
    finally:
        site.node("w1").run("rm /etc/kubernetes/broken")
    assert resumed.rc == 2 and "workload_not_recovered" in codes(resumed)
    assert site.playbook(playbook, vars=variables).rc == 0 and all(map(is_ready, site.pods("web")))


def test_a_node_that_rejects_its_pods_after_the_uncordon_is_cordoned_again(site):
    site.apply(deployment("half-a-core", cpu=1, guaranteed=True, node="w1"), wait=True)
    whole_cores = {"cpu_manager_policy_options": "full-pcpus-only=true", "cpu_manager_allow_does_not_fit": True}
    result = site.playbook("rollout", vars={**STATIC, **whole_cores})
    assert result.rc == 2 and "pod_rejected" in codes(result) and site.node("w1").is_cordoned()


def test_a_pod_whose_node_label_is_gone_is_foreseen_and_no_cordon_is_claimed(site):
    w1 = site.node("w1")
    site.kubectl("label", "node", w1.node_name, "tier=blue")
    site.apply(deployment("api", nodeSelector={"tier": "blue"}), wait=True)
    site.kubectl("label", "node", w1.node_name, "tier-")
    variables = {**IMPATIENT, "cpu_manager_drain": False}
    plan = site.playbook("rollout", "--check", vars=variables)
    result = site.playbook("rollout", vars={**variables, "cpu_manager_allow_does_not_fit": True})

    assert result.rc == 2 and not w1.is_cordoned() and "stays cordoned" not in result.output
    assert "pod_would_be_rejected" in codes(plan)


def test_what_a_killed_run_leaves_is_told_and_rollback_only_releases_it(site, held):
    w1, w2 = site.node("w1"), site.node("w2")
    path = re.search(r" and (\S+\.json)$", site.playbook("rollout", vars=STATIC).output, re.MULTILINE)[1]
    with held("drained", {**STATIC, "cpu_manager_reserved_cpus": "1"}) as run:
        run.kill()
    with open(path) as stream:
        claims_success = not json.load(stream)["failed"]
    audit = site.playbook("audit")
    untouched = fingerprint(w1)
    rollback = site.playbook("rollback")

    assert not claims_success
    assert {"left_cordoned", "lock_held"} <= codes(audit)
    assert rollback.rc == 0 and fingerprint(w1) == untouched and not w1.is_cordoned()

    w2.run("systemctl stop containerd")
    try:
        wait_until(lambda: not is_ready(w2.object()), "the Node to be NotReady", 180)
        assert "node_not_ready" in codes(site.playbook("audit", vars={"cpu_manager_hosts": "w2"}))
    finally:
        w2.run("systemctl start containerd")
        w2.wait_ready()


def test_a_probe_without_permission_is_refused_before_the_first_cordon(site):
    result = site.playbook("rollout", vars={**STATIC, "cpu_manager_probe_image": "busybox"})
    assert result.rc == 2 and "probe_not_allowed" in codes(result)
    assert site.node("w1").live_config()["cpuManagerPolicy"] == "none"


def test_going_back_to_none_names_the_pods_that_stay_pinned(site):
    site.apply(daemon_set("agent", node="w1", cpu=1, guaranteed=True), wait=True)
    assert site.playbook("rollout", vars=STATIC).rc == 0
    result = site.playbook("rollout", vars={"cpu_manager_policy": "none"})
    assert result.rc == 0 and "/agent-" in "".join(
        each["message"] for each in findings(report_of(result), "stale_cpuset")
    )


def test_a_drain_that_unpins_a_pod_is_foreseen_and_reported(site):
    assert site.playbook("rollout", vars=STATIC).rc == 0
    site.apply(deployment("solver", cpu=2, guaranteed=True, prefer="w1"), wait=True)
    report = report_of(site.playbook("rollout", vars={**STATIC, "cpu_manager_reserved_cpus": "1"}))
    (pod,) = site.pods("solver")
    assert findings(report, "pinning_at_risk")
    assert pod["spec"]["nodeName"] in findings(report, "pinning_lost")[0]["message"]


def test_the_roles_refuse_a_batch_that_is_wider_than_the_limit(site):
    with nothing_changes(site):
        result = site.playbook(node_role(), vars={**STATIC, "cpu_manager_max_unavailable": 1})
    assert result.rc == 2 and "serial: 1" in result.output


def test_the_roles_keep_to_max_nodes_beside_a_variable_of_the_user_s_own(site):
    own = {"ansible.builtin.debug": {"msg": "mine"}, "register": "cpu_manager_state"}
    result = site.playbook(node_role(serial=1, pre_tasks=[own]), vars={**STATIC, "cpu_manager_max_nodes": 1})
    assert result.rc == 0
    assert [site.node(name).live_config()["cpuManagerPolicy"] for name in ("w1", "w2")] == ["static", "none"]


def test_the_roles_leave_a_live_run_s_node_alone(site, held):
    with held("applied", STATIC) as run:
        role = site.playbook(node_role(hosts="w1"), vars=STATIC)
        assert role.rc == 2 and "Another rollout is running" in role.output and site.node("w1").is_cordoned()
    assert run.wait().rc == 0


def test_a_node_that_someone_has_uncordoned_is_not_restarted(site, held):
    w1 = site.node("w1")
    with held("drained", STATIC) as run:
        site.kubectl("uncordon", w1.node_name)
        untouched = fingerprint(w1)
    result = run.wait()
    assert result.rc == 2 and statuses(report_of(result)) == {"w1": "refused"} and fingerprint(w1) == untouched


def test_a_run_that_has_lost_its_lock_lifts_no_cordon(site, held):
    with held("inspected", STATIC) as run:
        site.delete("configmap", LOCK)
    result = run.wait()
    assert site.node("w1").is_cordoned() and result.rc == 2 and {"lock_lost", "left_cordoned"} <= codes(result)


def test_sigterm_leaves_no_secret_on_the_disk(site, held):
    with held("locked", STATIC) as run:
        run.process.send_signal(signal.SIGTERM)
        run.wait()
    found = subprocess.run(["grep", "-rl", TOKEN, site.directory / "tmp"], capture_output=True, text=True)
    assert (found.returncode, found.stdout) == (1, "")


def test_debug_output_shows_no_secret(site):
    result = site.playbook("audit", env={"ANSIBLE_DEBUG": "1"})
    assert result.rc == 0 and "in run()" in result.output and TOKEN not in result.output


def test_ansible_s_task_timeout_ends_in_a_report(site):
    site.apply(deployment("slow", node="w1", command=["sleep", "3600"], terminationGracePeriodSeconds=20), wait=True)
    result = site.playbook("rollout", vars=STATIC, env={"ANSIBLE_TASK_TIMEOUT": "10"})
    assert result.rc == 2 and "task_timeout" in codes(result) and site.get("configmaps", LOCK) is None


def test_a_pod_that_only_a_finalizer_holds_is_passed_over_and_named(site):
    stuck = deployment("stuck", node="w1")
    stuck["spec"]["template"]["metadata"]["finalizers"] = ["example.com/hold"]
    site.apply(stuck, wait=True)
    (name,) = (pod["metadata"]["name"] for pod in site.pods("stuck"))
    site.kubectl("delete", "deployment", "stuck", "--wait=false")
    try:
        wait_until(lambda: site.get("pod", name)["status"]["phase"] == "Succeeded", "the pod to end")
        result = site.playbook("rollout", vars={**STATIC, "cpu_manager_drain_timeout": 12})
    finally:
        site.patch("pod", name, {"metadata": {"finalizers": None}})
    assert result.rc == 0 and name in findings(report_of(result), "terminating_pod_skipped")[0]["message"]


def test_a_kubelet_that_posts_no_heartbeat_after_a_restart_is_verified_on_its_node(site):
    """Nothing in the status of this 1.32.2 changes."""
    request = {"cpu_manager_hosts": "w2", "cpu_manager_settings": {"topologyManagerPolicy": "best-effort"}}
    assert site.playbook("rollout", vars={**request, "cpu_manager_verify_timeout": 30}).rc == 0
