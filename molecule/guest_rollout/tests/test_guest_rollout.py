"""Under real systemd and cgroups, where the kernel really pins."""

from tests.lab import workloads
from tests.lab.evidence import STATIC, findings, report_of
from tests.lab.waiting import wait_until


def pinned_check(result):
    (node,) = report_of(result)["nodes"]
    (check,) = [check for check in node["checks"] if check["name"] == "pinned cpusets"]
    return node, check


def allowed_cpus(site):
    (pod,) = site.pods("pinned")
    return site.kubectl("exec", pod["metadata"]["name"], "--", "grep", "Cpus_allowed_list", "/proc/1/status").split()[1]


def test_a_rollout_proves_the_real_cpuset_of_a_pod_that_stays(site, host_of):
    guest = site.node("guest")
    assert "KillUserProcesses=yes" in guest.run("cat /etc/systemd/logind.conf /etc/systemd/logind.conf.d/*").stdout
    site.apply(workloads.daemon_set("pinned", cpu=1, guaranteed=True, node="guest"), wait=True)

    result = site.playbook("rollout", vars=STATIC)

    assert result.rc == 0
    node, check = pinned_check(result)
    assert check["result"] == "passed"
    assert [pin["cpus"] for pin in node["exclusive"]] == [allowed_cpus(site)]
    assert host_of("guest").service("kubelet").is_running


def test_a_container_on_other_cpus_than_the_state_says_fails_the_check(site):
    guest, right = site.node("guest"), allowed_cpus(site)
    (cpuset,) = guest.run(f"grep -lx {right} $(find /sys/fs/cgroup/kubepods* -name cpuset.cpus)").stdout.split()
    guest.write(cpuset, "0")
    _, check = pinned_check(site.playbook("audit"))
    guest.write(cpuset, right)
    assert check["result"] == "failed" and f"runs on 0, but the state says {right}" in check["detail"]


def test_the_transaction_outlives_its_session_and_containers_left_pinned_are_listed(site):
    guest = site.node("guest")
    run = site.start_playbook("rollout", vars={"cpu_manager_policy": "none"})
    last_phase = "grep -h '\"phase\"' $(ls -t /var/lib/nodeops-cpu-manager/transactions/*/record.json | head -n 1)"
    wait_until(lambda: "ing" in guest.run(last_phase, check=False).stdout, "the transaction", 600)
    run.kill()
    guest.run("loginctl kill-user --signal=KILL ops")
    wait_until(lambda: "committed" in guest.run(last_phase).stdout, "its end", 600)

    result = site.playbook("rollout", vars={"cpu_manager_policy": "none"})

    assert result.rc == 0 and not guest.is_cordoned()
    assert guest.cpu_manager_state()["policyName"] == "none"
    assert "/pinned-" in findings(report_of(result), "stale_cpuset")[0]["message"]


def test_units_that_stop_with_the_kubelet_run_again_after_a_change_and_after_its_undo(site):
    guest = site.node("guest")
    needs = {"a": "Requires=kubelet", "b": "BindsTo=kubelet", "c": "PartOf=kubelet", "d": "Requires=needs-a"}
    for name, line in {**needs, "idle": "Requires=kubelet"}.items():
        unit = f"[Unit]\n{line}.service\nAfter=kubelet.service\n[Service]\nExecStart=/bin/sleep infinity\n"
        guest.write(f"/etc/systemd/system/needs-{name}.service", unit)
    units = " ".join(f"needs-{name}" for name in needs)
    guest.run(f"systemctl daemon-reload && systemctl start {units}")

    def states():
        return guest.run(f"systemctl is-active {units} needs-idle", check=False).stdout.split()

    # The second is a fault that only the kubelet finds, so the transaction goes back by itself.
    for reserved, fails in (({"memory": "100Mi"}, False), ({"ephemeral-storage": "9999Ti"}, True)):
        pids = guest.run(f"systemctl show --value -p MainPID {units}").stdout.split()
        options = {"settings": {"kubeReserved": reserved}, "start_timeout": 600}
        play = {"hosts": "guest", "gather_facts": False, "tasks": [{"nodeops.cpu_manager.kubelet_apply": options}]}
        result = site.playbook([play])
        assert (result.rc != 0, "were restored" in result.output) == (fails, fails)
        wait_until(lambda: states() == ["active"] * len(needs) + ["inactive"], "the units to run again", 120)
        assert set(pids).isdisjoint(guest.run(f"systemctl show --value -p MainPID {units}").stdout.split())
