"""Two real kubelets of one layout as a world. It has its own workloads and lock, so several can share a site."""

import contextlib
import json
import tempfile
from pathlib import Path

from tests.lab import workloads
from tests.lab.api import ApiError
from tests.lab.errors import LabError
from tests.lab.faults import holds, injections
from tests.lab.runtime import IMAGE
from tests.lab.waiting import wait_until

from .player import STATIC
from .world import KILLED, LOCK, MARK, STATE, Command, Kill, NodeView, Settings, View

CONFIG_FILES = {
    "kubeadm": "/var/lib/kubelet/config.yaml",
    "kubespray": "/etc/kubernetes/kubelet-config.yaml",
    "plain": "/var/lib/kubelet/kubelet-config.yaml",
}
_PATIENCE = 600
_FLAGS = "/var/log/flags"
_GATE = "lab/healthy"
_FILES = (
    "/etc/default/kubelet /etc/kubernetes/*.env /etc/kubernetes/*.yaml /etc/kubernetes/*.d/*.conf "
    "/var/lib/kubelet/*.env /var/lib/kubelet/*.yaml /var/lib/kubelet/*.d/*.conf "
    "/etc/systemd/system/kubelet.service /etc/systemd/system/kubelet.service.d/*.conf"
)
_LOOK = f"""
pid=$(pgrep -ox kubelet)
[ -n "$pid" ] && echo "$pid $(cut -d' ' -f22 /proc/$pid/stat) $(cat /proc/sys/kernel/random/boot_id)" || echo
grep -Hs '' {_FILES}
"""
# The kubelet makes its socket anew once its CPU manager has accepted the state.
_START = f"""
systemctl stop kubelet; touch /run/starting; systemctl daemon-reload; systemctl start kubelet
pid=$(systemctl show -p MainPID --value kubelet)
for _ in $(seq {5 * _PATIENCE}); do
  [ /var/lib/kubelet/device-plugins/kubelet.sock -nt /run/starting ] && exit 0
  [ "$pid" != 0 ] && kill -0 "$pid" || exit 1
  sleep 0.2
done
exit 1
"""


class LabWorld:
    def __init__(self, site, layout):
        self.site, self.layout = site, layout
        self.names = [f"{layout}1", f"{layout}2"]
        self.web, self.agent = f"web-{layout}", f"agent-{layout}"
        self.lock_namespace = f"{site.namespace}-{layout}"
        self.directory = Path(tempfile.mkdtemp(dir=site.directory))
        self.api_path = injections.ApiPath()
        self.agent_is_broken = False
        self._running = 0

        if not any(node.name in self.names for node in site.nodes):
            self._furnish()
        self.nodes = {name: site.node(name) for name in self.names}

    def _furnish(self):
        pair = {"lab/pair": self.layout}
        common = {"topology": "1x4x1", "layout": self.layout, "layout_options": {"restart_seconds": 5}, "labels": pair}
        for node in self.site.add_nodes(*self.names, **common):
            holds.install(node)
            node.run(f"mkdir {_FLAGS}; tar -cf /root/original.tar $(ls {_FILES})")
        wait = {
            "name": "wait",
            "image": IMAGE,
            "imagePullPolicy": "Never",
            "command": ["sh", "-c", "trap exit TERM; while [ -e /flags/web ]; do sleep 1; done"],
            "volumeMounts": [{"name": "flags", "mountPath": "/flags"}],
        }
        volumes = [{"name": "flags", "hostPath": {"path": _FLAGS}}]
        self.site.apply(
            {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.lock_namespace}},
            workloads.deployment(
                self.web, 2, prefer=self.names[0], nodeSelector=pair, initContainers=[wait], volumes=volumes
            ),
            workloads.daemon_set(self.agent, nodeSelector=pair, readinessGates=[{"conditionType": _GATE}]),
        )

    def close(self):
        self.api_path.shutdown()
        self.api_path.server_close()

    def renewed(self, converted):
        """A `new_world`."""
        self.set_web_broken(False)
        self.agent_is_broken = False
        if self.site.get("configmaps", LOCK, self.lock_namespace):
            self.site.delete("configmaps", LOCK, self.lock_namespace)
        for name, node in self.nodes.items():
            ours = [key for key in node.object()["metadata"].get("annotations", {}) if key.startswith("cpu-manager.")]
            released = {"metadata": {"annotations": dict.fromkeys(ours) or {}}, "spec": {"unschedulable": None}}
            self.site.patch("node", node.node_name, released)
            node.run(f"systemctl stop kubelet; rm -rf {_FILES} {STATE} /var/lib/nodeops-cpu-manager")
            node.run("rmdir /etc/kubernetes/*.d /var/lib/kubelet/*.d; tar -xf /root/original.tar -C /")
            self.start_kubelet(name)
        self.settle()
        if converted:
            command = Command("rollout", self.names[:1], {**STATIC, "verify_timeout": 180, "drain_timeout": 180})
            if self.run(command, lambda task: None, None)[0] != 0:
                raise LabError("A rollout on a healthy node has failed.")
        self._bring_web_home()
        return self

    def _bring_web_home(self):
        while not self.view().nodes[self.names[0]].web_pods:
            self.site.delete("pod", self.site.pods(self.web)[0]["metadata"]["name"])
            self.settle()

    # Our runs

    def run(self, command, on_pause, pause_in):
        directory = self.directory / str(self._running)  # a second run has its reports elsewhere
        directory.mkdir(exist_ok=True)
        paused, first = directory / "paused", self.nodes[command.hosts[0]]
        report = directory / f"{command.playbook}{'-check' * command.check}.json"
        paused.unlink(missing_ok=True)
        if command.playbook == "node":
            report.unlink(missing_ok=True)
        if pause_in in holds.TRANSACTION_STEPS:
            holds.arm(first, pause_in)
        run = self._start(command, directory, paused)
        self._running += 1

        def is_held():
            if pause_in == "draining":
                return task.startswith("Cordon and drain") and first.is_cordoned()
            return pause_in and task.startswith("Change and restart") and holds.held_process(first)

        try:
            task = ""
            while run.process.poll() is None:
                wait_until(lambda: paused.exists() or run.process.poll() is not None or is_held(), "", 1800, 0.05)
                if paused.exists():
                    on_pause(task := paused.read_text())
                    paused.unlink()
                elif is_held():
                    on_pause(pause_in)
            rc = run.process.returncode
        except Kill:
            rc = KILLED
        finally:
            self._running -= 1
            if run.process.poll() is None:
                run.kill()
            if pause_in:
                first.run("rm -rf /run/hold")
                wait_until(lambda: first.run(["pgrep", "-f", "held-runner"], check=False).returncode, "", _PATIENCE, 1)
        return rc, json.loads(report.read_text()) if report.exists() else None

    def _start(self, command, directory, paused):
        hosts, playbook = ",".join(command.hosts), command.playbook
        if playbook == "node":
            play = {"hosts": hosts, "gather_facts": False}
            playbook = [
                {**play, "serial": 1, "roles": ["nodeops.cpu_manager.node"]},
                {**play, "roles": ["nodeops.cpu_manager.report"]},
            ]
        variables = {
            "hosts": hosts,
            "report_dir": directory,
            "kubeconfig": self.site.kubeconfig,  # the site's other user may write in one namespace only
            "lock_namespace": self.lock_namespace,
            "api_server": self.api_path.url,
            **command.variables,
        }
        return self.site.start_playbook(
            playbook,
            *["--check"] * command.check,
            vars={f"cpu_manager_{name}": value for name, value in variables.items()},
            env={
                "ANSIBLE_CALLBACK_PLUGINS": f"{Path(__file__).parent}/callback_plugins",
                "LAB_PAUSE_FILE": str(paused),
            },
        )

    # What the oracle reads

    def view(self):
        looks = {name: self._look_at(name) for name in self.names}
        for name, (_, running, _) in looks.items():
            self._play_agent(name, running)
        pods = self.site.get("pods", labels=f"app in ({self.web},{self.agent})")
        nodes = {}
        for name, (process, running, files) in looks.items():
            node = self.nodes[name].object()
            own = [pod for pod in pods if pod["spec"].get("nodeName") == node["metadata"]["name"]]
            nodes[name] = NodeView(
                process=process if running else None,
                running=running,
                ready=_condition(node, "Ready"),
                cordoned=node["spec"].get("unschedulable", False),
                marked=MARK in node["metadata"].get("annotations", {}),
                agent_ready=any(map(workloads.is_ready, _of(self.agent, own))),
                web_pods=sum("deletionTimestamp" not in pod["metadata"] for pod in _of(self.web, own)),
                files=files,
            )
        lock = self.site.get("configmaps", LOCK, self.lock_namespace)
        holder = lock and json.loads(lock["data"]["lock"])["holder"]["run_id"]
        return View(nodes, sum(map(workloads.is_ready, _of(self.web, pods))), holder)

    def _look_at(self, name):
        process, *lines = self.nodes[name].run(_LOOK, check=False).stdout.splitlines()
        files = {}
        for path, _, line in (line.partition(":") for line in lines):
            files[path] = f"{files.get(path, '')}{line}\n"
        return process, self._running_settings(name) if process else None, files

    def _running_settings(self, name):
        with contextlib.suppress(ApiError):
            return Settings.of(self.nodes[name].live_config())
        return None

    def next_start(self, name):
        node = self.nodes[name]
        was_stopped = node.unit()["ActiveState"] == "inactive"
        node.run(f"rm -f /run/state; cp -p {STATE} /run/state", check=False)
        started = self.start_kubelet(name)
        if was_stopped:
            node.run(f"systemctl stop kubelet; rm -f {STATE}; cp -p /run/state {STATE}", check=False)
        return started

    # What others do

    def config_file(self, name):
        return CONFIG_FILES[self.layout]

    def write(self, name, path, text):
        self.nodes[name].write(path, text)

    def stop_kubelet(self, name):
        self.nodes[name].run("systemctl stop kubelet")

    def start_kubelet(self, name):
        if self.nodes[name].run(_START, check=False, timeout=2 * _PATIENCE).returncode != 0:
            return None
        return wait_until(lambda: self._running_settings(name), f"the kubelet of {name} to answer")

    def reboot(self, name):
        node = self.nodes[name]
        before = _container_ids(self.site.pods(node=name))
        node.reboot(wait=False)
        wait_until(lambda: self._running_settings(name) or node.unit()["NRestarts"] != "0", "a start", _PATIENCE, 1)
        # It may have answered just before it failed. Pods say Ready until a kubelet reports on them.
        with contextlib.suppress(LabError):
            wait_until(
                lambda: not self._running_settings(name) or not before & _container_ids(self.site.pods(node=name))
            )

    def set_cordon(self, name, cordoned):
        path, patch = f"/api/v1/nodes/{self.nodes[name].node_name}", {"spec": {"unschedulable": cordoned or None}}
        self.site.api.request("PATCH", path, patch, "merge-patch+json", fieldManager="kubectl-cordon")

    def set_web_broken(self, broken):
        for node in self.nodes.values():
            node.run(f"{'touch' if broken else 'rm -f'} {_FLAGS}/web")

    def set_agent_broken(self, broken):
        self.agent_is_broken = broken

    def _play_agent(self, name, running):
        """Its health is a readiness gate, set while runs are paused. A probe would race with them."""
        if running is None:
            return
        healthy = not (self.agent_is_broken and running.policy == "static")
        for pod in self.site.pods(self.agent, name):
            if _condition(pod, _GATE) != healthy:
                path = self.site.api.path("pod", self.site.namespace, pod["metadata"]["name"])
                conditions = [
                    {"type": kind, "status": str(healthy)} for kind in ([_GATE] if healthy else [_GATE, "Ready"])
                ]
                patch = {"status": {"conditions": conditions}}
                self.site.api.request("PATCH", f"{path}/status", patch, "strategic-merge-patch+json")

    def api_lost(self):
        return self.api_path.cut()

    def disk_full(self, name):
        return injections.disk_full(self.nodes[name])

    def settle(self):
        def is_healthy():
            view = self.view()
            if not all(node.running for node in view.nodes.values()):
                return True  # that takes a repair first
            can_take_pods = not all(node.cordoned for node in view.nodes.values())
            nodes_are_well = all(node.ready and node.agent_ready for node in view.nodes.values())
            return nodes_are_well and (view.web_ready == len(self.names) or not can_take_pods)

        wait_until(is_healthy, f"the pods on {self.layout} to be Ready", _PATIENCE, 1)


def _of(app, pods):
    return [pod for pod in pods if pod["metadata"]["labels"]["app"] == app]


def _condition(item, kind):
    return any((each["type"], each["status"]) == (kind, "True") for each in item["status"].get("conditions", ()))


def _container_ids(pods):
    statuses = (status for pod in pods for status in pod["status"].get("containerStatuses", ()))
    return {status["containerID"] for status in statuses if "running" in status["state"]}
