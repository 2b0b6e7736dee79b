"""A stand-in for the API server, its controllers and the scheduler, in memory. It serves only to test sequencing."""

import functools
import marshal
import re
from collections import Counter
from datetime import datetime, timezone

from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.client import ApiError, ApiUnreachable

NAMESPACE = "shop"
LOCK = "cpu-manager-rollout-lock"


class MemoryClock:
    """Sleeping only moves it on."""

    def __init__(self):
        self.now = 1_800_000_000.0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds


@functools.cache
def stamp(seconds):
    return datetime.fromtimestamp(seconds, timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")


def merged(target, patch):
    """A JSON merge patch."""
    if not isinstance(patch, dict):
        return patch
    result = dict(target) if isinstance(target, dict) else {}
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        else:
            result[key] = merged(result.get(key), value)
    return result


class MemoryCluster:
    """The ReplicaSet `web` has a pod for each node, and the DaemonSet `agent` one on each."""

    address = "memory"

    def __init__(self, clock, machines):
        self.clock, self.machines = clock, machines
        self.away = False
        self.forbidden = ()  # patterns of "METHOD path"
        self.agent_needs_none = False  # its pods are not Ready under the static policy
        self.web_cannot_start = False  # holds for new pods only
        self.static_rejects_web = False
        self.config_maps = {}
        self.restarts = Counter()  # by pod name
        self.writes, self.events = [], []
        self.on_request = lambda method, path: None
        self._last_number = 0
        self.nodes = {
            name: {"metadata": {"name": name, "resourceVersion": "0", "labels": {}, "annotations": {}}, "spec": {}}
            for name in machines
        }
        self.pods = [self._new_pod("agent", "DaemonSet", name) for name in machines]
        self.reconcile()

    # What tests look at and do

    def is_cordoned(self, name):
        return bool(self.nodes[name]["spec"].get("unschedulable"))

    def marks(self, name):
        return sorted(self.nodes[name]["metadata"].get("annotations", {}))

    def set_cordon(self, name, cordoned):
        self._patch_node(name, {"spec": {"unschedulable": cordoned or None}}, "kubectl")
        self.reconcile()

    def pods_of(self, app, node=None):
        self.reconcile()
        own = [pod for pod in self.pods if pod["metadata"]["labels"]["app"] == app]
        return [pod for pod in own if node is None or pod["spec"].get("nodeName") == node]

    def ready(self, app, node=None):
        return sum(pod["status"]["conditions"][0]["status"] == "True" for pod in self.pods_of(app, node))

    # ApiClient

    def now(self):
        return self.clock.now

    def get(self, path, **query):
        return self._request("GET", path, None, query)

    def find(self, path, **query):
        try:
            return self.get(path, **query)
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    def items(self, path, **query):
        return iter(self.get(path, **query)["items"])

    def create(self, path, body, **query):
        return self._request("POST", path, body, query)

    def replace(self, path, body, **query):
        return self._request("PUT", path, body, query)

    def patch(self, path, body, **query):
        return self._request("PATCH", path, body, query)

    def delete(self, path, body=None, **query):
        return self._request("DELETE", path, body, query)

    def _request(self, method, path, body, query):
        self.on_request(method, path)
        if self.away:
            raise ApiUnreachable("The API server cannot be reached.", "Wait for it.")
        if any(re.search(pattern, f"{method} {path}") for pattern in self.forbidden):
            raise ApiError(f"{method} {path} is forbidden.", "Ask for the permission.", 403)
        if method != "GET":
            self.writes.append((method, path))
        if "/pods" in path:
            self.reconcile()
        answer = self._route(method, path, body, query)
        if answer is None and method != "DELETE":
            raise ApiError(f"{path} was not found.", "Check the name.", 404)
        if method != "GET":
            self.reconcile()
        return marshal.loads(marshal.dumps(answer))  # a quick deep copy

    def _next_number(self):
        self._last_number += 1
        return self._last_number

    def _route(self, method, path, body, query):
        match method, _segments(path):
            case "GET", []:
                return {"resources": [{"name": "pods/eviction", "version": "v1"}]}
            case "GET", ["nodes"]:
                return {"items": [self._node(name) for name in self.nodes]}
            case "GET", ["nodes", name]:
                return self._node(name)
            case "PATCH", ["nodes", name]:
                return self._patch_node(name, body, query.get("fieldManager"))
            case "GET", ["nodes", name, "proxy", page, *_]:
                return self._ask_kubelet(self.machines[name], page)
            case "GET", ["pods"]:
                return {"items": [pod for pod in self.pods if _selected(pod, query)]}
            case "POST", ["pods", name, "eviction"]:
                self.pods = [pod for pod in self.pods if pod["metadata"]["name"] != name]
                return {}
            case "GET", ["replicasets" | "daemonsets", name]:
                spec = {"replicas": len(self.nodes), "selector": {"matchLabels": {"app": name}}}
                return {"metadata": {"uid": name}, "spec": spec}
            case _, ["configmaps", *name]:
                return self._config_map(method, name[0] if name else body["metadata"]["name"], body)
            case "POST", ["events"]:
                self.events.append(body)
                return body
            case "GET", ["events" | "poddisruptionbudgets" | "namespaces"]:
                return {"items": []}
        return None

    def _node(self, name):
        machine = self.machines[name]
        ready = "True" if machine.looks_ready else "Unknown"
        amounts = {"cpu": f"{machine.reported_cpus}", "memory": "16Gi", "pods": "110"}
        status = {
            "nodeInfo": {"bootID": machine.reported_boot_id, "machineID": name, "kubeletVersion": "v1.34.3"},
            "capacity": {**amounts, "cpu": "8"},
            "allocatable": amounts,
            "conditions": [{"type": "Ready", "status": ready, "lastHeartbeatTime": stamp(machine.heartbeat)}],
        }
        return {**self.nodes[name], "status": status}

    def _patch_node(self, name, patch, manager):
        node = self.nodes[name]
        version = node["metadata"]["resourceVersion"]
        if patch.get("metadata", {}).get("resourceVersion", version) != version:
            raise ApiError("Conflict.", "Again.", 409)
        node = self.nodes[name] = merged(node, patch)
        node["metadata"]["resourceVersion"] = str(self._next_number())
        if "unschedulable" in patch.get("spec", {}):
            owner = {"manager": manager, "fieldsV1": {"f:spec": {"f:unschedulable": {}}}}
            node["metadata"]["managedFields"] = [owner] if self.is_cordoned(name) else []
        return self._node(name)

    def _ask_kubelet(self, machine, page):
        if machine.running is None:
            raise ApiError("connection refused", "", 503)
        if page == "runningpods" and not machine.runtime_is_up:
            raise ApiError("the runtime does not answer", "", 500)
        return {"kubeletconfig": machine.running} if page == "configz" else {"items": []}

    def _config_map(self, method, name, body):
        stored = self.config_maps.get(name)
        if method == "GET":
            return stored
        if method == "DELETE":
            return self.config_maps.pop(name, None)
        if body["metadata"].get("resourceVersion") != (stored and stored["metadata"]["resourceVersion"]):
            raise ApiError("Conflict.", "Again.", 409)
        metadata = {**body["metadata"], "uid": name, "resourceVersion": str(self._next_number())}
        self.config_maps[name] = {**body, "metadata": metadata}
        return self.config_maps[name]

    # Controllers, scheduler and kubelets

    def _new_pod(self, app, kind, node=None):
        name = f"{app}-{self._next_number():05}"
        owner = {"apiVersion": "apps/v1", "kind": kind, "name": app, "uid": app, "controller": True}
        metadata = {"name": name, "namespace": NAMESPACE, "uid": name, "labels": {"app": app}}
        containers = [{"name": "main", "resources": {"requests": {"cpu": "100m"}}}]
        return {
            "metadata": {**metadata, "ownerReferences": [owner], "creationTimestamp": stamp(self.clock.now)},
            "spec": {"containers": containers, **({"nodeName": node} if node else {})},
            "status": _status("Pending", False),
        }

    def reconcile(self):
        web = [pod for pod in self.pods if pod["metadata"]["labels"]["app"] == "web"]
        missing = len(self.nodes) - sum(pod["status"]["phase"] != "Failed" for pod in web)
        self.pods += [self._new_pod("web", "ReplicaSet") for _ in range(missing)]
        open_nodes = [name for name in self.nodes if not self.is_cordoned(name) and self.machines[name].looks_ready]
        for pod in self.pods:
            if "nodeName" not in pod["spec"] and open_nodes:
                load = [each["spec"].get("nodeName") for each in self.pods if each["status"]["phase"] != "Failed"]
                pod["spec"]["nodeName"] = min(open_nodes, key=load.count)
            self._run(pod)

    def _run(self, pod):
        machine = self.machines.get(pod["spec"].get("nodeName"))
        if machine is None:
            unschedulable = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
            pod["status"] = _status("Pending", False, unschedulable)
        elif machine.running is not None and machine.runtime_is_up and pod["status"]["phase"] != "Failed":
            static, is_new = machine.running["cpuManagerPolicy"] == "static", pod["status"]["phase"] == "Pending"
            was_ready = pod["status"]["conditions"][0]["status"] == "True"
            if pod["metadata"]["labels"]["app"] == "agent":
                pod["status"] = _status("Running", not (static and self.agent_needs_none))
            elif is_new and static and self.static_rejects_web:
                pod["status"] = {**_status("Failed", False), "reason": "TopologyAffinityError"}
            else:
                pod["status"] = _status("Running", was_ready or not self.web_cannot_start)
            pod["status"]["containerStatuses"] = [{"name": "main", "containerID": machine.boot_id, "state": {}}]
            pod["status"]["containerStatuses"][0]["restartCount"] = self.restarts[pod["metadata"]["name"]]


@functools.cache
def _segments(path):
    return re.sub(r"^/api/v1|^/apis/\w+/v1", "", re.sub(r"/namespaces/[^/]+/", "/", path)).split("/")[1:]


def _status(phase, ready, *conditions):
    return {"phase": phase, "conditions": [{"type": "Ready", "status": str(ready)}, *conditions]}


def _selected(pod, query):
    node = (query.get("fieldSelector") or "").partition("spec.nodeName=")[2]
    app = (query.get("labelSelector") or "").partition("app=")[2]
    return node in ("", pod["spec"].get("nodeName")) and app in ("", pod["metadata"]["labels"]["app"])
