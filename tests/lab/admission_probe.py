"""Offers pods to a real kubelet, through the lab's API server, and sees what each one gets.

The node has no pod network. Its kubelet admits pods and books their CPUs, but starts none, so a pod costs little.
"""

import contextlib
import copy
import itertools
import json
import queue
import shlex
import shutil
import subprocess
import sys
import time
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path

from . import certificates, parts, places, runtime
from .errors import LabError
from .files import Files
from .site import Site
from .start_probe import CONFIG, HEADER, MEMORY_STATE, STANDALONE, STATE
from .topology import Topology
from .waiting import wait_until

KUBECONFIG = "/etc/kubernetes/kubelet.conf"
HUGE_PAGE_KB = {"hugepages-2Mi": 2**11, "hugepages-1Gi": 2**20}
QUICK = {"kubeAPIQPS": 500, "kubeAPIBurst": 500, "eventRecordQPS": 1, "eventBurst": 1}
FIRST_BATCH = '"SyncLoop ADD" source="api"'
EXITED = "lab: the kubelet exited"
SCRIPT = """
mount -t tmpfs tmpfs /sys/kernel/mm && cp -r /opt/hugepages /sys/kernel/mm
containerd >/var/log/containerd.log 2>&1 &
until grep -qs 'successfully booted' /var/log/containerd.log; do sleep 0.02; done
{kubelet}
echo {exited}
exec sleep infinity
"""


class AdmissionProbe:
    """`case` is an input of `pin_verdict`, without flags or drop-ins. Threads may share a probe."""

    def __init__(self, site: Site) -> None:
        self.site = site
        self._numbers = itertools.count(1)
        self._addresses: queue.SimpleQueue[int] = queue.SimpleQueue()
        for address in range(1, 200):
            self._addresses.put(address)

    @contextlib.contextmanager
    def node(self) -> Iterator["ProbeNode"]:
        node = ProbeNode(self.site, f"{self.site.name}-{next(self._numbers)}", self._addresses.get())
        try:
            yield node
        finally:
            node.remove()
            self._addresses.put(node.address)


class ProbeNode:
    def __init__(self, site: Site, name: str, address: int) -> None:
        self.site, self.name, self.address = site, name, address
        self._directory = site.directory / "probes" / name
        self._pods = site.api.path("pods", site.namespace)
        self._machine: subprocess.Popen | None = None
        self._last_creation = 0.0

    def boot(self, case: Mapping, present: list[dict] | None = None) -> list[dict]:
        """Starts the kubelet on a new disk. Returns what becomes of `present`, the pods that it had before."""
        self.power_off()
        for pod in present or ():
            status = {"phase": "Pending", "qosClass": pod["status"]["qosClass"]}
            change = [{"op": "replace", "path": "/status", "value": status}]
            self.site.api.request("PATCH", f"{self._path(pod)}/status", change, "json-patch+json")
        self._prepare(case)
        command = [sys.executable, "-m", "tests.lab.sandbox", self._directory]
        with self.site.network(), (self._directory / "console.log").open("w") as log:
            self._machine = subprocess.Popen(
                command, cwd=places.CHECKOUT, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        self._wait(lambda: FIRST_BATCH in self._log() and self.site.get("node", self.name), "its start")
        return [self._observe(pod) for pod in present or ()]

    def offer(self, manifests: list[dict], spaced: bool = False) -> list[tuple[dict, dict]]:
        """Each pod as created, and its fate. `spaced` makes each a second younger, by which a restart orders them."""
        # The kubelet takes new pods one by one, in the order of its watch.
        pods = [self._create(manifest, spaced) for manifest in manifests]
        return [(pod, self._observe(pod)) for pod in pods]

    def _create(self, manifest: dict, spaced: bool) -> dict:
        pod = copy.deepcopy(manifest)
        pod["metadata"] = {"name": f"{self.name}-{pod['metadata']['name']}"}
        pod["spec"].update(nodeName=self.name, tolerations=[{"operator": "Exists"}], terminationGracePeriodSeconds=0)
        for container in pod["spec"]["containers"] + pod["spec"].get("initContainers", []):
            container["image"] = runtime.IMAGE
        if spaced:
            time.sleep(max(0.0, int(self._last_creation) + 1 - time.time()))
        created = self.site.api.request("POST", self._pods, pod)
        self._last_creation = time.time()
        return created

    def read(self, path: str) -> str | None:
        file = Path(f"/proc/{self._machine.pid}/root{self._directory}/disk{path}")
        return file.read_text() if file.exists() else None

    def power_off(self) -> None:
        if self._machine:
            self._machine.terminate()
            self._machine.wait()
            self._machine = None
        shutil.rmtree(self._directory, ignore_errors=True)

    def delete(self, pod: dict) -> None:
        self.site.api.request("DELETE", self._path(pod))

    def remove(self) -> None:
        self.power_off()
        api = self.site.api
        api.request("DELETE", self._pods, fieldSelector=f"spec.nodeName={self.name}")
        for path in (api.path("nodes"), api.path("leases", "kube-node-lease")):
            api.request("DELETE", path, fieldSelector=f"metadata.name={self.name}")

    def _path(self, pod: dict) -> str:
        return f"{self._pods}/{pod['metadata']['name']}"

    def _observe(self, pod: dict) -> dict:
        def judged() -> dict | None:
            status = self.site.api.request("GET", self._path(pod))["status"]
            return status if status["phase"] == "Failed" or status.get("containerStatuses") else None

        status = self._wait(judged, f"its answer to {pod['metadata']['name']}")
        if status["phase"] == "Failed":
            return {"admitted": False, "reason": status["reason"]}
        entries = json.loads(self.read(STATE)).get("entries", {})
        return {"admitted": True, "cpus": entries.get(pod["metadata"]["uid"], {})}

    def _log(self) -> str:
        return (self._directory / "console.log").read_text(errors="replace")

    def _wait(self, condition, what: str):
        def met():
            value = condition()
            if not value and (EXITED in self._log() or self._machine.poll() is not None):
                raise LabError("The kubelet has ended.")
            return value

        try:
            return wait_until(met, what, interval=0.25)
        except LabError as error:
            raise LabError(f"{self.name}: {error} Its last lines:\n{self._log()[-3000:]}") from None

    def _prepare(self, case: Mapping) -> None:
        version, subnet = case["kubelet_version"], self.site.ticket.subnet
        address = f"10.77.{subnet}.{self.address}"
        files = Files(self._directory / "files")
        files.write("/etc/containerd/config.toml", runtime.SANDBOX_CONTAINERD)
        files.write("/etc/passwd", "root:x:0:0::/root:/bin/sh\n")
        files.write("/etc/hosts", f"127.0.0.1 localhost\n{address} {self.name}\n")
        files.write("/etc/machine-id", uuid.uuid4().hex)
        # As a node it is often refused a pod that is a moment old, and then tries again only after ten seconds.
        login = places.token("lab")
        files.write(KUBECONFIG, certificates.kubeconfig(places.API_SERVER, places.CLUSTER, login), 0o600)
        base = runtime.sandbox_kubelet_config(version)
        gates = {**base.get("featureGates", {}), **case["config"].get("featureGates", {})}
        config = {**HEADER, **STANDALONE, **QUICK, **base, **case["config"], "featureGates": gates}
        files.write(CONFIG, json.dumps(config))
        for path, key in ((STATE, "state"), (MEMORY_STATE, "memory_state")):
            if case.get(key) is not None:
                files.write(path, case[key], 0o600)
        files.directory("/opt/hugepages")
        for resource, kilobytes in HUGE_PAGE_KB.items() if case.get("hugepages") else ():
            pages = sum(pools.get(resource, 0) for pools in case["hugepages"].values()) // 1024 // kilobytes
            files.write(f"/opt/hugepages/hugepages-{kilobytes}kB/nr_hugepages", f"{pages}\n")

        kubelet = [str(parts.kubelet(version)), f"--config={CONFIG}", f"--kubeconfig={KUBECONFIG}", "-v=2"]
        kubelet += [f"--node-labels={places.SITE_LABEL}={self.site.name}", *runtime.runtime_flags(version)]
        machine = {
            "hostname": self.name,
            "command": ["/bin/sh", "-c", SCRIPT.format(kubelet=shlex.join(kubelet), exited=EXITED)],
            "kernel_view": _kernel_view(case),
            "packages": [str(parts.node_root())],
            "cache": str(parts.CACHE),
            "lifeline": str(self.site.ticket.path),
            "network": {
                "bridge": places.BRIDGE,
                "port": f"port{subnet}-{self.address}",
                "mac": f"02:00:0a:4d:{subnet:02x}:{self.address:02x}",
                "address": f"{address}/16",
            },
        }
        (self._directory / "machine.json").write_text(json.dumps(machine))


def _kernel_view(case: Mapping) -> dict:
    """The lab's view of the CPUs, with the case's distances, huge pages and L3 caches laid over it."""
    view = Topology.of(case["cpus"], case["numa_memory"]).kernel_view()
    files = view["files"]
    for numa, row in enumerate(case.get("numa_distances") or ()):
        files[f"node/node{numa}/distance"] = " ".join(map(str, row))
    for numa, pools in (case.get("hugepages") or {}).items():
        for resource, kilobytes in HUGE_PAGE_KB.items():
            pages = pools.get(resource, 0) // 1024 // kilobytes
            files[f"node/node{numa}/hugepages/hugepages-{kilobytes}kB/nr_hugepages"] = pages
    for cache, listed in enumerate(case.get("uncore_caches") or ()):
        cpus = [int(cpu) for cpu in listed.split(",")]
        bits = sum(1 << cpu for cpu in cpus)
        mask = ",".join(f"{bits >> 32 * word & 0xFFFFFFFF:08x}" for word in reversed(range(max(cpus) // 32 + 1)))
        for cpu in cpus:
            view["directories"].remove(f"cpu/cpu{cpu}/cache")
            for name, value in {"id": cache, "level": 3, "type": "Unified", "size": "32768K"}.items():
                files[f"cpu/cpu{cpu}/cache/index3/{name}"] = value
            files[f"cpu/cpu{cpu}/cache/index3/shared_cpu_map"] = mask
    return view
