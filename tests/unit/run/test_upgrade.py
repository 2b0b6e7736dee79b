import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._change.plan import require_start
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._common.errors import CpuManagerError
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._kubelet.version import Version
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._run.steps.upgrade import (
    is_stopped,
    plan_guard,
    require_drained,
)

from tests.unit.snapshots import CONFIG, HEADER, STATE, node

OLD_STATE = '{"policyName":"none","defaultCpuSet":"","checksum":3242152201}'
CORDONED = {"metadata": {"name": "w1"}, "spec": {"unschedulable": True}}


def pod(name, owner="ReplicaSet", phase="Running", **spec):
    owners = [{"kind": owner, "name": name, "controller": True, "apiVersion": "apps/v1"}] if owner else []
    metadata = {"name": name, "namespace": "shop", "ownerReferences": owners}
    return {"metadata": metadata, "spec": spec, "status": {"phase": phase}}


@pytest.mark.parametrize(
    ("installed", "asked", "resets"),
    [
        ("1.36.0", None, ()),
        ("1.37.0", None, ("cpu_manager_state",)),
        ("1.36.0", Version(1, 37), ("cpu_manager_state",)),
    ],
)
def test_the_guard_resets_only_for_a_version_that_refuses_the_state(installed, asked, resets):
    change = plan_guard(node({STATE: OLD_STATE}, installed), asked)
    assert (change.resets, change.writes) == (resets, ())


def test_the_guard_fails_where_a_reset_would_not_help():
    reading = node({CONFIG: f"{HEADER}featureGates: {{CPUManager: true}}\n"}, "1.32.3")
    with pytest.raises(CpuManagerError, match="removed in kubelet 1.33"):
        require_start(plan_guard(reading, Version(1, 33)))


@pytest.mark.parametrize(
    ("state", "crashed", "stopped"),
    [("inactive", True, True), ("failed", False, True), ("failed", True, False), ("activating", True, False)],
)
def test_a_stopped_kubelet_is_told_from_one_that_crashed(state, crashed, stopped):
    files = {STATE: "{"} if crashed else {}
    reading = node(files, running=False, log="panic: could not restore state" if crashed else "")
    reading.snapshot.units["kubelet.service"]["properties"]["ActiveState"] = state
    assert is_stopped(reading) is stopped


def test_only_pods_that_a_drain_removes_count():
    anywhere = [{"operator": "Exists"}]
    staying = [pod("logs", "DaemonSet"), pod("job", phase="Succeeded"), pod("agent", tolerations=anywhere)]
    require_drained(CORDONED, staying)
    with pytest.raises(CpuManagerError, match="w1 still has shop/bare, shop/web\\."):
        require_drained(CORDONED, [*staying, pod("web"), pod("bare", None, tolerations=anywhere)])


def test_an_empty_node_must_be_cordoned_too():
    with pytest.raises(CpuManagerError, match="not cordoned"):
        require_drained({**CORDONED, "spec": {}}, [])
