"""Made-up RKE1 nodes, as data."""

from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._change.plan import Wanted, plan_change
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._fleet.host import Host

from tests.unit import snapshots

STATIC = {"cpuManagerPolicy": "static", "reservedSystemCPUs": "0"}
STATIC_FLAGS = ["--cpu-manager-policy=static", "--reserved-cpus=0"]


def rke_node(*flags, name="w1", prefix="", cores=4, files=None, choices=None, last_switches=None, **container):
    root = f"{prefix}/var/lib/kubelet"
    found = {
        "image": "registry.example:5000/rancher/hyperkube:v1.31.4-rancher1",
        "entrypoint": ["/opt/rke-tools/entrypoint.sh", "kubelet", f"--root-dir={root}", f"--hostname-override={name}"],
        "cmd": [],
        "mounts": {root: root, "/etc/kubernetes": f"{prefix}/etc/kubernetes"},
        "running": True,
        "restarts": 0,
        "log": "",
        "has_agent": False,
        "cannot_copy": None,
        **container,
    }
    found["entrypoint"] += flags
    states = {f"{root}/cpu_manager_state": snapshots.NONE_STATE, f"{root}/memory_manager_state": None}
    last_change = last_switches and {"id": "1", "files": [], "states": [], "switches": last_switches}
    journal = {"running": False, "interrupted": [], "last": None, "last_change": last_change, "backups": {}}
    raw = {"units": {}, "kubelet_container": found, "watcher": None, "journal": journal}
    return snapshots.node({**states, **(files or {})}, cores=cores, choices=choices, **raw)


def planned_host(name, wanted, *flags, **node):
    reading = rke_node(*flags, name=name, **node)
    change = plan_change(reading, wanted if isinstance(wanted, Wanted) else Wanted(wanted))
    return Host(name, node=name, reading=reading, change=change, findings=list(change.findings))
