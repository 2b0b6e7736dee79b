"""A node as tests see it, whatever kind of machine it runs on."""

import contextlib
import json
import shlex
import socket
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import certificates, layouts, linux, node_files, parts, places, runtime, tickets
from .errors import LabError
from .files import Files
from .waiting import wait_until

if TYPE_CHECKING:
    from .site import Site

KUBELET_CONFIG = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "authentication": {"x509": {"clientCAFile": layouts.CA_FILE}},
    "staticPodPath": "/etc/kubernetes/manifests",
    # No thresholds for disks, so that a full one is a fault of its own and evicts nothing.
    "evictionHard": {"memory.available": "100Mi"},
    "imageGCHighThresholdPercent": 100,
}


@dataclass(frozen=True)
class NodeSpec:
    name: str  # in the inventory; the host and its Node are called SITE-NAME
    topology: str | Sequence[Sequence[int]] = ""  # SOCKETSxCORESxTHREADS, or rows of [id, socket, core, numa]
    numa_memory: Mapping[int, int] | None = None
    kubelet: str = parts.KUBERNETES
    python: str | None = None  # the host's python3 by default
    layout: str = "kubeadm"
    layout_options: Mapping[str, Any] = field(default_factory=dict)
    config: Mapping[str, Any] = field(default_factory=dict)  # KubeletConfiguration fields
    flags: Sequence[str] = ()
    files: Mapping[str, str | Mapping] = field(default_factory=dict)  # by path, written last
    labels: Mapping[str, str] = field(default_factory=dict)
    groups: Sequence[str] = ("workers",)
    host_vars: Mapping[str, Any] = field(default_factory=dict)
    guest: bool = False
    wait: bool = True  # for the Node to be Ready


class Node:
    """Subclasses say how the machine is built and entered."""

    MACHINE: str  # the module that runs it
    PATIENCE: float  # seconds to boot
    DEFAULT_TOPOLOGY: str

    def __init__(self, site: "Site", directory: Path) -> None:
        record = json.loads((directory / "node.json").read_text())
        self.site, self.directory = site, directory
        self.spec = NodeSpec(**record["spec"])
        self.name = self.spec.name
        self.node_name = f"{site.name}-{self.name}"
        self.number = record["number"]
        self.address = f"10.77.{site.ticket.subnet}.{self.number}"
        self._layout = layouts.find(self.spec.layout)
        self.registers = getattr(self._layout, "REGISTERS", True)

    def __repr__(self) -> str:
        return f"<node {self.node_name}>"

    def run(
        self, command: str | Sequence[str], check: bool = True, input: str = "", timeout: float = 300
    ) -> subprocess.CompletedProcess:
        """Run a command as the node's root. A string goes to the shell."""
        words = ["/bin/sh", "-c", command] if isinstance(command, str) else list(command)
        with self.site.network():
            done = subprocess.run(self._enter(words), input=input.encode(), capture_output=True, timeout=timeout)
        done.stdout, done.stderr = (data.decode(errors="replace") for data in (done.stdout, done.stderr))
        if check and done.returncode != 0:
            raise LabError(f"{self.name}: `{command}` exited with {done.returncode}:\n{done.stdout}{done.stderr}")
        return done

    def read(self, path: str) -> str:
        return self.run(["cat", path]).stdout

    def write(self, path: str, text: str, mode: int | None = None) -> None:
        script = 'mkdir -p "$(dirname "$0")" && cat >"$0"' + (f' && chmod {mode:o} "$0"' if mode else "")
        self.run(["/bin/sh", "-c", script, path], input=text)

    def exists(self, path: str) -> bool:
        return self.run(["test", "-e", path], check=False).returncode == 0

    def unit(self, name: str = "kubelet") -> dict[str, str]:
        """What `systemctl show` says."""
        return dict(line.split("=", 1) for line in self.run(["systemctl", "show", name]).stdout.splitlines())

    def journal(self, unit: str = "kubelet", lines: int = 10_000) -> str:
        return self.run(["journalctl", "-u", unit, "--no-pager", "-o", "cat", "-n", str(lines)]).stdout

    def cpu_manager_state(self, path: str = "/var/lib/kubelet/cpu_manager_state") -> dict:
        return json.loads(self.read(path))

    def boot_id(self) -> str:
        return self.read("/proc/sys/kernel/random/boot_id").strip()

    def object(self) -> dict | None:
        """The Node in the API."""
        return self.site.get("node", self.node_name)

    def is_cordoned(self) -> bool:
        return self.object()["spec"].get("unschedulable", False)

    def live_config(self) -> dict:
        """The configuration that the running kubelet reports."""
        return self.site.api.request("GET", f"/api/v1/nodes/{self.node_name}/proxy/configz")["kubeletconfig"]

    @contextlib.contextmanager
    def read_only(self, path: str) -> Iterator[None]:
        """Make a file or directory read-only, even for root."""
        self.run("mount --rbind {0} {0} && mount -o remount,bind,ro {0}".format(shlex.quote(path)))
        try:
            yield
        finally:
            self.run(["umount", "--lazy", path], check=False)  # a reboot has removed it already

    def reboot(self, topology: str | Sequence[Sequence[int]] | None = None, wait: bool = True) -> None:
        """Cut the power and boot again. Returns once SSH answers and, with `wait`, the Node is Ready again."""
        before = self.boot_id()
        if topology:
            self._write_machine(topology)
        self._cut_power()
        self.wait_for_boot(before)
        if wait and self.registers:
            self.wait_ready()

    def resize(self, topology: str | Sequence[Sequence[int]]) -> None:
        """The CPUs that the machine has from its next boot."""
        self._write_machine(topology)

    def wait_for_boot(self, earlier_boot_id: str = "", timeout: float | None = None) -> None:
        def booted() -> bool:
            if (self.directory / "running").exists() and not linux.is_held(self.directory / "running"):
                raise LabError(f"Node {self.name} has ended.")
            with contextlib.suppress(LabError):
                return self._answers_ssh() and self.boot_id() != earlier_boot_id
            return False

        try:
            wait_until(booted, f"{self.name} to boot", timeout or self.PATIENCE)
        except LabError as error:
            raise LabError(f"{error} Its console:\n{(self.directory / 'console.log').read_text()[-3000:]}") from None

    def wait_ready(self) -> None:
        """Wait for the Node to be Ready in this boot, and open to pods."""
        boot_id = self.boot_id()

        def ready() -> bool:
            node = self.object()
            if not node or node["status"]["nodeInfo"]["bootID"] != boot_id:
                return False
            taints = {taint["key"] for taint in node["spec"].get("taints", ())}
            held_back = taints & {"node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"}
            conditions = {each["type"]: each["status"] for each in node["status"].get("conditions", ())}
            return conditions.get("Ready") == "True" and not held_back

        try:
            wait_until(ready, f"{self.name} to be Ready", self.PATIENCE)
        except LabError as error:
            raise LabError(f"{error} Its kubelet said:\n{self.journal(lines=20)}") from None

    def create(self) -> None:
        files = Files(self.directory / "files")
        node_files.common(files, self.node_name, self.address, pam=self.spec.guest)
        kubelet = self._kubelet()
        self._install_system(files, kubelet)
        if self.registers:
            node_files.cluster_member(files)
            # Made here, with its labels, so that the keeper finds it even if the site dies right now.
            labels = {places.NODE_LABEL: self.name, **self.spec.labels}
            self.site.apply(
                {"apiVersion": "v1", "kind": "Node", "metadata": {"name": self.node_name, "labels": labels}}
            )
        self._layout.install(files, kubelet, **self.spec.layout_options)
        for path, content in self.spec.files.items():
            files.write(path, content)
        self._write_machine(self.spec.topology or self.DEFAULT_TOPOLOGY)
        with self.site.network(), (self.directory / "console.log").open("w") as console:
            tickets.detach([self.MACHINE, self.directory], console)
        self.wait_for_boot()
        if self.registers and self.spec.wait:
            self.wait_ready()

    def host_vars(self) -> dict:
        python = str(parts.python(self.spec.python)) if self.spec.python else "/usr/bin/python3"
        return {"ansible_host": self.address, "ansible_python_interpreter": python, **self.spec.host_vars}

    def _kubelet(self) -> layouts.Kubelet:
        config = {**KUBELET_CONFIG, **self._kubelet_config()}
        gates = {**config.get("featureGates", {}), **self.spec.config.get("featureGates", {})}
        config.update({**self.spec.config, **({"featureGates": gates} if gates else {})})
        login = certificates.issue(f"system:node:{self.node_name}", "system:nodes", authority=places.CLUSTER)
        return layouts.Kubelet(
            node_name=self.node_name,
            address=self.address,
            version=self.spec.kubelet,
            binary=parts.kubelet(self.spec.kubelet),
            kubeconfig=certificates.kubeconfig(self.site.plane.server, places.CLUSTER, login),
            config=config,
            runtime_flags=runtime.runtime_flags(self.spec.kubelet),
            extra_flags=list(self.spec.flags),
        )

    def _write_machine(self, topology: str | Sequence[Sequence[int]]) -> None:
        subnet = self.site.ticket.subnet
        network = {
            "bridge": places.BRIDGE,
            "port": f"port{subnet}-{self.number}",
            "mac": f"02:00:0a:4d:{subnet:02x}:{self.number:02x}",
            "address": f"{self.address}/16",
        }
        machine = {"hostname": self.node_name, "network": network, "lifeline": str(self.site.ticket.path)}
        (self.directory / "machine.json").write_text(json.dumps({**machine, **self._machine(topology)}))

    def _answers_ssh(self) -> bool:
        with self.site.network(), contextlib.suppress(OSError), socket.create_connection((self.address, 22), 1) as ssh:
            ssh.settimeout(10)
            return ssh.recv(4) == b"SSH-"
        return False

    def _install_system(self, files: Files, kubelet: layouts.Kubelet) -> None:
        raise NotImplementedError

    def _kubelet_config(self) -> dict:
        raise NotImplementedError

    def _machine(self, topology: str | Sequence[Sequence[int]]) -> dict:
        raise NotImplementedError

    def _enter(self, words: list[str]) -> list[str]:
        raise NotImplementedError

    def _cut_power(self) -> None:
        raise NotImplementedError


def record(directory: Path, spec: NodeSpec, number: int) -> None:
    """Write down a node, so that any process that opens the site finds it."""
    if directory.exists():
        raise LabError(f"The site has a node {spec.name} already.")
    layouts.find(spec.layout)
    directory.mkdir()
    (directory / "node.json").write_text(json.dumps({"spec": asdict(spec), "number": number}))
