import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.cordon import (
    ANNOTATION,
    cordon_patch,
    held_by_us,
    record_of,
    release_patch,
)
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.nodes import (
    NodeIndex,
    is_control_plane,
    is_cordoned,
    match_node,
    zone_of,
)
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._common.errors import CpuManagerError
from hypothesis import given, strategies

from tests.unit.cluster.objects import node

INDEX = NodeIndex(
    [
        node("w1.corp", "boot-1", "machine-1"),
        node("ip-10-0-0-2", "boot-2", "machine-2"),
        node("kind-a", "shared", "machine-a"),
        node("kind-b", "shared", "machine-b", addresses=["10.0.0.4"]),
    ]
)


@pytest.mark.parametrize(
    ("names", "boot_id", "machine_id", "expected"),
    [
        (["W1"], "boot-1", None, "w1.corp"),
        (["worker-two"], "BOOT-2\n", None, "ip-10-0-0-2"),
        (["w1.corp"], "boot-2", "machine-2", "ip-10-0-0-2"),
        (["kind-b.lan"], "shared", None, "kind-b"),
        (["other", "10.0.0.4"], "shared", None, "kind-b"),
        (["other"], "shared", "machine-a", "kind-a"),
    ],
)
def test_hosts_find_their_node(names, boot_id, machine_id, expected):
    assert match_node(INDEX, names, boot_id, machine_id, None)["metadata"]["name"] == expected


@pytest.mark.parametrize(
    ("names", "boot_id", "machine_id", "explicit", "told"),
    [
        (["w1"], "other-cluster", "other", None, "Nothing proves that w1 is the Node w1.corp"),
        (["w1"], "rebooted", "machine-1", None, "`repair` playbook"),
        (["w1"], None, None, None, "boot id is unknown"),
        (["w1"], "boot-1", None, "kind-a", "Nothing proves"),
        (["w1"], "boot-1", None, "w1.crop", "Did you mean w1.corp"),
        (["10.9.9.9"], "shared", None, None, "share the boot id"),
        (["w9"], "boot-9", None, None, "No Node has"),
    ],
)
def test_an_unproven_match_is_an_error(names, boot_id, machine_id, explicit, told):
    with pytest.raises(CpuManagerError, match=told):
        match_node(INDEX, names, boot_id, machine_id, explicit)


def test_old_and_new_labels():
    assert is_control_plane(node(labels={"node-role.kubernetes.io/master": ""}))
    assert is_control_plane(node(labels={"node-role.kubernetes.io/controlplane": "true"}))
    assert not is_control_plane(node(labels={"node-role.kubernetes.io/worker": "true"}))
    assert zone_of(node(labels={"failure-domain.beta.kubernetes.io/zone": "a"})) == "a"


def merged(target, patch):
    result = dict(target)
    for key, value in (patch or {}).items():
        result[key] = merged(result.get(key, {}), value) if isinstance(value, dict) else value
    return {key: value for key, value in result.items() if value is not None}


@given(
    strategies.lists(strategies.sampled_from(["we cordon", "we mark", "they cordon", "they uncordon", "we release"]))
)
def test_a_release_leaves_exactly_the_cordons_of_others(steps):
    current, theirs = node(), False
    for step in [*steps, "we release"]:
        if step in ("we cordon", "we mark"):
            current = merged(current, cordon_patch(current, 0, step == "we cordon"))
            assert cordon_patch(current, 1, step == "we cordon") is None
        elif step == "we release":
            current = merged(current, release_patch(current))
            assert (is_cordoned(current), held_by_us(current)) == (theirs, False)
        elif step == "they uncordon" or not is_cordoned(current):
            theirs = step == "they cordon"
            manager = [{"manager": "kubectl", "fieldsV1": {"f:spec": {"f:unschedulable": {}}}}] if theirs else None
            current = merged(current, {"spec": {"unschedulable": theirs}, "metadata": {"managedFields": manager}})


@pytest.mark.parametrize("text", ["", "[]", '{"version": 2, "cordoned": true, "was_cordoned": false, "since": ""}'])
def test_an_unreadable_record_is_not_guessed_at(text):
    with pytest.raises(CpuManagerError, match="damaged or from a newer release"):
        record_of(merged(node(), {"metadata": {"annotations": {ANNOTATION: text}}}))
