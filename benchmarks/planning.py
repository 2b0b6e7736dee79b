"""Times the planner on 500 and 5,000 nodes, against parsing the same JSON. Times are CPU seconds.

Run it from the checkout: python -m benchmarks.planning
"""

import argparse
import json
import random
import resource
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from statistics import mean, median

import conftest  # noqa: F401 (makes the collection importable)

# isort: split
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.client import PAGE_SIZE
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._planning import (
    NodeChange,
    PlanOptions,
    cluster_from_objects,
    plan_waves,
)

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
PODS_PER_NODE = 30
REPLICAS = 25
POOLS = 4
CREATED = "2026-01-01T00:00:00Z"


@dataclass(frozen=True)
class Timing:
    parsing: float
    planning: float  # From parsed objects to waves.
    work: str


def objects(nodes: int) -> Iterator[dict]:
    """Each node has one DaemonSet pod. A fifth of all pods have a rule, and there are two budgets to five nodes."""
    chance = random.Random(nodes)
    for number in range(nodes):
        yield node(number)
        yield pod(f"agent-{number}", "agent", number, 100, {}, "DaemonSet")
    apps = nodes * (PODS_PER_NODE - 1) // REPLICAS
    ruled = set(chance.sample(range(apps), nodes * PODS_PER_NODE // 5 // REPLICAS))
    budgeted = set(chance.sample(range(apps), nodes * 2 // 5))
    for number in range(apps):
        app, cpu = f"app-{number}", chance.choice([100, 200, 250, 500, 1000, 2000])
        selector = {"matchLabels": {"app": app}}
        homes = [(number * REPLICAS + replica) % nodes for replica in range(REPLICAS)]
        rules: dict = {}
        if number in ruled and number % 3 == 0:
            rules = {"nodeSelector": {"pool": f"pool-{number % POOLS}"}}
            homes = chance.sample(range(number % POOLS, nodes, POOLS), REPLICAS)
        elif number in ruled and number % 3 == 1:
            terms = [{"topologyKey": HOSTNAME, "labelSelector": selector}]
            rules = {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}}
        elif number in ruled:
            spread = {"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
            rules = {"topologySpreadConstraints": [{**spread, "labelSelector": selector}]}
        for replica, home in enumerate(homes):
            yield pod(f"{app}-{replica}", app, home, cpu, rules, "ReplicaSet")
        if number in budgeted:
            metadata = {"name": app, "namespace": namespace(app)}
            spec = {"selector": selector, "maxUnavailable": chance.choice([1, "25%"])}
            yield {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": metadata, "spec": spec}


def namespace(app: str) -> str:
    return f"team-{sum(app.encode()) % 20}"


def node(number: int) -> dict:
    name, amounts = f"node-{number:04}", {"cpu": "39500m", "memory": "150Gi", "pods": "110"}
    labels = {HOSTNAME: name, ZONE: f"zone-{number % 3}", "pool": f"pool-{number % POOLS}"}
    status = {"allocatable": amounts, "capacity": amounts, "conditions": [{"type": "Ready", "status": "True"}]}
    return {"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels}, "status": status}


def pod(name: str, app: str, home: int, cpu: int, rules: dict, owner: str) -> dict:
    """About 4 kB, with the fields that a real one has."""
    image = f"registry.example/{app}:1.0"
    resources = {"requests": {"cpu": f"{cpu}m", "memory": f"{2 * cpu}Mi"}, "limits": {"memory": f"{4 * cpu}Mi"}}
    probe = {"httpGet": {"path": "/healthz", "port": 8080, "scheme": "HTTP"}, "periodSeconds": 10, "timeoutSeconds": 1}
    container = {
        "name": "app",
        "image": image,
        "resources": resources,
        "ports": [{"name": "http", "containerPort": 8080, "protocol": "TCP"}],
        "env": [
            {"name": f"SETTING_NUMBER_{number}", "value": f"{number}-of-{app}-" + "x" * 40} for number in range(16)
        ],
        "volumeMounts": [{"name": "config", "mountPath": "/etc/app", "readOnly": True}],
        "livenessProbe": probe,
        "readinessProbe": probe,
    }
    tolerations = [
        {"key": f"node.kubernetes.io/{key}", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
        for key in ("not-ready", "unreachable")
    ]
    conditions = ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled")
    running = {
        "name": "app",
        "image": image,
        "imageID": f"{image}@sha256:{'0' * 64}",
        "containerID": f"containerd://{name:0>64}",
        "ready": True,
        "restartCount": 0,
        "state": {"running": {"startedAt": CREATED}},
        "resources": resources,
        "allocatedResources": resources["requests"],
    }
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": name,
            "namespace": namespace(app),
            "uid": f"{name:0>36}",
            "creationTimestamp": CREATED,
            "labels": {"app": app, "pod-template-hash": "5d4f8c7b96", "tier": "backend"},
            "annotations": {"prometheus.io/scrape": "true", "checksum/config": "0" * 64},
            "ownerReferences": [{"apiVersion": "apps/v1", "kind": owner, "name": app, "uid": app, "controller": True}],
        },
        "spec": {
            "nodeName": f"node-{home:04}",
            "containers": [container],
            "volumes": [{"name": "config", "configMap": {"name": app, "defaultMode": 420}}],
            "tolerations": tolerations,
            "schedulerName": "default-scheduler",
            "priority": 0,
            "restartPolicy": "Always",
            **rules,
        },
        "status": {
            "phase": "Running",
            "qosClass": "Burstable",
            "conditions": [{"type": kind, "status": "True", "lastTransitionTime": CREATED} for kind in conditions],
            "containerStatuses": [running],
        },
    }


def pages(nodes: int) -> list[str]:
    remaining, found = objects(nodes), []
    while items := list(islice(remaining, PAGE_SIZE)):
        found.append(json.dumps({"items": items}, separators=(",", ":")))
    return found


def parsed(texts: list[str], page_times: list[float]) -> Iterator[dict]:
    for text in texts:
        started = time.process_time()
        page = json.loads(text)
        page_times.append(time.process_time() - started)
        yield from page["items"]


def measure(nodes: int, texts: list[str]) -> Timing:
    """Page by page, as from an API server."""
    changes = {f"node-{number:04}": NodeChange(36000, hardware=f"kind-{number % 2}") for number in range(nodes)}
    started, page_times = time.process_time(), []
    cluster = cluster_from_objects(parsed(texts, page_times))
    plan = plan_waves(cluster, changes, PlanOptions(max_unavailable="10%"))
    planning = time.process_time() - started - sum(page_times)
    if plan.verdict != "fits":
        sys.exit(f"This cluster should fit: {plan.findings[0].message}")
    widest, moved = max(len(wave.nodes) for wave in plan.waves), sum(wave.moved_pods for wave in plan.waves)
    work = (
        f"{nodes} nodes, {len(cluster.pods)} pods of {sum(map(len, texts)) // len(cluster.pods)} B, "
        f"{len(cluster.budgets)} budgets; {len(plan.waves)} waves of up to {widest} nodes move {moved} pods"
    )
    return Timing(sum(page_times), planning, work)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--rounds", type=int, default=15, help="the median of their ratios counts")
    options = parser.parse_args()
    few = options.nodes // 10
    small_texts, large_texts = pages(few), pages(options.nodes)
    # The small cluster gets as much time in all, on both sides of each large run, so that a busy machine slows both.
    small = [measure(few, small_texts) for _ in range(5)]
    large, growths = [], []
    for _ in range(options.rounds):
        large.append(measure(options.nodes, large_texts))
        small += [measure(few, small_texts) for _ in range(5)]
        growths.append(large[-1].planning / mean(timing.planning for timing in small[-10:]))
    for timings in (small, large):
        parsing, planning = median(each.parsing for each in timings), median(each.planning for each in timings)
        print(f"{timings[0].work}: parsing {parsing:.2f} s, planning {planning:.2f} s")
    against_parsing, against_small = median(each.planning / each.parsing for each in large), median(growths)
    print(f"planning takes {against_parsing:.1f} times as long as parsing (at most 5)")
    print(f"ten times the cluster takes {against_small:.1f} times as long (at most 12)")
    print(f"  round by round: {', '.join(f'{growth:.1f}' for growth in growths)}")
    print(f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024} MiB, with all the JSON text held")
    return 0 if against_parsing <= 5 and against_small <= 12 else 1


if __name__ == "__main__":
    sys.exit(main())
