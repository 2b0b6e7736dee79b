"""A node under QEMU: slow, with a real kernel, systemd and cgroups."""

import os
import shlex
import signal
import sys
from collections.abc import Sequence

from . import guest_image, layouts, linux, runtime
from .errors import LabError
from .files import Files
from .node import Node
from .node_files import LOGIN

NETWORK_UNIT = """\
[Unit]
Before=ssh.service containerd.service kubelet.service

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/bin/sh -c 'modprobe virtio_net && ip address add {address}/16 dev eth0 && ip link set eth0 up'
"""
CONTAINERD = f"""\
version = 2

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{runtime.IMAGE}"
disable_apparmor = true
cni.bin_dir = "/usr/lib/cni"

[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options.SystemdCgroup = true
"""
IMPORT_IMAGE = """\
[Service]
ExecStartPost=/usr/bin/ctr --namespace k8s.io images import /var/lib/busybox.tar
TimeoutStartSec=300
"""


class GuestNode(Node):
    MACHINE = "tests.lab.guest"
    PATIENCE = 600
    DEFAULT_TOPOLOGY = "1x2x2"

    def host_vars(self) -> dict:
        # Under emulation, a busy guest can take longer to answer sudo than the 10 s that Ansible waits.
        return {"ansible_ssh_timeout": 120, **super().host_vars()}

    def wait_for_boot(self, earlier_boot_id: str = "", timeout: float | None = None) -> None:
        """An emulated boot can hang, so one that takes several times too long gets a second try."""
        try:
            super().wait_for_boot(earlier_boot_id, timeout or self.PATIENCE / 4)
        except LabError as error:
            if not linux.is_held(self.directory / "running"):
                raise
            print(f"lab: starting {self.name} again. {error}", file=sys.stderr, flush=True)
            self._cut_power()
            super().wait_for_boot(earlier_boot_id, timeout)

    def _install_system(self, files: Files, kubelet: layouts.Kubelet) -> None:
        if self.spec.python or self.spec.numa_memory:
            raise LabError("A guest has Debian's Python and one NUMA node. Use a sandbox for others.")
        guest_image.qemu_root()
        guest_image.image()
        files.write("/etc/sysusers.d/lab.conf", f"u {LOGIN} 1000 - /home/{LOGIN} /bin/sh\n")
        files.write("/etc/tmpfiles.d/lab.conf", f"d /home/{LOGIN} 0755 {LOGIN} {LOGIN}\n")
        files.service("lab-network", NETWORK_UNIT.format(address=self.address))
        runtime.configure_containerd(files, CONTAINERD)
        files.copy(runtime.image_archive(), "/var/lib/busybox.tar")
        files.write("/etc/systemd/system/containerd.service.d/image.conf", IMPORT_IMAGE)
        if self.registers:
            files.copy(kubelet.binary, str(kubelet.binary), 0o755)

    def _kubelet_config(self) -> dict:
        return {"cgroupDriver": "systemd", "makeIPTablesUtilChains": False}

    def _machine(self, topology: str | Sequence[Sequence[int]]) -> dict:
        if not isinstance(topology, str):
            raise LabError("Give a guest's topology as SOCKETSxCORESxTHREADS.")
        drives = getattr(self._layout, "drives", dict)()
        return {
            "smp": "sockets={},cores={},threads={}".format(*topology.split("x")),
            "drives": {name: str(path) for name, path in drives.items()},
        }

    def _enter(self, words: list[str]) -> list[str]:
        shared = ["-oControlMaster=auto", "-oControlPersist=300", f"-oControlPath={self.directory}/ssh"]
        return ["ssh", "-F", f"{self.site.directory}/ssh_config", *shared, f"root@{self.name}", shlex.join(words)]

    def _cut_power(self) -> None:
        os.kill(int((self.directory / "qemu.pid").read_text()), signal.SIGKILL)
