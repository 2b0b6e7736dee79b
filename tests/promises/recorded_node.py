"""A recorded node, unpacked into a directory, with stand-ins for its SMT control and its Docker engine."""

import copy
import json
import os
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

OUR_DIRECTORY = "/var/lib/nodeops-cpu-manager/"
SMT_CONTROL = "/sys/devices/system/cpu/smt/control"


def _map_text(value, change):
    if isinstance(value, dict):
        return {change(key): _map_text(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_map_text(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


class RecordedNode:
    def __init__(self, root, recording, moment):
        self.root = str(root)
        self.known_paths = [
            path for each in ("before", "finished") for path in _kubelet_files(recording[each]["files"])
        ]
        self.docker = Docker(recording[moment].get("containers", []))
        self.smt_control = root / "smt-control"
        self.smt_control.write_text(recording[moment].get("smt", "on"))
        for name, text in recording[moment]["files"].items():
            path = Path(self.inside(name))
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(self.inside(json.loads(text))) if name.endswith(".json") else text)
            os.utime(path, (0, 0))

    def inside(self, value):
        """With each of the node's paths moved into its directory."""
        return _map_text(value, lambda text: self.root + text if text.startswith(("/etc/", "/var/", "/usr/")) else text)

    def outside(self, value):
        return _map_text(value, lambda text: text.removeprefix(self.root))

    def files(self):
        """All but the journal's."""
        paths = [path for path in Path(self.root).glob("*/**/*") if path.is_file()]
        return _kubelet_files({self.outside(str(path)): path.read_text() for path in paths})

    def smt(self):
        return self.smt_control.read_text()

    def outcome(self):
        return outcome({"files": self.files(), "smt": self.smt(), "containers": self.docker.containers})


def _kubelet_files(files):
    # Boot jobs are left out, as the tests do not let the node code install or remove them.
    jobs = ("-guard.service", "-watcher.service")
    return {path: text for path, text in files.items() if not (path.startswith(OUR_DIRECTORY) or path.endswith(jobs))}


def outcome(moment):
    """What decides how the kubelet starts. The order of a container's flags does not."""
    containers = [
        (
            each["Name"],
            each["HostConfig"]["RestartPolicy"]["Name"],
            each["State"]["Running"],
            sorted(each["Config"]["Entrypoint"]),
        )
        for each in moment.get("containers", [])
    ]
    return {"files": _kubelet_files(moment["files"]), "smt": moment.get("smt", "on"), "containers": containers}


class Docker:
    """A stand-in for the few calls of the engine's API that swap a container. Scenarios use the real engine."""

    def __init__(self, containers):
        self.containers = copy.deepcopy(containers)

    def call(self, method, path, body=None, missing_ok=False):
        url = urlsplit(path)
        _, kind, *rest = url.path.split("/")
        name = "/" + parse_qs(url.query).get("name", [""])[0]
        if kind == "images":
            answer = {"Id": self.containers[0]["Image"]}
        elif rest == ["json"]:
            answer = [
                {"Id": each["Id"], "Names": [each["Name"]], "Image": each["Config"]["Image"], "State": "exited"}
                for each in self.containers
            ]
        elif rest == ["service-sidekick", "json"]:
            answer = {"Name": "/service-sidekick"}  # only the kubelet's containers were recorded
        elif rest == ["create"]:
            answer = self._create(name, body)
        else:
            found = next((each for each in self.containers if rest[0] in (each["Id"], each["Name"][1:])), None)
            if found is None and missing_ok:
                return None
            answer = self._act(found, "delete" if method == "DELETE" else rest[1], name, body)
        return b"" if answer is None else json.dumps(answer).encode()

    def _create(self, name, body):
        assert name not in [each["Name"] for each in self.containers]
        config = {key: value for key, value in body.items() if key != "HostConfig"}
        new = {"Id": os.urandom(32).hex(), "Name": name, "Config": config, "HostConfig": body["HostConfig"]}
        self.containers.insert(0, copy.deepcopy({**self.containers[0], **new, "State": {"Running": False}}))
        return {"Id": new["Id"]}

    def _act(self, container, action, name, body):
        if action in ("start", "stop"):
            container["State"]["Running"] = action == "start"
        elif action == "rename":
            container["Name"] = name
        elif action == "update":
            container["HostConfig"].update(body)
        elif action == "delete":
            self.containers.remove(container)
        else:
            return {"json": container, "logs": None}[action]
        return None
