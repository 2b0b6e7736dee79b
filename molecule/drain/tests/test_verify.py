import base64
import contextlib

import pytest
import yaml
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.baseline import remember
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.cordon import cordon
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.kubelet_api import ask_kubelet
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.probe import run_probe
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.static_pods import (
    is_static,
    unsettled_static_pods,
    wait_for_static_pods,
)
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.verification import (
    CHECKS,
    Expectation,
    Subject,
    Verification,
)
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.waiting import silent
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.workloads import (
    recreate_rejected,
    wait_for_pods,
)
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._common.errors import CpuManagerError, Refused

from tests.lab.runtime import IMAGE
from tests.lab.waiting import wait_until
from tests.lab.workloads import is_ready, pod

CONFIG = "/var/lib/kubelet/config.yaml"


def restart(node, config, reset):
    """Returns when the old kubelet had exited."""
    node.run("systemctl stop kubelet")
    stopped_at = float(node.run("date +%s.%N").stdout)
    node.write(CONFIG, config)
    if reset:
        node.run("rm -f /var/lib/kubelet/cpu_manager_state")
    node.run("systemctl start kubelet")
    return stopped_at


@contextlib.contextmanager
def restarted(api, node, reset=True, **settings):
    original = node.read(CONFIG)
    try:
        yield restart(node, yaml.safe_dump({**yaml.safe_load(original), **settings}), reset)
    finally:
        subject = Subject(node.node_name, Expectation(restart(node, original, True)))
        Verification(api, 60, 60).run(CHECKS[:1], [subject])
        assert subject.results["ready"].result == "passed"


def wait_for_warning(site, name, text):
    """A kubelet sends a pod's events apart from its status, and either can come first."""
    selector = f"type=Warning,involvedObject.uid={site.get('pod', name)['metadata']['uid']}"
    wait_until(
        lambda: any(text in f"{event['reason']}: {event['message']}" for event in site.get("events", fields=selector)),
        f"an event about {text}",
    )


def wait_for_rejection(site, name, reason):
    wait_until(lambda: site.get("pod", name)["status"]["phase"] == "Failed")
    wait_for_warning(site, name, reason)


def results(verified):
    return {check["name"]: check["result"] for check in verified["checks"]}


def test_a_crash_looping_kubelet_fails_although_its_node_is_ready(api, w1, run_modules):
    settings = {"cpuManagerPolicy": "static", "reservedSystemCPUs": "0"}
    with restarted(api, w1, reset=False, **settings) as stopped_at:
        options = {"name": w1.node_name, "restarted_at": stopped_at, "settings": settings, "timeout": 2}
        (verified,) = run_modules({"node_verify": options})
        assert is_ready(w1.object())
    assert verified["failed"] and results(verified)["ready"] == "failed"


def test_a_rejected_pod_is_named_and_can_be_created_again(site, api, w2, run_modules):
    site.apply(pod("pinned", node="w2", cpu=5, guaranteed=True), wait=True)
    names = [w2.node_name]
    before = remember(api, names)

    with restarted(api, w2, reservedSystemCPUs="0-3") as stopped_at:
        wait_for_rejection(site, "pinned", "UnexpectedAdmissionError")
        options = {"name": w2.node_name, "restarted_at": stopped_at, "allocatable_cpu": 4, "watch_seconds": 2}
        told, untold = run_modules(
            {"node_verify": {**options, "settings": {"reservedSystemCPUs": "0-3"}, "pods_before": before.as_dict()}},
            {"node_verify": {**options, "watch_seconds": 0}},
        )
    assert [results(told)[name] for name in ("ready", "configuration", "allocatable")] == ["passed"] * 3
    for verified in (told, untold):
        assert [finding["code"] for finding in verified["findings"]] == ["pod_rejected"]
        assert f"{site.namespace}/pinned: UnexpectedAdmissionError" in verified["msg"] and "cpus" in verified["msg"]
    assert wait_for_pods(api, names, remember(api, names), 60, silent) == [], "it is not blamed on a later change"

    options = {"name": w2.node_name, "pods_before": before.as_dict(), "recreate_rejected": True, "watch_seconds": 0}
    predicted, repaired = run_modules({"node_verify": options, "check_mode": True}, {"node_verify": options})
    assert predicted["failed"] and not predicted["changed"]
    assert not repaired["failed"] and repaired["recreated"] == [f"{site.namespace}/pinned"]
    assert is_ready(site.get("pod", "pinned")) and site.get("secrets") == []


def test_a_pod_that_cannot_be_created_again_is_not_lost(site, api, w2):
    names = [w2.node_name]
    before = remember(api, names)
    site.apply(pod("huge", nodeName=w2.node_name, cpu=99))
    wait_for_rejection(site, "huge", "OutOfcpu")
    site.apply(
        {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "none"}, "spec": {"hard": {"pods": 0}}}
    )

    def admission():
        """The API server admits pods by a cache of quotas, which lags behind the objects."""
        return site.kubectl("run", "trial", f"--image={IMAGE}", "--dry-run=server", check=False)

    wait_until(lambda: "exceeded quota" in admission())

    with pytest.raises(CpuManagerError, match="exceeded quota.*Its definition is kept"):
        recreate_rejected(api, names, before, 60, silent)

    assert site.get("pod", "huge") is None
    (finding,) = wait_for_pods(api, names, before, 60, silent)
    assert "huge: OutOfcpu" in finding.message, "its event tells of a pod that is gone"
    (secret,) = site.get("secrets")
    site.delete("resourcequota", "none")
    wait_until(lambda: "created" in admission())
    site.kubectl("create", "-f", "-", input=base64.b64decode(secret["data"]["pod"]).decode())
    site.delete("secret", secret["metadata"]["name"])


def test_a_pod_stuck_in_container_creating(site, api, w1):
    before = remember(api, [w1.node_name])
    mount = {"volumeMounts": [{"name": "data", "mountPath": "/data"}]}
    site.apply(pod("stuck", node="w1", container=mount, volumes=[{"name": "data", "configMap": {"name": "absent"}}]))
    # On a busy machine the first FailedMount is another: the kubelet gives its cache of ConfigMaps only a second.
    wait_for_warning(site, "stuck", 'configmap "absent" not found')

    (finding,) = wait_for_pods(api, [w1.node_name], before, 1, silent)
    assert finding.code == "pod_stuck_creating" and 'configmap "absent" not found' in finding.message


def test_static_pods_must_really_run(site, api, w1):
    manifest, path = pod("keeper"), "/etc/kubernetes/manifests/keeper.yaml"
    manifest["metadata"]["namespace"] = site.namespace
    with pytest.raises(Refused, match=f"keeper-{w1.node_name} on .* after 1 s: .*cause is not known"):
        wait_for_static_pods(api, w1.node_name, 1, silent, ["keeper"])

    w1.write(path, yaml.safe_dump(manifest))
    try:
        check = wait_for_static_pods(api, w1.node_name, 90, silent, ["keeper"])
        assert (check.result, check.detail) == ("passed", f"running: {site.namespace}/keeper-{w1.node_name}")
        wait_until(lambda: any(map(is_ready, site.pods("keeper"))))

        # Old kubelets give no status in /pods. The runtime's list, which the kubelet caches briefly, stands in for it.
        own = [{**each, "status": {}} for each in ask_kubelet(api, w1.node_name, "pods")["items"] if is_static(each)]

        def running_by_the_runtime():
            running = ask_kubelet(api, w1.node_name, "runningpods/")["items"]
            return not unsettled_static_pods(w1.node_name, own, [], ["keeper"], running)

        wait_until(running_by_the_runtime)

        w1.run("systemctl stop kubelet")
        with pytest.raises(Refused, match="the kubelet cannot be asked"):
            wait_for_static_pods(api, w1.node_name, 1, silent)
        assert is_ready(site.pods("keeper")[0]), "the mirror pod alone would have passed"
    finally:
        w1.run(f"rm {path}; systemctl start kubelet")
        wait_until(lambda: not site.pods("keeper"))


@pytest.mark.parametrize(
    ("image", "told"), [(IMAGE, "asked for 1 CPU and may use"), ("Not An Image", "InvalidImageName")]
)
def test_the_probe_never_passes_where_nothing_is_pinned(site, api, w2, image, told):
    """A sandbox has no cgroups, so its kernel pins nothing."""
    cordon(api, w2.node_name)
    check = run_probe(api, w2.node_name, image, 60, silent, site.namespace)
    print(check)
    assert check.result != "passed" and told in check.detail
    assert [each["metadata"]["labels"].get("app") for each in site.pods(node="w2")] == ["agent"]
