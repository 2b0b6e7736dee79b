"""Cases from public reports that span several parts. Those about one part are tested beside it."""

import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._change.plan import Wanted
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._change.repair import plan_repair
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._change.undo import plan_undo
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._common.errors import CpuManagerError
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._node import cpusets

from tests.unit.snapshots import DEFAULT_ENV, HEADER, STARTED, node, sha256

MEMORY_STATE = "/var/lib/kubelet/memory_manager_state"


def blaming(name):
    return f'panic: could not restore state from checkpoint, please delete "/var/lib/kubelet/{name}"'


@pytest.mark.parametrize("name", ["pod_status_manager_state", "dra_manager_state"])
def test_another_managers_state_file_is_reported_and_not_removed(name):
    looping = node(log=blaming(name), now=STARTED + 1, socket_made=STARTED - 9)
    assert looping.is_down  # also in the moment between two crashes
    with pytest.raises(CpuManagerError) as refusal:
        plan_repair(looping, Wanted())
    _, foreign = refusal.value.findings()
    assert foreign.code == "foreign_state_file" and f"/var/lib/kubelet/{name}" in foreign.message


def test_the_file_that_the_kubelet_blames_goes_with_the_one_that_the_model_blames():
    reading = node({MEMORY_STATE: "{"}, running=False, log=blaming("cpu_manager_state"))
    assert sorted(plan_repair(reading, Wanted()).resets) == ["cpu_manager_state", "memory_manager_state"]


def test_containers_that_stay_pinned_under_none_are_listed():
    containers = [
        {"pod_uid": name, "pod": f"shop/{name}", "container": "app", "cpus": cpus}
        for name, cpus in (("pinned", "2-3"), ("fresh", "0-7"))
    ]
    (finding,) = cpusets.stale_cpusets(node(containers=containers))
    assert "shop/pinned (app) on 2-3" in finding.message and "fresh" not in finding.message


def test_rollback_does_not_switch_off_a_drop_in_that_was_added_beside_ours():
    directory = "/etc/kubernetes/kubelet.conf.d"
    ours, theirs = f"{directory}/99-nodeops-cpu-manager.conf", f"{directory}/10-theirs.conf"
    before = {ours: None, DEFAULT_ENV: "KUBELET_EXTRA_ARGS=\n"}
    after = {ours: HEADER + 'reservedSystemCPUs: "0"\n', DEFAULT_ENV: f"KUBELET_EXTRA_ARGS=--config-dir={directory}\n"}
    files = [{"path": path, "before": sha256(before[path]), "after": sha256(after[path])} for path in after]
    record = {"id": "t1", "begun_at": STARTED, "files": files, "states": [], "switches": []}
    journal = {"interrupted": [], "last_change": record, "backups": before}

    assert plan_undo(node(after, journal=journal)).paths == [ours, DEFAULT_ENV]
    with pytest.raises(CpuManagerError, match=f"{theirs} is not ours"):
        plan_undo(node({**after, theirs: HEADER + "maxPods: 9\n"}, journal=journal))  # whatever its age
