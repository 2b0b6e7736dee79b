"""What others do to a fleet, between our runs and in the middle of them."""

import re
from dataclasses import dataclass

from tests.lab.faults.holds import ROLLOUT_STEPS

from .world import STATE

FATAL_LINE = "maxPods: [110\n"
OTHER_RESERVATION = '"3"'
NOTE = "# A colleague's note.\n"

# The hold points, by the tasks that follow them in our playbooks and in the `node` role.
TASKS_AFTER = {point: {task} for point, task in ROLLOUT_STEPS.items() if point != "draining"}
TASKS_AFTER["surveyed"].add("Check the cluster")
TASKS_AFTER["locked"].add("Cordon and drain")
TASKS_AFTER["drained"].add("Stop the kubelet and move its state aside")
TASKS_AFTER["rebooting"] = {"Check the lock and the cordon again"}
TASKS_AFTER["rebooted"] = {"Read the node again, and repair its state if need be"}
TASKS_AFTER["uncordoned"] = {"Verify the node again, now that it takes pods"}
TASKS_AFTER["rechecked"] = {"Release the node, or cordon it again"}
# Here only the controller is killed. Every layout's transaction has these steps; the fault matrix has the others.
INSIDE_A_TASK = ("draining", "prepared", "written", "watching")
POINT_BEFORE = {task: point for point, tasks in TASKS_AFTER.items() for task in tasks}


def harmless_edit(world, name):
    _append(world, name, NOTE)


def fatal_edit(world, name):
    _append(world, name, FATAL_LINE)


def other_reservation(world, name):
    """In the files that have one, ours among them."""
    setting = re.compile(r"""(reservedSystemCPUs"?: *)["']?[\d,-]+["']?""")
    files = {path: text for path, text in world.view().nodes[name].files.items() if setting.search(text)}
    for path, text in files.items():
        world.write(name, path, setting.sub(rf"\1{OTHER_RESERVATION}", text))
    if not files:
        _append(world, name, f"reservedSystemCPUs: {OTHER_RESERVATION}\n")


def corrupt_state(world, name):
    world.write(name, STATE, "{")


def take_back_fatal_edit(world, name):
    for path, text in world.view().nodes[name].files.items():
        if FATAL_LINE in text:
            world.write(name, path, text.replace(FATAL_LINE, ""))


def crash_loop(world, name):
    corrupt_state(world, name)
    world.stop_kubelet(name)
    corrupt_state(world, name)
    world.start_kubelet(name)


def restart_kubelet(world, name):
    world.stop_kubelet(name)
    world.start_kubelet(name)


def replace_cordon(world, name):
    world.set_cordon(name, False)
    world.set_cordon(name, True)


def _append(world, name, line):
    path = world.config_file(name)
    world.write(name, path, world.view().nodes[name].files[path] + line)


EDITS = {edit.__name__: edit for edit in (harmless_edit, fatal_edit, other_reservation, corrupt_state)}
ON_A_KUBELET = {
    "crash_loop": crash_loop,
    "stop_kubelet": lambda world, name: world.stop_kubelet(name),
    "restart_kubelet": restart_kubelet,
    "reboot": lambda world, name: world.reboot(name),
}
ON_A_CORDON = {
    "uncordon": lambda world, name: world.set_cordon(name, False),
    "cordon": lambda world, name: world.set_cordon(name, True),
    "replace_cordon": replace_cordon,
}
ON_WORKLOADS = {
    "break_web": lambda world, name: world.set_web_broken(True),
    "break_agent": lambda world, name: world.set_agent_broken(True),
}
AT_ANY_TIME = {**EDITS, **ON_A_KUBELET, **ON_A_CORDON, **ON_WORKLOADS}
# These need a run: the state machine causes them. A fault lasts until the run ends, and a blip for one task.
IN_A_RUN = ("kill", "api_lost", "api_blip", "disk_full", "second_run", "take_over")


@dataclass(frozen=True)
class Event:
    kind: str
    node: int = 0
    point: str | None = None  # None is before the run
    wave: int = 0  # how often the run passes the point first
