"""The site in memory as a world."""

import contextlib
import copy
import json
from unittest import mock

from tests.sequencing.memory_ansible import Killed
from tests.sequencing.memory_site import MemorySite, role_play
from tests.unit.snapshots import CONFIG

from .player import STATIC
from .world import KILLED, LOCK, MARK, PASSING_HOOK, STATE, Kill, NodeView, Settings, View


def memory_worlds(directory):
    """A `new_world` that copies prepared sites."""
    sites = {converted: MemorySite(directory) for converted in (False, True)}
    assert sites[True].run("rollout", {**STATIC, "hosts": "w1"}).rc == 0
    cluster = sites[True].cluster
    cluster.pods.remove(cluster.pods_of("web")[0])  # its successor goes to the drained node

    def new_world(converted):
        for report in directory.glob("*/*.json"):
            report.unlink()
        return MemoryWorld(copy.deepcopy(sites[converted]))

    return new_world


class MemoryWorld:
    def __init__(self, site):
        self.site, self.cluster, self.machines = site, site.cluster, site.machines
        self.names = list(site.machines)
        self._running = 0

    def run(self, command, on_pause, pause_in):
        def pause(task, hosts=()):
            try:
                on_pause(task)
            except Kill:
                raise Killed from None

        def handle(handler, request, machine=self.machines[command.hosts[0]]):
            answer = type(machine).handle(machine, handler, request)
            if pause_in not in (None, "draining") and handler != "snapshot":
                pause(pause_in)  # a transaction outlives its controller
            return answer

        def on_request(method, path):
            if pause_in == "draining" and path.endswith("/eviction"):
                pause(pause_in)

        site = copy.copy(self.site)  # a second run has its reports elsewhere
        site.directory = self.site.directory / str(self._running)
        site.inventory = {**site.inventory, "hosts": ",".join(command.hosts), "report_dir": str(site.directory)}
        playbook = command.playbook
        if playbook == "node":
            (site.directory / "node.json").unlink(missing_ok=True)
            playbook = [role_play("node", serial=1, hosts=command.hosts), role_play("report", hosts=command.hosts)]
        self._running += 1
        with (
            mock.patch.object(self.machines[command.hosts[0]], "handle", handle),
            mock.patch.object(self.cluster, "on_request", on_request),
        ):
            result = site.run(
                playbook, command.variables, before_task=pause, users_tasks=_hook_passes, check_mode=command.check
            )
        self._running -= 1
        if result.rc == KILLED or (self.site.is_locked and not self._running):
            self.site.outwait_lock()
        return result.rc, result.report

    def view(self):
        pods = [(pod["metadata"]["labels"]["app"], pod["spec"].get("nodeName"), _is_ready(pod)) for pod in self._pods()]
        nodes = {
            name: NodeView(
                process=machine.starts if machine.running else None,
                running=Settings.of(machine.running) if machine.running else None,
                ready=machine.looks_ready,
                cordoned=self.cluster.is_cordoned(name),
                marked=MARK in self.cluster.marks(name),
                agent_ready=("agent", name, True) in pods,
                web_pods=sum(pod[:2] == ("web", name) for pod in pods),
                files={path: text for path, text in machine.files.items() if path != STATE},
            )
            for name, machine in self.machines.items()
        }
        lock = self.cluster.config_maps.get(LOCK)
        holder = lock and json.loads(lock["data"]["lock"])["holder"]["run_id"]
        return View(nodes, sum(app == "web" and ready for app, _, ready in pods), holder)

    def _pods(self):
        self.cluster.reconcile()
        return self.cluster.pods

    def next_start(self, name):
        config = self.machines[name].next_start()
        return config and Settings.of(config)

    def config_file(self, name):
        return CONFIG

    def write(self, name, path, text):
        self.machines[name].files[path] = text

    def stop_kubelet(self, name):
        self.machines[name].stop()

    def start_kubelet(self, name):
        self.machines[name].start()

    def reboot(self, name):
        self.machines[name].reboot()

    def set_cordon(self, name, cordoned):
        if cordoned != self.cluster.is_cordoned(name):
            self.cluster.set_cordon(name, cordoned)

    def set_web_broken(self, broken):
        self.cluster.web_cannot_start = broken

    def set_agent_broken(self, broken):
        self.cluster.agent_needs_none = broken

    def api_lost(self):
        return _switched_on(self.cluster, "away")

    def disk_full(self, name):
        return _switched_on(self.machines[name], "disk_is_full")

    def settle(self):
        self.site.clock.sleep(10)


@contextlib.contextmanager
def _switched_on(owner, switch):
    setattr(owner, switch, True)
    yield
    setattr(owner, switch, False)


def _is_ready(pod):
    return pod["status"]["conditions"][0]["status"] == "True"


def _hook_passes(hook, host):
    return hook["file"] == PASSING_HOOK
