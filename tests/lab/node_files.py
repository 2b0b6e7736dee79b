"""The operating system of a node, as far as the lab sets it up: a login, sshd, sudo, containerd and an init."""

import uuid
from pathlib import Path

from . import parts, places, runtime
from .files import Files
from .layouts import CA_FILE

LOGIN = "ops"
STAND_IN_SOURCE = Path(__file__).parent / "stand_ins/systemd"
STAND_IN = "/usr/lib/systemd/stand-in"
INIT = ["/usr/bin/python3", "-BSE", f"{STAND_IN}/init.py"]

SSHD_CONFIG = """\
HostKey /etc/ssh/host-key
AuthorizedKeysFile /etc/ssh/authorized_keys
PasswordAuthentication no
UsePAM {pam}
Subsystem sftp internal-sftp
MaxStartups 100
MaxSessions 100
"""
SSH_UNIT = f"""\
[Service]
ExecStartPre=/bin/sh -c 'mkdir -p /run/sshd /home/{LOGIN} && chown {LOGIN}: /home/{LOGIN}'
ExecStart=/usr/sbin/sshd -D -e
KillMode=process
Restart=on-failure

[Install]
WantedBy=multi-user.target
"""
CONTAINERD_UNIT = """\
[Service]
ExecStart=/usr/bin/containerd
ExecStartPost=/bin/sh -c 'until [ -S /run/containerd/containerd.sock ]; do sleep 0.05; done'
ExecStartPost=/usr/bin/ctr --namespace k8s.io images import --snapshotter native {image}
KillMode=process
Restart=always
RestartSec=5

[Install]
WantedBy=multi-user.target
"""


def common(files: Files, hostname: str, address: str, pam: bool) -> None:
    files.write("/etc/hostname", f"{hostname}\n")
    files.write("/etc/hosts", f"127.0.0.1 localhost\n{address} {hostname}\n")
    files.write("/etc/machine-id", f"{uuid.uuid4().hex}\n")
    files.write("/etc/resolv.conf", "")
    files.write("/etc/ssh/sshd_config", SSHD_CONFIG.format(pam="yes" if pam else "no"))
    files.copy(places.CLUSTER / "host-key", "/etc/ssh/host-key", 0o600)
    files.copy(places.SSH_KEY.with_suffix(".pub"), "/etc/ssh/authorized_keys")
    sudoers = "Defaults secure_path=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin\nDefaults !fqdn\n"
    files.write("/etc/sudoers", f"{sudoers}root, {LOGIN} ALL=(ALL:ALL) NOPASSWD: ALL\n", 0o440)


def cluster_member(files: Files) -> None:
    files.copy(places.CLUSTER / "ca.crt", CA_FILE)
    files.directory("/etc/kubernetes/manifests")


def sandbox(files: Files, containerd: bool) -> None:
    users = {"root": (0, "/root"), "sshd": (100, "/run/sshd"), LOGIN: (1000, f"/home/{LOGIN}"), "nobody": (65534, "/")}
    files.write("/etc/passwd", "".join(f"{name}:x:{n}:{n}::{home}:/bin/sh\n" for name, (n, home) in users.items()))
    files.write("/etc/group", "".join(f"{name}:x:{n}:\n" for name, (n, _) in users.items()) + "tty:x:5:\n")
    files.write("/etc/shadow", "".join(f"{name}:*:19000:0:99999:7:::\n" for name in users), 0o600)
    files.write("/etc/nsswitch.conf", "passwd: files\ngroup: files\nshadow: files\nhosts: files\n")
    files.service("ssh", SSH_UNIT)

    # sudo insists that root owns it and its plugins.
    packages = parts.node_root()
    files.copy(packages / "usr/bin/sudo", "/usr/bin/sudo", 0o4755)
    for name in ("sudoers.so", "libsudo_util.so.0"):
        files.copy(packages / "usr/libexec/sudo" / name, f"/usr/libexec/sudo/{name}")
    for name in ("sudo", "sudo-i", "other"):
        files.write(
            f"/etc/pam.d/{name}", "".join(f"{k} required pam_permit.so\n" for k in ("auth", "account", "session"))
        )

    for source in STAND_IN_SOURCE.glob("*.py"):
        files.copy(source, f"{STAND_IN}/{source.name}", 0o755)
    for path in ("/usr/bin/systemctl", "/usr/bin/systemd-run", "/usr/sbin/reboot"):
        files.link(path, f"{STAND_IN}/client.py")
    files.link("/usr/bin/journalctl", f"{STAND_IN}/journalctl.py")

    if containerd:
        runtime.configure_containerd(files)
        files.service("containerd", CONTAINERD_UNIT.format(image=runtime.image_archive()))
