"""Snapshots of nodes whose kubelet a distribution's own program runs."""

import hashlib

from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._change.plan import Wanted, plan_change
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._distributions import all_flavors
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._node.detection import detect
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._node.flavor import Choices
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._node.reading import Reading
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._node.snapshot import NotInSnapshot, Snapshot

from tests.unit.snapshots import JOURNAL, start_record

STARTED = 1000
STATIC = {"cpuManagerPolicy": "static", "reservedSystemCPUs": "0"}
HEADER = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"
HARDWARE = {
    "cpus": [[cpu, 0, cpu % 2, 0] for cpu in range(4)],
    "uncore_caches": [[cpu, None] for cpu in range(4)],
    "present": "0-3",
    "memory_bytes": 8 * 2**30,
    "numa": [{"id": 0, "memory_bytes": 8 * 2**30, "pages": []}],
}


class Node:
    """Answers what the controller asks for, as a visit does."""

    def __init__(self, files=None, version="v1.34.3"):
        self.files, self.version = dict(files or {}), version
        self.units, self.kubelets, self.logs = {}, [], {}
        self.started_by_us, self.written_since_start = True, set()

    def unit(self, name, command, state="active", enabled=False, lines="", kubelet=None, log=""):
        path, pid = f"/etc/systemd/system/{name}.service", 100 + len(self.units)
        self.files[path] = f"[Service]\n{lines}ExecStart={command}\n"
        self.units[f"{name}.service"] = {
            "properties": {"ActiveState": state, "UnitFileState": "enabled" if enabled else "disabled"},
            "files": [path],
            "main": _process(pid, [], pid) if state == "active" else None,
            "log": log,
        }
        if kubelet is not None:
            self.kubelets.append(_process(pid + 100, ["kubelet", *kubelet], pid))
        return self

    def study(self, think, **choices):
        processes = [*self.kubelets, *(unit["main"] for unit in self.units.values() if unit["main"])]
        starts = [start_record(process, self.files, self.written_since_start) for process in processes]
        raw = {
            "now": STARTED + 500,
            "hardware": HARDWARE,
            "units": self.units,
            "kubelets": self.kubelets,
            "journal": {**JOURNAL, "this_boot": starts if self.started_by_us else []},
            "socket_made": 0,
            **{name: {} for name in ("files", "directories", "versions", "logs", "manifests", "markers")},
            "kernel_values": {},
        }
        raw["versions"]["/usr/bin/kubelet"] = f"Kubernetes {self.version}"
        while True:
            try:
                snapshot = Snapshot(raw)
                flavor = detect(all_flavors(), snapshot, Choices(**choices))
                return think(Reading(flavor, snapshot))
            except NotInSnapshot as missing:
                self._answer(raw, missing.probe)

    def plan(self, settings):
        def think(reading):
            change = plan_change(reading, Wanted(settings))
            _ = change.after.settings, change.before.source_hashes()
            return change

        return self.study(think)

    def _answer(self, raw, probe):
        for path in probe.files:
            text = self.files.get(path)
            digest = None if text is None else hashlib.sha256(text.encode()).hexdigest()
            raw["files"][path] = {"text": text, "sha256": digest}
        for path in probe.directories:
            below = sorted(name for name in self.files if name.startswith(f"{path}/"))
            raw["directories"][path] = {"files": below} if below else None
        raw["versions"].update(dict.fromkeys(probe.binaries, f"program version {self.version} (0a1b)"))
        raw["logs"].update({path: self.logs.get(path, "") for path in probe.logs})


def _process(pid, argv, parent):
    return {"identity": [pid, 1], "argv": argv, "started": STARTED, "ancestors": [pid, parent]}
