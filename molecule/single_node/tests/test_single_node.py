"""A cluster of one node: no drain, and an API server that goes away with the kubelet.

The lab's API server does not run on the node, so the tests stop it while the kubelet is down.
"""

import contextlib

import pytest

from tests.lab.errors import LabError
from tests.lab.evidence import STATIC, report_of, statuses
from tests.lab.waiting import wait_until
from tests.lab.workloads import is_ready

GATE = """\
[Service]
ExecStartPre=/bin/sh -c 'touch /etc/held; until [ -e /etc/go ]; do sleep 0.1; done; rm /etc/held /etc/go'
"""


@pytest.fixture(scope="module")
def sno(site):
    site.set_vars(cpu_manager_report_dir=str(site.directory))
    node = site.node("sno")
    node.write("/etc/systemd/system/kubelet.service.d/gate.conf", GATE)
    node.run("systemctl daemon-reload")
    return node


def through_an_outage(site, sno, run):
    wait_until(lambda: run.process.poll() is not None or _is_held(sno), "the kubelet's start", 600)
    assert not sno.is_cordoned()
    site.stop_api()
    try:
        sno.run("touch /etc/go")
        run.wait_for("waiting for the API server")
    finally:
        site.start_api()
    result = run.wait()
    assert result.rc == 0 and statuses(report_of(result)) == {"sno": "changed"}
    assert "eviction" not in {write["subresource"] for write in site.writes()}
    assert not [key for key in sno.object()["metadata"]["annotations"] if key.startswith("cpu-manager.nodeops/")]
    assert not site.get("configmaps", labels="app.kubernetes.io/managed-by"), "the lock is released"


def _is_held(node):
    with contextlib.suppress(LabError):  # it may be between two boots
        return node.exists("/etc/held")
    return False


def test_a_rollout_leaves_the_pod_running(site, sno):
    (before,) = site.pods("app")

    through_an_outage(site, sno, site.start_playbook("rollout", vars=STATIC))

    (after,) = site.pods("app")
    assert is_ready(after) and after["status"]["containerStatuses"][0]["restartCount"] == 0
    assert list(sno.cpu_manager_state()["entries"]) == [before["metadata"]["uid"]]


def test_a_reboot_onto_more_cpus_brings_the_pod_back(site, sno):
    (before,) = site.pods("app")
    sno.resize("1x4x2")

    through_an_outage(site, sno, site.start_playbook("reboot", vars={"cpu_manager_allow_reboot": True}))

    (after,) = site.pods("app")
    assert is_ready(after) and after["status"]["containerStatuses"][0]["restartCount"] == 1
    assert list(sno.cpu_manager_state()["entries"]) == [before["metadata"]["uid"]]
    assert sno.object()["status"]["allocatable"]["cpu"] == "7"
