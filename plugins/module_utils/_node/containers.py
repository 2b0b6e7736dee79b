"""The CPUs that the kernel really gives each running container."""

from __future__ import absolute_import, division, print_function

import os
import re

from .files import list_directory, read_kernel_value
from .processes import all_pids

MYPY = False
if MYPY:
    from typing import Any

# The kubelet links these to /var/log/pods/NAMESPACE_POD_UID/CONTAINER/N.log, whatever the runtime.
_LOG_LINKS = "/var/log/containers"
_LINK_NAME = re.compile(r"([^_]+)_([^_]+)_(.+)-([0-9a-f]{64})\.log$")
CONTAINER_ID = re.compile(r"[0-9a-f]{64}")


def named_containers(root=""):
    # type: (str) -> dict[str, dict[str, str]]
    """By their ids. Some may have ended."""
    named = {}
    for link in list_directory(root + _LOG_LINKS):
        match = _LINK_NAME.match(link)
        if match:
            named[match.group(4)] = {
                "pod": "%s/%s" % (match.group(2), match.group(1)),
                "pod_uid": _pod_uid(os.path.join(root + _LOG_LINKS, link)),
                "container": match.group(3),
            }
    return named


def read_containers(root=""):
    # type: (str) -> list[dict[str, Any]]
    """Containers that have a process in a cgroup of their own. `cpus` is empty where it cannot be read."""
    named = named_containers(root)
    containers = []
    for pid in all_pids(root) if named else []:
        cgroups = read_kernel_value("%s/proc/%d/cgroup" % (root, pid))
        if "conmon" in cgroups:  # CRI-O's monitor carries the container's id too
            continue
        for container_id in set(CONTAINER_ID.findall(cgroups)).intersection(named):
            containers.append(dict(named.pop(container_id), cpus=_cpuset(root, cgroup_paths(cgroups))))
    return containers


def read_pod_names():
    # type: () -> dict[str, str]
    """ "namespace/name" by the UID that the state file uses."""
    names = [directory.split("_") for directory in list_directory("/var/log/pods")]
    return {parts[2]: "%s/%s" % (parts[0], parts[1]) for parts in names if len(parts) == 3}


def _pod_uid(link):
    # type: (str) -> str
    try:
        below_pods = os.readlink(link).split("/pods/")[-1]
    except OSError:
        return ""
    return below_pods.split("/")[0].split("_")[-1]


def cgroup_paths(cgroups):
    # type: (str) -> dict[str, str]
    """From the text of /proc/PID/cgroup, by controller. That of cgroup v2 has the name ""."""
    paths = {}
    for line in cgroups.splitlines():
        controllers, path = line.split(":", 2)[1:]
        paths.update(dict.fromkeys(controllers.split(","), path))
    return paths


def _cpuset(root, paths):
    # type: (str, dict[str, str]) -> str
    """From the cgroup and not from Cpus_allowed_list, which a program may narrow by itself."""
    if "cpuset" in paths:
        return read_kernel_value("%s/sys/fs/cgroup/cpuset%s/cpuset.cpus" % (root, paths["cpuset"]))
    return read_kernel_value("%s/sys/fs/cgroup%s/cpuset.cpus.effective" % (root, paths.get("", "/none")))
