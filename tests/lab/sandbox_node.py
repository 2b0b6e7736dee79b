"""A node in namespaces: fast, with any topology, without cgroups and with a stand-in for systemd."""

import contextlib
import os
import signal
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

from . import layouts, node_files, parts, runtime, sandbox
from .errors import LabError
from .files import Files
from .node import Node
from .topology import Topology


class SandboxNode(Node):
    MACHINE = "tests.lab.sandbox"
    PATIENCE = 180
    DEFAULT_TOPOLOGY = "1x4x2"

    @contextlib.contextmanager
    def disk_full(self, volume: str = "/") -> Iterator[None]:
        """Leave no space on `/` (with `/etc` and `/usr`), `/var/lib`, `/var/log` or `/tmp`."""
        if volume not in sandbox.VOLUMES:
            raise LabError(f"{volume} is not a volume. Choose from {', '.join(sandbox.VOLUMES)}.")
        filler = f"{volume.rstrip('/')}/.filler"
        usage = os.statvfs(f"/proc/{self._init()}/root{volume}")
        self._resize(volume, str((usage.f_blocks - usage.f_bfree) * usage.f_frsize + 2**20))
        self.run(f"cat /dev/zero >{filler}", check=False)
        try:
            yield
        finally:
            self._resize(volume, sandbox.VOLUME_SIZE)
            self.run(["rm", filler])

    def _resize(self, volume: str, size: str) -> None:
        supervisor = (self.directory / "running").read_text()
        remount = ["mount", "--options-mode=ignore", "-o", f"remount,size={size}", f"{self.directory}/disk{volume}"]
        subprocess.run(["nsenter", "--target", supervisor, "--mount", *remount], check=True)

    def _install_system(self, files: Files, kubelet: layouts.Kubelet) -> None:
        node_files.sandbox(files, containerd=self.registers)

    def _kubelet_config(self) -> dict:
        return runtime.sandbox_kubelet_config(self.spec.kubelet)

    def _machine(self, topology: str | Sequence[Sequence[int]]) -> dict:
        packages: list[Path] = [*getattr(self._layout, "packages", list)(), parts.node_root()]
        return {
            "command": node_files.INIT,
            "kernel_view": Topology.of(topology, self.spec.numa_memory).kernel_view(),
            "packages": [str(path) for path in packages],
            "cache": str(parts.CACHE),
        }

    def _init(self) -> int:
        try:
            return int((self.directory / "init.pid").read_text())
        except FileNotFoundError:
            raise LabError(f"Node {self.name} is not running.") from None

    def _enter(self, words: list[str]) -> list[str]:
        namespaces = ["--user", "--mount", "--pid", "--net", "--uts", "--ipc"]
        environment = ["/usr/bin/env", "-i", f"PATH={sandbox.ENVIRONMENT['PATH']}", "HOME=/root"]
        return ["nsenter", "--target", str(self._init()), *namespaces, *environment, *words]

    def _cut_power(self) -> None:
        os.kill(self._init(), signal.SIGKILL)
