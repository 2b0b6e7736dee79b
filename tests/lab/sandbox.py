"""The machine under a sandbox node: a disk, namespaces, and a power button.

`python -m tests.lab.sandbox DIRECTORY` builds a root file system in memory from the host's `/usr` and
`DIRECTORY/files`, and runs the command of `DIRECTORY/machine.json` in it as PID 1, under unprivileged ids.
When that is killed or asks for a reboot, the machine boots again. It ends on SIGTERM, or when its lifeline, a
lock file, is free.
"""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import traceback
import uuid
from pathlib import Path

from . import linux

REBOOT = 75  # exit status by which PID 1 asks for another boot
VOLUMES = ("/", "/var/lib", "/var/log", "/tmp")  # each can fill up on its own
VOLUME_SIZE = "4g"
ENVIRONMENT = {
    "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    "AWS_EC2_METADATA_DISABLED": "true",
}
HIDDEN_FROM_HOST = ("usr/local", "usr/lib/systemd", "usr/libexec")
ETC_FROM_HOST = ("alternatives", "debian_version", "ld.so.cache", "login.defs", "os-release", "protocols", "services")
DIRECTORIES = (
    "dev etc home opt proc root run sys var/tmp usr/bin usr/sbin usr/libexec usr/local/bin usr/lib/systemd/system"
)
SYSCTLS = {
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1000000,
    "kernel/keys/root_maxbytes": 25000000,
    "kernel/pid_max": 4194304,
    "kernel/threads-max": 200000,
    "kernel/cap_last_cap": 40,
    "net/ipv4/ip_forward": 1,
}


def build_disk(directory: Path, machine: dict) -> Path:
    root = directory / "disk"
    for volume in VOLUMES:
        linux.mount("tmpfs", root / volume[1:], f"size={VOLUME_SIZE},mode=755")
    for name in DIRECTORIES.split():
        (root / name).mkdir(parents=True, exist_ok=True)
    for name in ("bin", "sbin", "lib", "lib64"):
        (root / name).symlink_to(f"usr/{name}")
    (root / "var/run").symlink_to("/run")
    for source in filter(Path.exists, (Path("/etc", name) for name in ETC_FROM_HOST)):
        if source.is_dir():
            shutil.copytree(source, root / "etc" / source.name, symlinks=True)
        else:
            shutil.copy(source, root / "etc")
    shutil.copytree(directory / "files", root, symlinks=True, dirs_exist_ok=True)

    for path in (root, *root.rglob("*")):
        mode = path.lstat().st_mode
        os.lchown(path, linux.FIRST_ID, linux.FIRST_ID)
        if not path.is_symlink():
            path.chmod(mode)  # chown clears the setuid bit
    for name, mode in (("", 0o755), ("root", 0o700), ("tmp", 0o1777), ("var/tmp", 0o1777)):
        (root / name).chmod(mode)

    # The node's own files under /usr lie over the unpacked packages, which lie over the host's.
    for name in HIDDEN_FROM_HOST:
        os.setxattr(root / name, "trusted.overlay.opaque", b"y")
    upper, work = root / ".usr", root / ".usr-work"
    (root / "usr").rename(upper)
    work.mkdir()
    lower = ":".join([*(f"{layer}/usr" for layer in machine["packages"]), "/usr"])
    linux.mount("overlay", root / "usr", f"lowerdir={lower},upperdir={upper},workdir={work}")
    linux.bind(Path(machine["cache"]), root / machine["cache"][1:])
    return root


def write_all(base: Path, files: dict) -> None:
    for name, value in files.items():
        (base / name).parent.mkdir(parents=True, exist_ok=True)
        (base / name).write_text(f"{value}\n")


def mount_kernel_view(root: Path, view: dict) -> None:
    linux.mount("proc", root / "proc")
    linux.mount("sysfs", root / "sys")
    linux.bind(Path("/sys/fs/cgroup"), root / "sys/fs/cgroup")  # the kubelet reads it; these ids cannot write it
    for name in ("run", "dev", "proc/sys", "sys/devices/system"):
        linux.mount("tmpfs", root / name, "mode=755")
    write_all(root / "proc/sys", {**SYSCTLS, "kernel/random/boot_id": uuid.uuid4()})

    system = root / "sys/devices/system"
    write_all(system, view["files"])
    for name in view["directories"]:
        (system / name).mkdir()
    for name, target in view["links"].items():
        (system / name).symlink_to(target)
    (root / "run/lab").mkdir()
    for name, text in view["proc"].items():
        (root / "run/lab" / name).write_text(text)
        linux.bind(root / "run/lab" / name, root / "proc" / name)


def make_devices(dev: Path) -> None:
    for name in ("null", "zero", "full", "random", "urandom", "tty"):
        linux.bind(Path("/dev", name), dev / name)
    linux.mount("devpts", dev / "pts", "newinstance,ptmxmode=0666,mode=0620,gid=5")
    linux.mount("tmpfs", dev / "shm")
    (dev / "ptmx").symlink_to("pts/ptmx")
    (dev / "fd").symlink_to("/proc/self/fd")
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        (dev / name).symlink_to(f"fd/{number}")
    # The kubelet reads the kernel log for ever. PID 1 keeps this empty one open.
    os.mkfifo(dev / "kmsg")
    os.set_inheritable(os.open(dev / "kmsg", os.O_RDWR), True)


def become_node(root: Path, machine: dict, supervisor: socket.socket) -> int:
    """In a child of the supervisor: give up the host, start PID 1, and return how it ended."""
    linux.unshare(linux.NEW_USER | linux.NEW_MOUNT | linux.NEW_NET | linux.NEW_UTS | linux.NEW_IPC | linux.NEW_PID)
    os.chdir(root.parent)  # the way here may be closed to the node's ids
    root = Path(root.name)
    supervisor.send(b"unshared")
    if not supervisor.recv(16):
        return 1
    os.setgroups([])
    os.setresgid(0, 0, 0)
    os.setresuid(0, 0, 0)
    linux.die_with_parent()
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    init = os.fork()
    if init == 0:
        linux.die_with_parent()
        socket.sethostname(machine["hostname"])
        linux.bind(root, root)
        mount_kernel_view(root, machine["kernel_view"])
        make_devices(root / "dev")
        linux.change_root(root)
        os.execve(machine["command"][0], machine["command"], ENVIRONMENT)
    supervisor.send(str(init).encode())
    supervisor.close()
    status = os.waitstatus_to_exitcode(os.waitpid(init, 0)[1])
    return REBOOT if status == -signal.SIGKILL else status


def connect(pid: int, network: dict | None) -> None:
    """Plug the node into the bridge of the supervisor's network namespace. There is no route beyond it."""
    inside = ["link set lo up"]
    if network:
        port = network["port"]
        subprocess.run(["ip", "link", "delete", port], capture_output=True)  # the last boot's may linger
        outside = f"link add {port} type veth peer name eth0 address {network['mac']} netns {pid}\n"
        outside += f"link set {port} master {network['bridge']} up\n"
        subprocess.run(["ip", "-batch", "-"], input=outside, text=True, check=True)
        inside += [f"address add {network['address']} dev eth0", "link set eth0 up"]
    with linux.in_network(Path(f"/proc/{pid}/ns/net")):
        subprocess.run(["ip", "-batch", "-"], input="\n".join(inside), text=True, check=True)


def boot(directory: Path, root: Path) -> int:
    """Run one boot to its end, and return the exit status of PID 1."""
    machine = json.loads((directory / "machine.json").read_text())
    ours, theirs = socket.socketpair()
    child = os.fork()
    if child == 0:
        try:
            ours.close()
            os._exit(become_node(root, machine, theirs))
        except BaseException:
            traceback.print_exc()
            os._exit(1)
    theirs.close()
    with ours:
        ours.recv(16)
        for name in ("uid_map", "gid_map"):
            Path(f"/proc/{child}/{name}").write_text(f"0 {linux.FIRST_ID} 65536")
        connect(child, machine.get("network"))
        ours.send(b"mapped")
        init = int(ours.recv(16))
        ours.recv(16)  # closed by exec, so the node's root is in place
    (directory / "init.new").write_text(str(init))
    (directory / "init.new").rename(directory / "init.pid")

    while True:
        received = signal.sigtimedwait([signal.SIGTERM, signal.SIGCHLD], 0.25)
        ended, status = os.waitpid(child, os.WNOHANG)
        switched_off = (received and received.si_signo == signal.SIGTERM) or not linux.is_held(
            Path(machine["lifeline"])
        )
        if switched_off and not ended:
            os.kill(init, signal.SIGKILL)
            os.waitpid(child, 0)
        if switched_off or ended:
            (directory / "init.pid").unlink(missing_ok=True)
            return 0 if switched_off else os.waitstatus_to_exitcode(status)


def main(directory: Path) -> int:
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM, signal.SIGCHLD])
    os.umask(0o022)
    directory.chmod(0o755)
    linux.hold_for_life(directory / "running")
    linux.private_mounts()
    root = build_disk(directory, json.loads((directory / "machine.json").read_text()))
    while (status := boot(directory, root)) == REBOOT:
        pass
    return status


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
