"""The real node code, run in this process on a temporary directory.

Stand-ins: `systemctl` and `journalctl`, the CPUs in sysfs, and the kubelet. That is a sleeping process, whose start
makes the socket and a state file.
"""

import contextlib
import importlib
import json
import os
import re
import subprocess
import threading

COLLECTION = "ansible_collections.nodeops.cpu_manager"
HEADER = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"
KUBELET = "kubelet.service"


class LocalNode:
    """A `NodeConnection`. `calls` holds each handler's name, request and answer."""

    host = "local"

    def __init__(self, root, monkeypatch, collection=COLLECTION):
        self.root, self.collection = root, collection
        self.config, self.state = root / "config.yaml", root / "kubelet/cpu_manager_state"
        self.unit = root / "units" / KUBELET
        self.calls, self.process, self.argv, self.runners, self.owners = [], None, [], [], []
        self.properties = {"UnitFileState": "enabled"}
        self.others, self.active = {}, set()  # units that stop with the kubelet: their properties, and those that run
        self.write("bin/kubelet", "#!/bin/sh\necho Kubernetes v1.34.3\n").chmod(0o755)
        self.write(self.config, HEADER)
        self.write(
            self.unit, f"[Service]\nExecStart={root}/bin/kubelet --config={self.config} --root-dir={root}/kubelet\n"
        )
        self._describe_cpus()
        self._stand_in(monkeypatch)

    def write(self, path, text):
        path = self.root / path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def code(self, name):
        return importlib.import_module(f"{self.collection}.plugins.module_utils._node.{name}")

    def controller(self, name):
        return importlib.import_module(f"{self.collection}.plugins.plugin_utils.{name}")

    def session(self):
        sessions = self.controller("_fleet.node_session")
        flavors, choices = self.controller("_distributions").all_flavors(), self.controller("_node.flavor").Choices()
        return sessions.NodeSession(self, flavors, choices, sessions.Timeouts(start=30, stable=0))

    def call_node(self, handler, **request):
        answer = json.loads(json.dumps(self.code(handler).handle(json.loads(json.dumps(request)))))
        for runner in self.runners:
            runner.join()
        self.calls.append((handler, request, answer))
        return answer

    def progress(self, line):
        pass

    def showing_progress(self, what):
        return contextlib.nullcontext()

    def start_kubelet(self):
        self.argv = re.search(r"ExecStart=(.*)", self.unit.read_text())[1].split()
        self.process = subprocess.Popen(["sleep", "600"])
        static = re.search(r"cpuManagerPolicy: .?static", self.config.read_text()) or any(
            word.endswith("policy=static") for word in self.argv
        )
        policy, cpus = ("static", "0-3") if static else ("none", "")
        self.write(self.state, json.dumps({"policyName": policy, "defaultCpuSet": cpus}))
        self.write("new.sock", "").rename(self.root / "kubelet.sock")

    def stop_kubelet(self):
        if self.process:
            self.process.kill()
            self.process.wait()
        self.process = None

    def systemctl(self, verb, *arguments):
        """None is a failure."""
        if verb == "show":
            return "\n".join(map(self._shown, arguments[2:]))
        if verb == "stop":
            self.stop_kubelet()
            self.active.clear()
        elif verb == "start" and arguments[-1] == KUBELET:
            self.start_kubelet()
        elif verb == "start":
            if self.others[arguments[-1]].get("LoadState") == "masked":
                return None
            self.active.add(arguments[-1])
        return ""

    def _shown(self, name):
        is_active, properties = name in self.active, self.others.get(name)
        if name == KUBELET:
            is_active = bool(self.process)
            properties = {"FragmentPath": self.unit, "MainPID": self.process.pid if is_active else 0, **self.properties}
        shown = {"Id": name, "ActiveState": "active" if is_active else "inactive", **properties}
        return "".join(f"{key}={value}\n" for key, value in shown.items())

    def journalctl(self, *arguments):
        return ""

    def _run(self, argv, timeout=None):
        output = getattr(self, argv[0])(*argv[1:])
        return self.code("commands").Outcome(1 if output is None else 0, output or "", "")

    def _kubelets(self):
        return [{**self.code("processes").describe(self.process.pid), "argv": self.argv}] if self.process else []

    def run_beside(self, function, *arguments):
        self.runners.append(threading.Thread(target=function, args=arguments))
        self.runners[-1].start()

    def _start_runner(self, name, command):
        self.run_beside(self.code("transaction").main, *command[-3:])

    def _own(self, record):
        """A transaction runs here as a thread, but is known by a process that is as young as it is."""
        self.owners.append(subprocess.Popen(["sleep", "600"]))
        record.update(
            owner=self.code("processes").identity(self.owners[-1].pid), boot_id=self.code("journal").boot_id()
        )

    def _describe_cpus(self):
        for name, text in {"cpu/online": "0-3", "cpu/present": "0-3", "node/node0/cpulist": "0-3"}.items():
            self.write(f"sys/{name}", text)
        self.write("sys/node/node0/meminfo", "Node 0 MemTotal: 8388608 kB")
        self.write("sys/node/node0/hugepages/hugepages-2048kB/nr_hugepages", "0")
        for cpu in range(4):
            self.write(f"sys/cpu/cpu{cpu}/topology/core_id", str(cpu % 2))

    def _stand_in(self, monkeypatch):
        replaced = {
            "systemd": {"run": self._run, "is_running": lambda: True, "_UNIT_DIRECTORIES": (f"{self.root}/units",)},
            "processes": {"kubelets": self._kubelets},
            "hardware": {"_CPU": f"{self.root}/sys/cpu", "_NUMA": f"{self.root}/sys/node"},
            "watch": {"DEVICE_SOCKET": f"{self.root}/kubelet.sock", "_POLL_SECONDS": 0.001},
            "launcher": {"start_detached": self._start_runner},
            "docker": {"is_running": lambda: False},
            "services": {"WATCHER_HOME": f"{self.root}/journal/watcher"},
            "watcher": {"HOME": f"{self.root}/journal/watcher"},
        }
        for name, members in replaced.items():
            for member, value in members.items():
                monkeypatch.setattr(self.code(name), member, value)
        monkeypatch.setattr(self.code("journal").Journal.__init__, "__defaults__", (f"{self.root}/journal",))
        monkeypatch.setattr(self.code("journal").Record, "own", lambda record: self._own(record))
        monkeypatch.setattr(os, "geteuid", lambda: 0)
        monkeypatch.setattr(os, "fsync", lambda descriptor: None)


@contextlib.contextmanager
def running_node(root, monkeypatch, collection=COLLECTION):
    node = LocalNode(root, monkeypatch, collection)
    node.start_kubelet()
    try:
        yield node
    finally:
        node.stop_kubelet()
        for owner in node.owners:
            owner.kill()
            owner.wait()
