"""RKE1's `kubelet` container: reading it, stopping and starting it, and replacing it to change its arguments.

Two containers must never both start at boot, so the old one loses its restart policy before the new one exists.
Docker starts no container at boot that has never run, so from then until the new one's first start a boot job stands
guard: it starts whichever container is the kubelet's at that instant.
"""

from __future__ import absolute_import, division, print_function

import os
import time

from . import docker, kubelet_container_log, processes
from .errors import NodeError
from .files import remove
from .jobs import Job

MYPY = False
if MYPY:
    from typing import Any

NAME = "kubelet"
_LABEL = "io.rancher.rke.container.name"
_RETIRED = "kubelet-retired-"
_RESTART_POLICY = "always"  # RKE gives no other
_LOG_LINKS = "/var/lib/rancher/rke/log"
_STOP_SECONDS = 30
_BOOT_SECONDS = 600
_GUARD = Job("guard", "Start the kubelet container after a change was cut off", "kubelet_container", "start_at_boot")


def find():
    # type: () -> Any
    """The container called kubelet or, in the middle of a swap, the one that was."""
    container = docker.inspect(NAME) or next(iter(_retired()), None)
    return container if container and (container["Config"].get("Labels") or {}).get(_LABEL) == NAME else None


def _current():
    # type: () -> dict[str, Any]
    container = find()
    if container is None:
        raise NodeError("The kubelet container is gone.", "Run `rke up` to create it again.")
    return container


def _retired():
    # type: () -> list[dict[str, Any]]
    listed = [each for each in docker.containers() if any(name.startswith("/" + _RETIRED) for name in each["Names"])]
    found = [docker.inspect(each["Id"]) for each in listed]
    return [container for container in found if container]


def split_arguments(words, names):
    # type: (list[str] | None, list[str]) -> tuple[list[str], list[str]]
    """The flags with one of these names, each as `--name=value`, and all the other words."""
    named, others = [], []
    remaining = iter(words or ())
    for word in remaining:
        flag, equals, value = word.partition("=")
        name = flag[2:].replace("_", "-")
        if flag.startswith("--") and name in names:
            named.append("--%s=%s" % (name, value if equals else next(remaining, "")))
        else:
            others.append(word)
    return named, others


def has_arguments(container, names, flags):
    # type: (dict[str, Any], list[str], list[str]) -> bool
    return sorted(split_arguments(container["Config"]["Entrypoint"], names)[0]) == sorted(flags)


def describe(reader):
    # type: (Any) -> dict[str, Any] | None
    """A section of the snapshot. The container's environment holds secrets, and never leaves the engine."""
    if not docker.is_running():
        return None
    try:
        container = find()
        has_agent = container is not None and any(is_node_agent(each) for each in docker.containers())
        obstacle = container and _obstacle_to_copy(container)
    except NodeError as error:
        return {"error": error.message, "remedy": error.remedy}
    if container is None:
        return None
    config = container["Config"]
    reader.follow(" ".join(config["Entrypoint"] or ()))
    return {
        "image": config["Image"],
        "entrypoint": config["Entrypoint"] or [],
        "cmd": config["Cmd"] or [],
        "mounts": {mount["Destination"]: mount["Source"] for mount in container["Mounts"]},
        "running": container["State"]["Running"],
        "restarts": container["RestartCount"],
        "log": kubelet_container_log.read(container, processes.booted_at()),
        "has_agent": has_agent,
        "cannot_copy": [obstacle.message, obstacle.remedy] if obstacle else None,
    }


def _obstacle_to_copy(container):
    # type: (dict[str, Any]) -> NodeError | None
    """A container outlives the name of its image, and the container that lent it volumes. A copy needs both."""
    image = docker.get("/images/%s/json" % container["Config"]["Image"])
    if image is None or image["Id"] != container["Image"]:
        return NodeError(
            "%s no longer names the image that the kubelet container runs." % container["Config"]["Image"],
            "Give that image its name back with `docker tag`, and run again.",
        )
    # RKE's service-sidekick never runs, so `docker container prune` removes it.
    for lender in (entry.partition(":")[0] for entry in container["HostConfig"].get("VolumesFrom") or ()):
        if docker.inspect(lender) is None:
            return NodeError(
                "The container %s is gone, and a new kubelet container needs its volumes." % lender,
                "Run `docker create --name %s IMAGE /bin/bash` on the node, with the cluster's rancher/rke-tools "
                "image. That restarts nothing. Then run again." % lender,
            )
    return None


def is_node_agent(listed):
    # type: (dict[str, Any]) -> bool
    """Rancher's. A cluster that was only imported runs the same image, but as the cluster's agent."""
    names = " ".join(listed["Names"])
    if "cattle-node-agent" in names:
        return True
    return listed["State"] == "running" and "rancher/rancher-agent" in listed["Image"] and "k8s_" not in names


def _post(container, action, body=None):
    # type: (dict[str, Any], str, Any) -> None
    docker.call("POST", "/containers/%s/%s" % (container["Id"], action), body)


def _set_restart_policy(container, policy):
    # type: (dict[str, Any], str) -> None
    if container["HostConfig"]["RestartPolicy"]["Name"] != policy:
        _post(container, "update", {"RestartPolicy": {"Name": policy}})


def _rename(container, name):
    # type: (dict[str, Any], str) -> None
    if container["Name"] != "/" + name:
        _post(container, "rename?name=" + name)


def _put_in_service(container):
    # type: (dict[str, Any]) -> None
    _rename(container, NAME)
    _set_restart_policy(container, _RESTART_POLICY)


def _start():
    # type: () -> None
    container = _current()
    _put_in_service(container)
    _post(container, "start")
    _GUARD.uninstall()


def start_at_boot():
    # type: () -> None
    deadline = time.time() + _BOOT_SECONDS
    while True:
        try:
            _start()
            return
        except NodeError:
            if time.time() > deadline:
                raise
            time.sleep(1)


class DockerService(object):
    in_container = True

    def __init__(self, spec):
        # type: (dict[str, Any]) -> None
        pass

    def kubelet(self):
        # type: () -> list[int] | None
        found = processes.kubelets()
        return found[0]["identity"] if found else None

    def is_wanted(self):
        # type: () -> bool
        """Always: Docker starts a stopped one at boot, and RKE at its next run."""
        return True

    def has_failed(self):
        # type: () -> bool
        container = _current()
        return not container["State"]["Running"] or container["State"]["Restarting"] or container["RestartCount"] > 0

    def stop(self):
        # type: () -> None
        _post(_current(), "stop?t=%d" % _STOP_SECONDS)

    def start(self):
        # type: () -> None
        _start()

    def dependents(self):
        # type: () -> list[str]
        return []

    def files(self):
        # type: () -> list[tuple[str, dict[str, str]]]
        return []

    def log(self, since=None):
        # type: (float | None) -> str
        return kubelet_container_log.read(_current(), since)


class ArgumentsSwitch(object):
    """`before` and `after` hold only the flags called `names`; all else is copied from the container as it is."""

    def __init__(self, spec):
        # type: (dict[str, Any]) -> None
        self.names, self.before, self.after = spec["names"], spec["before"], spec["after"]

    def check(self):
        # type: () -> None
        container = _current()
        if has_arguments(container, self.names, self.before):
            self._twin_unless_copied(container, self.after)

    def apply(self):
        # type: () -> None
        container = _current()
        if has_arguments(container, self.names, self.before):
            _GUARD.install()
            self._replace(container, self.after)
        elif not has_arguments(container, self.names, self.after):
            raise NodeError(
                "The kubelet container's arguments changed after the plan was made.",
                "Find out who ran `rke up`, then run again for a new plan.",
            )

    def revert(self):
        # type: () -> None
        container = _current()
        if has_arguments(container, self.names, self.after):
            try:
                _GUARD.install()
            except (NodeError, OSError):
                pass  # a full disk must not block the way back
            self._replace(container, self.before)
        _put_in_service(_current())
        self.finish()

    def finish(self):
        # type: () -> None
        try:
            _link_log(_current())
            for container in _retired():
                docker.call("DELETE", "/containers/" + container["Id"])
                remove(_log_link(container))
        except (NodeError, OSError):
            pass  # a retired container never starts, and the next change removes it

    def _replace(self, container, flags):
        # type: (dict[str, Any], list[str]) -> None
        others = split_arguments(container["Config"]["Entrypoint"], self.names)[1]
        earlier = self._twin_unless_copied(container, flags)
        _set_restart_policy(container, "no")
        _rename(container, _RETIRED + container["Id"][:12])
        if earlier:
            _put_in_service(earlier)
            return
        docker.call("POST", "/containers/create?name=" + NAME, copy_of(container, others + flags))

    def _twin_unless_copied(self, container, flags):
        # type: (dict[str, Any], list[str]) -> dict[str, Any] | None
        """The retired container that has these flags, or None if a copy can be made. Raises if neither."""
        earlier = next((each for each in _retired() if self._is_twin(each, container, flags)), None)
        obstacle = None if earlier else _obstacle_to_copy(container)
        if obstacle:
            raise obstacle
        return earlier

    def _is_twin(self, retired, container, flags):
        # type: (dict[str, Any], dict[str, Any], list[str]) -> bool
        """Is it this container with these flags? One left over from before an `rke up` is not."""

        def rest(each):
            # type: (dict[str, Any]) -> Any
            others = split_arguments(each["Config"]["Entrypoint"], self.names)[1]
            return others, each["Image"], each["Config"]["Env"], each["HostConfig"]["Binds"]

        return has_arguments(retired, self.names, flags) and rest(retired) == rest(container)


def copy_of(container, entrypoint):
    # type: (dict[str, Any], list[str]) -> dict[str, Any]
    """RKE gives no host name. Docker fills one in, and may refuse it when it is handed back."""
    host_config = dict(container["HostConfig"], RestartPolicy={"Name": _RESTART_POLICY})
    return dict(container["Config"], Hostname="", Entrypoint=entrypoint, HostConfig=host_config)


def _log_link(container):
    # type: (dict[str, Any]) -> str
    return os.path.join(_LOG_LINKS, "%s_%s.log" % (NAME, container["Id"]))


def _link_log(container):
    # type: (dict[str, Any]) -> None
    """RKE links each container's log there, for log collectors."""
    if container["LogPath"] and os.path.isdir(_LOG_LINKS) and not os.path.lexists(_log_link(container)):
        os.symlink(container["LogPath"], _log_link(container))
