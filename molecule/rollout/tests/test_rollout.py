"""The main job, from `none` to `static` and back. Each test goes on from where the one before left the nodes."""

from tests.lab.evidence import (
    STATIC,
    availability,
    findings,
    fingerprint,
    module_runs,
    nothing_changes,
    report_of,
    statuses,
)

TOKEN = "planted-token-5f1e2d"
DROP_IN = "/etc/kubernetes/kubelet.conf.d/99-nodeops-cpu-manager.conf"
WITH_OPTIONS = {**STATIC, "cpu_manager_policy_options": "full-pcpus-only=true"}


def test_check_mode_prints_the_plan_and_changes_nothing(site):
    with nothing_changes(site):
        result = site.playbook("rollout", "--check", "--diff", vars=STATIC)
    report = report_of(result)
    assert result.rc == 0
    assert set(statuses(report).values()) == {"planned"}
    assert len(report["waves"]) == 3
    assert "+cpuManagerPolicy: static" in result.output
    assert f"# written: {DROP_IN}" in result.output


def test_a_fatal_configuration_is_refused_before_any_cordon(site):
    with nothing_changes(site):
        result = site.playbook("rollout", vars={**STATIC, "cpu_manager_reserved_cpus": "9-15"})
    assert result.rc != 0
    assert set(statuses(report_of(result)).values()) == {"refused"}
    assert "9-15" in result.output and "0-7" in result.output


def test_a_kubelet_that_fails_anyway_is_rolled_back_and_no_later_node_is_touched(site):
    first, *later = site.nodes
    untouched = [fingerprint(node) for node in later]
    files = ("/etc/default/kubelet", "/var/lib/kubelet/cpu_manager_state")
    before = [first.read(path) for path in files]

    # Only the kubelet knows how large its disk is.
    result = site.playbook("rollout", vars={**STATIC, "cpu_manager_kube_reserved": "ephemeral-storage=9999Ti"})

    report = report_of(result)
    assert result.rc != 0 and result.recap["w1"]["failed"] == 1
    assert statuses(report) == {"w1": "rolled_back", "w2": "not_started", "w3": "not_started"}
    assert "invalid Node Allocatable configuration" in findings(report, "rolled_back")[0]["message"]
    assert [first.read(path) for path in files] == before
    assert not first.exists("/etc/kubernetes/kubelet.conf.d")
    assert first.live_config()["cpuManagerPolicy"] == "none"
    assert [fingerprint(node) for node in later] == untouched
    assert not any(node.is_cordoned() for node in site.nodes)


def test_none_to_static_keeps_the_budget_a_foreign_cordon_and_the_token(site):
    site.kubectl("cordon", site.node("w2").node_name)
    with availability(site, "web") as web:
        result = site.playbook("rollout", "--diff", "-vvv", vars=WITH_OPTIONS)

    assert result.rc == 0
    assert set(statuses(report_of(result)).values()) == {"changed"}
    assert web.lowest == 3  # the budget's floor, so pods did move
    assert {node.name: node.is_cordoned() for node in site.nodes} == {"w1": False, "w2": True, "w3": False}
    assert all(1 < count <= 4 for count in module_runs(site, result).values())
    assert TOKEN not in result.output
    assert f"CLOUD_TOKEN={TOKEN}\nKUBELET_EXTRA_ARGS=" in site.node("w1").read("/etc/default/kubelet")
    assert site.get("configmaps", "cpu-manager-rollout-lock") is None
    site.kubectl("uncordon", site.node("w2").node_name)


def test_each_kubelet_runs_with_the_static_policy(host):
    assert host.service("kubelet").is_running
    assert '"policyName":"static"' in host.file("/var/lib/kubelet/cpu_manager_state").content_string
    assert host.file("/var/lib/nodeops-cpu-manager").mode == 0o700


def test_settings_are_where_each_layout_keeps_them(host_of):
    assert "cpuManagerPolicy: static" in host_of("w1").file(DROP_IN).content_string
    assert "--cpu-manager-policy=static" in host_of("w2").file("/etc/default/kubelet").content_string
    assert "cpuManagerPolicy: static" in host_of("w3").file("/etc/kubernetes/kubelet-config.yaml").content_string
    for name in ("w1", "w2"):  # `kubeadm upgrade` writes this one anew
        assert "cpuManagerPolicy" not in host_of(name).file("/var/lib/kubelet/config.yaml").content_string


def test_a_second_run_touches_nothing(site):
    with nothing_changes(site):
        result = site.playbook("rollout", "-vvv", vars=WITH_OPTIONS)
    assert (result.rc, result.changed) == (0, 0)
    assert set(module_runs(site, result).values()) == {1}


def test_back_to_none_drops_the_options_and_keeps_the_budget(site):
    with availability(site, "web") as web:
        result = site.playbook("rollout", "-vvv", vars={"cpu_manager_policy": "none"})

    assert result.rc == 0
    assert web.lowest == 3
    assert all(count <= 4 for count in module_runs(site, result).values())
    for node in site.nodes:
        live = node.live_config()
        assert (live["cpuManagerPolicy"], live.get("cpuManagerPolicyOptions")) == ("none", None)
        assert live["reservedSystemCPUs"] == "0"
        assert node.cpu_manager_state()["policyName"] == "none"
        assert not node.is_cordoned()
