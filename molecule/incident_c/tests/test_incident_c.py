"""A starting kubelet 1.22.4 gives CPUs to Completed pods, and then has too few for a pod that is running."""

import time

import pytest

from tests.lab.evidence import findings, nothing_changes, report_of, statuses
from tests.lab.waiting import wait_until
from tests.lab.workloads import is_ready, pod

JOBS = ("job-1", "job-2", "job-3")


def start(site, name, cpus, **options):
    time.sleep(1)  # the kubelet admits the oldest first, and ages count whole seconds
    site.apply(pod(name, cpu=cpus, guaranteed=True, **options), wait=True)


@pytest.fixture(scope="module", autouse=True)
def full_node(site):
    site.set_vars(cpu_manager_report_dir=str(site.directory))
    site.apply([pod(name, cpu=2, guaranteed=True, command=["true"], restartPolicy="Never") for name in JOBS])
    wait_until(lambda: all(site.get("pod", name)["status"]["phase"] == "Succeeded" for name in JOBS), "the jobs")
    start(site, "big", 55)


@pytest.fixture(autouse=True)
def second(site, full_node):
    """The 20-CPU pod, running, whatever an earlier test did to it."""
    present = site.get("pod", "second")
    if present and not is_ready(present):
        site.delete("pod", "second")
    if not site.get("pod", "second"):
        start(site, "second", 20)
    return site.get("pod", "second")


@pytest.fixture
def other_cpus(site):
    """As many reserved CPUs as now, but ones that pods hold, so that the state has to be reset."""
    now = site.node("sno").live_config()["reservedSystemCPUs"]
    return {"cpu_manager_reserved_cpus": "2,3,42,43" if now.startswith("0") else "0,1,40,41"}


def test_by_hand_a_reset_fails_the_running_pod(site):
    site.node("sno").run("systemctl stop kubelet && rm /var/lib/kubelet/cpu_manager_state && systemctl start kubelet")

    wait_until(lambda: site.get("pod", "second")["status"]["phase"] == "Failed", "the rejection")
    assert site.get("pod", "second")["status"]["reason"] == "UnexpectedAdmissionError"
    assert is_ready(site.get("pod", "big"))


def test_the_plan_warns_of_the_margin_and_the_completed_pods(site, other_cpus):
    with nothing_changes(site):
        result = site.playbook("rollout", "--check", vars=other_cpus)

    report = report_of(result)
    assert result.rc == 0 and report["capacity_verdict"] == "unknown"
    assert "75000m of 76000m" in findings(report, "thin_cpu_margin")[0]["message"]
    (completed,) = findings(report, "completed_pods_counted")
    assert all(f"{site.namespace}/{name}" in completed["message"] for name in JOBS)
    assert "cpu_manager_clear_completed" in completed["remedy"]
    assert f"Youngest first: {site.namespace}/second" in findings(report, "admission_in_doubt")[0]["message"]


def test_the_run_halts_with_the_name_of_the_rejected_pod(site, second, other_cpus):
    result = site.playbook("rollout", vars=other_cpus)

    report = report_of(result)
    assert result.rc != 0 and statuses(report) == {"sno": "failed"}
    (rejected,) = findings(report, "pod_rejected")
    assert f"{site.namespace}/second: UnexpectedAdmissionError" in rejected["message"]
    assert site.get("pod", "second")["metadata"]["uid"] == second["metadata"]["uid"], "it is deleted only on request"
    assert all(site.get("pod", name) for name in JOBS)


def test_an_opt_in_creates_the_rejected_pod_again(site, second, other_cpus):
    result = site.playbook("rollout", vars={**other_cpus, "cpu_manager_recreate_rejected": True})

    assert result.rc == 0
    successor = site.get("pod", "second")
    assert is_ready(successor) and successor["metadata"]["uid"] != second["metadata"]["uid"]
    assert successor["metadata"]["uid"] in site.node("sno").cpu_manager_state()["entries"]


def test_an_opt_in_clears_the_completed_pods_so_that_none_is_rejected(site, second, other_cpus):
    result = site.playbook("rollout", vars={**other_cpus, "cpu_manager_clear_completed": True})

    report = report_of(result)
    assert result.rc == 0 and report["capacity_verdict"] == "fits" and report["nodes"][0]["state_reset"]
    assert {each["metadata"]["name"]: is_ready(each) for each in site.pods()} == {"big": True, "second": True}
    assert site.get("pod", "second")["metadata"]["uid"] == second["metadata"]["uid"]
