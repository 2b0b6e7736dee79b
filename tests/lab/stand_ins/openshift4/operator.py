"""Stand-in for OpenShift's machine config and node tuning operators, in threads of the test's process.

Like the real one it merges no KubeletConfigs, lags behind a change, and replaces a new KubeletConfig's annotations.
Follows openshift/machine-config-operator at 7ff337a4f (main, 4.23): `getManagedKubeletConfigKey` in
pkg/controller/kubelet-config/helpers.go for names, and pkg/controller/node/status.go for a pool's status.

A profile's objects are written in the order of openshift/cluster-node-tuning-operator at e09eb8eaa (4.20), `Apply` in
pkg/performanceprofile/controller/performanceprofile/components/handler/handler.go: the kernel arguments come last.
"""

import threading
import time
import traceback
from collections.abc import Callable

from ...api import ApiError
from ...layouts.openshift4 import DEFAULT_SIZING, KUBELET_CONF, SIZING_FILE
from ...places import SITE_LABEL
from ...site import Site
from ...waiting import wait_until
from . import crds, rendering, scheduling, tuning
from .crds import GROUP
from .daemon import Daemon
from .rendering import ROLE, matches
from .scheduling import told

LAG = 1.5  # seconds for which a pool keeps its old status; 5 in the real one
SUFFIX = f"{GROUP}/mc-name-suffix"
GENERATED = {f"{GROUP}/generated-by-controller-version": "stand-in"}


def pool_selector(name: str) -> dict:
    return {"matchLabels": {f"pools.operator.{GROUP}/{name}": ""}}


class Operator:
    """`with Operator(site, *objects):` installs those objects on the site's nodes.

    To fix the timing of a test, `holding` stops all rendering, and `not_yet` names nodes whose turn does not come.
    With `tuned_is_slow`, a profile's kernel arguments are not worked out.
    """

    def __init__(self, site: Site, *objects: dict) -> None:
        self.site, self.objects = site, objects
        self.holding = False
        self.tuned_is_slow = False
        self.not_yet: set[str] = set()
        self._stopping = threading.Event()
        self.daemons = {node.name: Daemon(node, self._stopping) for node in site.nodes}
        self._template = site.nodes[0].read(KUBELET_CONF)
        self._threads: list[threading.Thread] = []
        self._seen: dict[tuple[str, int], float] = {}

    def __enter__(self) -> "Operator":
        crds.install(self.site)
        self.create(crds.new("Infrastructure", "cluster", {}))
        self.set_status("Infrastructure", "cluster", controlPlaneTopology="HighlyAvailable")
        config = rendering.ignition({KUBELET_CONF: self._template, SIZING_FILE: DEFAULT_SIZING})
        for role in ("master", "worker"):
            self.add_pool(role)
            metadata = {"labels": {ROLE: role}, "annotations": GENERATED}
            self.create(crds.new("MachineConfig", f"01-{role}-kubelet", {"config": config}, **metadata))
        for item in self.objects:
            self.create(item)
            self._sync_kubelet_configs()
        self._render()
        for pool, nodes in self._membership():
            for node in nodes:
                self._daemon(node).install(pool["spec"]["configuration"]["name"])
        for work in (self._sync, *(daemon.sync for daemon in self.daemons.values())):
            self._threads.append(threading.Thread(target=self._repeat, args=(work,), daemon=True))
            self._threads[-1].start()
        self.wait_until_updated("master", "worker")
        return self

    def __exit__(self, *exception: object) -> None:
        self._stopping.set()
        for thread in self._threads:
            thread.join(60)
        crds.release_finalizers(self.site)

    def add_pool(self, name: str) -> None:
        roles = [name] if name in ("master", "worker") else ["worker", name]
        spec = {
            "machineConfigSelector": {"matchExpressions": [{"key": ROLE, "operator": "In", "values": roles}]},
            "nodeSelector": {"matchLabels": {f"node-role.kubernetes.io/{name}": "", SITE_LABEL: self.site.name}},
        }
        self.create(crds.new("MachineConfigPool", name, spec, labels=pool_selector(name)["matchLabels"]))

    def wait_until_updated(self, *pools: str) -> None:
        def updated() -> bool:
            return all(
                pool.get("status", {}).get("observedGeneration") == pool["metadata"]["generation"]
                and pool["status"]["readyMachineCount"] == pool["status"]["machineCount"] == len(nodes)
                for pool, nodes in self._membership()
                if pool["metadata"]["name"] in pools
            )

        wait_until(updated, f"the pools {pools} to be updated", 400)

    def get(self, kind: str, name: str) -> dict:
        return self.site.api.request("GET", crds.path(kind, name))

    def all(self, kind: str) -> list[dict]:
        return self.site.api.request("GET", crds.path(kind))["items"]

    def create(self, item: dict) -> None:
        self.site.api.request("POST", crds.path(item["kind"]), item)

    def patch(self, kind: str, name: str, changes: dict) -> None:
        self.site.api.request("PATCH", crds.path(kind, name), changes, "merge-patch+json")

    def set_status(self, kind: str, name: str, **status: object) -> None:
        self.patch(kind, f"{name}/status", {"status": status})

    def _repeat(self, work: Callable[[], None]) -> None:
        while not self._stopping.wait(0.5):
            try:
                work()
            except Exception:  # a controller tries again
                traceback.print_exc()

    def _sync(self) -> None:
        if not self.holding:
            self._render()
            self._sync_kubelet_configs()
            self._sync_profiles()
        for pool, nodes in self._membership():
            seen = self._seen.setdefault((pool["metadata"]["name"], pool["metadata"]["generation"]), time.monotonic())
            if "configuration" in pool["spec"] and time.monotonic() - seen > LAG:
                self._sync_pool(pool, nodes)

    def _sync_profiles(self) -> None:
        for profile in self.all("PerformanceProfile"):
            if profile["metadata"].get("annotations", {}).get(tuning.PAUSE) == "true":
                continue
            if objection := tuning.objection(profile):
                raise AssertionError(f"The webhook, which is not played, would have refused this: {objection}")
            pool = tuning.pool_of(profile, self.all("MachineConfigPool"))
            self._keep(tuning.machine_config(profile))
            self._keep(tuning.kubelet_config(profile, pool))
            nodes = next(nodes for each, nodes in self._membership() if _name(each) == _name(pool))
            if nodes and all(map(scheduling.is_ready, nodes)) and not self.tuned_is_slow:
                self._keep(tuning.kernel_arguments(profile, pool))

    def _keep(self, item: dict) -> None:
        """Any edit of its spec is undone."""
        found = next((each for each in self.all(item["kind"]) if _name(each) == _name(item)), None)
        if found is None:
            self.create(item)
        elif found["spec"] != item["spec"]:
            self.site.api.request("PUT", crds.path(item["kind"], _name(item)), {**found, "spec": item["spec"]})

    def _sync_kubelet_configs(self) -> None:
        configs = self.all("KubeletConfig")
        for config in configs:
            name, metadata = config["metadata"]["name"], config["metadata"]
            if "deletionTimestamp" in metadata:
                for generated in metadata["finalizers"]:
                    self._delete_machine_config(generated)
                self.patch("KubeletConfig", name, {"metadata": {"finalizers": None}})
            elif config.get("status", {}).get("observedGeneration") != metadata["generation"]:
                failure = rendering.objection(config["spec"]) or self._generate(config, configs)
                outcome = {"type": "Failure" if failure else "Success", "status": "True", "message": failure or ""}
                history = [*config.get("status", {}).get("conditions", ()), outcome][-3:]
                self.set_status("KubeletConfig", name, observedGeneration=metadata["generation"], conditions=history)

    def _generate(self, config: dict, configs: list[dict]) -> str | None:
        metadata = config["metadata"]
        selector = config["spec"].get("machineConfigPoolSelector")
        pools = [pool for pool in self.all("MachineConfigPool") if matches(selector, pool)]
        if not pools:
            return "could not find any MachineConfigPool set for KubeletConfig"
        suffix = metadata.get("annotations", {}).get(SUFFIX)
        if suffix is None:
            rivals = [each for each in configs if matches(each["spec"].get("machineConfigPoolSelector"), pools[0])]
            highest = max(int(each["metadata"].get("annotations", {}).get(SUFFIX) or 0) for each in rivals)
            suffix = str(highest + 1) if len(rivals) > 1 else ""
            annotations = {**dict.fromkeys(metadata.get("annotations", ())), SUFFIX: suffix}
            self.patch("KubeletConfig", metadata["name"], {"metadata": {"annotations": annotations}})

        spec = {"config": rendering.ignition(rendering.kubelet_files(self._template, config["spec"]))}
        owner = {"apiVersion": f"{GROUP}/v1", "kind": "KubeletConfig", "name": metadata["name"], "uid": metadata["uid"]}
        names = {role: f"99-{role}-generated-kubelet-{suffix}".rstrip("-") for role in map(_name, pools)}
        for role, name in names.items():
            more = {"labels": {ROLE: role}, "annotations": GENERATED, "ownerReferences": [owner]}
            self.site.apply(crds.new("MachineConfig", name, spec, **more))
        self.patch("KubeletConfig", metadata["name"], {"metadata": {"finalizers": list(names.values())}})
        return None

    def _delete_machine_config(self, name: str) -> None:
        try:
            self.site.api.request("DELETE", crds.path("MachineConfig", name))
        except ApiError as error:
            if error.status != 404:
                raise

    def _render(self) -> None:
        """It runs before the KubeletConfigs are looked at, so two objects written together are rendered apart."""
        machine_configs = self.all("MachineConfig")
        for pool in self.all("MachineConfigPool"):
            configuration, spec = rendering.render(pool, machine_configs)
            if configuration != pool["spec"].get("configuration"):
                self.site.apply(crds.new("MachineConfig", configuration["name"], spec))
                self.patch("MachineConfigPool", _name(pool), {"spec": {"configuration": configuration}})

    def _membership(self) -> list[tuple[dict, list[dict]]]:
        pools, nodes = self.all("MachineConfigPool"), self.site.get("nodes")
        return [(pool, [node for node in nodes if scheduling.pool_of(node, pools) == _name(pool)]) for pool in pools]

    def _sync_pool(self, pool: dict, nodes: list[dict]) -> None:
        target = pool["spec"]["configuration"]["name"]
        unavailable = [node for node in nodes if scheduling.is_unavailable(node)]
        updated = [node for node in nodes if scheduling.is_done(node) and told(node, "currentConfig") == target]
        degraded = [node for node in nodes if told(node, "state") == "Degraded"]
        if not pool["spec"].get("paused"):
            for node in scheduling.next_nodes(pool, nodes):
                if self._daemon(node).node.name not in self.not_yet:
                    self._daemon(node).annotate(desiredConfig=target)

        done = len(updated) == len(nodes) and not unavailable
        reasons = ", ".join(f"Node {_name(node)} is reporting: {told(node, 'reason')}" for node in degraded)
        holding = {"Updated": done, "Updating": not done, "NodeDegraded": bool(degraded), "Degraded": bool(degraded)}
        status = {
            "observedGeneration": pool["metadata"]["generation"],
            "machineCount": len(nodes),
            "updatedMachineCount": len(updated),
            "readyMachineCount": sum(node not in unavailable for node in updated),
            "unavailableMachineCount": len(unavailable),
            "degradedMachineCount": len(degraded),
            "conditions": [
                {"type": kind, "status": str(holds), "message": reasons if kind == "NodeDegraded" else ""}
                for kind, holds in holding.items()
            ],
            **({"configuration": pool["spec"]["configuration"]} if done else {}),
        }
        if any(pool.get("status", {}).get(key) != value for key, value in status.items()):
            self.set_status("MachineConfigPool", _name(pool), **status)

    def _daemon(self, node: dict) -> Daemon:
        return self.daemons[self.site.node(_name(node)).name]


def _name(item: dict) -> str:
    return item["metadata"]["name"]
