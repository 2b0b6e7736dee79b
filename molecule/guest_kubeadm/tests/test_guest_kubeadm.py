"""The life of a cluster that the real kubeadm made. Each test goes on from where the one before left it."""

import contextlib
import json

import pytest
import yaml

from tests.lab import rbac, workloads
from tests.lab.errors import LabError
from tests.lab.evidence import STATIC, fingerprint, report_of, statuses
from tests.lab.kubeadm import PATIENCE, KubeadmCluster
from tests.lab.kubeadm_releases import CONTROL_PLANE, NEW, OLD
from tests.lab.waiting import wait_until

MAIN_FILE = "/var/lib/kubelet/config.yaml"
ALL_CPUS = {0, 1, 2, 3}
PODS = {"early": "sleep 1000001", "late": "sleep 1000002"}  # by their commands their processes are found


@pytest.fixture(scope="module")
def cluster(site):
    return KubeadmCluster(site.node("cp"))


def eventually(condition, what):
    """The API server runs on the node, so it comes and goes."""

    def holds():
        with contextlib.suppress(LabError):
            return condition()

    return wait_until(holds, what, PATIENCE, 3)


def start_pod(cluster, name):
    command = ["sh", "-c", f"trap exit TERM; {PODS[name]} & wait"]  # or it would hold up the reboot
    manifest = json.dumps(workloads.deployment(name, cpu=1, guaranteed=True, command=command))
    cluster.kubectl("create", "--filename=-", input=manifest)
    eventually(lambda: workloads.is_ready(pod_of(cluster, name) or {"status": {}}), f"the pod of {name}")


def pod_of(cluster, app):
    return next(iter(cluster.get(f"/api/v1/namespaces/default/pods?labelSelector=app%3D{app}")["items"]), None)


def node_object(cluster):
    return cluster.get(f"/api/v1/nodes/{cluster.node.node_name}")


def cpus_in(text):
    ranges = (part.split("-") for part in text.split(","))
    return {cpu for ends in ranges for cpu in range(int(ends[0]), int(ends[-1]) + 1)}


def allowed_cpus(cluster, *programs):
    """What the kernel says of the one process whose command line starts with each of these."""
    script = 'for name; do grep Cpus_allowed_list "/proc/$(pgrep -f "^$name")/status"; done'
    lines = cluster.node.run(["sh", "-ec", script, "sh", *programs]).stdout.splitlines()
    return [cpus_in(line.split()[1]) for line in lines]


def control_plane_has_settled(cluster):
    """A kubelet of another version can give static pods new ids, and then replaces them soon after its start."""
    known = cluster.get(f"/api/v1/nodes/{cluster.node.node_name}/proxy/pods")["items"]
    ids = {pod["metadata"]["name"]: pod["metadata"]["uid"] for pod in known}
    for program in CONTROL_PLANE:
        name = f"{program}-{cluster.node.node_name}"
        mirror = cluster.get(f"/api/v1/namespaces/kube-system/pods/{name}")
        if mirror["metadata"]["annotations"]["kubernetes.io/config.hash"] != ids.get(name):
            return False
        cgroup = cluster.node.run(f'cat "/proc/$(pgrep -f ^{program})/cgroup"').stdout
        if ids[name] not in cgroup or not workloads.is_ready(mirror):
            return False
    return True


def assert_static_and_pinned(cluster, pods):
    """Each of these pods has a CPU to itself, and the control plane has the others."""
    node = cluster.node
    live = cluster.get(f"/api/v1/nodes/{node.node_name}/proxy/configz")["kubeletconfig"]
    assert (live["cpuManagerPolicy"], live["reservedSystemCPUs"]) == ("static", "0")
    state = node.cpu_manager_state()
    assert state["policyName"] == "static"
    pinned = [cpus_in(state["entries"][pod_of(cluster, app)["metadata"]["uid"]]["app"]) for app in pods]
    shared = ALL_CPUS.difference(*pinned)
    assert 0 in shared and len(shared) == len(ALL_CPUS) - len(pods)
    # The kubelet moves running containers every ten seconds.
    programs, expected = [*map(PODS.get, pods), *CONTROL_PLANE], pinned + [shared] * len(CONTROL_PLANE)
    eventually(lambda: allowed_cpus(cluster, *programs) == expected, f"{programs} to run on {expected}")
    found = node_object(cluster)
    assert found["status"]["allocatable"]["cpu"] == "3" and not found["spec"].get("unschedulable")
    assert not [key for key in found["metadata"]["annotations"] if key.startswith("cpu-manager.nodeops/")]


def checks_of(result):
    (node,) = report_of(result)["nodes"]
    return {check["name"]: check for check in node["checks"]}


def assert_proven(result):
    assert result.rc == 0 and statuses(report_of(result)) == {"cp": "changed"}
    checks = checks_of(result)
    for name in ("ready", "configuration", "static_pods", "pods", "next start", "pinned cpusets"):
        assert checks[name]["result"] == "passed", checks[name]
    assert all(f"kube-system/{name}-" in checks["static_pods"]["detail"] for name in CONTROL_PLANE)


def complaints(report):
    """But for the host's load: under emulation its services do use more than the reserved CPU."""
    serious = [each for each in report["findings"] if each["severity"] != "info"]
    return [(each["code"], each["message"]) for each in serious if each["code"] != "host_exceeds_reservation"]


def test_kubeadm_makes_a_cluster_that_pins_nothing(site, cluster):
    cluster.init(OLD)
    start_pod(cluster, "early")

    assert cluster.get("/version")["gitVersion"] == f"v{OLD}"
    assert cluster.node.cpu_manager_state()["policyName"] == "none"
    assert allowed_cpus(cluster, PODS["early"]) == [ALL_CPUS]


def test_a_rollout_with_the_example_account_pins_the_running_pod(site, cluster):
    cluster.kubectl("apply", f"--filename={rbac.MANIFEST}")
    token = cluster.kubectl("create", "token", "cpu-manager", "--namespace=cpu-manager", "--duration=24h")
    kubeconfig = yaml.safe_load(cluster.kubeconfig.read_text())
    kubeconfig["users"][0]["user"] = {"token": token.strip()}
    site.rollout_kubeconfig.write_text(yaml.safe_dump(kubeconfig))
    main_file = cluster.node.read(MAIN_FILE)

    result = site.playbook("rollout", vars=STATIC)

    assert_proven(result)
    assert_static_and_pinned(cluster, ["early"])
    assert cluster.node.read(MAIN_FILE) == main_file
    assert pod_of(cluster, "early")["status"]["containerStatuses"][0]["restartCount"] == 0


def test_the_pinning_lasts_through_a_reboot_that_takes_the_api_server_along(site, cluster):
    boot_id = cluster.node.boot_id()

    result = site.start_playbook("reboot").wait(2 * PATIENCE)

    assert_proven(result)
    assert node_object(cluster)["status"]["nodeInfo"]["bootID"] == cluster.node.boot_id() != boot_id
    assert_static_and_pinned(cluster, ["early"])


def test_an_audit_foresees_that_the_upgrade_is_safe(site):
    # As a user without an account of their own does it: with kubeadm's admin.conf, read on the node.
    login = {"cpu_manager_kubeconfig": "", "cpu_manager_kubeconfig_host": "cp"}
    result = site.playbook("audit", vars={**login, "cpu_manager_kubelet_version": NEW})

    report = report_of(result)
    (node,) = report["nodes"]
    assert result.rc == 0 and complaints(report) == []
    assert (node["flavor"], node["kubelet_version"], node["cordoned"]) == ("kubeadm", OLD, False)
    assert node["starts"] == {"now": True, "after_reboot": True, "on_version": True}


def test_the_pinning_lasts_through_kubeadms_upgrade(cluster):
    node = cluster.node
    entries = node.cpu_manager_state()["entries"]
    node.run(f"echo 'maxPods: 77' >>{MAIN_FILE}")  # to show that a setting in this file does not last

    # Not drained, so that the new kubelet meets a state in use. The cordon spares kubeadm's trial Job its image.
    cluster.kubectl("cordon", node.node_name)
    cluster.upgrade_control_plane(NEW)
    cluster.upgrade_kubelet(NEW)
    eventually(lambda: node_object(cluster)["status"]["nodeInfo"]["kubeletVersion"] == f"v{NEW}", "the new kubelet")
    eventually(lambda: control_plane_has_settled(cluster), "the control plane")
    cluster.kubectl("uncordon", node.node_name)

    assert cluster.get("/version")["gitVersion"] == f"v{NEW}"
    assert "maxPods" not in node.read(MAIN_FILE)
    assert node.cpu_manager_state()["entries"] == entries
    start_pod(cluster, "late")
    assert_static_and_pinned(cluster, ["early", "late"])


def test_afterwards_an_audit_is_content_and_a_rollout_has_nothing_to_do(site, cluster):
    before = fingerprint(cluster.node)

    audit = site.playbook("audit", vars=STATIC)
    rollout = site.playbook("rollout", vars=STATIC)

    report = report_of(audit)
    (node,) = report["nodes"]
    assert audit.rc == 0 and complaints(report) == []
    assert node["kubelet_version"] == NEW and set(node["starts"].values()) == {True}
    pins = [cpus["app"] for cpus in cluster.node.cpu_manager_state()["entries"].values()]
    assert len(pins) == len(PODS) and sorted(pin["cpus"] for pin in node["exclusive"]) == sorted(pins)
    assert checks_of(audit)["pinned cpusets"]["result"] == "passed"
    assert rollout.rc == 0 and statuses(report_of(rollout)) == {"cp": "unchanged"}
    assert fingerprint(cluster.node) == before
