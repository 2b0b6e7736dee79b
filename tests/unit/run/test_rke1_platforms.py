import dataclasses
import json
from unittest import mock

import pytest
import yaml
from ansible_collections.nodeops.cpu_manager.plugins.action.rancher_kubelet_args import fields_that_outdate_state
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._change.plan import Wanted
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._common.errors import CpuManagerError
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._distributions.rke1 import (
    fleet,
    platform,
    rancher_cluster,
    rancher_plan,
)
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._distributions.rke1.flavor import arguments_of
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._distributions.rke1.platform import ClusterFile, Goal
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._fleet.host import Host
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._fleet.variables import read_variables

from tests.unit.flavors.rke1_nodes import STATIC, STATIC_FLAGS, planned_host, rke_node

GOAL = Goal(frozenset({"cpu-manager-policy", "reserved-cpus"}), STATIC_FLAGS, [])
STRATEGY = rancher_cluster.one_at_a_time(True, 600, False, False, None)
CONFIG = "rancherKubernetesEngineConfig"


def code_of(call, *arguments):
    with pytest.raises(CpuManagerError) as raised:
        call(*arguments)
    assert "s3cret" not in str(raised.value)
    return raised.value.code.name


def shared(hosts):
    return fleet.shared_flags(hosts, fleet.names_asked_for(hosts))


def test_whole_cores_must_come_out_the_same_on_every_node():
    wanted = Wanted({"cpuManagerPolicy": "static"}, reserved_cores=1)
    assert "--reserved-cpus=0,4" in shared([planned_host("a", wanted), planned_host("b", wanted)])
    assert code_of(shared, [planned_host("a", wanted), planned_host("b", wanted, cores=8)]) == "not_for_every_node"


def test_a_converged_node_sets_the_spelling():
    wanted = {"reservedSystemCPUs": "0-1"}
    pending, converged = planned_host("a", wanted), planned_host("b", wanted, "--reserved-cpus=1,0")
    flags = shared([pending, converged])
    fleet.with_arguments(pending, flags, wanted)
    assert arguments_of(pending.planned.after.snapshot) == ["--reserved-cpus=1,0"]
    assert "update_platform_source" not in [finding.code for finding in pending.findings]


def test_a_gate_that_rke_gives_by_itself_is_kept_and_is_no_drift():
    default = "--feature-gates=RotateKubeletServerCertificate=true"
    host = planned_host("a", {"featureGates": {"MemoryQoS": True}}, default)
    assert shared([host]) == [f"{default},MemoryQoS=true"]
    assert fleet.drift(host.reading, [], "cluster.yml", "") == []


def test_nodes_outside_the_target_are_judged_by_their_cpu_count():
    change = planned_host("a", {**STATIC, "reservedSystemCPUs": "4"}).planned

    def node(cpus):
        return {"metadata": {"name": "cp"}, "status": {"capacity": {"cpu": cpus}}}

    fleet.require_fit(change, [node("5")])
    assert code_of(fleet.require_fit, change, [node("5"), node("4")]) == "not_for_every_node"


def test_drift_says_when_the_kubelet_would_not_start():
    (fatal,) = fleet.drift(rke_node(), STATIC_FLAGS, "cluster.yml", "")
    assert fatal.severity == "warning" and "will not start" in fatal.message
    (spelling,) = fleet.drift(rke_node("--reserved-cpus=0-1"), ["--reserved-cpus=0,1"], "cluster.yml", "")
    assert spelling.severity == "info"


def test_a_nested_file_keeps_every_other_byte(tmp_path):
    text = (
        "# Café\r\nrancher_kubernetes_engine_config:\r\n  token: &token s3cret\r\n  again: *token\r\n"
        "  services:\r\n    kubelet:\r\n      extra_args:\r\n        v: 2  # why\r\n"
    )
    path = tmp_path / "cluster.yml"
    path.write_bytes(text.encode())
    path.chmod(0o640)
    file = ClusterFile(str(path))
    file.write(file.edited(GOAL))
    assert path.read_bytes().decode() == f'{text}        cpu-manager-policy: static\r\n        reserved-cpus: "0"\r\n'
    assert path.stat().st_mode & 0o777 == 0o640 and file.edited(GOAL) is None


@pytest.mark.parametrize(
    ("name", "text", "code"),
    [
        ("cluster.rkestate", "{}", "cluster_file_unusable"),
        ("missing.yml", None, "cluster_file_unusable"),
        ("kubeconfig.yml", "users: [{token: s3cret}]\n", "cluster_file_unusable"),
        ("cluster.yml", "nodes: [{address: 192.0.2.9, ssh_key: s3cret}]\n", "wrong_cluster_source"),
        ("cluster.yml", "services: {a: s3cret\n", "file_malformed"),
    ],
)
def test_other_files_are_refused(tmp_path, name, text, code):
    if text:
        (tmp_path / name).write_text(text)
    assert code_of(ClusterFile(str(tmp_path / name)).flags, fleet.KnownAs({"w1"})) == code


def cluster(extra_args=None, annotation=None, status=None, **spec):
    config = {"services": {"kubelet": {"extraArgs": extra_args}}, "upgradeStrategy": {"drain": False}, "key": "s3cret"}
    metadata = {"name": "c-abcde", "annotations": {rancher_cluster.ANNOTATION: annotation} if annotation else {}}
    return rancher_cluster.Cluster({"metadata": metadata, "spec": {CONFIG: config, **spec}, "status": status})


def record(before, after, version=1):
    return json.dumps({"version": version, "before": before, "after": after, "strategy": None})


def test_the_patch_names_only_what_changes_and_records_what_was():
    patch = cluster({"v": "2", "reserved-cpus": "1"}).patch_for(GOAL.names, STATIC_FLAGS[:1], STRATEGY, True)
    changed = {"extraArgs": {"cpu-manager-policy": "static", "reserved-cpus": None}}
    assert patch["spec"] == {CONFIG: {"services": {"kubelet": changed}, "upgradeStrategy": STRATEGY}}
    written = cluster(annotation=patch["metadata"]["annotations"][rancher_cluster.ANNOTATION]).last_change
    assert written == rancher_cluster.LastChange(["--reserved-cpus=1"], STATIC_FLAGS[:1], {"drain": False})


def test_objects_that_we_must_not_patch():
    assert code_of(cluster(clusterTemplateRevisionName="r1").require_editable) == "managed_elsewhere"
    updating = cluster(status={"conditions": [{"type": "Updated", "status": "Unknown"}]})
    assert code_of(updating.require_idle) == "rancher_cluster_busy"
    for annotation in ("[", "[]", record([], [], version=2), record(7, [])):
        assert code_of(getattr, cluster(annotation=annotation), "last_change") == "rancher_cluster_unusable"


def test_the_way_back_keeps_later_settings_and_refuses_to_lose_an_edit():
    ours = record([], ["--reserved-cpus=0"])
    later = cluster({"reserved-cpus": "0", "topology-manager-policy": "restricted"}, ours)
    assert rancher_plan.way_back([], later, STRATEGY).flags == ["--topology-manager-policy=restricted"]
    edited = cluster({"reserved-cpus": "1"}, ours)
    assert code_of(rancher_plan.way_back, [], edited, STRATEGY) == "arguments_edited_since"
    assert rancher_plan.way_back([], cluster(), STRATEGY) is None


def test_an_object_that_means_the_same_is_not_patched():
    hosts = [planned_host("a", {"reservedSystemCPUs": "0-1"}, has_agent=True)]
    assert not rancher_plan.way_there(hosts, cluster({"reserved-cpus": "1,0"}), STRATEGY).must_be_given
    assert rancher_plan.way_there(hosts, cluster({"reserved-cpus": "1"}), STRATEGY).must_be_given


def test_the_yaml_to_paste_has_strings_and_a_drain():
    order = rancher_plan.Order(GOAL.names, STATIC_FLAGS, STRATEGY, None)
    pasted = yaml.safe_load(order.to_paste())["rancher_kubernetes_engine_config"]
    assert pasted["services"]["kubelet"]["extra_args"] == {"cpu-manager-policy": "static", "reserved-cpus": "0"}
    assert (pasted["upgrade_strategy"]["drain"], pasted["upgrade_strategy"]["max_unavailable_worker"]) == (True, "1")


def test_a_reservation_outdates_state_only_under_a_static_policy():
    assert fields_that_outdate_state({}, {"reservedSystemCPUs": "0"}) == []
    assert fields_that_outdate_state({}, STATIC) == ["cpuManagerPolicy"]
    assert fields_that_outdate_state(STATIC, {**STATIC, "reservedSystemCPUs": "1"}) == ["reservedSystemCPUs"]


WINDOWS_NODE = {"metadata": {"name": "win1", "labels": {"kubernetes.io/os": "windows"}}}


def context_with(hosts, nodes, **variables):
    context = mock.Mock(variables=dataclasses.replace(read_variables({}), **variables))
    context.hosts.return_value, context.api.items.return_value = hosts, nodes
    context.run.fleet, context.operation.undoes = [host.name for host in hosts], False
    return context


def test_windows_workers_must_have_arguments_of_their_own_in_the_file(tmp_path):
    path = tmp_path / "cluster.yml"

    def plan(kubelet, nodes):
        path.write_text(yaml.safe_dump({"services": {"kubelet": kubelet}}))
        return platform._plan_goal(context_with([planned_host("w1", STATIC)], nodes, rke_cluster_file=str(path)))

    with pytest.raises(CpuManagerError, match="to win1 too") as raised:
        plan({"extra_args": {"v": "2"}, "win_extra_args": {}}, [WINDOWS_NODE])
    assert f"in {path}, set win_extra_args to a copy of extra_args." in raised.value.remedy
    assert plan({"win_extra_args": {"v": "2"}}, [WINDOWS_NODE]) == plan({}, []) == GOAL


def test_rancher_is_not_told_what_windows_workers_would_inherit(monkeypatch):
    monkeypatch.setattr(rancher_plan, "read_object", lambda context, hosts: cluster())
    monkeypatch.setattr(Host, "decide", lambda host, has_work: None)
    context = context_with([planned_host("w1", STATIC, has_agent=True)], [WINDOWS_NODE])
    context.hosts()[0].variables = context.variables
    assert code_of(rancher_plan.plan, context) == "windows_would_inherit"


def test_each_map_is_inherited_by_itself():
    with_windows = cluster(windowsPreferedCluster=True)
    assert code_of(with_windows.require_windows_apart, GOAL.names, GOAL.flags) == "windows_would_inherit"
    with_windows.raw["spec"][CONFIG]["services"]["kubelet"]["winExtraArgs"] = {"v": "2"}
    with_windows.require_windows_apart(GOAL.names, GOAL.flags)
    repeated = ["--reserved-memory=0:memory=1Gi", "--reserved-memory=1:memory=1Gi"]
    with pytest.raises(CpuManagerError) as raised:
        with_windows.require_windows_apart({"reserved-memory"}, repeated)
    assert "set win_extra_args_array to {v: []}." in raised.value.remedy


def test_a_node_that_ec2_names_is_found_by_its_address(tmp_path):
    host = planned_host("w1", STATIC, entrypoint=["/opt/rke-tools/entrypoint.sh", "kubelet"])
    host.node = None  # as in an audit
    host.reading.snapshot.raw["boot_id"] = "b007"
    nodes = [
        {"metadata": {"name": ip}, "status": {"addresses": [{"address": ip}], "nodeInfo": {"bootID": boot_id}}}
        for ip, boot_id in (("192.0.2.7", "b007"), ("192.0.2.8", "another"))
    ]
    known, path = fleet.known_as(context_with([host], nodes), [host]), tmp_path / "cluster.yml"
    path.write_text("nodes: [{address: 198.51.100.1, internal_address: 192.0.2.7, hostname_override: first}]\n")
    assert ClusterFile(str(path)).flags(known) == []
    path.write_text("nodes: [{address: 192.0.2.8}]\n")
    assert code_of(ClusterFile(str(path)).flags, known) == "wrong_cluster_source"
