"""A stand-in for ansible-playbook. It runs the collection's own YAML, which holds the order of the steps."""

import contextlib
import functools
import os
import threading
from dataclasses import dataclass, field
from pathlib import Path

import jinja2
import yaml
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._distributions import all_flavors, all_platforms
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._fleet.context import World
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._fleet.records import Records
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._fleet.store import Store
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._run.plays import answer
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._run.runner import run_step
from jinja2.nativetypes import NativeEnvironment

CHECKOUT = Path(__file__).parents[2]
_JINJA = NativeEnvironment(undefined=jinja2.ChainableUndefined)
_STEP_MODULES = ("nodeops.cpu_manager._step", "nodeops.cpu_manager._cluster_step")


class Killed(BaseException):
    """Raise it from a hook to end the controller on the spot."""


class DropHost(Exception):
    """Raise it from `around_step` to fail the task outside our code, as a wrong `become` password would."""


class _EndPlay(Exception):
    pass


class MemoryStore(Store):
    def __init__(self):
        self._values, self._guard = {}, threading.RLock()

    def keys(self):
        return list(self._values)

    def _read(self, key):
        return self._values.get(key)

    def _write(self, key, content):
        self._values[key] = content

    def _locked(self):
        return self._guard


@functools.cache
def load(path):
    return yaml.safe_load(Path(path).read_text())


_template = functools.cache(_JINJA.from_string)


@dataclass
class MemoryTask:
    """`Task` for one host."""

    playbook: "Playbook"
    host: str
    whole_play: bool
    variables: dict
    diff_mode = has_local_connection = False
    forks, inventory_sources, controller_pid = 20, (), os.getpid()

    @property
    def check_mode(self):
        return self.playbook.check_mode

    def call_node(self, handler, **request):
        return self.playbook.machines[self.host].handle(handler, request)

    def progress(self, line):
        self.playbook.output.append(line)

    def showing_progress(self, what):
        return contextlib.nullcontext()

    def require_controller(self):
        pass

    def variable_names(self):
        return list(self.variables)

    def extra_variable_names(self):
        return list(self.playbook.extra_vars)

    def variable(self, name):
        return self.variables.get(name)

    def variables_of(self, host, names):
        return [None] * len(names)

    def environment(self):
        return {}

    def failed_task_name(self):
        return self.variables.get("failed_task")


@dataclass
class Playbook:
    cluster: object
    inventory_vars: dict
    extra_vars: dict
    check_mode: bool = False
    before_task: object = lambda name, hosts: None
    around_step: object = lambda step, host: contextlib.nullcontext()
    users_tasks: object = lambda hook, host: True  # whether they succeed; it gets nodeops_cpu_manager_hook
    output: list = field(default_factory=list)
    failures: dict = field(default_factory=dict)  # the result of each host's failed task
    report: dict | None = None  # as handed to set_stats

    def run(self, plays):
        """Returns the exit code."""
        self.machines = self.cluster.machines
        connect = lambda options, environment: self.cluster  # noqa: E731
        self.world = World(MemoryStore(), self.cluster.clock, connect, all_flavors(), all_platforms())
        self._registered = {host: {} for host in self.machines}
        try:
            for play in plays:
                if not self._play(play):
                    break
        except Killed:
            return -9
        return 2 if self.failures else 0

    def _play(self, play):
        """False if a whole batch has failed, which ends the playbook."""
        pattern = self._render(play["hosts"], {})
        hosts = list(self.machines) if isinstance(pattern, str) else [host for host in pattern if host != "!all"]
        self._play_vars, self._play_hosts = play.get("vars", {}), hosts
        sizes = self._render(play.get("serial", len(hosts)), {})
        sizes = list(sizes) if isinstance(sizes, list) else [sizes]
        left = self._alive(hosts)
        with contextlib.suppress(_EndPlay):
            while left:
                size = sizes.pop(0) if len(sizes) > 1 else sizes[0]
                self._batch, left = left[:size], left[size:]
                self._tasks(play["tasks"], self._batch)
                if not self._alive(self._batch):
                    return False
        return True

    def _alive(self, hosts):
        return [host for host in hosts if host not in self.failures]

    def _tasks(self, tasks, hosts):
        for task in tasks:
            chosen = [host for host in self._alive(hosts) if self._holds(task.get("when", True), host)]
            if chosen:
                self._task(task, chosen)

    def _task(self, task, hosts):
        if role := task.get("ansible.builtin.import_role") or task.get("ansible.builtin.include_role"):
            name = role["name"].rpartition(".")[2]
            self._play_vars = {**self._play_vars, **task.get("vars", {})}
            self._tasks(load(CHECKOUT / f"roles/{name}/tasks/{role.get('tasks_from', 'main')}.yml"), hosts)
        elif included := task.get("ansible.builtin.include_tasks"):
            if "vars" in task:  # otherwise it only parses the file
                self._run_users_tasks(task, hosts, all_or_none="apply" in included)
        elif "block" in task:
            self._tasks(task["block"], hosts)
            failed = [host for host in hosts if self.failures.pop(host, None)]
            self._tasks(task["rescue"], failed)
        elif task.get("ansible.builtin.meta") == "end_play":
            raise _EndPlay
        elif "ansible.builtin.reboot" in task:
            self.before_task(task["name"], hosts)
            for host in hosts:
                self.machines[host].reboot()
        elif "ansible.builtin.meta" not in task:
            self.before_task(task["name"], hosts)
            (arguments,) = (task[module] for module in _STEP_MODULES if module in task)
            for host in hosts[:1] if task.get("run_once") else hosts:
                self._step(task, arguments, host, hosts if task.get("run_once") else [host])

    def _run_users_tasks(self, task, hosts, all_or_none):
        hooks = {host: self._render(task["vars"]["nodeops_cpu_manager_hook"], self._variables(host)) for host in hosts}
        failed = [host for host in hosts if not self.users_tasks(hooks[host], host)]
        for host in hosts if failed and all_or_none else failed:
            self.failures[host] = {"msg": "a task of the user's failed"}
            self._registered[host]["failed_task"] = "The user's" if host in failed else None

    def _step(self, task, arguments, host, on_behalf_of):
        variables = self._variables(host)
        options = {key: self._render(value, variables) for key, value in arguments.get("options", {}).items()}
        own = MemoryTask(self, host, bool(task.get("run_once")), variables)
        try:
            with self.around_step(arguments["step"], host):
                done = run_step(arguments["step"], options, own, self.world)
        except DropHost:
            self.failures.update(dict.fromkeys(on_behalf_of, {"msg": "dropped"}))
            return
        result = done.for_ansible
        self.report = result.get("ansible_stats", {}).get("data", {}).get("nodeops_cpu_manager_report", self.report)
        for each in on_behalf_of if "register" in task else ():
            self._registered[each][task["register"]] = result
        if result.get("failed") and not task.get("ignore_errors"):
            self.failures.update(dict.fromkeys(on_behalf_of, result))

    def _variables(self, host):
        return {
            "inventory_hostname": host,
            "groups": {"all": list(self.machines), "workers": list(self.machines)},
            "ansible_play_hosts_all": self._play_hosts,
            "ansible_play_hosts": self._alive(self._play_hosts),
            "ansible_play_batch": self._alive(self._batch),
            **self.inventory_vars,
            **self._play_vars,
            **self._registered[host],
            **self.extra_vars,
        }

    def _holds(self, condition, host):
        return condition is True or bool(self._render(f"{{{{ {condition} }}}}", self._variables(host)))

    def _render(self, value, variables):
        if not isinstance(value, str) or "{{" not in value:
            return value

        def query(name, term):
            return answer(Records(self.world.store), term, self.check_mode)

        rendered = _template(value).render({**variables, "query": query, "lookup": lambda *terms: query(*terms)[0]})
        return "" if rendered is None else rendered
