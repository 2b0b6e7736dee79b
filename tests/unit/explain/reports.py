"""Reports of `explain`, worked out from made-up nodes."""

import json
from dataclasses import replace

from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._report.model import Report

from tests.unit.explain.test_workloads import SAMPLE, outlook
from tests.unit.explain.world import Api, explained, node, pod, reading, threads


def large_node_report():
    """256 CPUs on two sockets. One pod is fine, one has a busy neighbour, one strays, and one does not qualify."""
    pinned = {"fine": "4-11,132-139", "db": "64-79,192-207", "stray": "20-21,148-149"}
    pinned.update({f"other-{cpu}": f"{cpu}-{cpu + 1},{cpu + 128}-{cpu + 129}" for cpu in range(90, 120, 2)})
    seen = reading(
        pinned,
        real={**pinned, "stray": "21-22,149-150"},
        config={"cpuManagerPolicy": "static", "reservedSystemCPUs": "0-1,128-129"},
        cores=128,
        hardware={"cpus": [[cpu, cpu % 128 // 64, cpu % 64, cpu % 128 // 64] for cpu in range(256)]},
        threads=[threads("service", "backup.service", "64-71", 900), threads("service", "cron.service", "0-255")],
    )
    pods = [pod("fine", cpu="16"), pod("db", cpu="32"), pod("stray", cpu="4"), pod("web", guaranteed=False)]
    names = ",".join(f"shop/{each['metadata']['name']}" for each in pods)
    answers, views = explained(Api(node(cpu="252"), node("w2"), *pods), {"w1": seen}, names, SAMPLE)
    nodes = [views["w1"].report("w1")]
    return Report("explain", nodes=nodes, findings=answers.findings, pods=answers.pods, workloads=answers.workloads)


def report_saying(text):
    """`text` in each name that comes from the cluster, a node or a manifest."""
    report = replace(large_node_report(), outlook=outlook(pod("db-0"), pod("cache-0", cpu="1500m")))
    written = json.dumps(report.as_dict())
    for name in ("shop", "main", "w1", "w2", "backup.service", "cron.service", "exporter"):
        written = written.replace(name, json.dumps(f"{name}{text}")[1:-1])
    return Report.from_dict(json.loads(written))
