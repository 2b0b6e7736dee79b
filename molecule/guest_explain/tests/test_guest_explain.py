"""Under real systemd, cgroups and interrupts."""

from tests.lab import workloads
from tests.lab.evidence import report_of


def explain(site):
    result = site.playbook("explain", vars={"cpu_manager_pods": f"{site.namespace}/pinned"})
    assert result.rc == 0
    (pod,) = report_of(result)["pods"]
    return pod, pod["containers"][0], {finding["code"]: finding["message"] for finding in pod["findings"]}


def test_the_kernel_confirms_a_pinned_pod(site):
    site.apply(workloads.pod("pinned", cpu=2, guaranteed=True), wait=True)
    pod, app, said = explain(site)
    assert (pod["verdict"], app["assigned_cpus"], app["real_cpus"]) == ("pinned", "2-3", "2-3")
    assert app["surroundings"]["quota"]["millicores"] == 2000
    neighbours = {(each["kind"], each["name"]) for each in app["surroundings"]["neighbours"]}
    assert {("service", "containerd.service"), ("kernel", "ksoftirqd"), ("interrupt", "virtio0")} <= neighbours
    # Under emulation even the kubelet can count as busy.
    assert set(said) <= {"busy_neighbour"}


def test_a_busy_service_and_a_cpuset_edited_by_hand_are_named(site):
    guest = site.node("guest")
    (cpuset,) = guest.run("grep -lx 2-3 $(find /sys/fs/cgroup/kubepods* -name cpuset.cpus)").stdout.split()
    guest.write(cpuset, "1-2")
    guest.run(["systemd-run", "--unit=planted", "sh", "-c", "while :; do :; done"])
    try:
        pod, app, said = explain(site)
    finally:
        guest.run("systemctl stop planted")
    assert (pod["verdict"], app["why_not"]) == ("not_pinned", "cpuset_mismatch")
    assert said["cpuset_mismatch"] == "The cgroup of app has CPUs 1-2, and the state file gives it 2-3."
    assert "planted.service" in said["busy_neighbour"]
