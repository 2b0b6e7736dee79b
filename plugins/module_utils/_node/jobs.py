"""Our own code, run without a login: now, or at the next boot. Each job has a root-only copy of it."""

from __future__ import absolute_import, division, print_function

import os
import shutil
import subprocess
import sys
import time

from . import own_code, systemd
from .commands import run
from .errors import NodeError
from .files import encode, make_directories, remove, sync_directory, write_atomically
from .journal import DIRECTORY

_UNITS = "/etc/systemd/system"
# A type of oneshot would hold up the boot for as long as the job runs.
_UNIT = """\
[Unit]
Description=%s
After=docker.service

[Service]
ExecStart=%s

[Install]
WantedBy=multi-user.target
"""


def start_detached(name, command):
    # type: (str, list[str]) -> None
    if systemd.is_running():
        # A unit of its own, because logind may kill everything that a closed session leaves behind.
        started = run(["systemd-run", "--quiet", "--unit=%s-%d" % (name, time.time() * 1000)] + command)
        if started.status != 0:
            raise NodeError("`systemd-run` failed: %s" % started.last_line(), "Check systemd on the node.")
        return
    with open(os.devnull, "r+b") as null:
        subprocess.Popen(command, stdin=null, stdout=null, stderr=null, close_fds=True, cwd="/", preexec_fn=os.setsid)


class Job(object):
    """Runs `function` of `module`, one of this package's."""

    def __init__(self, name, description, module, function):
        # type: (str, str, str, str) -> None
        self._name = "nodeops-cpu-manager-" + name
        self._description = description
        self._main = "from node.%s import %s\n%s()\n" % (module, function, function)
        self._code = os.path.join(DIRECTORY, "jobs", name)
        self._command = [sys.executable, "-B", "-E", "-s", self._code]
        self._unit = os.path.join(_UNITS, self._name + ".service")
        self._link = os.path.join(_UNITS, "multi-user.target.wants", self._name + ".service")

    def install(self):
        # type: () -> None
        """For the next boot. systemd is not reloaded, since that can take GPUs away from containers."""
        self._copy_code()
        if systemd.is_running():
            write_atomically(self._unit, encode(_UNIT % (self._description, " ".join(self._command))))
            make_directories(os.path.dirname(self._link))
            if not os.path.lexists(self._link):
                os.symlink(self._unit, self._link)
                sync_directory(os.path.dirname(self._link))

    def start(self):
        # type: () -> None
        start_detached(self._name, self._command)

    def uninstall(self):
        # type: () -> None
        remove(self._link)
        remove(self._unit)
        shutil.rmtree(self._code, ignore_errors=True)

    def _copy_code(self):
        # type: () -> None
        make_directories(os.path.join(self._code, "node"), 0o700)
        for file_name, source in own_code.as_program(encode(self._main)).items():
            write_atomically(os.path.join(self._code, file_name), source, 0o600)
