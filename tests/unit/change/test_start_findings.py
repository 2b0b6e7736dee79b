"""What a plan takes from the kubelet model beyond the files: the running process, and what was asked for."""

import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._change.diagnosis import on_version
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._change.plan import Wanted, plan_change
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._kubelet.version import Version

from tests.unit.snapshots import CONFIG, DEFAULT_ENV, HEADER, STARTED, node

STATIC = {"cpuManagerPolicy": "static", "reservedSystemCPUs": "0"}
VENDOR_FLAG = {DEFAULT_ENV: "KUBELET_EXTRA_ARGS=--vendor-extra=1\n"}


def versions(on_disk, running):
    return {"/usr/bin/kubelet": f"Kubernetes v{on_disk}", "/proc/7/exe": f"Kubernetes v{running}"}


@pytest.mark.parametrize(
    ("more", "starts"),
    [
        ({"versions": versions("1.34.3-gke.1", "1.34.3-gke.1")}, True),
        ({"versions": versions("1.34.3-gke.1", "1.33.4-gke.1")}, None),
        ({"version": "1.34.3-gke.1", "running": False}, None),
        ({"version": "1.34.3-gke.1", "now": STARTED + 1, "socket_made": 0}, None),
        ({"running": False}, False),
    ],
    ids=["runs with it", "upgraded since", "down", "just started", "upstream's, and down"],
)
def test_a_flag_that_upstream_lacks(more, starts):
    assert plan_change(node(VENDOR_FLAG, **more), Wanted(STATIC)).after.verdict.starts is starts


def test_the_running_kubelet_says_nothing_about_another_version():
    reading = node({DEFAULT_ENV: "KUBELET_EXTRA_ARGS=--pod-infra-container-image=pause\n"})
    assert reading.verdict.starts is True
    assert on_version(reading, Version.parse("1.35"))[0] is False


@pytest.mark.parametrize(
    ("present", "asked", "warns"),
    [
        ('reservedSystemCPUs: "0"\n', {"kubeReserved": {"cpu": "2"}}, True),
        ("", {**STATIC, "kubeReserved": {"cpu": "2"}}, True),
        ("kubeReserved: {cpu: 100m}\n", STATIC, False),
        ('reservedSystemCPUs: "0"\n', {"reservedSystemCPUs": None, "kubeReserved": {"cpu": "2"}}, False),
    ],
)
def test_asking_for_a_setting_that_another_overrides(present, asked, warns):
    change = plan_change(node({CONFIG: HEADER + present}), Wanted(asked))
    assert ("setting_without_effect" in [finding.code for finding in change.findings]) is warns
