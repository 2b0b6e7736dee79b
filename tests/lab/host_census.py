"""What may run on some CPUs of a guest, counted without the collection's code."""

import json
from dataclasses import dataclass

from .node import Node

# Asks the scheduler instead of reading /proc/PID/status, and the kernel itself whether an interrupt can move.
_SCRIPT = r"""
import glob, json, os, sys

def cpus_in(text):
    parts = (part.partition("-") for part in text.strip().split(",") if part)
    return {cpu for first, _, last in parts for cpu in range(int(first), int(last or first) + 1)}

def read(path):
    with open(path) as stream:
        return stream.read()

asked, threads, interrupts, movable = set(json.loads(sys.argv[1])), [], [], []
for top in ("system.slice", "user.slice", "init.scope"):
    for path in glob.glob(f"/sys/fs/cgroup/{top}/**/cgroup.threads", recursive=True):
        try:
            members = read(path).split()
        except OSError:
            continue
        for thread in members:
            try:
                if os.sched_getaffinity(int(thread)) & asked:
                    threads.append(read(f"/proc/{thread}/comm").strip())
            except OSError:
                pass
for path in glob.glob("/proc/irq/*/smp_affinity_list"):
    if cpus_in(read(path)) & asked:
        interrupts.append(path)
        try:
            with open(path, "w") as stream:
                stream.write(read(path))
            movable.append(path)
        except OSError:
            pass
masks = ["/proc/irq/default_smp_affinity", "/sys/devices/virtual/workqueue/cpumask"]
masks.append("/sys/bus/workqueue/devices/writeback/cpumask")
open_masks = [path for path in masks if any(int(read(path).replace(",", ""), 16) >> cpu & 1 for cpu in asked)]
print(json.dumps([threads, interrupts, movable, open_masks]))
"""
MASKS = 3


@dataclass(frozen=True)
class HostCensus:
    threads: list[str]  # of services, logins and init
    interrupts: list[str]
    movable_interrupts: list[str]
    masks: list[str]  # for new interrupts and for workqueues

    @property
    def is_quiet(self) -> bool:
        return not (self.threads or self.movable_interrupts or self.masks)


def on_cpus(guest: Node, *cpus: int) -> HostCensus:
    if not guest.spec.guest:
        raise ValueError("A sandbox has the real machine's interrupts.")
    return HostCensus(*json.loads(guest.run(["python3", "-c", _SCRIPT, json.dumps(cpus)]).stdout))


def our_files(guest: Node) -> list[str]:
    """Those of the isolation, with the directories that were made for them."""
    made = "system.slice.d user.slice.d init.scope.d irqbalance.service.d multi-user.target.d *nodeops*"
    return guest.run(f"cd /etc/systemd/system; ls -d {made} /run/nodeops-cpu-manager", check=False).stdout.split()
