"""Has a release's own playbooks write each stored format in the lab, and copies what they left.

A run is held in the middle for the copy called `cut_off`, and let go for the one called `finished`.
"""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from tests.lab import smt
from tests.lab.evidence import STATIC, report_of
from tests.lab.faults import holds
from tests.lab.node import Node
from tests.lab.playbooks import Result, Run
from tests.lab.site import Site
from tests.lab.stand_ins.openshift4 import crds
from tests.lab.stand_ins.openshift4.operator import Operator, pool_selector
from tests.lab.stand_ins.rke import client as rke
from tests.lab.stand_ins.rke.rancher import Rancher
from tests.lab.waiting import wait_until

Recordings = Iterator[tuple[str, Any]]

QUICK = {"cpu_manager_stable_seconds": 1, "cpu_manager_watch_seconds": 0}
TOPOLOGY = "1x2x2"
WATCHER_ORDER = "/var/lib/nodeops-cpu-manager/watcher/order.json"
REBOOT_TASKS = "- ansible.builtin.command: 'true'\n"
# Between them they use every variable that goes into the rebooted mark.
REBOOT_REQUESTS = [
    {},
    {"policy": "static", "reserved_cores": 1, "smt": "on"},
    {
        "policy": " Static",
        "policy_options": "full-pcpus-only=true",
        "reserved_cpus": "2,0",
        "kube_reserved": "cpu=500m,memory=100Mi",
        "system_reserved": {"cpu": 0.25},
        "settings": {"topologyManagerPolicy": "best-effort", "cpuManagerReconcilePeriod": "5s"},
        "reboot_tasks": REBOOT_TASKS,
    },
]

# Left out: the transaction's copy of our code, and the random bytes that it sets aside for a full disk.
_READ_FILES = """
import glob, json, os
patterns = (
    "/var/lib/nodeops-cpu-manager/transactions/*/", "/var/lib/nodeops-cpu-manager/watcher/", "/var/lib/kubelet/",
    "/etc/default/", "/etc/kubernetes/*.d/", "/etc/systemd/system/", "/etc/systemd/system/*.d/",
    "/usr/lib/systemd/system/", "/usr/lib/systemd/system/*.d/",
)
paths = [path for pattern in patterns for name in ("*", ".*") for path in glob.glob(pattern + name)]
ours = [path for path in paths if ("kubelet" in path or "nodeops" in path) and not path.endswith("/ballast")]
print(json.dumps({path: open(path).read() for path in ours if os.path.isfile(path)}))
"""


class Release:
    """Runs that release's playbooks on a site."""

    def __init__(self, site: Site, collections_path: Path) -> None:
        self.site = site
        self._environment = {"ANSIBLE_COLLECTIONS_PATH": str(collections_path)}
        site.set_vars(**QUICK)

    def start(self, playbook: str | list[dict], variables: dict, env: dict | None = None) -> Run:
        return self.site.start_playbook(playbook, vars=variables, env={**self._environment, **(env or {})})


def _wait_during(run: Run, condition: Callable[[], object], what: str) -> None:
    wait_until(lambda: condition() or run.process.poll() is not None, what, 300, 0.2)
    assert run.process.poll() is None, f"The run ended before {what}:\n{run.output}"


def _succeeded(run: Run) -> Result:
    result = run.wait()
    assert result.rc == 0, "The run failed."
    return result


def _files(node: Node) -> dict[str, str]:
    return json.loads(node.run(["python3", "-c", _READ_FILES]).stdout)


def _systemd_node(node: Node) -> dict:
    return {"files": _files(node), "smt": node.read("/sys/devices/system/cpu/smt/control").strip()}


def _rke1_node(node: Node) -> dict:
    return {"files": _files(node), "containers": rke.kubelet_containers(node)}


def _node_object(node: Node) -> dict:
    return {key: value for key, value in node.object().items() if key != "status"}


def kubeadm(collections_path: Path) -> Recordings:
    """Journals of files and of SMT, the three kinds of cordon record, the lock, and reports."""
    with Site("record-kubeadm") as site:
        node, _ = site.add_nodes("w1", "w2", topology=TOPOLOGY)  # a cluster of one node is never cordoned
        release = Release(site, collections_path)
        site.set_vars(cpu_manager_hosts="w1")
        holds.install(node)
        smt.install_stand_in(node, TOPOLOGY)

        def rollout(variables: dict, step: str) -> tuple[dict, dict]:
            """What the node held, and what the cluster and the controller did."""
            before = _systemd_node(node)
            holds.arm(node, step)
            run = release.start("rollout", variables)
            _wait_during(run, lambda: holds.held_process(node), "the transaction was held")
            cut_off = _systemd_node(node)
            others = {"node": _node_object(node), "lock": site.get("configmap", "cpu-manager-rollout-lock")}
            holds.release(node)
            others["report"] = report_of(_succeeded(run))
            return {
                "variables": variables,
                "before": before,
                "cut_off": cut_off,
                "finished": _systemd_node(node),
            }, others

        yield "report_audit", report_of(_succeeded(release.start("audit", STATIC)))
        yield "report_refused", report_of(release.start("rollout", {**STATIC, "cpu_manager_reserved_cpus": 9}).wait())
        journal, ours = rollout(STATIC, "half_written")
        yield from {"journal_files": journal, "lock": ours["lock"], "report_rollout": ours["report"]}.items()
        journal, undrained = rollout({"cpu_manager_smt": "off", "cpu_manager_drain": False}, "written")
        yield "journal_smt", journal
        site.kubectl("cordon", node.node_name)
        _, theirs = rollout({"cpu_manager_policy": "none"}, "written")
        yield "cordon", {"ours": ours["node"], "theirs": theirs["node"], "none": undrained["node"]}


def reboot(collections_path: Path) -> Recordings:
    """A run that ends removes the mark, so there is no finished one."""
    with Site("record-reboot") as site:
        (node,) = site.add_nodes("w1", topology=TOPOLOGY)
        release, held, tasks = Release(site, collections_path), site.directory / "held", site.directory / "tasks.yml"
        site.set_vars(cpu_manager_hosts="w1", cpu_manager_allow_reboot=True)
        smt.install_stand_in(node, TOPOLOGY)
        tasks.write_text(REBOOT_TASKS)
        marks = []
        for request in REBOOT_REQUESTS:
            variables = {f"cpu_manager_{name}": value for name, value in request.items()}
            on_disk = {"cpu_manager_reboot_tasks": tasks} if "reboot_tasks" in request else {}
            run = release.start("reboot", {**variables, **on_disk}, env=holds.environment("inspected", held))
            _wait_during(run, held.exists, "the node was verified")
            mark = node.object()["metadata"]["annotations"]["cpu-manager.nodeops/rebooted"]
            marks.append({"variables": variables, "boot_id": node.boot_id(), "mark": mark})
            held.unlink()
            _succeeded(run)
        yield "rebooted", marks


def rke1(collections_path: Path) -> Recordings:
    """Cut off in the middle of the swap: the old container is retired, and the new one does not exist yet."""
    with Site("record-rke1") as site:
        (node,) = site.add_nodes("w1", layout="rke1", kubelet="1.31.4", topology=TOPOLOGY)
        holds.install(node)
        before = _rke1_node(node)
        node.write("/run/hold/at", json.dumps({"phase": "writing", "event": "http.client.send", "text": "/create"}))
        run = Release(site, collections_path).start("rollout", {**STATIC, "cpu_manager_hosts": "w1"})
        _wait_during(run, lambda: holds.held_process(node), "the transaction was held")
        cut_off = _rke1_node(node)
        holds.release(node)
        _succeeded(run)
        yield "journal_rke1", {"variables": STATIC, "before": before, "cut_off": cut_off, "finished": _rke1_node(node)}


def rancher(collections_path: Path) -> Recordings:
    """Cut off with the watcher armed and Rancher yet to begin; `finished` is when Rancher is through.

    The module tells Rancher, since the playbook would refuse while other sites have nodes. The playbook then follows.
    """
    config = {"services": {"kubelet": {"extraArgs": {"v": "1"}}}, "upgradeStrategy": {"maxUnavailableWorker": "10%"}}
    with Site("record-rancher") as site:
        options = {"rancher": "worker", "extra_args": {"v": "1"}}
        (node,) = site.add_nodes("w1", layout="rke1", kubelet="1.31.4", topology=TOPOLOGY, layout_options=options)
        site.grant("cpu-manager-rancher")
        with Rancher(site, "c-b7x2k", config) as server:
            site.set_vars(cpu_manager_hosts="w1", cpu_manager_rancher_cluster=server.id)
            site.set_vars(cpu_manager_rancher_kubeconfig=str(site.rollout_kubeconfig))

            def look() -> dict:
                return {**_rke1_node(node), "cluster": server.cluster()}

            settings = {"cpuManagerPolicy": "static", "reservedSystemCPUs": "0"}
            arguments = {"kubeconfig": str(site.rollout_kubeconfig), "cluster": server.id, "settings": settings}
            task = {"nodeops.cpu_manager.rancher_kubelet_args": {**arguments, "allow_pending_reset": True}}
            release, before = Release(site, collections_path), look()
            with server.paused:
                _succeeded(release.start([{"hosts": "localhost", "gather_facts": False, "tasks": [task]}], {}))
                run = release.start("rollout", STATIC)
                _wait_during(run, lambda: '"owner": [' in _files(node).get(WATCHER_ORDER, ""), "the watcher ran")
                run.kill()
                cut_off = look()
            server.wait_until_done()
            yield "rancher", {"variables": STATIC, "before": before, "cut_off": cut_off, "finished": look()}


def openshift4(collections_path: Path) -> Recordings:
    """Cut off with the pool paused and its objects written, before the operator has rendered them."""
    variables = {"cpu_manager_policy": "static", "cpu_manager_smt": "off"}
    with Site("record-openshift4") as site:
        site.add_nodes("w1", layout="openshift4", topology=TOPOLOGY, labels={"node-role.kubernetes.io/worker": ""})
        site.grant("cpu-manager-openshift4")
        site.set_vars(cpu_manager_pool="worker", cpu_manager_allow_reboot=True)
        spec = {"machineConfigPoolSelector": pool_selector("worker"), "kubeletConfig": {"maxPods": 77}}
        with Operator(site, crds.new("KubeletConfig", "max-pods", spec)) as operator:

            def look() -> dict:
                objects = {kind: operator.all(kind) for kind in ("MachineConfigPool", "KubeletConfig", "MachineConfig")}
                return {**objects, "Node": site.get("nodes")}

            before = look()
            operator.holding = True
            run = Release(site, collections_path).start("rollout", variables)
            _wait_during(run, lambda: "nosmt" in str(operator.all("MachineConfig")), "the objects were written")
            cut_off = look()
            operator.holding = False
            _succeeded(run)
            yield "openshift4", {"variables": variables, "before": before, "cut_off": cut_off, "finished": look()}


RECORDERS = {recorder.__name__: recorder for recorder in (kubeadm, reboot, rke1, rancher, openshift4)}
