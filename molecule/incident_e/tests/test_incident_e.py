"""A static pod that does not show up, before a node's turn and after its restart."""

import pytest
import yaml

from tests.lab.evidence import findings, fingerprint, report_of, statuses
from tests.lab.waiting import wait_until
from tests.lab.workloads import is_ready, pod

MANIFEST = "/etc/kubernetes/manifests/controller.yaml"
INSTALLER = "/etc/systemd/system/kubelet.service.d/installer.conf"


def revision(site, number):
    """It cannot start until its secret is on the node."""
    volume = {"name": "secret", "hostPath": {"path": f"/etc/secret-{number}", "type": "File"}}
    manifest = pod("controller", volumes=[volume], container={"volumeMounts": [{"name": "secret", "mountPath": "/s"}]})
    manifest["metadata"]["namespace"] = site.namespace
    manifest["metadata"]["labels"]["revision"] = str(number)
    return yaml.safe_dump(manifest)


@pytest.fixture(scope="module")
def w1(site):
    site.set_vars(cpu_manager_report_dir=str(site.directory))
    node = site.node("w1")
    node.write(MANIFEST, revision(site, 6))
    wait_until(lambda: site.pods("controller"), "the mirror pod")
    return node


def test_no_node_is_started_on_while_a_static_pod_is_unsettled(site, w1):
    before = [fingerprint(node) for node in site.nodes]

    result = site.playbook("rollout", vars={"cpu_manager_verify_timeout": 3})

    (unsettled,) = findings(report_of(result), "static_pod_not_running")
    assert result.rc != 0
    assert f"controller-{w1.node_name}" in unsettled["message"] and "revision 6" in unsettled["message"]
    assert [fingerprint(node) for node in site.nodes] == before
    assert {write["resource"] for write in site.writes()} == {"configmaps"}, "only the lock"


def test_a_static_pod_that_does_not_come_back_halts_the_rollout(site, w1):
    w1.write("/etc/secret-6", "")
    wait_until(lambda: any(map(is_ready, site.pods("controller"))), "revision 6", 240)
    # While the kubelet is down, an installer puts the next revision in place.
    w1.write("/etc/revision-7.yaml", revision(site, 7))
    w1.write(INSTALLER, f"[Service]\nExecStartPre=/bin/cp /etc/revision-7.yaml {MANIFEST}\n")
    w1.run("systemctl daemon-reload")
    untouched = fingerprint(site.node("w2"))

    result = site.playbook("rollout", vars={"cpu_manager_verify_timeout": 20})

    report = report_of(result)
    assert result.rc != 0 and statuses(report) == {"w1": "failed", "w2": "not_started"}
    (missing,) = findings(report, "static_pod_not_running")
    for part in (f"{site.namespace}/controller-{w1.node_name}", "after 20 s", "revision 7"):
        assert part in missing["message"]
    assert missing["remedy"].startswith("The cause is not known")
    assert w1.is_cordoned() and fingerprint(site.node("w2")) == untouched


def test_the_next_run_waits_for_the_pod_before_it_goes_on(site, w1):
    untouched, kubelet = fingerprint(site.node("w2")), w1.unit()["MainPID"]

    run = site.start_playbook("rollout")
    run.wait_for(f"waiting for static pods on {w1.node_name}")
    assert w1.is_cordoned() and fingerprint(site.node("w2")) == untouched and not site.node("w2").is_cordoned()
    w1.write("/etc/secret-7", "")
    result = run.wait()

    assert result.rc == 0 and statuses(report_of(result)) == {"w1": "changed", "w2": "changed"}
    assert not w1.is_cordoned() and w1.unit()["MainPID"] == kubelet
