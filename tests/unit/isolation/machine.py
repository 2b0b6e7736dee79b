"""A stand-in for the kernel's files and for systemd, in a directory. It follows what a guest was seen to do."""

import errno
import os
import re
from pathlib import Path

from ansible_collections.nodeops.cpu_manager.plugins.module_utils._node import confinement, isolation, systemd
from ansible_collections.nodeops.cpu_manager.plugins.module_utils._node.commands import Outcome
from ansible_collections.nodeops.cpu_manager.plugins.module_utils._node.hardware import expand
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._change.plan import plan_change
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._fleet.variables import read_variables

from tests.unit import snapshots

ALL = "0-7"
MANAGED = 30
MASKS = (confinement.DEFAULT_AFFINITY, *confinement.WORKQUEUE_MASKS)
STATIC = snapshots.HEADER + "cpuManagerPolicy: static\nreservedSystemCPUs: '0,4'\n"


class Machine:
    """Eight CPUs, of which the kubelet reserves 0 and 4. `files` are those of the kubelet and ours."""

    def __init__(self, root, monkeypatch):
        self.root, self.files = Path(root), {snapshots.CONFIG: STATIC, snapshots.STATE: None}
        self.errors = {self.affinity(MANAGED): errno.EIO}
        self.has_allowed_cpus, self.kernel_arguments, self.processes = True, "ro quiet", {}
        self.write("/proc/uptime", "1000.0 1.0")
        self.write("/sys/fs/cgroup/cgroup.controllers", "cpuset cpu memory")
        self.write("/sys/fs/cgroup/cgroup.subtree_control", "cpuset")
        for name in ("online", "possible"):
            self.write(f"/sys/devices/system/cpu/{name}", ALL)
        for path in MASKS:
            self.write(path, "ff")
        for number, (handler, cpus) in {24: ("eth0-rx-0", ALL), 25: ("ens1", "3"), MANAGED: ("nvme0q2", "2")}.items():
            self.write(self.affinity(number), cpus)
            (self.root / f"proc/irq/{number}/{handler}").mkdir()
        for unit in confinement.UNITS:
            self.write(f"/sys/fs/cgroup/{unit}/cpuset.cpus", "")
        self.add_process("systemd", "/init.scope")
        self.add_process("sshd", "/system.slice/ssh.service")
        self.add_process("kworker/u16:0", "/", flags=0x200000)
        self.add_process("postgres", "/kubepods.slice/kubepods-poda.slice/cri-containerd-a.scope")

        write = confinement._write
        monkeypatch.setattr(confinement, "_write", lambda path, value: self._refuse(path) or write(path, value))
        monkeypatch.setattr(confinement, "ROOT", str(root))
        monkeypatch.setattr(confinement, "_SYSTEMD_SECONDS", 0)
        monkeypatch.setattr(systemd, "run", self._systemctl)
        monkeypatch.setattr(systemd, "is_running", lambda: True)
        monkeypatch.setattr(systemd, "_UNIT_DIRECTORIES", (f"{root}/units",))

    @staticmethod
    def affinity(number):
        return f"/proc/irq/{number}/smp_affinity_list"

    def write(self, path, text):
        place = self.root / path.lstrip("/")
        place.parent.mkdir(parents=True, exist_ok=True)
        place.write_text(text)

    def read(self, path):
        return (self.root / path.lstrip("/")).read_text().strip()

    def kernel(self):
        paths = [*MASKS, *confinement.affinity_paths().values()]
        effective = (f"/sys/fs/cgroup/{unit}/cpuset.cpus.effective" for unit in confinement.UNITS)
        return {path: self.read(path) if path in MASKS else expand(self.read(path)) for path in (*paths, *effective)}

    def add_process(self, name, cgroup, flags=0, state="S", busy_seconds=0, environment=""):
        pid, ticks = len(self.processes) + 1, busy_seconds * os.sysconf("SC_CLK_TCK")
        self.processes[pid] = cgroup, state
        self.write(f"/proc/{pid}/cgroup", f"0::{cgroup}")
        self.write(f"/proc/{pid}/environ", environment)
        self.write(f"/proc/{pid}/stat", f"{pid} ({name}) {state} 1 1 1 0 -1 {flags} 0 0 0 0 {ticks} 0 0 0 20 0 1 0 0")
        self._follow_cgroups()

    def reading(self, **options):
        node = snapshots.node(self.files, isolation=isolation.describe(), **options)
        values = {**node.snapshot.raw["kernel_values"], "/proc/cmdline": self.kernel_arguments}
        return node.on(node.snapshot.assuming({"kernel_values": values}))

    def plan(self, **variables):
        wanted = read_variables({f"cpu_manager_{name}": value for name, value in variables.items()}).wanted
        return plan_change(self.reading(), wanted)

    def carry_out(self, change):
        self.files.update(change.writes)
        for switch in change.switches:
            confinement.ConfinementSwitch(switch).apply()
        return change

    def our_files(self):
        return [path for path, text in self.files.items() if text and path.startswith("/etc/systemd/")]

    def _refuse(self, path):
        if path in self.errors:
            raise OSError(self.errors[path], os.strerror(self.errors[path]))

    def _systemctl(self, argv, timeout=None):
        if argv[1] == "daemon-reload":
            for unit in confinement.UNITS:
                drop_ins = sorted((path, text) for path, text in self.files.items() if f"/{unit}.d/" in path and text)
                # An empty list frees nothing, since the kernel refuses it.
                if lists := re.findall(r"^AllowedCPUs=(.+)", "".join(text for _, text in drop_ins), re.MULTILINE):
                    self.write(f"/sys/fs/cgroup/{unit}/cpuset.cpus", lists[-1])
            self._follow_cgroups()
        return Outcome(0, "AllowedCPUs=" if "AllowedCPUs" in argv and self.has_allowed_cpus else "", "")

    def _follow_cgroups(self):
        lists = {unit: self.read(f"/sys/fs/cgroup/{unit}/cpuset.cpus") or ALL for unit in confinement.UNITS}
        for unit, cpus in lists.items():
            self.write(f"/sys/fs/cgroup/{unit}/cpuset.cpus.effective", cpus)
        for pid, (cgroup, state) in self.processes.items():
            cpus = ALL if state == "Z" else lists.get(cgroup.split("/")[1], ALL)
            self.write(f"/proc/{pid}/task/{pid}/status", f"State:\t{state}\nCpus_allowed_list:\t{cpus}\n")
