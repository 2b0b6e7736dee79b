"""OpenShift 3 nodes and node groups, as data."""

from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._distributions import all_flavors
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._distributions.openshift3.node_groups import NodeGroup
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._node.detection import detect
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._node.flavor import Choices
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._node.reading import Reading

from tests.unit import snapshots

NODE_CONFIG = "/etc/origin/node/node-config.yaml"
SYSCONFIG = "/etc/sysconfig/atomic-openshift-node"
VOLUMES = "/var/lib/origin/openshift.local.volumes"
STATE = f"{VOLUMES}/cpu_manager_state"
TEXT = f"""\
kind: NodeConfig
kubeletArguments:
  feature-gates:
  - RotateKubeletClientCertificate=true
  node-labels:
  - node-role.kubernetes.io/compute=true,zone=a
volumeDirectory: {VOLUMES}
"""
COMPUTE = NodeGroup("compute", "compute", {"node-config.yaml": TEXT, "volume-config.yaml": "kind: VolumeConfig\n"})
STATIC = {"cpuManagerPolicy": "static", "kubeReserved": {"cpu": "500m"}}


def node(files=None, hyperkube="v1.10.0+b81c8f8", command="/usr/local/bin/openshift-node", argv=None, **options):
    """Incident A's node in the group `compute`. It is stopped unless `argv` gives its process."""
    unit = options.get("unit", "atomic-openshift-node.service")
    texts = {
        f"/etc/systemd/system/{unit}": f"[Service]\nExecStart={command}\n",
        NODE_CONFIG: TEXT,
        SYSCONFIG: "DEBUG_LOGLEVEL=2\nBOOTSTRAP_CONFIG_NAME=compute\n",
        STATE: '{"policyName":"none","defaultCpuSet":""}',
        f"{VOLUMES}/memory_manager_state": None,
        **(files or {}),
    }
    process = {"identity": [7, 7], "argv": argv, "started": snapshots.STARTED, "ancestors": [7]}
    described = {"properties": {}, "files": [f"/etc/systemd/system/{unit}"], "main": None, "log": ""}
    base = snapshots.node(running=False, cores=2).snapshot
    modified = {path: snapshots.STARTED + (5 if path in options.get("newer", ()) else -5) for path in texts}
    read = {
        path: {"text": text, "sha256": snapshots.sha256(text), "modified": modified[path]}
        for path, text in texts.items()
    }
    snapshot = base.assuming(
        {
            "files": {**base.raw["files"], **read},
            "units": {unit: described},
            "versions": {"/usr/bin/hyperkube": f"Kubernetes {hyperkube}"} if hyperkube else {},
            "kubelets": [process] if argv else [],
        }
    )
    return Reading(detect(all_flavors(), snapshot, Choices()), snapshot)
