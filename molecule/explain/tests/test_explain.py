"""Every reason that a real kubelet without cgroups can show, provoked and then named."""

import json

import pytest
import yaml

from tests.lab import places, workloads
from tests.lab.evidence import STATIC, findings, module_runs, nothing_changes, report_of
from tests.lab.waiting import wait_until


def container(name, requests=None, **limits):
    resources = {"limits": limits, **({"requests": requests} if requests else {})}
    return {**workloads.pod_spec()["containers"][0], "name": name, "resources": resources}


def guaranteed(cpu, name="app", memory="32Mi"):
    return container(name, cpu=str(cpu), memory=memory)


def setup(**limits):
    return [{**container("setup", **limits), "command": ["true"]}]


PROXY = {**container("proxy", {"cpu": "100m"}, cpu="2", memory="32Mi"), "restartPolicy": "Always"}

# By the pod's name: its node, and its spec.
RUNNING = {
    "fine": ("static", {"containers": [guaranteed(2)]}),
    "resized": ("static", {"containers": [guaranteed(2)]}),
    "policy": ("plain", {"containers": [guaranteed(2)]}),
    "init": ("static", {"containers": [guaranteed(2)], "initContainers": setup(cpu="100m")}),
    "sidecar": ("static", {"containers": [guaranteed(2)], "initContainers": [PROXY]}),
    "zero": ("static", {"containers": [guaranteed(0)]}),
    "fraction": ("static", {"containers": [guaranteed("1500m")]}),
    "mixed": ("static", {"containers": [guaranteed(2), guaranteed("100m", "exporter")]}),
    "pod-level": ("static", {"containers": [guaranteed(1)], "resources": {"limits": {"cpu": "1", "memory": "32Mi"}}}),
    "big-init": ("static", {"containers": [guaranteed(2)], "initContainers": setup(cpu="4", memory="32Mi")}),
    "thread": ("static", {"containers": [guaranteed(1)]}),
}
# These name their node, so that the scheduler does not hold them back.
REJECTED = {
    "odd": ("cores", guaranteed(3)),
    "few-cores": ("cores", guaranteed(6)),
    "odd-bytes": ("cores", guaranteed(2, memory="0.1Gi")),
    "too-many": ("static", guaranteed(22)),
    "wide": ("numa", guaranteed(10)),
    "hungry": ("numa", guaranteed(2, memory="3Gi")),
    "greedy": ("plain", container("app", cpu="9")),
}


def explain(site, pods, *arguments, **variables):
    return site.playbook("explain", *arguments, vars={"cpu_manager_pods": pods, **variables})


def pods_of(result):
    assert result.rc == 0
    return {pod["name"].partition("/")[2]: pod for pod in report_of(result)["pods"]}


def codes(pod):
    return [finding["code"] for finding in pod["findings"]]


@pytest.fixture(scope="module")
def answers(site):
    site.apply([workloads.pod(name, node=node, **spec) for name, (node, spec) in RUNNING.items()], wait=True)
    site.apply(
        [
            workloads.pod(name, nodeName=site.node(node).node_name, containers=[app])
            for name, (node, app) in REJECTED.items()
        ],
        workloads.pod("waiting", cpu=30),
    )
    larger = {"name": "app", "resources": {"limits": {"cpu": "4"}, "requests": {"cpu": "4"}}}
    site.kubectl("patch", "pod/resized", "--subresource=resize", "-p", json.dumps({"spec": {"containers": [larger]}}))
    wait_until(lambda: "Infeasible" in str(site.get("pod", "resized")["status"]), "the refusal of the resize")
    wait_until(lambda: all(site.get("pod", name)["status"]["phase"] == "Failed" for name in REJECTED), "rejections")
    return pods_of(explain(site, f"{places.SITE_LABEL}={site.name}"))


@pytest.mark.parametrize(
    ("name", "verdict", "code", "words"),
    [
        ("policy", "not_pinned", "policy_none", "policy is none"),
        ("init", "not_pinned", "not_guaranteed", "the init container setup has no memory limit"),
        ("sidecar", "not_pinned", "not_guaranteed", "the sidecar proxy requests 100m CPU with a limit of 2"),
        ("zero", "not_pinned", "not_guaranteed", "the container app has no CPU limit"),
        ("fraction", "not_pinned", "fractional_cpu", "app requests 1500m"),
        ("mixed", "partly_pinned", "fractional_cpu", "exporter requests 100m"),
        ("pod-level", "not_pinned", "pod_level_resources", "Remove spec.resources"),
        ("big-init", "pinned", "init_cpus_kept", "stay with the init container setup"),
        ("thread", "pinned", "core_shared", "(shared pool)"),
        ("resized", "pinned", "resize_infeasible", "refuses the pod's resize"),
        ("odd", "rejected", "not_admitted", "(SMTAlignmentError). Under full-pcpus-only CPUs come in cores of 2"),
        ("few-cores", "rejected", "not_admitted", "2 on the cores of reserved CPUs, 4 can be given"),
        ("odd-bytes", "rejected", "not_admitted", "(UnexpectedAdmissionError). The Static memory manager cannot"),
        ("too-many", "rejected", "not_admitted", "4 reserved and 11 pinned to other pods, 9 can be given"),
        ("wide", "rejected", "not_admitted", "(TopologyAffinityError). It needs 10 exclusive CPUs"),
        ("hungry", "rejected", "not_admitted", "Free: 4 CPUs and 1948Mi memory on NUMA node 0; 8 CPUs and 2048Mi"),
        ("greedy", "rejected", "not_admitted", "it requests 9000m CPU, and 6000m CPU is free"),
        ("waiting", "pending", "not_scheduled", "it requests 30000m CPU, and 12000m CPU is free"),
    ],
)
def test_the_reason_is_named(answers, name, verdict, code, words):
    pod = answers[name]
    assert (pod["verdict"], codes(pod)[0]) == (verdict, code)
    assert words in "{message} {remedy}".format(**pod["findings"][0])
    assert len(codes(pod)) == 1 or verdict == "pending"


def test_what_is_called_pinned_is_what_the_kubelet_has_pinned(site, answers):
    entries = site.node("static").cpu_manager_state()["entries"]
    for name in RUNNING:
        held = entries.get(site.get("pod", name)["metadata"]["uid"], {})
        told = {each["name"]: each["assigned_cpus"] for each in answers[name]["containers"] if each["pinned"]}
        assert told == {own: cpus for own, cpus in held.items() if own != "setup"}


def test_a_correct_pod_gets_a_short_yes_from_one_visit_to_its_own_node(site, answers):
    with nothing_changes(site, site.node("static")):
        result = explain(site, f"{site.namespace}/fine", "-vvv", ansible_python_interpreter="/usr/bin/python3")
    assert pods_of(result)["fine"]["verdict"] == "pinned" and report_of(result)["findings"] == []
    assert f"\n{site.namespace}/fine on {site.node('static').node_name}: pinned\n  app has CPUs " in result.output
    assert module_runs(site, result) == {"plain": 0, "static": 1, "cores": 0, "numa": 0}


def test_a_name_that_matches_nothing_is_an_error(site, answers):
    result = explain(site, f"{site.namespace}/fractoin")
    (finding,) = findings(report_of(result), "pod_not_found")
    assert result.rc == 2 and f"{site.namespace}/fraction?" in finding["remedy"]


def test_a_node_that_cannot_be_reached_still_gets_what_the_api_knows(site, answers):
    names = [f"{site.namespace}/{name}" for name in ("fine", "policy", "sidecar")]
    result = explain(site, names, ansible_port=2222)
    pods = pods_of(result)
    assert {name: (pod["verdict"], codes(pod)) for name, pod in pods.items()} == {
        "fine": ("unknown", []),
        "policy": ("not_pinned", ["policy_none"]),
        "sidecar": ("not_pinned", ["not_guaranteed"]),
    }
    assert len(findings(report_of(result), "node_not_read")) == 2


def test_the_plan_of_a_rollout_says_what_will_be_pinned(site, answers):
    site.apply(
        workloads.daemon_set("db", cpu=2, guaranteed=True, node="plain"),
        workloads.deployment("cache", cpu=1, node="plain"),
        wait=True,
    )
    variables = {"cpu_manager_hosts": "plain", "cpu_manager_drain": False}
    result = site.playbook("rollout", "--check", vars={**STATIC, **variables})
    outlook = report_of(result)["outlook"]
    assert [(pin["name"], pin["cpus_each"]) for pin in outlook["pinned"]] == [
        (f"{site.namespace}/daemonset/db", 2),
        (f"{site.namespace}/policy", 2),
    ]
    assert [(miss["name"], miss["code"]) for miss in outlook["nearly"]] == [
        (f"{site.namespace}/deployment/cache", "not_guaranteed")
    ]
    assert "The shared pool keeps 4 of 8 CPUs, for containers that request 1." in result.output


def test_the_module_finds_a_state_file_that_has_lost_an_assignment(site, answers):
    node, path = site.node("static"), "/var/lib/kubelet/cpu_manager_state"
    original, state = node.read(path), node.cpu_manager_state()
    del state["entries"][site.get("pod", "fine")["metadata"]["uid"]]
    node.write(path, json.dumps(state))
    names = [f"{site.namespace}/fine", f"{site.namespace}/policy"]
    options = {"pods": names, "kubeconfig": "{{ cpu_manager_kubeconfig }}"}
    tasks = [
        {"nodeops.cpu_manager.pinning_info": options, "register": "here"},
        {"nodeops.cpu_manager.pinning_info": {**options, "read_node": False}, "register": "anywhere"},
        {
            "ansible.builtin.assert": {
                "that": [
                    "here.pods | map(attribute='verdict') | list == ['not_pinned']",
                    "here.findings | map(attribute='code') | list == ['state_mismatch']",
                    "anywhere.pods | map(attribute='verdict') | list == ['unknown', 'not_pinned']",
                ]
            }
        },
    ]
    result = site.playbook([{"hosts": "static", "gather_facts": False, "tasks": tasks}])
    node.write(path, original)
    assert result.rc == 0 and not result.changed


def test_a_manifest_gets_as_many_pods_on_each_node_as_was_said(site, answers, tmp_path):
    def deployment(name, cpu):
        return workloads.deployment(name, 5, cpu=cpu, guaranteed=True, nodeSelector={places.SITE_LABEL: site.name})

    (tmp_path / "new.yml").write_text(yaml.safe_dump_all([deployment("three", 3), deployment("six", 6)]))
    result = site.playbook("explain", vars={"cpu_manager_manifest": str(tmp_path / "new.yml")})
    assert result.rc == 0
    three, six = (
        {node.name: each for node in site.nodes for each in workload["nodes"] if each["node"] == node.node_name}
        for workload in report_of(result)["workloads"]
    )
    assert {name: (each["verdict"], each["replicas"]) for name, each in three.items()} == {
        "plain": ("not_pinned", 1),
        "static": ("no_room", 0),
        "cores": ("rejected", 0),
        "numa": ("rejected", 0),
    }
    assert (six["numa"]["verdict"], six["numa"]["replicas"]) == ("pinned", 1)

    # One more than was said for each node: the scheduler or the kubelet must turn just that one away.
    for label, fits, cpu in (("three", three, 3), ("six", six, 6)):
        said = {name: each["replicas"] for name, each in fits.items()}
        tries = [(f"{label}-{name}-{number}", name) for name in said for number in range(said[name] + 1)]
        site.apply([workloads.pod(pod, cpu=cpu, guaranteed=True, node=name) for pod, name in tries])
        wait_until(lambda: all(is_decided(site.get("pod", pod)) for pod, _ in tries), "the pods")  # noqa: B023
        running = [name for pod, name in tries if site.get("pod", pod)["status"]["phase"] == "Running"]
        assert {name: running.count(name) for name in said} == said
        site.kubectl("delete", "pod", *(pod for pod, _ in tries))


def is_decided(pod):
    return pod["status"]["phase"] != "Pending" or "Unschedulable" in str(pod["status"])
