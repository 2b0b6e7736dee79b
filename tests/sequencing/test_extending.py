"""An operation, a check and a platform, each defined in one place, and run."""

import json
from dataclasses import dataclass
from unittest import mock

import pytest
from ansible_collections.nodeops.cpu_manager.plugins.action import node_verify
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._change.plan import Wanted, plan_change
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.nodes import read_node
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.verification import CHECKS, Check, each_node
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._common.checks import CheckResult
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._distributions.kubeadm import Kubeadm
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._fleet.platform import Platform
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._fleet.run import Operation
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._run.operations import PLAYBOOKS

from tests.unit.snapshots import STATE

from . import memory_ansible
from .memory_ansible import CHECKOUT, load
from .memory_site import STATIC


def reserve_last(context, host):
    wanted = Wanted({"reservedSystemCPUs": "7"})
    host.change = context.session(host).study(lambda reading: plan_change(reading, wanted))
    host.reading = host.change.before
    host.advance("surveyed")


def test_an_operation_is_one_record_and_its_yaml(site, monkeypatch):
    monkeypatch.setitem(PLAYBOOKS, "reserve_last", Operation("reserve_last", reserve_last))
    first, *others = load(CHECKOUT / "playbooks/rollout.yml")
    result = site.run([{**first, "vars": {"nodeops_cpu_manager_playbook": "reserve_last"}}, *others])

    assert result.rc == 0 and result.report["playbook"] == "reserve_last" and len(result.report["waves"]) == 3
    assert [machine.running["reservedSystemCPUs"] for machine in site.machines.values()] == ["7"] * 3
    assert any(path.endswith("/eviction") for _, path in site.cluster.writes)


@pytest.fixture
def label_check():
    def has_label(verification, subject):
        labels = read_node(verification.api, subject.node)["metadata"]["labels"]
        return CheckResult("label", "passed" if "tier" in labels else "failed", f"labels: {json.dumps(labels)}")

    CHECKS.append(Check("label", "api", each_node(has_label)))
    yield
    CHECKS.pop()


def result_of(checks):
    return {check["name"]: check["result"] for check in checks}["label"]


def test_a_check_is_one_function_in_the_list_that_playbooks_and_module_run(site, label_check):
    site.cluster.nodes["w1"]["metadata"]["labels"]["tier"] = "gold"
    rollout = site.run("rollout", STATIC)
    assert rollout.statuses == {"w1": "changed", "w2": "failed", "w3": "not_started"}
    assert [result_of(node["checks"]) for node in rollout.report["nodes"][:2]] == ["passed", "failed"]

    options = {name: spec.get("default") for name, spec in node_verify.ActionModule.argument_spec.items()}
    with mock.patch.object(node_verify, "connect", return_value=site.cluster):
        action = mock.Mock(check_mode=False)
        verified = node_verify.ActionModule.perform(action, {**options, "name": "w2", "watch_seconds": 0})
    assert verified["failed"] and result_of(verified["checks"]) == "failed"

    site.machines["w3"].files[STATE] = "{"
    site.machines["w3"].start()
    repair = site.run("repair", {"hosts": "w3"})
    assert repair.rc == 0 and result_of(repair.report["nodes"][0]["checks"]) == "not_checked"


@dataclass(frozen=True)
class Ledger(Platform):
    """Keeps the names of the converted Nodes in a ConfigMap."""

    name = "ledger"
    planned: tuple[str, ...] = ()

    def plan(self, context):
        Ledger(tuple(host.node_name for host in context.hosts("planned"))).keep(context)
        return False

    def conclude(self, context):
        body = {"metadata": {"name": "ledger"}, "data": {"nodes": " ".join(self.planned)}}
        context.api.create("/api/v1/namespaces/default/configmaps", body)


@dataclass(frozen=True)
class WithLedger(Kubeadm):
    name = "with_ledger"
    platform = "ledger"


def test_a_platform_keeps_its_typed_state_from_the_plan_to_the_end(site, monkeypatch):
    monkeypatch.setattr(memory_ansible, "all_flavors", lambda: (WithLedger,))
    monkeypatch.setattr(memory_ansible, "all_platforms", lambda: {"ledger": Ledger})
    assert site.run("rollout", {**STATIC, "hosts": "w1,w3"}).rc == 0
    assert site.cluster.config_maps["ledger"]["data"] == {"nodes": "w1 w3"}
