"""Stand-in for the Rancher server: a small CRD, and a loop that rolls a Cluster's kubelet arguments out.

Control-plane nodes go first, the way `rke up` does it. Workers then get a new plan one at a time, which their agent
picks up. Nothing here knows of the state file. The object's fields follow types/rke_types.go of rancher/rke v1.6.3.
The workers' turn follows pkg/controllers/management/rkeworkerupgrader of rancher/rancher: upgrade.go at 0c907771b and
node.go at fd150581b, without workers that are not ready or that a label exempts.
"""

import json
import threading

from ...errors import LabError
from ...layouts.rke1 import STAND_IN
from ...node import Node
from ...site import Site
from ...waiting import wait_until
from . import client

GROUP = "management.cattle.io"
CONFIG = "rancherKubernetesEngineConfig"
CRD = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": f"clusters.{GROUP}"},
    "spec": {
        "group": GROUP,
        "scope": "Cluster",
        "names": {"kind": "Cluster", "plural": "clusters"},
        "versions": [
            {
                "name": "v3",
                "served": True,
                "storage": True,
                "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}},
            }
        ],
    },
}


class Rancher:
    """`with Rancher(site, "c-abcde", config):` creates the Cluster and acts on it until the block ends."""

    def __init__(self, site: Site, cluster_id: str, config: dict) -> None:
        self.site, self.id, self._config = site, cluster_id, config
        self.drained: list[str] = []
        self.paused = threading.Lock()  # hold it to keep Rancher from taking up a change
        self._applied = self._service(config)
        self._failure: Exception | None = None
        self._ending = threading.Event()
        self._thread = threading.Thread(target=self._loop, daemon=True)

    def __enter__(self) -> "Rancher":
        self.site.apply(CRD)
        wait_until(self._create, "the API server to take a Cluster")
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._ending.set()
        self._thread.join(30)

    def cluster(self) -> dict:
        return self.site.api.request("GET", f"/apis/{GROUP}/v3/clusters/{self.id}")

    def config(self) -> dict:
        return self.cluster()["spec"][CONFIG]

    def edit(self, config: dict) -> None:
        self._patch({"spec": {CONFIG: config}})

    def service(self) -> dict:
        return self._service(self.config())

    def wait_until_done(self) -> None:
        wait_until(lambda: self._failure or self._applied == self.service(), "Rancher to finish", 600)
        if self._failure:
            raise self._failure

    def _create(self) -> bool:
        nodes = [{"address": node.address, "hostnameOverride": node.node_name} for node in self.site.nodes]
        cluster = {
            "apiVersion": f"{GROUP}/v3",
            "kind": "Cluster",
            "metadata": {"name": self.id},
            "spec": {CONFIG: self._config},
            "status": {"appliedSpec": {CONFIG: {"nodes": nodes}}},
        }
        try:
            self.site.api.request("POST", f"/apis/{GROUP}/v3/clusters", cluster)
        except LabError:
            return False
        return True

    def _patch(self, changes: dict) -> None:
        self.site.api.request("PATCH", f"/apis/{GROUP}/v3/clusters/{self.id}", changes, "merge-patch+json")

    @staticmethod
    def _service(config: dict) -> dict:
        kubelet = config["services"]["kubelet"]
        names = {"extra_args": "extraArgs", "extra_args_array": "extraArgsArray", "extra_env": "extraEnv"}
        return {name: kubelet.get(key) or None for name, key in names.items()}

    def _loop(self) -> None:
        try:
            while not self._ending.wait(0.5):
                with self.paused:
                    config = self.config()
                if self._service(config) != self._applied:
                    self._roll_out(config)
        except Exception as error:
            self._failure = error

    def _roll_out(self, config: dict) -> None:
        service, drain = self._service(config), (config.get("upgradeStrategy") or {}).get("drain")
        # `Updated` is true again before the first worker has its turn.
        for condition, for_workers in (("Updated", False), ("Upgraded", True)):
            self._set_condition(condition, "Unknown")
            for node in self.site.nodes:
                if (node.spec.layout_options["rancher"] == "worker") == for_workers:
                    self._upgrade(node, service, bool(drain))
            self._set_condition(condition, "True")
        self._applied = service

    def _set_condition(self, kind: str, status: str) -> None:
        others = [each for each in self.cluster()["status"].get("conditions", []) if each["type"] != kind]
        self._patch({"status": {"conditions": [*others, {"type": kind, "status": status}]}})

    def _upgrade(self, node: Node, service: dict, drain: bool) -> None:
        self.site.kubectl("cordon", node.node_name)
        if drain:
            self.site.kubectl("drain", node.node_name, "--ignore-daemonsets", "--timeout=300s")
            self.drained.append(node.name)
        if node.spec.layout_options["rancher"] == "worker":
            node.run([STAND_IN, "publish"], input=json.dumps(service))
        else:
            client.up([node], service)

        def is_through() -> bool:
            try:
                return self._ending.is_set() or (not client.differences(node, service) and client.is_healthy(node))
            except LabError:
                return False  # between two containers

        wait_until(is_through, f"the kubelet of {node.name}", 400, 1)
        self.site.kubectl("uncordon", node.node_name)
