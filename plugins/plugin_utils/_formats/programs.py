"""Which program a command line starts: a kubelet, a kubelet in a container or a snap, or something else."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Sequence

# A downloaded binary often keeps its version or architecture in its name.
_KUBELET = re.compile(r"(kubelet|hyperkube)([-_.]?v?\d[\w.+-]*|[-_.](linux|amd64|arm64|bin|real|orig))*")
_KUBELET_IMAGE = re.compile(r".+/kubelet(-\w+)?:v?\d\S*")
# Each of these takes options of its own, and then a command.
_LAUNCHERS = (
    *("env", "flock", "nohup", "setpriv", "stdbuf", "sudo", "systemd-cat"),
    *("cgexec", "choom", "chrt", "ionice", "nice", "numactl", "prlimit", "taskset"),
)
_CONTAINER_RUNNERS = ("chroot", "crun", "ctr", "docker", "nerdctl", "podman", "rkt", "runc", "systemd-nspawn")


def program_name(argv: Sequence[str]) -> str:
    """That of the first word; for a container runner also behind a launcher."""
    names = [posixpath.basename(word) for word in argv]
    runners = (name for name in names if name in _CONTAINER_RUNNERS or name == "snap")
    return next(runners, names[0]) if names[0] in _LAUNCHERS else names[0]


def is_in_container(argv: Sequence[str]) -> bool:
    """CoreOS's kubelet-wrapper is a script around rkt."""
    return program_name(argv) in (*_CONTAINER_RUNNERS, "kubelet-wrapper")


def is_in_snap(argv: Sequence[str]) -> bool:
    return program_name(argv) == "snap"


def kubelet_index(argv: Sequence[str]) -> int | None:
    """Which word is a kubelet that runs on the host itself."""
    if is_in_container(argv) or is_in_snap(argv):
        return None
    found = [index for index in range(len(argv)) if _is_kubelet(argv[index : index + 2])]
    if not found or found[0] == 0:
        return 0 if found else None
    # A value such as `-t kubelet` or `--root-dir /var/lib/kubelet` has the name too.
    in_bin = [index for index in found if posixpath.dirname(argv[index]).endswith("bin")]
    if program_name(argv) in _LAUNCHERS:
        return next(iter(in_bin or [index for index in found if not argv[index - 1].startswith("--")]), None)
    # A wrapper that we do not know, such as OpenShift's, must name the binary before any option.
    return next((index for index in in_bin if not any(word.startswith("-") for word in argv[:index])), None)


def ends_in_kubelet_arguments(argv: Sequence[str]) -> bool:
    """Does a flag at the end of this command reach a kubelet?"""
    if not is_in_container(argv):
        return kubelet_index(argv) is not None
    names = [posixpath.basename(word) for word in argv]
    has_command = ("hyperkube", "kubelet") in zip(names, names[1:], strict=False)
    return names[0] == "kubelet-wrapper" or has_command or any(map(_KUBELET_IMAGE.fullmatch, argv))


def _is_kubelet(words: Sequence[str]) -> bool:
    found = None if "=" in words[0] else _KUBELET.fullmatch(posixpath.basename(words[0]))
    return found is not None and (found[1] == "kubelet" or list(words[1:2]) == ["kubelet"])
