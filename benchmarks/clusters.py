"""Large made-up clusters."""

import random
from collections.abc import Iterator

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
PODS_PER_NODE = 30
REPLICAS = 25
POOLS = 4
NAMESPACES = [f"team-{number}" for number in range(20)]
CREATED = "2026-01-01T00:00:00Z"


def objects(nodes: int, millicores: int = 39500) -> Iterator[dict]:
    """Each node has one DaemonSet pod. A fifth of all pods have a rule, and there are two budgets to five nodes."""
    chance = random.Random(nodes)
    for number in range(nodes):
        yield node(number, millicores)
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
    return NAMESPACES[sum(app.encode()) % len(NAMESPACES)]


def node(number: int, millicores: int) -> dict:
    name, amounts = f"node-{number:04}", {"cpu": f"{millicores}m", "memory": "150Gi", "pods": "110"}
    labels = {HOSTNAME: name, ZONE: f"zone-{number % 3}", "pool": f"pool-{number % POOLS}"}
    status = {"allocatable": amounts, "capacity": amounts, "conditions": [{"type": "Ready", "status": "True"}]}
    metadata = {"name": name, "uid": f"{name:0>36}", "labels": labels}
    return {"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": status}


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
