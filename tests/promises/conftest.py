import functools
import os
import sys

import pytest

from tests.promises import internals
from tests.promises.recorded_node import RecordedNode
from tests.promises.recordings import RELEASES, recording

SYSTEM = ("/etc/", "/proc/", "/run/", "/sys/", "/usr/", "/var/")
PATH_CHANGES = ("os.chmod", "os.mkdir", "os.remove", "os.rename", "os.rmdir", "os.symlink", "shutil.rmtree")
open_nodes = []


def keep_node_code_off_this_machine(event, arguments):
    """These tests may run as root, and a refactoring may get past the patches that redirect the node code."""
    if not open_nodes:
        return
    if event in ("subprocess.Popen", "socket.connect"):
        pytest.fail(f"Node code reached outside the recorded node: {event} {arguments[1]}")
    if event in PATH_CHANGES or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)):
        for path in map(str, arguments[:2]):
            if path.startswith(SYSTEM) and not path.startswith(open_nodes[0].root) and "__pycache__" not in path:
                pytest.fail(f"Node code reached outside the recorded node: {event} {path}")


sys.addaudithook(keep_node_code_off_this_machine)


@pytest.fixture(params=RELEASES)
def recorded(request):
    """Loads a recording by name. A test that takes this runs once for each release."""
    return functools.partial(recording, request.param)


@pytest.fixture
def unpack(tmp_path, monkeypatch):
    """Makes a node of one moment of a recording, for today's node code to work on."""

    def make(stored, moment):
        open_nodes.append(RecordedNode(tmp_path, stored, moment))
        internals.point_node_code_at(open_nodes[0], monkeypatch)
        return open_nodes[0]

    monkeypatch.setattr(os, "fsync", lambda descriptor: None)  # for speed
    yield make
    open_nodes.clear()
