"""A cluster of one node, which the real kubeadm makes and upgrades. It has no add-ons, and its etcd runs outside."""

import json
import subprocess
from typing import Any

import yaml

from . import own_plane, parts
from .errors import LabError
from .kubeadm_releases import REPOSITORY
from .node import Node

API_VERSION = "kubeadm.k8s.io/v1beta4"
DRIVE = "/dev/disk/by-id/virtio-"
PATIENCE = 1200  # seconds; under emulation everything is slow
TIMEOUTS = dict.fromkeys(
    ("controlPlaneComponentHealthCheck", "kubeletHealthCheck", "kubernetesAPICall", "upgradeManifests"), f"{PATIENCE}s"
)


class KubeadmCluster:
    """`node` is a guest with the layout `for_kubeadm`."""

    def __init__(self, node: Node) -> None:
        self.node = node
        self.kubeconfig = node.directory / "admin.conf"
        # The lab's etcd is older than kubeadm asks for, and an upgrade checks CoreDNS even where it is disabled.
        ignored = ["ExternalEtcdVersion", "CoreDNSUnsupportedPlugins", "CoreDNSMigration"]
        self._preflight = {"imagePullPolicy": "Never", "ignorePreflightErrors": ignored}

    def init(self, version: str) -> None:
        etcd = own_plane.start_etcd(self.node.site.ticket)
        self._install(version, "kubeadm", "kubelet")
        self._import_images(version)
        no_election = {"name": "leader-elect", "value": "false"}
        patient = {"name": "node-monitor-grace-period", "value": f"{PATIENCE}s"}
        init = {
            "kind": "InitConfiguration",
            "localAPIEndpoint": {"advertiseAddress": self.node.address},
            "nodeRegistration": {"taints": [], **self._preflight},
            "timeouts": TIMEOUTS,
        }
        cluster = {
            "kind": "ClusterConfiguration",
            "kubernetesVersion": f"v{version}",
            "imageRepository": REPOSITORY,
            "encryptionAlgorithm": "ECDSA-P256",  # making RSA keys would take minutes
            "etcd": {"external": {"endpoints": [etcd]}},
            "dns": {"disabled": True},
            "proxy": {"disabled": True},
            "controllerManager": {"extraArgs": [no_election, patient]},
            "scheduler": {"extraArgs": [no_election]},
        }
        kubelet = {
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "makeIPTablesUtilChains": False,  # nodes have no iptables
        }
        self._kubeadm("init", [init, cluster, kubelet])
        self.kubeconfig.write_text(self.node.read("/etc/kubernetes/admin.conf"))

    def upgrade_control_plane(self, version: str) -> None:
        """All of `kubeadm upgrade apply`, which also writes the kubelet's configuration anew."""
        self._install(version, "kubeadm")
        self._import_images(version)
        apply = {"kubernetesVersion": f"v{version}", **self._preflight}
        self._kubeadm("upgrade apply --yes", [{"kind": "UpgradeConfiguration", "apply": apply, "timeouts": TIMEOUTS}])

    def upgrade_kubelet(self, version: str) -> None:
        self._install(version, "kubelet")
        self.node.run("systemctl daemon-reload && systemctl restart kubelet")

    def kubectl(self, *arguments: str, input: str = "") -> str:
        """What it prints. It runs outside the guest, as kubeadm's admin."""
        options = [f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.node.directory}/kubectl"]
        with self.node.site.network():
            done = subprocess.run([parts.kubectl(), *options, *arguments], input=input, capture_output=True, text=True)
        if done.returncode != 0:
            raise LabError(f"kubectl {' '.join(arguments)} exited with {done.returncode}:\n{done.stderr}")
        return done.stdout

    def get(self, path: str) -> Any:
        return json.loads(self.kubectl("get", "--raw", path))

    def _install(self, version: str, *programs: str) -> None:
        archive = f"{DRIVE}programs-{version}"
        self.node.run(["tar", "-xf", archive, "--no-same-owner", "-C", "/usr/bin", *programs], timeout=PATIENCE)

    def _import_images(self, version: str) -> None:
        load = f"ctr -n k8s.io images import {DRIVE}images-{version}"
        self.node.run(f"systemctl start containerd && {load}", timeout=PATIENCE)

    def _kubeadm(self, command: str, documents: list[dict]) -> None:
        self.node.write("/root/kubeadm.yaml", yaml.safe_dump_all({"apiVersion": API_VERSION, **d} for d in documents))
        logged = f"set -o pipefail; kubeadm {command} --config /root/kubeadm.yaml 2>&1 | tee /root/kubeadm.log"
        done = self.node.run(["bash", "-c", logged], timeout=2 * PATIENCE)
        print(f"$ kubeadm {command}\n{done.stdout}")
