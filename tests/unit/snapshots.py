"""Snapshots of made-up nodes, as data, for testing the planner."""

import hashlib

from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._distributions import all_flavors
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._host import all_host_settings, smt
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._node.detection import detect
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._node.flavor import Choices
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._node.reading import Reading
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._node.snapshot import Probe, Snapshot

UNIT = "/usr/lib/systemd/system/kubelet.service"
CONFIG = "/var/lib/kubelet/config.yaml"
FLAGS_ENV = "/var/lib/kubelet/kubeadm-flags.env"
DEFAULT_ENV = "/etc/default/kubelet"
STATE = "/var/lib/kubelet/cpu_manager_state"
HEADER = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"
NONE_STATE = '{"policyName":"none","defaultCpuSet":"","checksum":1353318690}'
STARTED = 1000.0
JOURNAL = {
    "running": False,
    "interrupted": [],
    "last": None,
    "last_change": None,
    "rolled_back": False,
    "this_boot": [],
    "backups": {},
}

KUBEADM = {
    UNIT: f"""[Service]
EnvironmentFile=-{FLAGS_ENV}
EnvironmentFile=-{DEFAULT_ENV}
ExecStart=/usr/bin/kubelet --config={CONFIG} $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS
""",
    FLAGS_ENV: 'KUBELET_KUBEADM_ARGS="--node-ip=192.0.2.1"\n',
    DEFAULT_ENV: "KUBELET_EXTRA_ARGS=\n",
    CONFIG: HEADER,
    STATE: NONE_STATE,
}


def sha256(text):
    return None if text is None else hashlib.sha256(text.encode()).hexdigest()


def start_record(process, texts, changed_since=()):
    hashes = {path: "another hash" if path in changed_since else sha256(text) for path, text in texts.items()}
    return {"id": "start", "phase": "committed", "kubelet": process["identity"], "read_at_start": hashes}


def node(files=None, version="1.34.3", cores=4, running=True, log="", newer=(), choices=None, ours=True, **raw):
    """A kubeadm node with two threads a core, and these files over its usual ones.

    If `ours`, a transaction of ours started its process, and the `newer` files have changed since.
    """
    journal = {**JOURNAL, **raw.pop("journal", {})}
    probe = sum((each.probe for each in (*all_flavors(), *all_host_settings())), Probe())
    absent = dict.fromkeys((*probe.files, "/var/lib/kubelet/memory_manager_state"))
    texts = {**absent, **KUBEADM, **(files or {})}
    directories = {*probe.directories, *(path.rpartition("/")[0] for path in texts if ".conf.d/" in path)}
    listings = {
        place: [path for path in texts if path.startswith(f"{place}/") and texts[path]] for place in directories
    }
    units = [path for path in texts if path.startswith((UNIT, "/etc/systemd/system/kubelet.service.d/"))]
    cpus = [[cpu, 0, cpu % cores, 0] for cpu in range(2 * cores)]
    snapshot = Snapshot(
        {
            "now": STARTED + 600,
            "root": True,
            "hardware": {
                "cpus": cpus,
                "uncore_caches": [[cpu[0], None] for cpu in cpus],
                "present": f"0-{len(cpus) - 1}",
                "memory_bytes": 16 << 30,
                "numa": [{"id": 0, "memory_bytes": 16 << 30, "pages": []}],
            },
            "kernel_values": {**dict.fromkeys(probe.kernel_values, ""), smt.CONTROL: "on"},
            "units": {"kubelet.service": {"properties": {}, "files": units, "main": None, "log": log}},
            "kubelets": [],
            "versions": {"/usr/bin/kubelet": f"Kubernetes v{version}"},
            "files": {
                path: {"text": text, "sha256": sha256(text), "modified": STARTED + (5 if path in newer else -5)}
                for path, text in texts.items()
            },
            "directories": {place: {"files": paths} if paths else None for place, paths in listings.items()},
            "journal": journal,
            **{key: {} for key in ("logs", "manifests", "pod_names")},
            **{key: [] for key in ("markers", "containers")},
            "socket_made": STARTED + 1,
            **raw,
        }
    )
    flavor = detect(all_flavors(), snapshot, choices or Choices())
    if running:
        argv = ["/usr/bin/kubelet", *flavor.flags(snapshot)]
        process = {"identity": [7, 7], "argv": argv, "started": STARTED, "ancestors": [7]}
        starts = [start_record(process, texts, newer)] if ours else journal["this_boot"]
        snapshot = snapshot.assuming({"kubelets": [process], "journal": {**journal, "this_boot": starts}})
    return Reading(flavor, snapshot, host_settings=all_host_settings())
