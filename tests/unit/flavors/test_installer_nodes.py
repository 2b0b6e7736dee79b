"""Nodes as real installers leave them. INSTALLER_NODES names a folder of them; see docs/flavors/systemd.md."""

import json
import os
from pathlib import Path

import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._common.errors import CpuManagerError
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._kubelet.settings import merge_settings

from tests.unit.flavors.tree_node import TreeNode
from tests.unit.snapshots import NONE_STATE

FOLDER = Path(os.environ.get("INSTALLER_NODES") or "/nonexistent")
NAMES = sorted(path.parent.name for path in FOLDER.glob("*/node.json"))
STATES = {"none": NONE_STATE, "static": '{"policyName":"static","defaultCpuSet":"0-7","checksum":14413152}'}
USUAL_WANT = {"cpuManagerPolicy": "static", "reservedSystemCPUs": "0"}
OWN_FLAVORS = ("kops", "gce")  # the folder has them as plain units
# The finding, and the place that its remedy must name. Every other node must be changed.
REFUSED = {
    "eks-al2023": ("managed_elsewhere", "spec.kubelet.config"),
    "gce": ("managed_elsewhere", "kubelet-config"),
    "k0s": ("managed_elsewhere", "spec.workerProfiles"),
    "k3s-reserved-in-unit": ("setting_overridden", "/etc/rancher/k3s/config.yaml"),
    "kops": ("managed_elsewhere", "spec.kubelet of the InstanceGroup"),
    "microk8s": ("managed_elsewhere", "/var/snap/microk8s/current/args/kubelet"),
}

pytestmark = [
    pytest.mark.skipif(not FOLDER.is_dir(), reason="no INSTALLER_NODES"),
    pytest.mark.parametrize("name", NAMES or [None]),
]


@pytest.fixture
def facts(name):
    usual = {"unit": "kubelet", "version": "1.33.2", "root": "/var/lib/kubelet", "state": "none", "want": USUAL_WANT}
    return {**usual, **json.loads((FOLDER / name / "node.json").read_text())}


@pytest.fixture
def node(name, facts, tmp_path):
    state = {f"{facts['root']}/cpu_manager_state": STATES[facts["state"]]}
    node = TreeNode(tmp_path, state, facts["unit"], facts["version"], facts.get("argv"), facts.get("container"))
    node.link_tree(FOLDER / name / "root")
    return node


def test_it_is_read_rightly(name, facts, node):
    def think(reading):
        assert reading.flavor.name == (name if name in OWN_FLAVORS else facts["flavor"])
        assert reading.root_directory == facts["root"]
        assert reading.settings.get("cpuManagerPolicy", "none") == facts["state"] == reading.cpu_state.policy
        assert facts.get("reads", {}).items() <= reading.settings.items()
        assert (reading.verdict.starts, reading.verdict.resets) == (True, ()), reading.verdict.findings
        assert reading.own_error is None

    node.study(think)
    assert node.visits <= 3


def test_a_change_lasts_or_is_refused_with_its_place(name, facts, node):
    if name in REFUSED:
        with pytest.raises(CpuManagerError) as refusal:
            node.change(facts["want"])
        code, place = REFUSED[name]
        assert refusal.value.code.name == facts.get("refuse", code) and place in refusal.value.remedy
        return
    wanted = merge_settings(node.settings(), facts["want"])
    as_installed = {path: node.read(path) for path in facts.get("rewritten", ())}
    change = node.change(facts["want"])
    node.write(as_installed)
    assert (change.after.settings if change.switches else node.settings()) == wanted
    if "kubespray" in facts:
        assert [each.code for each in change.findings].count("update_platform_source") == 1
