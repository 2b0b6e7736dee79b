"""A real Docker engine in a sandbox node, and a root file system in which a kubelet can run."""

import re
import shutil
import subprocess
import tarfile
from pathlib import Path

from . import parts
from .files import Files

DATA_ROOT = "/var/lib/docker"
# Docker only holds the kubelet here; pods stay with containerd. The engine gets no network of its own.
UNIT = f"""\
[Service]
Environment=XDG_RUNTIME_DIR=/run/docker-runtime HOME=/root
ExecStartPre=/bin/sh -c 'until [ -S /run/containerd/containerd.sock ]; do sleep 0.05; done'
ExecStartPre=/bin/sh -c 'mkdir -p /run/docker-runtime && mount --make-rshared / && mount --make-rshared /var/lib'
ExecStart=/usr/sbin/dockerd --rootless --host unix:///run/docker.sock --data-root {DATA_ROOT} --storage-driver vfs \\
  --iptables=false --ip-forward=false --ip-masq=false --bridge=none --containerd /run/containerd/containerd.sock
KillMode=process
Restart=always
RestartSec=2

[Install]
WantedBy=multi-user.target
"""


def engine() -> Path:
    """Debian's engine and client, laid out as under `/`."""
    return parts.debian("docker", ["docker.io"])


def install(files: Files) -> None:
    files.service("docker", UNIT)


def root_file_system(kubelet: Path) -> Path:
    """A tar for `docker import`: busybox, the C library, and a link to the kubelet, which needs the cache bound."""

    def build(directory: Path) -> None:
        root = directory / "root"
        files = Files(root)
        busybox = parts.node_root() / "bin/busybox"
        files.copy(busybox, "/bin/busybox", 0o755)
        for applet in set(_output(busybox, "--list").split()) - {"busybox"}:
            files.link(f"/bin/{applet}", "busybox")
        for library in re.findall(r"(/\S+) \(0x", _output("ldd", kubelet)):
            files.copy(Path(library), library, 0o755)
        files.link("/usr/local/bin/kubelet", kubelet)
        files.link("/var/run", "/run")
        files.write("/etc/passwd", "root:x:0:0::/root:/bin/sh\n")
        files.directory("/tmp", 0o1777)
        with tarfile.open(directory / "root.tar", "w") as tar:
            tar.add(root, ".")
        shutil.rmtree(root)

    return parts.cached(f"docker-root-{kubelet.parents[1].name}", build) / "root.tar"


def _output(*command: str | Path) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout
