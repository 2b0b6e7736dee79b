"""The log of RKE1's container, behind a stand-in for the one call of Docker's API that reads it."""

import os
import struct
import subprocess
from urllib.parse import parse_qs, urlsplit

import pytest
from ansible_collections.nodeops.cpu_manager.plugins.module_utils._node import docker, kubelet_container
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._kubelet.log_lines import fatal_line

from tests.lab.layouts.rke1 import REGISTRY_LOGINS, REGISTRY_PASSWORD, STAND_IN_SOURCE

STDOUT, STDERR = 1, 2
FATAL = 'E1229 04:00:00.000000    4242 run.go:72] "command failed" err="no CPUs are reserved"\n'
CONTAINER = {"Id": "c" * 64, "Config": {"Env": [f"RKE_KUBELET_DOCKER_CONFIG={REGISTRY_LOGINS}"]}}


@pytest.fixture(scope="module")
def start():
    """What the lab's entrypoint prints before it starts the kubelet."""
    logins = {"RKE_KUBELET_DOCKER_CONFIG": REGISTRY_LOGINS, "RKE_KUBELET_DOCKER_FILE": os.devnull}
    command = ["bash", STAND_IN_SOURCE.with_name("entrypoint.sh"), "true", "--hostname-override=w1"]
    done = subprocess.run(command, env={"PATH": os.defpath, **logins}, capture_output=True, text=True, check=True)
    assert REGISTRY_PASSWORD in done.stdout and REGISTRY_LOGINS in done.stderr
    return [*((STDERR, line) for line in done.stderr.splitlines(True)), (STDOUT, done.stdout)]


@pytest.fixture
def log_of(monkeypatch):
    def read(entries):
        def call(method, path):
            query = parse_qs(urlsplit(path).query)
            read.tails.append(int(query["tail"][0]))
            asked = [stream for stream, name in ((STDOUT, "stdout"), (STDERR, "stderr")) if name in query]
            kept = [(stream, text.encode()) for stream, text in entries[-read.tails[-1] :] if stream in asked]
            return b"".join(struct.pack(">BxxxI", stream, len(text)) + text for stream, text in kept)

        read.tails = []
        monkeypatch.setattr(docker, "call", call)
        monkeypatch.setattr(kubelet_container, "_current", lambda: CONTAINER)
        return kubelet_container.DockerService({}).log()

    return read


def test_registry_passwords_are_left_out(log_of, start):
    assert log_of([*start, (STDERR, FATAL)]) == FATAL


@pytest.mark.parametrize("cut", [1, 30, len(REGISTRY_LOGINS) - 8])
def test_a_traced_line_that_another_has_torn_is_left_out(log_of, cut):
    torn = [f"+ echo {REGISTRY_LOGINS[:cut]}+ base64 -d\n", f"{REGISTRY_LOGINS[cut:]}\n", f"-d {REGISTRY_LOGINS}\n"]
    assert log_of([(STDERR, line) for line in (*torn, FATAL)]) == FATAL


@pytest.mark.parametrize("line", ["++ grep -qF /run/netns/a\n", "umount: /run/netns/a: not mounted.\n"])
def test_the_next_start_does_not_push_out_the_fatal_line(log_of, start, line):
    text = log_of([(STDERR, FATAL), *[(STDERR, line)] * 9000, *start])
    assert fatal_line(text) == '"command failed" err="no CPUs are reserved"'


def test_a_long_running_kubelets_log_is_read_once(log_of, start):
    lines = [f"I1229 04:00:00.000000    4242 kubelet.go:1] {number}\n" for number in range(5000)]
    assert log_of([*start, *((STDERR, line) for line in lines)]) == "".join(lines[-600:])
    assert log_of.tails == [1200]
