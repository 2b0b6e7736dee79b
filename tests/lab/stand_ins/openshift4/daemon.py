"""Stand-in for the machine config daemon of one node. It really drains it, writes its files and reboots it.

Of a disruption policy's actions it plays Drain, Restart and None. Follows openshift/machine-config-operator at
7ff337a4f (main, 4.23): `update` in pkg/daemon/update.go, `isDrainRequired` and `performDrain` in pkg/daemon/drain.go,
and `validateOnDiskState` in pkg/daemon/on_disk_validation.go.
"""

import contextlib
import threading

from ...api import ApiError
from ...node import Node
from ...topology import Topology
from . import crds, rendering, scheduling
from .crds import GROUP


class Daemon:
    """`hardware` is the node's topology with SMT on. `reboots` counts those that the daemon has made."""

    def __init__(self, node: Node, stopping: threading.Event) -> None:
        self.node, self.site, self.stopping = node, node.site, stopping
        self.hardware = node.spec.topology
        self.reboots = 0
        self.rebooting = False

    def annotate(self, **values: str) -> None:
        annotations = {f"{GROUP}/{key}": value for key, value in values.items()}
        self.site.patch("node", self.node.node_name, {"metadata": {"annotations": annotations}})

    def install(self, name: str) -> None:
        """As at the node's first boot: its files, with no drain and no reboot."""
        self._write(self._config(name))
        self.node.run("systemctl restart kubelet")
        self.annotate(currentConfig=name, desiredConfig=name, state="Done", reason="")

    def sync(self) -> None:
        annotations = self.node.object()["metadata"]["annotations"]
        names = [annotations[f"{GROUP}/{key}Config"] for key in ("current", "desired")]
        if names[0] == names[1]:
            return
        current, desired = map(self._config, names)
        for path, text in rendering.files_of(current).items():
            if self.node.read(path) != text:
                self.annotate(state="Degraded", reason=f'content mismatch for file "{path}"')
                return
        if current["spec"] != desired["spec"]:
            self.annotate(state="Working", reason="")
            self._update(desired, scheduling.actions(current, desired, self._policies()))
        self.annotate(currentConfig=names[1], state="Done", reason="")

    def _policies(self) -> list[dict]:
        found = self.site.api.request("GET", crds.path("MachineConfiguration"))["items"]
        status = found[0].get("status", {}) if found else {}
        return status.get("nodeDisruptionPolicyStatus", {}).get("clusterPolicies", {}).get("files", [])

    def _update(self, desired: dict, actions: list[dict]) -> None:
        infrastructure = self.site.api.request("GET", crds.path("Infrastructure", "cluster"))
        drains = infrastructure["status"]["controlPlaneTopology"] != "SingleReplica"
        drains = drains and any(action["type"] in ("Reboot", "Drain") for action in actions)
        if drains:
            self.site.patch("node", self.node.node_name, {"spec": {"unschedulable": True}})
            while self._evict():
                if self.stopping.wait(0.5):
                    return
        self._write(desired)
        for action in actions:
            if action["type"] == "Reboot":
                self._reboot(desired)
            elif action["type"] == "Restart":
                self.node.run(f"systemctl restart {action['restart']['serviceName']}")
        if drains:
            self.site.patch("node", self.node.node_name, {"spec": {"unschedulable": None}})

    def _reboot(self, desired: dict) -> None:
        self.annotate(state="Rebooting")
        cpus = Topology.of(self.hardware).cpus
        if "nosmt" in desired["spec"]["kernelArguments"]:
            cpus = tuple({(cpu.socket, cpu.core): cpu for cpu in reversed(cpus)}.values())
        self.rebooting = True
        self.node.reboot(sorted(cpus))
        self.rebooting = False
        self.reboots += 1

    def _evict(self) -> bool:
        """One round. Returns whether any pod is still there."""
        pods = self.site.get("pods", namespace="", fields=f"spec.nodeName={self.node.node_name}")
        staying = ("DaemonSet", "Node")
        pods = [
            pod for pod in pods if not any(o["kind"] in staying for o in pod["metadata"].get("ownerReferences", ()))
        ]
        for pod in pods:
            name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
            eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
            with contextlib.suppress(ApiError):  # a budget refuses, or it is gone
                self.site.api.request("POST", f"/api/v1/namespaces/{namespace}/pods/{name}/eviction", eviction)
        return bool(pods)

    def _write(self, config: dict) -> None:
        for path, text in rendering.files_of(config).items():
            self.node.write(path, text)

    def _config(self, name: str) -> dict:
        return self.site.api.request("GET", crds.path("MachineConfig", name))
