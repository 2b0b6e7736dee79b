"""QEMU, and the Debian disk image that every guest node starts from."""

import shutil
import zlib
from pathlib import Path

from . import parts
from .files import Files

RELEASE = "bookworm"
PACKAGES = (
    "systemd systemd-sysv udev dbus libpam-systemd linux-image-cloud-amd64 kmod iproute2 procps "
    "openssh-server sudo python3 containerd runc containernetworking-plugins irqbalance"
)
NEEDLESS_UNITS = ("apt-daily.timer", "apt-daily-upgrade.timer", "e2scrub_all.timer", "e2scrub_reap.service")

# A node's own files arrive as a tar archive on its second disk, and must be in place before systemd reads any.
FIRST_BOOT = """\
#!/bin/sh
if [ ! -e /var/lib/lab-unpacked ]; then
  tar --extract --file /dev/vdb --directory / --keep-directory-symlink --no-overwrite-dir --no-same-owner
  touch /var/lib/lab-unpacked
  sync
fi
exec /sbin/init
"""


def qemu_root() -> Path:
    return parts.debian("qemu", ("qemu-system-x86", "qemu-system-common", "qemu-system-data"), dependencies=True)


def image() -> Path:
    """A directory with `disk.raw`, `kernel` and `initrd`."""
    return parts.cached(f"guest-image-{zlib.crc32(PACKAGES.encode()):08x}", _build)


def _build(directory: Path) -> None:
    tools = parts.debian("guest-image-tools", ("mmdebstrap", "e2fsprogs"))
    root = directory / "root"
    # A short list of modules makes a small initrd, which matters under emulation.
    small_initrd = (
        'mkdir -p "$1/etc/initramfs-tools/conf.d" "$1/usr/share/initramfs-tools/modules.d"; '
        'echo MODULES=list >"$1/etc/initramfs-tools/conf.d/lab"; '
        'printf "virtio_pci\\nvirtio_blk\\n" >"$1/usr/share/initramfs-tools/modules.d/lab"'
    )
    bootstrap = [tools / "usr/bin/mmdebstrap", "--variant=minbase", f"--include={PACKAGES}"]
    bootstrap += [f"--setup-hook={small_initrd}", RELEASE, root]
    parts.fetch(
        "a Debian image for guests", ["nice", "-n19", "unshare", "--mount", "--pid", "--kill-child", *bootstrap]
    )

    files = Files(root)
    files.write("/usr/local/sbin/lab-first-boot", FIRST_BOOT, 0o755)
    files.write("/etc/systemd/logind.conf.d/lab.conf", "[Login]\nKillUserProcesses=yes\n")
    files.write("/etc/resolv.conf", "")
    for unit in NEEDLESS_UNITS:
        files.link(f"/etc/systemd/system/{unit}", "/dev/null")
    (root / "etc/systemd/system/multi-user.target.wants/irqbalance.service").unlink()  # a test that wants it enables it
    shutil.copy(next(root.glob("boot/vmlinuz-*")), directory / "kernel")
    shutil.copy(next(root.glob("boot/initrd.img-*")), directory / "initrd")
    parts.fetch("the guests' disk", ["nice", tools / "sbin/mkfs.ext4", "-q", "-d", root, directory / "disk.raw", "4G"])
    shutil.rmtree(root)
