"""A stand-in for a kubeadm node with its kubelet and our node code, in memory. It serves only to test sequencing.

Its kubelet knows two settings, and shares no code with our model. A transaction here is one step: the real one is
cut off at every write by its own tests.
"""

import copy
import functools
import json
import re

import yaml
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._common.errors import CpuManagerError
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._node.connection import UNREACHABLE

from tests.unit import snapshots
from tests.unit.snapshots import CONFIG, DEFAULT_ENV, KUBEADM, STATE, sha256

# As real kubelets write them on 8 CPUs.
STATES = {"none": snapshots.NONE_STATE, "static": '{"policyName":"static","defaultCpuSet":"0-7","checksum":14413152}'}
DROP_INS = "/etc/kubernetes/kubelet.conf.d"
DROP_IN = f"{DROP_INS}/99-nodeops-cpu-manager.conf"
_NOT_READY_AFTER = 50
_EMPTY = snapshots.node().snapshot.raw


@functools.cache
def _parsed(text):
    return yaml.load(text, yaml.CSafeLoader)


def _summed_up(records):
    files = {}
    for record in records:
        for entry in record["files"]:
            first = files.setdefault(entry["path"], {**entry, "after": entry["before"], "transaction": record["id"]})
            if entry["before"] != first["after"]:
                first["edited_before"] = record["id"]
            first["after"] = entry["after"]
            if first["after"] == first["before"]:
                del files[entry["path"]]
    return list(files.values())


class MemoryMachine:
    def __init__(self, name, clock):
        self.name, self.clock = name, clock
        self.files = dict(KUBEADM)
        self.journal, self.backups = [], {}
        self.reachable, self.disk_is_full, self.runtime_is_up = True, False, True
        self.on_restart = lambda machine: None  # called before a transaction stops a kubelet that runs
        self.boots, self.starts = 1, 0
        self.running, self.wanted, self.log = None, True, ""
        self.start()
        self.process["started"] -= 3600

    # The kubelet

    @property
    def boot_id(self):
        return f"{self.name}-boot-{self.boots}"

    @property
    def looks_ready(self):
        return self.running is not None or self.clock.now - self.stopped_at < _NOT_READY_AFTER

    def next_start(self):
        """The settings that the kubelet would start with, or None if it would not start."""
        paths = [CONFIG, *(sorted(self._below(DROP_INS)) if DROP_INS in self.files[DEFAULT_ENV] else ())]
        settings = {"cpuManagerPolicy": "none"}
        try:
            for path in paths:
                settings.update(_parsed(self.files[path]))
        except yaml.YAMLError:
            return None
        if settings.get("cpuManagerReconcilePeriod", "0s") == "0s":
            settings["cpuManagerReconcilePeriod"] = "10s"
        policy = settings["cpuManagerPolicy"]
        if policy not in STATES or (policy == "static" and not settings.get("reservedSystemCPUs")):
            return None
        return settings if self.files.get(STATE, STATES[policy]) == STATES[policy] else None

    def start(self):
        self.clock.sleep(1)
        self.stop()
        self.wanted, self.running = True, self.next_start()
        if self.running is None:
            self.log = 'E0101 00:00:00.000000 1 run.go:72] "command failed" err="the configuration is refused"'
            return
        self.starts += 1
        self.files[STATE], self.log = STATES[self.running["cpuManagerPolicy"]], ""
        argv = ["/usr/bin/kubelet", f"--config={CONFIG}", *re.findall(r"--[^\s\"]+", self.files[DEFAULT_ENV])]
        self.process = {"identity": [self.starts, 0], "argv": argv, "started": self.clock.now, "ancestors": []}
        self.heartbeat, self.reported_boot_id = self.clock.now + 1, self.boot_id
        self.reported_cpus = 8 - len(re.findall(r"\d", str(self.running.get("reservedSystemCPUs", ""))))

    def stop(self):
        if self.running is not None or not self.starts:
            self.stopped_at = self.clock.now
        self.running, self.wanted = None, False

    def reboot(self):
        self.boots += 1
        self.runtime_is_up = True
        self.start()
        self.clock.sleep(30)

    # Our node code

    def handle(self, handler, request):
        if not self.reachable:
            raise CpuManagerError("The host cannot be reached.", "Check it.", UNREACHABLE)
        request = json.loads(json.dumps(request))
        if handler == "snapshot":
            return self._snapshot(request)
        record = self._apply(request) if request["action"] == "apply" else self._undo(request)
        return {"record": copy.deepcopy(record), "snapshot": self._snapshot(request["snapshot"])}

    def _apply(self, request):
        record = {"id": request["id"], "purpose": request["purpose"], "begun_at": self.clock.now}
        record.update(switches=[], directories=[], **({"run": request["run"]} if request["run"] else {}))
        self.journal.append(record)
        edited = [path for path, known in request["inputs"].items() if sha256(self.files.get(path)) != known]
        if edited or self.disk_is_full:
            record.update(phase="aborted", error=f"Cannot use {edited or 'the disk'}.", remedy="Run again.", files=[])
            return record
        if self.running is not None:
            self.on_restart(self)
        states = [state for state in request["states"] if state["path"] in self.files]
        reset = [each for each in states if each["reset"] or each["sha256"] != sha256(self.files[each["path"]])]
        record.update(
            was_wanted=self.wanted,
            settings=request["settings"],
            states=[self._backed_up(state["path"]) for state in request["states"]],
            files=[{**self._backed_up(each["path"]), "after": sha256(each["text"])} for each in request["writes"]],
            reset=[{"path": state["path"], "backup": "backup"} for state in reset],
        )
        self.stop()
        self._write({state["path"]: None for state in reset})
        self._write({each["path"]: each["text"] for each in request["writes"]})
        self._write({each["path"]: each["restore"] for each in request["states"] if each.get("restore")})
        if not request["leave_stopped"]:
            self._start_and_watch()
            if self.running is None:
                return self._go_back(record, "The kubelet exited after it was started.", "Read its error.")
            record["kubelet"] = self.process["identity"]
        record["phase"] = "committed"
        return record

    def _undo(self, request):
        (record,) = [record for record in self.journal if record["id"] == request["id"]]
        return self._go_back(record, request["error"], request["remedy"]) if record["phase"] == "committed" else record

    def _go_back(self, record, error, remedy):
        if self.running is not None:
            self.on_restart(self)
        self.stop()
        ours = [each for each in record["files"] if sha256(self.files.get(each["path"])) == each["after"]]
        states = record["states"] if ours == record["files"] else []
        self._write({STATE: None})
        self._write({each["path"]: self.backups.get(each["before"]) for each in [*ours, *states]})
        if record["was_wanted"]:
            self._start_and_watch()
        failed = record["was_wanted"] and self.running is None
        record.update(phase="rollback_failed" if failed else "rolled_back", restored=True, error=error, remedy=remedy)
        return record

    def _start_and_watch(self):
        self.start()
        self.clock.sleep(5)

    def _backed_up(self, path):
        text = self.files.get(path)
        self.backups[sha256(text)] = text
        return {"path": path, "before": sha256(text)}

    def _write(self, texts):
        self.files = {path: text for path, text in {**self.files, **texts}.items() if text is not None}

    def _below(self, directory):
        return [path for path in self.files if path.startswith(f"{directory}/")]

    def _snapshot(self, request):
        committed = [record for record in self.journal if record["phase"] == "committed" and record["files"]]
        while any(record.get("run", {}).get("rollback") == "original" for record in committed):
            committed.pop(0)
        last_change = next((record for record in reversed(committed) if record["purpose"] != "rollback"), None)
        if last_change and request.get("with_backups") and request["rollback"] == "original":
            last_change = {**last_change, "files": _summed_up(committed), "states": []}
        kept = [*last_change["files"], *last_change["states"]] if last_change and request.get("with_backups") else []
        texts = {**dict.fromkeys([*_EMPTY["files"], *request["files"], DROP_IN]), **self.files}
        state = "active" if self.running else "activating" if self.wanted else "inactive"
        unit = {**_EMPTY["units"]["kubelet.service"], "properties": {"ActiveState": state}, "log": self.log}
        directories = {*_EMPTY["directories"], *request["directories"]}
        return {
            **_EMPTY,
            "now": self.clock.now,
            "hostname": self.name,
            "machine_id": self.name,
            "boot_id": self.boot_id,
            "units": {"kubelet.service": unit},
            "kubelets": [copy.deepcopy(self.process)] if self.running else [],
            "socket_made": self.process["started"],
            "versions_by_file": {},
            "files": {path: {"text": text, "sha256": sha256(text)} for path, text in texts.items()},
            "directories": {path: {"files": self._below(path)} if self._below(path) else None for path in directories},
            "journal": {
                "running": False,
                "interrupted": [],
                "rolled_back": bool(committed) and committed[-1]["purpose"] == "rollback",
                "last": copy.deepcopy(self.journal[-1]) if self.journal else None,
                "last_change": copy.deepcopy(last_change),
                "backups": {each["path"]: self.backups[each["before"]] for each in kept},
            },
        }
