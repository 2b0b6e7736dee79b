"""Where one object holds the settings of many nodes."""

from dataclasses import replace

import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._common.errors import CpuManagerError
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._distributions.openshift3.group_moves import plan_move
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._distributions.openshift4.drop_ins import outlook_of
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._distributions.openshift4.prediction import (
    NodeView,
    predict,
)
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._distributions.openshift4.sizing import plan_sized
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._distributions.rke1 import fleet, rancher_plan
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._fleet.variables import read_variables

from tests.unit.flavors import openshift3_nodes
from tests.unit.flavors.rke1_nodes import planned_host
from tests.unit.openshift4.clusters import kubelet_config, pool, raw_node
from tests.unit.sizing.cases import plan, said, wanted

PINNED, NUMA = wanted(profile="pinned"), wanted(profile="numa")


def refusal(call, *arguments):
    with pytest.raises(CpuManagerError) as raised:
        call(*arguments)
    (finding,) = raised.value.findings()
    return f"{finding.code}: {finding.message} {finding.remedy}"


def test_rke1_nodes_that_agree_share_their_flags_and_keep_their_reasons():
    hosts = [planned_host(name, NUMA) for name in "ab"]
    flags = rancher_plan.way_there(hosts, None, {}).flags
    assert {"--reserved-cpus=0,4", "--reserved-memory=0:memory=256Mi", "--system-reserved=memory=256Mi"} < set(flags)
    fleet.with_arguments(hosts[0], flags, hosts[0].planned.requested)
    assert "sized_cpus" in [finding.code for finding in hosts[0].findings]
    converged = planned_host("c", NUMA, *flags)
    assert not converged.planned.switches
    assert fleet.names_asked_for([converged]) == fleet.names_asked_for(hosts)


def test_rke1_nodes_that_differ_are_refused_until_a_quantity_is_given():
    def order(**given):
        variables = read_variables({"cpu_manager_profile": "numa", **given})
        hosts = [planned_host("a", variables.wanted), planned_host("b", variables.wanted, cores=8)]
        return rancher_plan.way_there([replace(host, variables=variables) for host in hosts], None, {})

    told = refusal(order)
    assert all(part in told for part in ("not_for_every_node", "=0,4", "=0,8", "cpu_manager_profile"))
    assert "--kube-reserved=cpu=2" in order(cpu_manager_kube_reserved="cpu=2").flags


def test_rke1_does_not_size_for_an_untargeted_node_of_another_size():
    def other(cpus):
        return {"metadata": {"name": f"has-{cpus}"}, "status": {"capacity": {"cpu": str(cpus)}}}

    fleet.require_alike([planned_host("a", PINNED)], [other(8)])
    fleet.require_alike([planned_host("a", wanted(profile="pinned", reserved_cpus="0"))], [other(64)])
    assert "to has-64, outside" in refusal(fleet.require_alike, [planned_host("a", PINNED)], [other(8), other(64)])


def test_an_openshift3_node_gets_a_group_with_a_quantity():
    group = openshift3_nodes.COMPUTE
    move = plan_move(plan(openshift3_nodes.node(), profile="pinned"), lambda name: group, lambda name: None)
    assert "cpu=2" in move.group.text and move.change.after.verdict.reserved_cpus == {0, 2}
    assert "has no reservedSystemCPUs" in said(move.change, "sized_cpus")
    assert "sizing_not_possible" in refusal(lambda: plan(openshift3_nodes.node(), profile="numa"))


def views(of, *shapes, live=None):
    """A shape is a node's CPUs and its cores, which are None while it is down."""
    return [
        NodeView(raw_node(f"n{number}", cpus=cpus), outlook_of(of.rendered), {}, live, cores)
        for number, (cpus, cores) in enumerate(shapes)
    ]


def test_a_pool_whose_nodes_agree_is_sized_once():
    shapes = (8, 4), (32, 16), (8, None)
    change = plan_sized(pool(), PINNED, views(pool(), *shapes))
    assert change.related == {"cpuManagerPolicy": "static", "kubeReserved": {"cpu": "1500m"}}
    assert "come to 2 CPUs" in said(change, "sized_cpus")
    done = pool(kubelet_config("ours", change.related))
    assert not plan_sized(done, PINNED, views(done, *shapes)).writes


@pytest.mark.parametrize(
    ("asked", "shapes", "text"),
    [
        (PINNED, [(8, 4), (64, 32)], 'n1 would get {"kubeReserved": {"cpu": "3500m"}}'),
        (PINNED, [(8, None)], "how many threads"),
        (PINNED, [], "has no node"),
        (PINNED, [(8, 4), (2, 1)], "node_too_small"),
        (NUMA, [(8, 4)], "Give reservedSystemCPUs yourself"),
        (wanted(reserved_cores_per_numa=9), [(8, 4)], "the API shows neither"),
    ],
)
def test_a_pool_is_refused_with_the_reason(asked, shapes, text):
    assert text in refusal(plan_sized, pool(), asked, views(pool(), *shapes))


def test_numa_works_on_a_pool_once_the_cpus_are_given():
    (view,) = views(pool(), (8, 4))
    change = plan_sized(pool(), wanted(profile="numa", reserved_cpus="0,4"), [view])
    assert change.related["reservedMemory"] == [{"numaNode": 0, "limits": {"memory": "1124Mi"}}]
    assert predict(view, change).starts


def test_a_pool_that_sizes_itself_gets_no_sum_of_memory():
    automatic = pool(kubelet_config("auto", {}, spec={"autoSizingReserved": True}))
    nodes = views(automatic, (8, 4), live={"systemReserved": {"cpu": "0.6", "memory": "2Gi"}})
    assert plan_sized(automatic, PINNED, nodes).related["kubeReserved"] == {"cpu": "1400m"}
    assert "themselves" in refusal(plan_sized, automatic, PINNED, views(automatic, (8, 4)))
    assert "themselves" in refusal(plan_sized, automatic, wanted(reserved_memory="auto"), nodes)
