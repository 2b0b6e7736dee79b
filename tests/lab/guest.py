"""The machine under a guest node: QEMU with software emulation, run as an unprivileged user.

`python -m tests.lab.guest DIRECTORY` boots a copy of the guest image with `DIRECTORY/files` laid over it, and boots it
again whenever it reboots or QEMU is killed. It ends when its lifeline, a lock file, is free.
"""

import fcntl
import json
import os
import signal
import struct
import subprocess
import sys
import time
from pathlib import Path

from . import guest_image, linux

TUNSETIFF, TAP_WITHOUT_PACKET_INFO = 0x400454CA, 0x1002
KERNEL_ARGUMENTS = "root=/dev/vda rw console=ttyS0 quiet net.ifnames=0 mitigations=off fsck.mode=skip panic=-1"


def open_tap(network: dict) -> int:
    """A port on the lab's bridge, which goes when the descriptor is closed."""
    tap = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(tap, TUNSETIFF, struct.pack("16sH22x", network["port"].encode(), TAP_WITHOUT_PACKET_INFO))
    subprocess.run(["ip", "link", "set", network["port"], "master", network["bridge"], "up"], check=True)
    return tap


def build_disks(directory: Path) -> Path:
    disks = directory / "disks"
    linux.mount("tmpfs", disks)
    subprocess.run(["cp", "--sparse=always", guest_image.image() / "disk.raw", disks], check=True)
    subprocess.run(["tar", "-cf", disks / "files.tar", "-C", directory / "files", "."], check=True)
    for disk in disks.iterdir():
        os.chown(disk, linux.FIRST_ID, linux.FIRST_ID)
    return disks


def start_qemu(machine: dict, disks: Path, tap: int) -> subprocess.Popen:
    root, image = guest_image.qemu_root(), guest_image.image()
    options = f"""
        -accel tcg,thread=multi -machine q35 -cpu Nehalem -m 2048 -smp {machine["smp"]}
        -nodefaults -display none -serial stdio -no-reboot -L {root}/usr/share/qemu -L {root}/usr/share/seabios
        -kernel {image}/kernel -initrd {image}/initrd -device virtio-rng-pci
        -netdev tap,id=lab,fd={tap} -device virtio-net-pci,netdev=lab,romfile=,mac={machine["network"]["mac"]}
    """
    # In this order they become vda, vdb and so on.
    for name, path in {"root": "disk.raw", "files": "files.tar", **machine["drives"]}.items():
        options += f" -drive id={name},file={path},format=raw,if=none,readonly={'off' if name == 'root' else 'on'}"
        options += f" -device virtio-blk-pci,drive={name},serial={name}"
    libraries = [root / base / "x86_64-linux-gnu" for base in ("usr/lib", "lib")]
    arguments = f"{KERNEL_ARGUMENTS} init=/usr/local/sbin/lab-first-boot"
    return subprocess.Popen(
        [root / "usr/bin/qemu-system-x86_64", *options.split(), "-append", arguments],
        env={"LD_LIBRARY_PATH": os.pathsep.join(map(str, libraries)), "QEMU_MODULE_DIR": f"{libraries[0]}/qemu"},
        cwd=disks,
        pass_fds=[tap],
        user=linux.FIRST_ID,
        group=linux.FIRST_ID,
        extra_groups=[],
        preexec_fn=linux.die_with_parent,
    )


def main(directory: Path) -> int:
    def machine() -> dict:
        return json.loads((directory / "machine.json").read_text())

    linux.hold_for_life(directory / "running")
    linux.private_mounts()
    disks = build_disks(directory)
    tap, lifeline = open_tap(machine()["network"]), Path(machine()["lifeline"])
    while True:
        qemu = start_qemu(machine(), disks, tap)
        (directory / "qemu.pid").write_text(str(qemu.pid))
        while qemu.poll() is None:
            if not linux.is_held(lifeline):
                qemu.kill()
                qemu.wait()
                return 0
            time.sleep(0.25)
        if qemu.returncode not in (0, -signal.SIGKILL):
            return 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
