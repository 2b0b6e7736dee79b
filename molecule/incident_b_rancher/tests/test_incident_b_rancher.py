"""The same loop where it was reported: under Rancher, which owns the arguments. The tests run in order."""

import copy

import pytest
import yaml

from tests.lab import controllers, parts
from tests.lab.stand_ins.rke import client as rke
from tests.lab.stand_ins.rke.rancher import Rancher
from tests.lab.waiting import wait_until

STATIC = {"cpu_manager_policy": "static", "cpu_manager_reserved_cpus": 0}
TOKENS = ("planted-in-env-77ab", "planted-in-object-42ef")
CONFIG = {
    "privateRegistries": [{"url": "registry.example", "password": "planted-in-object-42ef"}],
    "services": {"kubelet": {"extraArgs": {"v": "1"}, "extraEnv": ["CLOUD_TOKEN=planted-in-env-77ab"]}},
    "upgradeStrategy": {"drain": False, "maxUnavailableWorker": "10%"},
}
NO_CREDENTIALS = {"cpu_manager_rancher_kubeconfig": "", "cpu_manager_rancher_cluster": ""}


@pytest.fixture(scope="module", autouse=True)
def rancher(site):
    with Rancher(site, "c-b7x2k", copy.deepcopy(CONFIG)) as server:
        site.set_vars(
            cpu_manager_rancher_kubeconfig=str(site.rollout_kubeconfig),
            cpu_manager_rancher_cluster=server.id,
            cpu_manager_report_dir=str(site.directory),
            cpu_manager_platform_timeout=240,
        )
        yield server


def assert_converted(site, rancher, policy):
    for node in site.nodes:
        assert rke.differences(node, rancher.service()) == []
        assert rke.container(node)["RestartCount"] <= 3
        assert node.cpu_manager_state()["policyName"] == policy
        assert not node.is_cordoned()


def assert_no_watcher(site):
    for node in site.nodes:
        assert not node.exists("/var/lib/nodeops-cpu-manager/watcher/order.json")
        assert "nodeops" not in node.run("find /etc/systemd/system").stdout


def module(site, rancher, **options):
    options = {"kubeconfig": str(site.rollout_kubeconfig), "cluster": rancher.id, **options}
    return {"nodeops.cpu_manager.rancher_kubelet_args": options}


@pytest.mark.parametrize(
    ("variables", "told"),
    [
        ({"cpu_manager_hosts": "workers"}, ["not_all_nodes_targeted", "incident-b-rancher-cp1"]),
        ({"cpu_manager_max_nodes": 1}, ["rancher_cannot_honour", "cpu_manager_max_nodes"]),
        (NO_CREDENTIALS, ["managed_elsewhere", "  cpu-manager-policy: static\n", "cpu_manager_rancher_by_hand=true"]),
    ],
)
def test_refusals_change_nothing(site, rancher, variables, told):
    result = site.playbook("rollout", vars={**STATIC, **variables})

    assert result.rc != 0 and result.changed == 0
    assert [text for text in told if text not in result.output] == []
    assert rancher.config() == CONFIG
    assert_no_watcher(site)


def test_check_mode_shows_the_change_and_makes_none(site, rancher):
    result = site.playbook("rollout", "--check", "--diff", vars=STATIC)

    assert result.rc == 0 and "+--cpu-manager-policy=static" in result.output
    assert site.writes() == []
    assert_no_watcher(site)


def test_a_cordon_that_rancher_would_lift_is_a_warning_before_the_patch(site, rancher):
    site.kubectl("cordon", site.node("w1").node_name)
    try:
        result = site.playbook("rollout", vars={**STATIC, "cpu_manager_refuse_on": "warning"})
    finally:
        site.kubectl("uncordon", site.node("w1").node_name)

    assert result.rc != 0 and "rancher_lifts_cordon" in result.output
    assert rancher.config() == CONFIG
    assert_no_watcher(site)


def test_nodes_convert_with_the_controller_killed_right_after_the_patch(site, rancher):
    with rancher.paused:
        run = site.start_playbook("rollout", "--diff", "-vvv", vars=STATIC)
        wait_until(lambda: rancher.config() != CONFIG or run.process.poll() is not None, "the patch", 300, 0.05)
        killed = run.kill()
        site.node("w1").reboot()  # the watcher outlives that too
    rancher.wait_until_done()

    assert_converted(site, rancher, "static")
    assert rancher.drained == ["cp1", "w1"]
    assert rancher.config()["upgradeStrategy"]["maxUnavailableWorker"] == "1"

    resumed = site.playbook("rollout", "--diff", "-vvv", vars=STATIC)

    assert resumed.rc == 0 and "resumed" in resumed.output
    assert_no_watcher(site)
    assert not any(token in result.output for token in TOKENS for result in (killed, resumed))


def test_a_second_run_changes_nothing(site, rancher):
    version = rancher.cluster()["metadata"]["resourceVersion"]
    result = site.playbook("rollout", vars=STATIC)

    assert result.rc == 0 and result.changed == 0
    assert rancher.cluster()["metadata"]["resourceVersion"] == version


def test_rollback_restores_the_cluster_object(site, rancher):
    result = site.playbook("rollback", "--diff", "-vvv")
    rancher.wait_until_done()

    assert result.rc == 0 and rancher.config() == CONFIG
    assert not rancher.cluster()["metadata"].get("annotations")
    assert_converted(site, rancher, "none")
    assert_no_watcher(site)
    assert not any(token in result.output for token in TOKENS)


def test_the_module_patches_the_object_and_audit_sees_the_drift(site, rancher):
    static = {"cpuManagerPolicy": "static", "reservedSystemCPUs": 0}
    allowed = module(site, rancher, settings=static, allow_pending_reset=True, drain=False)
    tasks = [
        {**module(site, rancher, settings=static), "register": "refused", "ignore_errors": True},
        {**allowed, "register": "checked", "check_mode": True},
        {**allowed, "register": "first"},
        {**allowed, "register": "second"},
        {"assert": {"that": ["refused is failed", "checked is changed", "first is changed", "second is not changed"]}},
    ]
    with rancher.paused:
        patched = site.playbook([{"hosts": "localhost", "gather_facts": False, "tasks": tasks}], "--diff", "-vvv")
        audit = site.playbook("audit", vars={"cpu_manager_fail_on": "warning"})

    assert patched.rc == 0 and not any(token in patched.output for token in TOKENS)
    assert rancher.service()["extra_args"] == {"v": "1", "cpu-manager-policy": "static", "reserved-cpus": "0"}
    assert audit.rc != 0 and "platform_drift" in audit.output


def test_without_watchers_each_container_loops_until_repair(site, rancher):
    for node in site.nodes:
        wait_until(lambda node=node: "differs from state checkpoint" in looping_log(node), "the loop", 300, 1)
        result = site.playbook("repair", vars={**NO_CREDENTIALS, "cpu_manager_hosts": node.name})
        assert result.rc == 0 and result.changed
    rancher.wait_until_done()

    assert_converted(site, rancher, "static")


def looping_log(node):
    failed = [each for each in rke.kubelet_containers(node) if "--reserved-cpus=0" in each["Config"]["Entrypoint"]]
    return rke.log(node) if failed and failed[0]["RestartCount"] >= 2 else ""


def test_by_hand_the_run_waits_for_the_printed_yaml(site, rancher):
    variables = {**NO_CREDENTIALS, "cpu_manager_rancher_by_hand": True, **STATIC, "cpu_manager_reserved_cpus": "0,2"}
    # On the oldest Ansible and node Python that we support, as on RHEL 7.
    variables["ansible_python_interpreter"] = str(parts.python("2.7"))
    run = site.start_playbook("rollout", vars=variables, bin_dir=controllers.bin_dir("2.16"))
    run.wait_for("    max_unavailable_worker: '1'\n")
    printed = run.output.partition("into the cluster in Rancher:\n")[2].partition("    node_drain_input")[0]
    pasted = yaml.safe_load(printed)["rancher_kubernetes_engine_config"]
    rancher.edit({"services": {"kubelet": {"extraArgs": pasted["services"]["kubelet"]["extra_args"]}}})

    assert run.wait().rc == 0
    assert_converted(site, rancher, "static")
    assert [node.live_config()["reservedSystemCPUs"] for node in site.nodes] == ["0,2"] * 2
