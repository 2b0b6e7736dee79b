import os

import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._common.errors import CpuManagerError

from tests.unit import snapshots
from tests.unit.isolation.machine import STATIC

CONFIG = snapshots.CONFIG


def refusal(machine, **variables):
    with pytest.raises(CpuManagerError) as raised:
        machine.plan(**{"isolate": True, **variables})
    return raised.value.code.name, str(raised.value)


def told(findings, code):
    return " ".join(f"{each.severity}: {each.message} {each.remedy}" for each in findings if each.code == code)


@pytest.mark.parametrize("typed", ["service", "all", [], ["services", "irqs"], {"services": True}, "true,services"])
def test_a_wrong_value_is_refused_with_the_choices(machine, typed):
    assert "some of services, interrupts, workqueues" in refusal(machine, isolate=typed)[1]


def test_it_needs_a_list_also_to_follow_a_change(machine):
    quantity = {"settings": {"reservedSystemCPUs": None, "kubeReserved": {"cpu": "1"}}}
    assert refusal(machine, **quantity)[0] == "isolation_needs_reserved_cpus"
    machine.carry_out(machine.plan(isolate=True))
    assert refusal(machine, isolate=None, **quantity)[0] == "isolation_needs_reserved_cpus"
    assert machine.plan(isolate=False, **quantity).switches


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda machine: machine.write("/sys/fs/cgroup/cgroup.controllers", ""), "cgroup v2"),
        (lambda machine: setattr(machine, "has_allowed_cpus", False), "version 244"),
        (lambda machine: machine.files.update({CONFIG: STATIC + "cgroupRoot: /system.slice\n"}), "cgroupRoot"),
        (lambda machine: machine.files.update({CONFIG: STATIC + "cgroupRoot: /system\n"}), "cgroupRoot"),
        (
            lambda machine: machine.files.update({snapshots.DEFAULT_ENV: "KUBELET_EXTRA_ARGS=--cgroups-per-qos=false"}),
            "cgroupsPerQOS",
        ),
        (
            lambda machine: machine.add_process("app", "/system.slice/containerd.service/kubepods-poda.slice:cri:a"),
            "pods live under system.slice",
        ),
    ],
)
def test_services_are_refused_where_they_cannot_be_confined_or_pods_would_be(machine, spoil, reason):
    spoil(machine)
    code, message = refusal(machine)
    assert code == "isolation_not_possible" and reason in message
    assert machine.plan(isolate=message.rpartition("=")[2].rstrip(".")).switches


def test_services_are_refused_where_the_kubelet_would_see_fewer_cpus(machine, monkeypatch):
    monkeypatch.setattr(os, "uname", lambda: ("Linux", "w1", "", "", "s390x"))
    assert "capacity would shrink" in refusal(machine)[1]


def test_a_node_that_is_a_container_is_refused(machine):
    machine.write("/run/systemd/container", "lxc")
    assert "is a container (lxc)" in refusal(machine, isolate="workqueues")[1]


@pytest.mark.parametrize(
    ("files", "setting"),
    [
        (
            {"/etc/tuned/active_profile": "cpu-partitioning"},
            "isolated_cores=1-3,5-7 in /etc/tuned/cpu-partitioning-var",
        ),
        (
            {"/etc/tuned/active_profile": "a b", "/etc/tuned/b/tuned.conf": "[main]\r\ninclude = x,realtime\r\n"},
            "/etc/tuned/realtime-variables.conf",
        ),
        (
            {"/etc/tuned/active_profile": "own", "/etc/tuned/own/tuned.conf": "[irqbalance]\nbanned_cpus=2"},
            "tuned's profile own",
        ),
        ({"/etc/tuned/active_profile": "openshift-node-performance-a"}, "spec.cpu.isolated to 1-3,5-7"),
        ({"/opt/nri/plugins/10-balloons": ""}, "reservedResources.cpu to cpuset:0,4"),
        ({"/var/lib/kubelet/plugins_registry/dra.cpu-reg.sock": ""}, "--reserved-cpus to 0,4"),
    ],
)
def test_another_owner_is_named_with_what_to_set_there_and_the_remedy_works(machine, files, setting):
    for path, text in files.items():
        machine.write(path, text)
    code, message = refusal(machine)
    assert code == "managed_elsewhere" and setting in message
    left_to_us = machine.plan(isolate=message.rpartition("=")[2].rstrip("."))
    assert {switch["part"] for switch in left_to_us.switches} <= {"services"}


def test_a_plugin_in_a_pod_is_an_owner_and_an_ordinary_tuned_profile_is_none(machine):
    machine.write("/etc/tuned/active_profile", "virtual-guest")
    machine.write("/usr/lib/tuned/virtual-guest/tuned.conf", "[main]\ninclude=virtual-guest\n# isolated_cores=2\n")
    assert len(machine.plan(isolate=True).switches) == 3
    machine.add_process("nri-resource-po", "/kubepods.slice/kubepods-podb.slice/cri-containerd-b.scope")
    assert "NRI plugin" in refusal(machine)[1]


SUITED = "isolcpus=managed_irq,1-3,5-7 nohz_full=1-3,5-7 rcu_nocbs=1-3,5-7 irqaffinity=0,4"


@pytest.mark.parametrize(
    ("arguments", "fault"),
    [
        ("isolcpus=1-3,5-7", "load balancing"),
        ("isolcpus=nohz,domain,1-3,5-7", "load balancing"),
        ('nohz_full="1-N"', "takes the reserved CPUs 4"),
        ("rcu_nocbs=2-3", "leaves out CPUs 1,5-7"),
        ("irqaffinity=0-1", "allows CPUs 1"),
        ("nohz_full=1-7:2/4", "a form that we do not read"),
    ],
)
def test_kernel_arguments_that_disagree_are_told_with_those_that_would_suit(machine, arguments, fault):
    machine.kernel_arguments = f"ro {arguments} quiet"
    in_plan = told(machine.plan(isolate=True).findings, "kernel_arguments_disagree")
    assert in_plan.startswith("warning") and fault in in_plan and SUITED in in_plan
    assert told(machine.reading().host_findings(), "kernel_arguments_disagree").startswith("info")


@pytest.mark.parametrize("arguments", [SUITED, f"{SUITED} rcu_nocbs=all -- isolcpus=1"])
def test_those_that_suit_get_no_finding(machine, arguments):
    assert SUITED in told(machine.plan(isolate=True).findings, "kernel_arguments_suggested")
    machine.kernel_arguments = arguments
    assert not [each for each in machine.plan(isolate=True).findings if each.code.startswith("kernel_arguments")]


def test_shared_pods_on_the_reserved_cpus_are_a_warning_until_the_remedy_is_followed(machine):
    assert told(machine.plan(isolate=True).findings, "reserved_cpus_shared").count("strict-cpu-reservation") == 1
    change = machine.plan(isolate=True, policy_options="strict-cpu-reservation=true")
    assert change.after.verdict.starts and not told(change.findings, "reserved_cpus_shared")


def test_a_host_that_is_too_busy_for_the_reserved_cpus_is_a_warning(machine):
    assert not told(machine.plan(isolate=True).findings, "host_exceeds_reservation")
    machine.add_process("backup", "/system.slice/backup.service", busy_seconds=2500)
    assert "2.5 CPUs" in told(machine.plan(isolate=True).findings, "host_exceeds_reservation")
    assert not told(machine.plan(isolate="interrupts").findings, "host_exceeds_reservation")
