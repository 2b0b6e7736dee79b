"""A few machines, their cluster and a controller, all in memory."""

import json
from dataclasses import dataclass, field

from .memory_ansible import CHECKOUT, Playbook, load
from .memory_cluster import LOCK, MemoryClock, MemoryCluster
from .memory_machine import MemoryMachine

STATIC = {"policy": "static", "reserved_cpus": "0"}
# In memory, `users_tasks` runs in place of the file.
HOOKS = {
    f"{hook}_tasks": str(CHECKOUT / "examples/hooks/webhook.yml")
    for hook in ("before_drain", "before_uncordon", "after_release")
}


@dataclass(frozen=True)
class Result:
    rc: int
    report: dict | None = field(repr=False)  # as it lies on the controller's disk
    playbook: Playbook = field(repr=False)

    @property
    def statuses(self):
        return {node["host"]: node["status"] for node in self.report["nodes"]}

    @property
    def codes(self):
        return [finding["code"] for finding in self.report["findings"]]

    def said(self, code):
        found = [finding for finding in self.report["findings"] if finding["code"] == code]
        return " ".join(f"{finding['message']} {finding['remedy']}" for finding in found)


class MemorySite:
    def __init__(self, directory, names=("w1", "w2", "w3")):
        self.directory, self.clock = directory, MemoryClock()
        self.machines = {name: MemoryMachine(name, self.clock) for name in names}
        self.cluster = MemoryCluster(self.clock, self.machines)
        timeouts = dict.fromkeys(("verify_timeout", "drain_timeout", "start_timeout"), 2)
        self.inventory = {"hosts": "workers", "report_dir": str(directory), "reconnect_timeout": 0, **timeouts}

    @property
    def is_locked(self):
        return LOCK in self.cluster.config_maps

    def run(self, playbook, variables=None, **options):
        """`playbook` is the name of one of ours, or plays. Variables lack their prefix; `options` are `Playbook`'s."""
        plays = load(CHECKOUT / f"playbooks/{playbook}.yml") if isinstance(playbook, str) else playbook
        run = Playbook(self.cluster, _prefixed(self.inventory), _prefixed(variables or {}), **options)
        rc = run.run(plays)
        name = playbook if isinstance(playbook, str) else plays[0].get("vars", {}).get("nodeops_cpu_manager_playbook")
        path = self.directory / f"{name or 'node'}{'-check' * run.check_mode}.json"
        return Result(rc, json.loads(path.read_text()) if path.exists() else None, run)

    def outwait_lock(self):
        """A killed run's process lives on here, so its lock is not known to be dead."""
        self.clock.sleep(86400)


def _prefixed(variables):
    return {f"cpu_manager_{name}": value for name, value in variables.items()}


def at(task_name, event):
    """A `before_task` that calls `event` once, right before the first task of that name."""
    pending = [event]

    def before_task(name, hosts):
        if name == task_name and pending:
            pending.pop()()

    return before_task


def role_play(*entry_points, **keywords):
    """Someone else's play. An entry point is "role" or "role/tasks"."""
    roles = [dict(zip(("name", "tasks_from"), each.split("/"), strict=False)) for each in entry_points]
    return {"hosts": "workers", "tasks": [{"ansible.builtin.import_role": role} for role in roles], **keywords}
