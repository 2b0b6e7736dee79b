import hashlib
from dataclasses import replace

import pytest
import yaml
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._change.plan import Wanted, change_from, plan_change
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._common.errors import CpuManagerError
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._distributions.openshift3 import node_groups as groups
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._distributions.openshift3.group_moves import (
    plan_move,
    plan_move_back,
)
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._kubelet.version import Version
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._node.flavor import Edit

from tests.unit.flavors.openshift3_nodes import COMPUTE, NODE_CONFIG, STATE, STATIC, SYSCONFIG, TEXT, node

PINNED = groups.derive(COMPUTE, STATIC, Version(1, 10))
STATIC_STATE = '{"policyName":"static","defaultCpuSet":"0-3"}'


def move(reading, settings=STATIC, existing=()):
    known = {group.name: group for group in (COMPUTE, *existing)}
    return plan_move(plan_change(reading, Wanted(settings)), known.__getitem__, known.get)


def with_text(group, text):
    return replace(group, data={**group.data, "node-config.yaml": text})


def moved_node():
    return node({**dict(move(node()).change.writes), STATE: STATIC_STATE})


def test_a_node_gets_the_derived_group_byte_for_byte():
    planned = move(node({"/etc/sysconfig/KUBELET_HOSTNAME_OVERRIDE": "n1.example\n"}))
    text = f"{PINNED.text}nodeName: n1.example\n"
    sysconfig = f"DEBUG_LOGLEVEL=2\nBOOTSTRAP_CONFIG_NAME={PINNED.name}\n"
    assert dict(planned.change.writes) == {NODE_CONFIG: text, SYSCONFIG: sysconfig}
    assert planned.md5 == hashlib.md5(text.encode()).hexdigest()
    assert planned.group.data["volume-config.yaml"] == COMPUTE.data["volume-config.yaml"]


def test_the_inventory_entry_has_labels_and_edits():
    assert groups.inventory_entry(PINNED) == {
        "name": PINNED.name,
        "labels": ["node-role.kubernetes.io/compute=true", "zone=a"],
        "edits": [
            {"key": "kubeletArguments.cpu-manager-policy", "value": ["static"]},
            {"key": "kubeletArguments.kube-reserved", "value": ["cpu=500m"]},
            {"key": "kubeletArguments.feature-gates", "value": ["RotateKubeletClientCertificate=true"]},
        ],
    }


def test_names_do_not_grow():
    again = groups.derive(groups.group_of(PINNED.manifest()), {"kubeReserved": {"cpu": "1"}}, Version(1, 10))
    assert again.name != PINNED.name and len(again.name) == len(PINNED.name) and again.name.startswith("compute-cpu-")


def test_a_node_in_the_right_group_is_not_touched():
    assert not move(moved_node(), existing=[PINNED]).change.alters_node


def test_a_node_that_was_converted_by_hand_still_moves_and_keeps_its_state():
    change = move(node({NODE_CONFIG: PINNED.text, STATE: STATIC_STATE})).change
    assert (change.paths, change.resets) == ([SYSCONFIG], ())
    assert [finding.code for finding in change.findings] == ["update_platform_source"]


def test_other_local_edits_are_named_without_their_values():
    local = TEXT.replace("kubeletArguments:\n", "kubeletArguments:\n  max-pods: ['77']\n")
    change = move(node({NODE_CONFIG: local})).change
    (lost,) = [finding for finding in change.findings if finding.code == "local_edits_lost"]
    assert "kubeletArguments.max-pods" in lost.message and "77" not in lost.message
    assert dict(change.writes)[NODE_CONFIG] == PINNED.text


def test_a_group_that_was_written_anew_in_another_style_is_used_as_it_is():
    restyled = with_text(PINNED, yaml.safe_dump(yaml.safe_load(PINNED.text), default_flow_style=True))
    assert dict(move(node(), existing=[restyled]).change.writes)[NODE_CONFIG] == restyled.text


def test_a_group_of_that_name_with_other_content_is_refused():
    with pytest.raises(CpuManagerError, match="exists with other content"):
        move(node(), existing=[with_text(PINNED, TEXT)])


@pytest.mark.parametrize("name", ['"compute"', "../secrets/x", "compute\r", "Compute"])
def test_a_bad_group_name_is_refused(name):
    with pytest.raises(CpuManagerError, match="cannot be the name"):
        groups.require_name(name)


def test_going_back_writes_the_earlier_group_as_it_is_now():
    backups = {path: node().snapshot.text(path) for path in (NODE_CONFIG, SYSCONFIG)}
    undo = change_from(moved_node(), Edit(backups), {})
    assert dict(plan_move_back(undo, lambda name: COMPUTE).change.writes) == backups

    since = with_text(COMPUTE, TEXT.replace("zone=a", "zone=b"))
    change = plan_move_back(undo, lambda name: since).change
    assert dict(change.writes) == {**backups, NODE_CONFIG: since.text}
    assert (change.resets, change.requested) == (("cpu_manager_state",), dict.fromkeys(STATIC))
