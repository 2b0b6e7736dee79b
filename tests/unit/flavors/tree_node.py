"""The real snapshot code, run in this process with a directory for its `/`.

Stand-ins: /proc and /sys, `systemctl show`, `journalctl`, `--version`, and Docker's answers. No program is run.
"""

import builtins
import contextlib
import json
import os
from pathlib import Path
from unittest import mock

from ansible_collections.nodeops.cpu_manager.plugins.module_utils._node import commands, docker, snapshot, systemd
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._change.plan import Wanted, plan_change, require_start
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._distributions import all_flavors
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._fleet.node_session import NodeSession
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._node.flavor import Choices

HOSTNAME = "w1.example"
MAIN_PID, KUBELET_PID = 100, 200
_UNIT_DIRECTORIES = ("/etc", "/run", "/usr/local/lib", "/usr/lib", "/lib")


class TreeNode:
    """A `NodeConnection`. `unit` is the one in use; `argv` is that of its kubelet process, if it has one."""

    host = "tree"

    def __init__(self, root, files=None, unit="kubelet", version="1.33.2", argv=None, container=None):
        self.root, self.unit, self.version, self.container = root, f"{unit}.service", version, container
        self.visits = 0
        self._describe_machine()
        self._process(MAIN_PID, 1, ["supervisor"])
        if argv:
            self._process(KUBELET_PID, MAIN_PID, argv)
        self.write(files or {})

    def path(self, path):
        return self.root / path.lstrip("/")

    def link_tree(self, source):
        """Links, so that the files stay where they are and a write cannot reach them."""
        for file in filter(Path.is_file, source.rglob("*")):
            link = self.root / file.relative_to(source)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(file.resolve())

    def write(self, texts):
        for path, text in dict(texts).items():
            self.path(path).unlink(missing_ok=True)
            if text is not None:
                self.path(path).parent.mkdir(parents=True, exist_ok=True)
                self.path(path).write_text(text)

    def read(self, path):
        return self.path(path).read_text() if self.path(path).exists() else None

    def study(self, think, **choices):
        return NodeSession(self, all_flavors(), Choices(**choices)).study(think)

    def settings(self):
        return self.study(lambda reading: reading.settings)

    def change(self, settings, **choices):
        """Plans it, and then writes its files."""
        change = self.study(lambda reading: require_start(plan_change(reading, Wanted(settings))), **choices)
        self.write([*change.writes, *((change.before.state_path(name), None) for name in change.resets)])
        return change

    def call_node(self, handler, **request):
        assert handler == "snapshot"
        self.visits += 1
        with self._as_the_node():
            answer = snapshot.handle(json.loads(json.dumps(request)))
        return json.loads(json.dumps(answer))

    def showing_progress(self, what):
        return contextlib.nullcontext()

    @contextlib.contextmanager
    def _as_the_node(self):
        def rooted(function):
            return lambda path, *more, **options: function(f"{self.root}{path}", *more, **options)

        def versions(*arguments, real=snapshot._versions):
            """Every program that is asked for exists."""
            named = [each for unit in arguments[1].values() for each in unit["files"]]
            named = [each for path in named for each in snapshot._KUBELET_BINARY.findall(arguments[0].read(path))]
            return {**real(*arguments), **dict.fromkeys([*arguments[3], *named], f"Kubernetes v{self.version}")}

        replaced = [
            *((os, name, rooted(getattr(os, name))) for name in ("stat", "lstat", "listdir", "scandir")),
            (builtins, "open", rooted(open)),
            (os, "uname", lambda: ("Linux", HOSTNAME, "", "", "x86_64")),
            (snapshot, "_versions", versions),
            (snapshot, "run", self._run),
            (systemd, "run", self._run),
            (docker, "is_running", lambda: bool(self.container)),
            (docker, "inspect", lambda name: self.container),
            (docker, "containers", list),
            (docker, "standard_error", lambda *arguments: ""),
            (docker, "get", lambda path: {"Id": self.container.get("Image")}),
        ]
        with contextlib.ExitStack() as stack:
            for owner, name, value in replaced:
                stack.enter_context(mock.patch.object(owner, name, value))
            yield

    def _run(self, argv, timeout=None):
        return commands.Outcome(0, "\n".join(map(self._shown, argv[4:])) if argv[0] == "systemctl" else "", "")

    def _shown(self, name):
        paths = (f"{place}/systemd/system/{name}" for place in _UNIT_DIRECTORIES)
        state = ("active", "enabled", MAIN_PID) if name == self.unit else ("inactive", "disabled", 0)
        shown = dict(zip(("ActiveState", "UnitFileState", "MainPID"), state, strict=True))
        shown.update(Id=name, FragmentPath=next(filter(os.path.exists, paths)))
        return "".join(f"{key}={value}\n" for key, value in shown.items())

    def _process(self, pid, parent, argv):
        name = os.path.basename(argv[0])
        stat = f"{pid} ({name}) S {parent} {'0 ' * 17}100"
        files = {"comm": name, "stat": stat, "status": "Uid:\t0", "cmdline": "\0".join(argv)}
        self.write({f"/proc/{pid}/{file}": text for file, text in files.items()})

    def _describe_machine(self):
        system = "/sys/devices/system"
        self.path("/run/systemd/system").mkdir(parents=True)
        self.write(
            {
                "/proc/uptime": "1000 0",
                "/proc/meminfo": "MemTotal: 16777216 kB",
                f"{system}/node/node0/meminfo": "Node 0 MemTotal: 16777216 kB",
                **{f"{system}/{name}": "0-7" for name in ("cpu/online", "cpu/present", "node/node0/cpulist")},
                **{f"{system}/cpu/cpu{cpu}/topology/core_id": str(cpu % 4) for cpu in range(8)},
            }
        )
