"""Made-up nodes and a stand-in for the API server, for what the lab's kubelets cannot show."""

import json

from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils import _explain
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.client import ApiError
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._kubelet.cpuset import format_cpuset, parse_cpuset

from tests.unit import snapshots
from tests.unit.planning import manifests

STATIC = {"cpuManagerPolicy": "static", "reservedSystemCPUs": "0,4"}


class Api:
    """`configs` has what each kubelet answers at /configz."""

    def __init__(self, *objects, configs=None):
        self.objects, self.configs = list(objects), configs or {}

    def items(self, path, fieldSelector="", labelSelector=""):
        kind = {"pods": "Pod", "nodes": "Node"}.get(path.rpartition("/")[2])
        namespace = path.partition("/namespaces/")[2].partition("/")[0]
        for each in self.objects:
            metadata = each["metadata"]
            fields = ("", f"metadata.name={metadata['name']}", f"spec.nodeName={each['spec'].get('nodeName')}")
            labels = ("", *(f"{key}={value}" for key, value in metadata["labels"].items()))
            is_there = each["kind"] == kind and namespace in ("", metadata.get("namespace"))
            if is_there and fieldSelector in fields and labelSelector in labels:
                yield each

    def find(self, path):
        return next((node for node in self.items("/nodes") if path.endswith(f"/{node['metadata']['name']}")), None)

    def get(self, path):
        if (name := path.split("/")[4]) not in self.configs:
            raise ApiError("Forbidden.", "Ask for it.", 403)
        return {"kubeletconfig": self.configs[name]}


def node(name="w1", cpu="6", **fields):
    made = manifests.node(name, cpu, **fields)
    made["status"]["capacity"] = {"cpu": "8"}
    return made


def pod(name="db", on="w1", cpu="2", guaranteed=True, **fields):
    made = manifests.pod(name, on, cpu, guaranteed=guaranteed, **fields)
    made["metadata"]["uid"] = name
    made["status"]["containerStatuses"] = [
        {"name": "main", "state": {"running": {}}, "containerID": f"docker://{name}"}
    ]
    return made


def threads(kind, name, cpus, millicores=0):
    uid = name.split("/")[1] if kind == "container" else ""
    return {"kind": kind, "name": name, "pod_uid": uid, "cpus": cpus, "count": 1, "millicores": millicores}


def reading(pinned, real=None, config=STATIC, cores=4, hardware=None, **seen):
    """`pinned` and `real` have cpusets by pod. CPU n and n + `cores` are one core."""
    shared = frozenset(range(2 * cores)).difference(*map(parse_cpuset, pinned.values()))
    is_static = config.get("cpuManagerPolicy") == "static"
    state = {
        "policyName": "static" if is_static else "none",
        "defaultCpuSet": format_cpuset(shared) if is_static else "",
        "entries": {uid: {"main": cpus} for uid, cpus in pinned.items()},
        "checksum": 1,
    }
    lines = "".join(f"{name}: {json.dumps(value)}\n" for name, value in config.items())
    real = pinned if real is None else real
    made = snapshots.node(
        {snapshots.CONFIG: snapshots.HEADER + lines, snapshots.STATE: json.dumps(state)},
        cores=cores,
        pod_names={uid: f"shop/{uid}" for uid in pinned},
        containers=[{"pod": f"shop/{uid}", "pod_uid": uid, "container": "main", "cpus": real[uid]} for uid in real],
        neighbours={"threads": [], "interrupts": [], "quotas": [], "isolated": "", **seen},
    )
    return made.on(made.snapshot.assuming({"hardware": {**made.snapshot.raw["hardware"], **(hardware or {})}}))


def explained(api, readings, pods=None, manifest=None):
    question = _explain.ask(api, pods, manifest and str(manifest))
    views = {name: _explain.view_of(api, each, readings.get(name)) for name, each in question.nodes.items()}
    return _explain.answer(api, question, views), views


def said(subject):
    return {finding["code"]: f"{finding['message']} {finding['remedy']}" for finding in subject["findings"]}
