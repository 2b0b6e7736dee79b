"""Short ways to write the Kubernetes objects that planning reads."""

from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._kubelet.topology import Topology
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._planning import (
    NodeChange,
    Pinning,
    PlanOptions,
    cluster_from_objects,
    plan_waves,
)

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def node(name, cpu="4", labels=None, ready=True, version="v1.34.3", annotations=None, allocatable=None, **spec):
    return {
        "kind": "Node",
        "metadata": {"name": name, "labels": {HOSTNAME: name, **(labels or {})}, "annotations": annotations or {}},
        "spec": spec,
        "status": {
            "allocatable": {"cpu": cpu, "memory": "64Gi", "pods": "110", **(allocatable or {})},
            "conditions": [{"type": "Ready", "status": str(ready)}],
            "nodeInfo": {"kubeletVersion": version},
        },
    }


def pod(name, on, cpu="100m", owner="ReplicaSet", guaranteed=False, phase="Running", ready=True, **spec):
    """Its `app` label, and the name of its owner, are its name up to the last dash."""
    app = name.rpartition("-")[0] or name
    requests = {"cpu": cpu, "memory": "64Mi", **spec.pop("requests", {})}
    resources = {"requests": requests, **({"limits": requests} if guaranteed else {})}
    container = {"name": "main", "resources": resources, "ports": spec.pop("ports", [])}
    return {
        "kind": "Pod",
        "metadata": {
            "name": name,
            "namespace": spec.pop("namespace", "shop"),
            "labels": {"app": app},
            "ownerReferences": [{"kind": owner, "name": app, "controller": True}] if owner else [],
        },
        "spec": {"nodeName": on, "containers": [container], **spec},
        "status": {"phase": phase if on else "Pending", "conditions": [{"type": "Ready", "status": str(ready)}]},
    }


def budget(app, name=None, **spec):
    return {
        "kind": "PodDisruptionBudget",
        "metadata": {"name": name or app, "namespace": "shop"},
        "spec": {"selector": {"matchLabels": {"app": app}}, **spec},
    }


def apart(app, key=HOSTNAME, **term):
    return {
        "podAntiAffinity": {REQUIRED: [{"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}, **term}]}
    }


def together(app, key=HOSTNAME, **term):
    return {"podAffinity": apart(app, key, **term)["podAntiAffinity"]}


def on_nodes(*requirements):
    terms = [{"matchExpressions": [{"key": k, "operator": o, "values": v}]} for k, o, v in requirements]
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}


def ephemeral(**claim):
    return [{"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": claim}}}]


def storage_class(name, default_since=None, **fields):
    metadata = {"name": name}
    if default_since:
        annotations = {"storageclass.kubernetes.io/is-default-class": "true"}
        metadata.update(creationTimestamp=default_since, annotations=annotations)
    return {"kind": "StorageClass", "metadata": metadata, "volumeBindingMode": "WaitForFirstConsumer", **fields}


def spread(app, key=ZONE, **extra):
    selector = {"matchLabels": {"app": app}}
    return [
        {"topologyKey": key, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector, **extra}
    ]


def volume(claim, key, value):
    """A bound claim, and its volume that is tied to the nodes with one label."""
    terms = [{"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]}]
    return [
        {
            "kind": "PersistentVolumeClaim",
            "metadata": {"name": claim, "namespace": "shop"},
            "spec": {"volumeName": claim},
        },
        {
            "kind": "PersistentVolume",
            "metadata": {"name": claim},
            "spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": terms}}},
        },
    ]


def mounts(claim):
    return [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]


def pinning(cores, reserved, threads=2, numa_nodes=1, **options):
    """CPU n and CPU n + cores are siblings."""
    rows = [[cpu, 0, cpu % cores, cpu % cores * numa_nodes // cores] for cpu in range(cores * threads)]
    return Pinning.from_switches(Topology.from_rows(rows), frozenset(reserved), **options)


def plan(objects, changes, **options):
    """A change is a `NodeChange`, the new allocatable millicores, or None for a restart alone."""
    changes = {name: each if isinstance(each, NodeChange) else NodeChange(each) for name, each in changes.items()}
    return plan_waves(cluster_from_objects(objects), changes, PlanOptions(**options))


def codes(result):
    return [finding.code for finding in result.findings]


def message(result, code):
    return " ".join(finding.message for finding in result.findings if finding.code == code)


def waves(result):
    return [list(wave.nodes) for wave in result.waves]


def incident_d(allocatable):
    """Three workers, two of them with 1200m and 1010m of requests, and masters that the router may not use."""
    worker = {"node-role.kubernetes.io/worker": ""}
    tolerant = {
        "nodeSelector": worker,
        "tolerations": [{"key": "node-role.kubernetes.io/master", "operator": "Exists"}],
    }
    taints = [{"key": "node-role.kubernetes.io/master", "effect": "NoSchedule"}]
    return [
        node("master", "3500m", {"node-role.kubernetes.io/master": ""}, taints=taints),
        *(node(f"w{number}", allocatable, worker) for number in (1, 2, 3)),
        *(pod(f"agent-{number}", f"w{number}", "300m", "DaemonSet") for number in (1, 2, 3)),
        pod("router-a", "w2", "100m", affinity=apart("router"), **tolerant),
        pod("router-b", "w3", "100m", affinity=apart("router"), **tolerant),
        *(pod(f"metrics-{number}", "w2", "200m") for number in range(4)),
        *(pod(f"registry-{number}", "w3", "122m") for number in range(5)),
        budget("router", maxUnavailable="50%"),
    ]
