"""A node group of OpenShift 3 with its nodes, on the layout `openshift3`."""

import hashlib
import json
import re
from collections.abc import Mapping

from .api import ApiError
from .layouts.openshift3 import SYNC_UNIT
from .node import Node
from .site import Site
from .waiting import wait_until

NAMESPACE = "openshift-node"
NODE_CONFIG = "/etc/origin/node/node-config.yaml"
STATE = "/var/lib/origin/openshift.local.volumes/cpu_manager_state"
KUBELET = "1.21.2"  # the oldest that the lab runs
GROUP_TEXT = """\
kind: NodeConfig
apiVersion: v1
dnsDomain: cluster.local
kubeletArguments:
  # Certificates are rotated.
  feature-gates:
  - RotateKubeletServerCertificate=true,ExpandPersistentVolumes=true
  node-labels:
  - region=primary
  pod-manifest-path:
  - /etc/origin/node/pods
masterKubeConfig: node.kubeconfig
volumeDirectory: /var/lib/origin/openshift.local.volumes
"""


def base_group(site: Site) -> str:
    return f"{site.namespace}-compute"


def add_nodes(site: Site, **options_by_name: Mapping) -> list[Node]:
    """Nodes with 4 CPUs and Python 2.7 in the site's base group, each with its layout options, synced and Ready."""
    _create_shared_objects(site)
    group = {"name": base_group(site), "namespace": NAMESPACE}
    site.apply({"apiVersion": "v1", "kind": "ConfigMap", "metadata": group, "data": {"node-config.yaml": GROUP_TEXT}})
    common = {"group": base_group(site), "node_config": GROUP_TEXT}
    specs = [{"name": name, "layout_options": {**common, **options}} for name, options in options_by_name.items()]
    nodes = site.add_nodes(*specs, layout="openshift3", kubelet=KUBELET, python="2.7", topology="1x4x1")
    for node in nodes:
        wait_until(lambda node=node: is_synced(node), f"the sync pod of {node.name}")
        wait_for_kubelet(node)
    return nodes


def _create_shared_objects(site: Site) -> None:
    """Every site needs these under the same name, so they are no site's own and stay until the lab ends."""
    rbac = "rbac.authorization.k8s.io"
    role = {"rules": [{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"]}]}
    binding = {
        "roleRef": {"apiGroup": rbac, "kind": "Role", "name": "sync"},
        "subjects": [{"apiGroup": rbac, "kind": "Group", "name": "system:nodes"}],
    }
    for kind, name, body in (("Namespace", NAMESPACE, {}), ("Role", "sync", role), ("RoleBinding", "sync", binding)):
        try:
            site.api.request("POST", site.api.path(kind, NAMESPACE), {"metadata": {"name": name}, **body})
        except ApiError as error:
            if error.status != 409:
                raise


def service_of(node: Node) -> str:
    return node.spec.layout_options.get("service", "atomic-openshift-node")


def group_of(node: Node) -> str:
    return re.findall(r"^BOOTSTRAP_CONFIG_NAME=(.*)", node.read(f"/etc/sysconfig/{service_of(node)}"), re.MULTILINE)[0]


def group_text(site: Site, name: str) -> str:
    return site.get("configmap", name, NAMESPACE)["data"]["node-config.yaml"]


def is_synced(node: Node) -> bool:
    """The node's file is what the sync pod last downloaded."""
    told = node.object()["metadata"].get("annotations", {}).get("node.openshift.io/md5sum")
    return told == hashlib.md5(node.read(NODE_CONFIG).encode()).hexdigest()


def kubelet_pid(node: Node) -> str:
    return node.run(["pgrep", "-x", "kubelet"], check=False).stdout.strip()


def wait_for_kubelet(node: Node, policy: str = "none") -> None:
    """Until the process that runs now has started its managers, and has that policy."""

    def started() -> bool:
        pid = kubelet_pid(node)
        listens = pid and node.run(f"grep -q device-plugins/kubelet.sock /proc/{pid}/net/unix", check=False)
        state = node.run(["cat", STATE], check=False).stdout
        return bool(listens and listens.returncode == 0 and state and json.loads(state)["policyName"] == policy)

    wait_until(started, f"the kubelet of {node.name} to start under {policy}", 180)
    wait_until(lambda: _live_policy(node) == policy, f"the kubelet of {node.name} to answer")


def _live_policy(node: Node) -> str | None:
    try:
        return node.live_config()["cpuManagerPolicy"]
    except ApiError:
        return None


def restart_sync_pod(node: Node) -> None:
    """Returns once the new container has made a whole pass."""
    node.run(["systemctl", "stop", SYNC_UNIT])
    passes = node.journal(SYNC_UNIT).count("synced ")
    node.run(["systemctl", "start", SYNC_UNIT])
    wait_until(lambda: node.journal(SYNC_UNIT).count("synced ") > passes, f"a pass of the sync pod on {node.name}")
