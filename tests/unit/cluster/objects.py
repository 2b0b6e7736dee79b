"""API objects as data, with only the fields that the code under test reads."""


def owner(kind="ReplicaSet", name="web"):
    return {"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": f"uid-{name}", "controller": True}


def pod(name="web-aaaaa", kind="ReplicaSet", phase="Running", ready=True, metadata=None, spec=None, **status):
    references = [owner(kind, name.rpartition("-")[0] or name)] if kind else []
    state = {"running": {}} if phase == "Running" else {"terminated": {}}
    return {
        "metadata": {
            "namespace": "shop",
            "name": name,
            "uid": f"uid-{name}",
            "labels": {"app": "web"},
            "ownerReferences": references,
            **(metadata or {}),
        },
        "spec": {"nodeName": "w1", "containers": [{"name": "main"}], **(spec or {})},
        "status": {
            "phase": phase,
            "conditions": [{"type": "Ready", "status": str(ready and phase == "Running")}],
            "containerStatuses": [{"name": "main", "ready": ready, "state": state}],
            **status,
        },
    }


def waiting(reason):
    return [{"name": "main", "state": {"waiting": {"reason": reason}}}]


def node(name="w1", boot_id="boot-1", machine_id="machine-1", cordoned=False, addresses=(), labels=None):
    return {
        "metadata": {"name": name, "labels": labels or {}},
        "spec": {"unschedulable": True} if cordoned else {},
        "status": {
            "nodeInfo": {"bootID": boot_id, "machineID": machine_id},
            "addresses": [{"address": address} for address in addresses],
            "allocatable": {"cpu": "3500m"},
            "conditions": [{"type": "Ready", "status": "True", "lastHeartbeatTime": "1970-01-01T00:01:40Z"}],
        },
    }


def budget(name="web", selector=None, version="policy/v1", desired=1, expected=2):
    return {
        "apiVersion": version,
        "metadata": {"namespace": "shop", "name": name, "generation": 1},
        "spec": {"selector": {"matchLabels": {"app": "web"}} if selector is None else selector},
        "status": {"observedGeneration": 1, "desiredHealthy": desired, "currentHealthy": 1, "expectedPods": expected},
    }
