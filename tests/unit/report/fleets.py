"""Made-up reports for the tests."""

from dataclasses import replace

from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._common.findings import Finding
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._report.model import (
    NodeFigures,
    NodeReport,
    Report,
    WaveReport,
)


def topology(sockets, cores_per_socket):
    """Two threads a core, numbered as Linux does: all first threads, then all second ones."""
    cores = sockets * cores_per_socket
    socket_of = [core // cores_per_socket for core in range(cores)] * 2
    return [[cpu, socket, cpu % cores_per_socket, socket] for cpu, socket in enumerate(socket_of)]


def changed_node(host, cores_per_socket=2, **fields):
    cores = 2 * cores_per_socket
    settings = {"cpuManagerPolicy": "static", "reservedSystemCPUs": f"0,{cores}"}
    node = NodeReport(
        host,
        node=host,
        status="changed",
        flavor="kubeadm",
        kubelet_version="v1.33.1",
        requested=settings,
        before=NodeFigures({"cpuManagerPolicy": "none"}, None, 2000 * cores),
        after=NodeFigures(settings, f"0,{cores}", 2000 * cores - 2000),
        state_reset=True,
        files=["/var/lib/kubelet/config.yaml"],
        cpus=topology(2, cores_per_socket),
        checks=[{"name": "ready", "result": "passed", "detail": "The node is Ready."}],
    )
    return replace(node, **fields)


def small_rollout():
    """Sets every field. The stored sample is this report as version 1 wrote it."""
    first = changed_node("w1", wave=1, exclusive=[{"pod": "shop/db-0", "container": "postgres", "cpus": "1,5"}])
    second = changed_node(
        "w2",
        node="w2.example.com",
        wave=2,
        status="rolled_back",
        after=first.before,
        checks=[
            {"name": "ready", "result": "failed", "detail": "No heartbeat came in 120 s."},
            {"name": "pinning", "result": "not_checked", "detail": "No pod has exclusive CPUs."},
        ],
        starts={"now": True, "after_reboot": True, "with_settings": False, "on_version": None},
    )
    return Report(
        "rollout",
        failed=True,
        started="2026-03-02T09:00:00Z",
        finished="2026-03-02T09:04:10Z",
        capacity_verdict="fits",
        waves=[WaveReport(["w1"], True, "a", 5500, 4), WaveReport(["w2.example.com", "w3"])],
        nodes=[first, second, NodeReport("w3")],
        findings=[
            Finding("example_error", "error", "w2", "The kubelet did not stay up.", "Read its journal."),
            Finding("example_note", "info", None, "Waves are capped at 5 forks.", "Raise the forks."),
        ],
    )


def large_rollout(count=500):
    """Nodes of 128 CPUs with 8 pinned pods each, a message common to all, and one that differs on each."""
    hosts = [f"worker-{number:03}" for number in range(1, count + 1)]
    nodes = []
    findings = []
    for number, host in enumerate(hosts):
        exclusive = [
            {"pod": f"shop/db-{number}-{pod}", "container": "main", "cpus": f"{cpu}-{cpu + 3},{cpu + 64}-{cpu + 67}"}
            for pod, cpu in enumerate(range(1 + number % 5, 57, 7))
        ]
        nodes.append(changed_node(host, cores_per_socket=32, wave=number // 10 + 1, exclusive=exclusive))
        findings.append(Finding("common", "warning", host, "The same everywhere.", "Do one thing."))
        findings.append(Finding("one_off", "warning", host, f"Pod shop/db-{number}-0 is odd.", "Look at the pod."))
    waves = [
        WaveReport(hosts[start : start + 10], start == 0, "a", 90000 + 500 * abs(start - 200), 80)
        for start in range(0, count, 10)
    ]
    return Report("rollout", capacity_verdict="fits", waves=waves, nodes=nodes, findings=findings)


def report_saying(text):
    """`text` in every place that takes text from a node, a cluster or a user."""
    node = changed_node(
        text,
        node=f"{text}.",
        flavor=text,
        kubelet_version=text,
        requested={text: text},
        after=NodeFigures({"cpuManagerPolicy": text, text: {text: text}}, text),
        files=[text],
        exclusive=[{"pod": text, "container": text, "cpus": text}],
        checks=[{"name": text, "result": "failed", "detail": text}],
    )
    return Report(
        text,
        started=text,
        finished=text,
        capacity_verdict=text,
        waves=[WaveReport([text], zone=text)],
        nodes=[node, *(NodeReport(f"other{number}") for number in range(8))],
        findings=[Finding(text, "error", text, text, text)],
    )
