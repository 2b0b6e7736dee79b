import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._distributions.openshift4.change import plan_settings
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._distributions.openshift4.drop_ins import outlook_of
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._distributions.openshift4.prediction import (
    NodeView,
    pinning_today,
    predict,
    with_metrics,
)

from tests.lab.layouts.openshift4 import DEFAULT_SIZING
from tests.unit.openshift4.clusters import kubelet_config, machine_config, pool
from tests.unit.planning import manifests

STATIC = {"cpuManagerPolicy": "static"}
NOSMT = machine_config("99-worker-cpu-manager-nosmt", arguments=["nosmt"])


def view(of, **known):
    return NodeView(of.nodes[0], outlook_of(of.rendered), {}, **known)


def prediction(settings, smt=None, of=None, **known):
    of = of or pool()
    return predict(view(of, **known), plan_settings(of, settings, smt))


@pytest.mark.parametrize(
    ("cpus", "core_ids", "sockets", "architecture", "cores"),
    [
        (8, 4, 1, "amd64", 4),
        (8, 2, 2, "amd64", 4),  # as kubelet 1.34 reports two sockets of two cores of two threads
        (8, 1, 8, "amd64", 8),
        (20, 14, 1, "amd64", 14),
        (16, 5, 2, "amd64", None),
        (8, 4, 2, "arm64", None),
        (8, 0, 0, "amd64", None),
    ],
)
def test_cores_from_the_metrics(cpus, core_ids, sockets, architecture, cores):
    figures = {"cores": cpus, "physical_cores": core_ids, "sockets": sockets}
    text = "".join(f'machine_cpu_{name}{{boot_id="b"}} {value}\n' for name, value in figures.items())
    assert with_metrics(view(pool(cpus=cpus, architecture=architecture)), text).cores == cores


def test_the_default_reservation_is_enough_for_static():
    result = prediction(STATIC)
    assert (result.starts, result.allocatable_millicores, result.findings) == (True, 7500, ())


def test_a_node_pins_today_by_its_kubelets_word_or_else_by_its_files():
    static = pool(kubelet_config("c", {**STATIC, "reservedSystemCPUs": "2"}))
    assert pinning_today(view(static)).reserved_cpus == {2}
    assert pinning_today(view(pool(), live={**STATIC, "reservedSystemCPUs": "3"})).reserved_cpus == {3}
    assert pinning_today(view(pool())) is pinning_today(view(static, live={"cpuManagerPolicy": "none"})) is None


def test_nosmt_leaves_the_cores():
    assert prediction({}, "off", pool(cpus=2), cores=1).allocatable_millicores == 500
    assert prediction({}, "off", cores=8).allocatable_millicores == 7500
    assert prediction({}, "off", pool(cpus=20), cores=14).allocatable_millicores == 13500


def test_without_the_cores_the_worst_is_planned_for_and_nothing_is_claimed():
    result = prediction({}, "off")
    assert (result.change.allocatable_millicores, result.allocatable_millicores) == (3500, None)
    assert "4 or 8 CPUs" in result.findings[0].message


def test_what_comes_back_with_smt_is_not_known():
    result = prediction({}, "on", pool(NOSMT, cpus=4), cores=4)
    assert (result.starts, result.change.allocatable_millicores, result.allocatable_millicores) == (True, 3500, None)


@pytest.mark.parametrize(
    ("listed", "smt", "starts"),
    [("0-1", None, True), ("8", None, False), ("0", "off", True), ("0-1", "off", None), ("7", "off", False)],
)
def test_a_list_is_judged_under_every_numbering(listed, smt, starts):
    assert prediction({**STATIC, "reservedSystemCPUs": listed}, smt, cores=4).starts is starts


def test_a_list_that_runs_today_settles_the_numbering():
    running = pool(NOSMT, kubelet_config("c", {"reservedSystemCPUs": "0-1"}), cpus=4)
    assert prediction({**STATIC, "reservedSystemCPUs": "0-3"}, of=running).starts is True
    assert prediction({**STATIC, "reservedSystemCPUs": "0-1"}, of=pool(NOSMT, cpus=4)).starts is None


@pytest.mark.parametrize(("numa", "amount", "starts"), [(0, "1124Mi", True), (1, "1124Mi", None), (0, "1Gi", False)])
def test_reserved_memory(numa, amount, starts):
    settings = {"memoryManagerPolicy": "Static", "reservedMemory": [{"numaNode": numa, "limits": {"memory": amount}}]}
    assert prediction(settings).starts is starts


def test_more_reserved_memory_lowers_allocatable():
    assert prediction({"kubeReserved": {"memory": "2Gi"}}).change.allocatable_memory == 13 * 2**30


def test_an_automatic_reservation_is_taken_from_the_kubelet():
    automatic = pool(sizing=DEFAULT_SIZING.replace("false", "true"))
    live = {"systemReserved": {"cpu": "0.09", "memory": "2Gi"}}
    assert prediction(STATIC, of=automatic, live=live).allocatable_millicores == 7910
    assert prediction(STATIC, of=automatic).allocatable_millicores is None
    assert prediction(STATIC, "off", automatic, live=live, cores=4).allocatable_millicores is None


def test_management_cores_are_held_against_the_reserved_cpus_and_not_counted_as_requests():
    cores = "management.workload.openshift.io/cores"
    sno, platform = manifests.node("n1", "7500m"), manifests.pod("etcd", "n1", "0", "DaemonSet")
    sno["status"]["allocatable"][cores] = "8000"
    platform["spec"]["containers"][0]["resources"] = {"requests": {cores: "7000"}, "limits": {cores: "7000"}}
    change = prediction({**STATIC, "reservedSystemCPUs": "0-1"}).change
    result = manifests.plan([sno, platform, manifests.pod("app", "n1", "5")], {"n1": change}, drain=False)
    assert result.verdict == "fits"
    assert "only 2000m" in manifests.message(result, "workload_partitioning")
