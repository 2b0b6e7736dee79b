"""What containerd and the kubelet need in order to run in a sandbox, and the lab's one container image."""

import json
import subprocess
from pathlib import Path

from . import images, parts
from .files import Files

IMAGE = "lab.invalid/busybox:1"
ENDPOINT = "unix:///run/containerd/containerd.sock"
# As PID 1 a program ignores SIGTERM unless it traps it, and would hold up every drain for its grace period.
IDLE = ["sh", "-c", "trap 'exit 0' TERM INT; sleep 2147483647 & wait"]

SANDBOX_CONTAINERD = f"""\
version = 2
disabled_plugins = [{", ".join(f'"io.containerd.snapshotter.v1.{name}"' for name in ("aufs", "btrfs", "zfs"))}]

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{IMAGE}"
disable_cgroup = true
disable_apparmor = true
disable_hugetlb_controller = true
restrict_oom_score_adj = true
cni.bin_dir = "/usr/lib/cni"
containerd.snapshotter = "native"

[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options.NoNewKeyring = true
"""
POD_NETWORK = {
    "cniVersion": "0.4.0",
    "name": "pods",
    "plugins": [{"type": "ptp", "ipam": {"type": "host-local", "subnet": "10.244.0.0/22", "dataDir": "/run/cni"}}],
}


def minor(version: str) -> int:
    return int(version.split(".")[1])


def configure_containerd(files: Files, config: str = SANDBOX_CONTAINERD) -> None:
    files.write("/etc/containerd/config.toml", config)
    files.write("/etc/cni/net.d/10-pods.conflist", json.dumps(POD_NETWORK))


def sandbox_kubelet_config(version: str) -> dict:
    config: dict = {
        "cgroupsPerQOS": False,
        "enforceNodeAllocatable": [],
        "failSwapOn": False,
        "oomScoreAdj": 999,
        "maxOpenFiles": 1000,
        "makeIPTablesUtilChains": False,
    }
    if minor(version) >= 22:
        config["featureGates"] = {"KubeletInUserNamespace": True}
    return config


def runtime_flags(version: str) -> list[str]:
    remote = ["--container-runtime=remote"] if minor(version) < 24 else []
    return [*remote, f"--container-runtime-endpoint={ENDPOINT}"]


def image_archive() -> Path:
    """Busybox in the format of `docker save`. It also serves as the pause image."""
    return parts.cached("image", _build_image) / "busybox.tar"


def _build_image(directory: Path) -> None:
    busybox = parts.node_root() / "bin/busybox"
    applets = subprocess.run([busybox, "--list"], capture_output=True, text=True, check=True).stdout.split()
    links = {f"bin/{applet}": "busybox" for applet in sorted(set(applets) - {"busybox"})}
    images.save(directory / "busybox.tar", [images.Image(IMAGE, {"bin/busybox": busybox}, links, IDLE)])
