"""Plays a planned rollout through the lab's real scheduler, controllers and eviction API.

The Node objects have no kubelets. In their stead this code marks bound pods Ready and changes the allocatable CPU.
It also stands in for a provisioner of local volumes, and for an operator that lifts its budget after a cordon.
"""

import contextlib
import http.client
import json
import ssl
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed, wait
from dataclasses import dataclass
from datetime import datetime, timezone
from urllib.parse import urlencode

from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._planning import (
    Cluster,
    NodeChange,
    PlanOptions,
    check_wave,
    cluster_from_objects,
    plan_waves,
)

from tests.differential.cluster_cases import CASE_LABEL, CLUSTER_KINDS, HOSTNAME, Case, manifests
from tests.lab import places
from tests.lab.api import ApiError
from tests.lab.site import Site
from tests.lab.waiting import wait_until
from tests.lab.workloads import is_ready

READ_KINDS = (
    "Node",
    "Pod",
    "PodDisruptionBudget",
    "PersistentVolumeClaim",
    "PersistentVolume",
    "StorageClass",
    "RuntimeClass",
)
_READY = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
HEARTBEAT_SECONDS = 15
POLL_SECONDS = 0.06
RETRY_SECONDS = 1.5  # For the scheduler to look at its Pending pods again.


@dataclass(frozen=True)
class Result:
    case: str
    fullness: float
    nodes: int
    waves: int
    verdict: str
    codes: list[str]
    ending: str  # finished, stranded, stuck, or recovered: a pod had no place after some wave, but has at the end.
    failed_wave: int | None
    live_verdict: str | None  # Of `check_wave`, just before the wave that failed.
    false_alarms: int  # Waves that `check_wave` refused, and that went well.
    doubts: int  # Waves that `check_wave` was not sure of, and that went well.
    budget_broken: bool  # Up to where the rollout would have halted.


def play_all(site: Site, cases: Iterable[Case], at_once: int) -> Iterator[Result]:
    """In the order in which they end."""
    with ThreadPoolExecutor(at_once) as pool:
        # Lists cost the API server more than the play itself, so many plays at once each poll less often.
        plays = [pool.submit(Play(site, case, POLL_SECONDS * at_once).result) for case in cases]
        try:
            yield from (play.result() for play in as_completed(plays))
        finally:
            pool.shutdown(cancel_futures=True)


class Play:
    def __init__(self, site: Site, case: Case, interval: float = 0.3) -> None:
        self.site, self.case, self.interval = site, case, interval
        self.connection: http.client.HTTPSConnection | None = None
        self.token = places.token("lab")
        self.needed: dict[str, int] = {}
        self.selector = f"{CASE_LABEL}={case.name}"
        self.running = {app.name: len(app.homes) for app in case.apps if None not in app.homes}
        self.last_heartbeat = time.monotonic()
        self.budget_broken = False

    def result(self) -> Result:
        try:
            self.create()
            return self._roll_out()
        finally:
            self.remove()

    def remove(self) -> None:
        for kind in ("ReplicaSet", "PodDisruptionBudget", "Pod", "PersistentVolumeClaim", *CLUSTER_KINDS):
            self._request("DELETE", self._path(kind), labelSelector=self.selector)
        if self.connection:
            self.connection.close()

    def create(self) -> None:
        for manifest in manifests(self.case, self.site.namespace, {places.SITE_LABEL: self.site.name}):
            self._request("POST", self._path(manifest["kind"]), manifest)
            if manifest["kind"] == "Pod":
                self._mark_ready(manifest)
        wait_until(self._nodes_and_claims_are_usable, f"the nodes and claims of {self.case.name}", 180, self.interval)
        wait_until(
            lambda: self._budgets_are_current(self._settle()), f"the budgets of {self.case.name}", 180, self.interval
        )
        self.needed = {
            each["metadata"]["name"]: each["status"]["desiredHealthy"] for each in self._list("PodDisruptionBudget")
        }

    def _roll_out(self) -> Result:
        """Goes on past a refusal and past a stranded pod, to see the end."""
        changes = {each.name: NodeChange(each.cpu_after) for each in self.case.machines if each.cpu_after is not None}
        options = PlanOptions(max_unavailable=self.case.max_unavailable)
        plan = self._with_heartbeats(plan_waves, self._cluster(), changes, options)
        ending, failed_wave, live_verdict, false_alarms, doubts, broken = "finished", None, None, 0, 0, False
        for number, wave in enumerate(plan.waves, 1):
            if failed_wave is None:
                live = self._with_heartbeats(check_wave, self._cluster(), wave.nodes, changes, options).verdict
            for node in wave.nodes:
                self._cordon(node, True)
            self._lift_budgets(wave.nodes)
            if self._drain(wave.nodes):
                for node in wave.nodes:
                    self._patch_status(node, {"allocatable": {"cpu": f"{changes[node].allocatable_millicores}m"}})
                    self._cordon(node, False)
                if failed_wave is None or number == len(plan.waves):
                    placed = self._all_placed()
                    ending = ("finished" if failed_wave is None else "recovered") if placed else "stranded"
            else:
                ending = "stuck"
            if failed_wave is None:
                broken = self.budget_broken
                if ending == "finished":
                    false_alarms += live == "does_not_fit"
                    doubts += live == "unknown" and number > 1  # A rollout takes its fresh plan for the first wave.
                else:
                    failed_wave, live_verdict = number, live
            if ending == "stuck":
                break
        codes = sorted({finding.code for finding in plan.findings})
        seen = ending, failed_wave, live_verdict, false_alarms, doubts, broken
        return Result(
            self.case.name, self.case.fullness, len(self.case.machines), len(plan.waves), plan.verdict, codes, *seen
        )

    def _lift_budgets(self, cordoned: tuple[str, ...]) -> None:
        for app in self.case.apps:
            if app.rule == "operator" and any(home.name in cordoned for home in app.homes):
                self.needed[app.name] = 0
                path = self._path("PodDisruptionBudget", app.name)
                self._request("PATCH", path, {"spec": {"minAvailable": 0}}, "merge-patch+json")

    def _provision(self) -> None:
        """The scheduler names its choice on the claim, and binds the pod once there is a volume."""
        for claim in self._list("PersistentVolumeClaim"):
            metadata, spec = claim["metadata"], claim["spec"]
            node = metadata.get("annotations", {}).get("volume.kubernetes.io/selected-node")
            if node and not spec.get("volumeName"):
                term = {"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": [node]}]}
                volume = {
                    "accessModes": spec["accessModes"],
                    "storageClassName": spec["storageClassName"],
                    "capacity": spec["resources"]["requests"],
                    "local": {"path": "/never-mounted"},
                    "claimRef": {key: metadata[key] for key in ("namespace", "name", "uid")},
                    "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
                }
                named = {"name": f"pvc-{metadata['uid']}", "labels": metadata["labels"]}
                with _unless(409):
                    self._request("POST", self._path("PersistentVolume"), {"metadata": named, "spec": volume})

    def _drain(self, nodes: tuple[str, ...]) -> bool:
        wait_until(self._nodes_and_claims_are_usable, f"the cordon in {self.case.name}", 180, self.interval)
        refusals = 0
        while True:
            pods = self._settle()
            leaving = [pod for pod in pods if pod["spec"].get("nodeName") in nodes]
            if not leaving:
                return True
            # In no set order, as a concurrent drain does.
            leaving.sort(key=lambda pod: pod["metadata"]["uid"])
            current = self._budgets_are_current(pods)
            if sum(map(self._evict, leaving)):
                refusals = 0
                time.sleep(self.interval)
            elif not current:
                time.sleep(self.interval)
            elif refusals == 2:
                return False
            else:
                refusals += 1
                self._retry_pending(afresh=refusals == 2)

    def _all_placed(self) -> bool:
        wait_until(self._nodes_and_claims_are_usable, f"the uncordon in {self.case.name}", 180, self.interval)
        for afresh in (None, False, True, False):
            if afresh is not None:
                self._retry_pending(afresh)
            if not self._displaced_and_pending(self._settle()):
                return True
        return False

    def _retry_pending(self, afresh: bool) -> None:
        """A new pod is sure to get a new attempt, however busy the machine is."""
        if afresh:
            for pod in self._displaced_and_pending(self._settle()):
                options = {"preconditions": {"resourceVersion": pod["metadata"]["resourceVersion"]}}
                with _unless(409):
                    self._request("DELETE", self._path("Pod", pod["metadata"]["name"]), options)
        else:
            time.sleep(RETRY_SECONDS)

    def _displaced_and_pending(self, pods: list[dict]) -> list[dict]:
        return [pod for pod in pods if _app(pod) in self.running and not pod["spec"].get("nodeName")]

    def _settle(self) -> list[dict]:
        """The apps' pods, once each exists and is either Ready or found unschedulable."""
        wanted = {app.name: len(app.homes) for app in self.case.apps}

        def settled() -> list[dict] | None:
            self._heartbeat()
            if self.case.has("ephemeral"):
                self._provision()
            pods = [pod for pod in self._list("Pod") if _app(pod)]
            ready = Counter(_app(pod) for pod in pods if _is_ready(pod))
            self.budget_broken |= any(ready[app] < needed for app, needed in self.needed.items())
            if Counter(map(_app, pods)) != wanted or not all(pod["metadata"].get("ownerReferences") for pod in pods):
                return None
            starting = [pod for pod in pods if pod["spec"].get("nodeName") and not _is_ready(pod)]
            for pod in starting:
                self._mark_ready(pod)
                pod["status"] = _READY
            return pods if all(_is_ready(pod) or _is_unschedulable(pod) for pod in pods) else None

        return wait_until(settled, f"the pods of {self.case.name}", 180, self.interval)

    def _evict(self, pod: dict) -> bool:
        name = pod["metadata"]["name"]
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        with _unless(429):
            self._request("POST", f"{self._path('Pod', name)}/eviction", eviction)
            return True
        return False

    def _budgets_are_current(self, pods: list[dict]) -> bool:
        ready = Counter(_app(pod) for pod in pods if _is_ready(pod))
        return all(
            budget["status"].get("expectedPods") == self.running[budget["metadata"]["name"]]
            and budget["status"]["currentHealthy"] == ready[budget["metadata"]["name"]]
            and not budget["status"].get("disruptedPods")
            for budget in self._list("PodDisruptionBudget")
        )

    def _nodes_and_claims_are_usable(self) -> bool:
        """The node controller follows a cordon, and a new node's first status, with a taint of its own."""
        self._heartbeat()
        for node in self._list("Node"):
            taints = {taint["key"] for taint in node["spec"]["taints"] if taint["key"].startswith("node.kubernetes.io")}
            if taints != ({"node.kubernetes.io/unschedulable"} if node["spec"].get("unschedulable") else set()):
                return False
        claims = [claim for claim in self._list("PersistentVolumeClaim") if not claim["spec"]["storageClassName"]]
        return all(claim["status"].get("phase") == "Bound" for claim in claims)

    def _with_heartbeats(self, function, *arguments):
        """Planning several large clusters at once takes long enough for their nodes to be marked as lost."""
        with ThreadPoolExecutor(1) as pool:
            call = pool.submit(function, *arguments)
            while not wait([call], timeout=1).done:
                self._heartbeat()
        return call.result()

    def _heartbeat(self) -> None:
        if time.monotonic() - self.last_heartbeat > HEARTBEAT_SECONDS:
            self.last_heartbeat = time.monotonic()
            now = datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")
            for machine in self.case.machines:
                ready = {"type": "Ready", "status": "True", "lastHeartbeatTime": now}
                self._patch_status(machine.name, {"conditions": [ready]})

    def _mark_ready(self, pod: dict) -> None:
        path = f"{self._path('Pod', pod['metadata']['name'])}/status"
        resizing = {key: value for key, value in pod.get("status", {}).items() if key == "containerStatuses"}
        with _unless(404):
            self._request("PATCH", path, {"status": {**_READY, **resizing}}, "strategic-merge-patch+json")

    def _patch_status(self, node: str, status: dict) -> None:
        self._request("PATCH", f"{self._path('Node', node)}/status", {"status": status}, "merge-patch+json")

    def _cluster(self) -> Cluster:
        return cluster_from_objects({**item, "kind": kind} for kind in READ_KINDS for item in self._list(kind))

    def _list(self, kind: str) -> list[dict]:
        if kind.startswith("PersistentVolume") and not (self.case.has("volume") or self.case.has("ephemeral")):
            return []
        if kind.endswith("Class") and not self.case.has("ephemeral" if kind == "StorageClass" else "runtime"):
            return []
        if kind == "PodDisruptionBudget" and not any(app.budget for app in self.case.apps):
            return []
        return self._request("GET", self._path(kind), labelSelector=self.selector)["items"]

    def _cordon(self, node: str, cordoned: bool) -> None:
        self._request("PATCH", self._path("Node", node), {"spec": {"unschedulable": cordoned}}, "merge-patch+json")

    def _request(self, method: str, path: str, body: dict | None = None, content: str = "json", **query: str) -> dict:
        """Like the lab's client, but over one connection: a TLS handshake for each request doubles the time."""
        if self.connection is None:
            tls = ssl.create_default_context(cafile=places.CLUSTER / "ca.crt")
            self.connection = http.client.HTTPSConnection(places.API_ADDRESS, places.API_PORT, timeout=60, context=tls)
            self.connection.auto_open = False  # Only here are we in the lab's network.
            with self.site.network():
                self.connection.connect()
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": f"application/{content}"}
        self.connection.request(method, f"{path}?{urlencode(query)}", body and json.dumps(body), headers)
        response = self.connection.getresponse()
        text = response.read().decode()
        if response.will_close:
            self.connection = None
        if response.status >= 400:
            raise ApiError(response.status, f"{method} {path}: {response.status} {text[:2000]}")
        return json.loads(text)

    def _path(self, kind: str, name: str | None = None) -> str:
        return self.site.api.path(kind, self.site.namespace, name)


@contextlib.contextmanager
def _unless(status: int) -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if error.status != status:
            raise


def _app(pod: dict) -> str | None:
    return pod["metadata"]["labels"].get("app")


def _is_ready(pod: dict) -> bool:
    return bool(pod["spec"].get("nodeName")) and is_ready(pod)


def _is_unschedulable(pod: dict) -> bool:
    """A new pod is also turned away for a moment, until the claim of its ephemeral volume is there."""
    return any(
        each.get("reason") == "Unschedulable" and "ephemeral volume controller" not in each.get("message", "")
        for each in pod["status"].get("conditions", ())
    )
