"""The few system calls and file locks that the lab needs and Python 3.10 does not wrap."""

import contextlib
import ctypes
import fcntl
import os
import signal
from collections.abc import Iterator
from pathlib import Path

NEW_MOUNT, NEW_UTS, NEW_IPC = 0x20000, 0x4000000, 0x8000000
NEW_USER, NEW_PID, NEW_NET = 0x10000000, 0x20000000, 0x40000000
BIND, RECURSIVE, PRIVATE = 0x1000, 0x4000, 0x40000

# Ids 0-65535 of every node are these on the host, where they own nothing.
FIRST_ID = 1_900_000_000

_libc = ctypes.CDLL(None, use_errno=True)


def _call(name: str, *arguments: object) -> None:
    encoded = [os.fsencode(value) if isinstance(value, str | Path) else value for value in arguments]
    if getattr(_libc, name)(*encoded) != 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{name}{arguments}: {os.strerror(number)}")


def unshare(flags: int) -> None:
    _call("unshare", flags)


def mount(kind: str, target: Path, options: str = "") -> None:
    target.mkdir(parents=True, exist_ok=True)
    _call("mount", kind, target, kind, ctypes.c_ulong(0), options)


def bind(source: Path, target: Path) -> None:
    if source.is_dir():
        target.mkdir(parents=True, exist_ok=True)
    elif not target.exists():
        target.touch()
    _call("mount", source, target, None, ctypes.c_ulong(BIND | RECURSIVE), None)


def unmount(target: Path | str) -> None:
    _call("umount2", target, 2)  # MNT_DETACH


def private_mounts() -> None:
    """From here on this process's mounts are its own, and go when it does."""
    unshare(NEW_MOUNT)
    _call("mount", None, "/", None, ctypes.c_ulong(RECURSIVE | PRIVATE), None)


def change_root(root: Path) -> None:
    os.chdir(root)
    _call("pivot_root", ".", ".")
    unmount(".")
    os.chdir("/")


def die_with_parent() -> None:
    _call("prctl", 1, signal.SIGKILL.value)  # PR_SET_PDEATHSIG


@contextlib.contextmanager
def in_network(namespace: Path) -> Iterator[None]:
    """Move this thread, and what it starts, into a network namespace. Sockets stay where they were made."""
    with open("/proc/thread-self/ns/net") as home, namespace.open() as other:
        _call("setns", other.fileno(), NEW_NET)
        try:
            yield
        finally:
            _call("setns", home.fileno(), NEW_NET)


def is_held(lock: Path) -> bool:
    """Whether a process holds this lock. The kernel releases it however the holder ends, so it proves life."""
    try:
        with lock.open() as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


def hold_for_life(lock: Path) -> None:
    """Create a lock file with our PID in it, which is held from the moment it exists until this process ends."""
    pending = lock.with_suffix(".new")
    descriptor = os.open(pending, os.O_WRONLY | os.O_CREAT, 0o600)
    fcntl.flock(descriptor, fcntl.LOCK_EX)
    os.write(descriptor, str(os.getpid()).encode())
    pending.rename(lock)
