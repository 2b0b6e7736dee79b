"""The life of the watching process, against a stand-in for an empty cluster. The scenario `watch` has its answers."""

import os
import sys
from pathlib import Path

import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.connection import connect
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._fleet import cluster_cache

from tests.lab.waiting import wait_until
from tests.unit.cluster.local_server import kubeconfig, serving
from tests.unit.run import cache_questions as questions


@pytest.fixture
def start():
    addresses = []
    with serving({"metadata": {"resourceVersion": "1"}, "items": []}) as server:

        def start():
            api = connect({"kubeconfig": kubeconfig(server=server.url)}, os.environ)
            addresses.append(cluster_cache.start(api, os.getpid(), pods=0))
            return addresses[-1]

        yield start
        for address in addresses:
            cluster_cache.stop(address)


def test_it_inherits_no_lock_that_is_held_at_its_start(start):
    """A thread that has been joined may still hold one of OpenSSL's."""
    with questions.LOCK:
        address = start()

    assert cluster_cache.ask(address, questions.pods_under_the_lock) == 0


def test_one_that_is_stuck_keeps_no_step_waiting(start, monkeypatch):
    monkeypatch.setattr(cluster_cache, "_LEAST_PATIENCE", 3)
    address = start()

    assert cluster_cache.ask(address, questions.get_stuck) is None
    assert cluster_cache.ask(address, questions.process_id) is None


def test_it_shows_no_credential_and_ends_when_it_is_stopped(start):
    address = start()
    process = Path(f"/proc/{cluster_cache.ask(address, questions.process_id)}")
    assert b"s3cret" not in (process / "cmdline").read_bytes() + (process / "environ").read_bytes()

    cluster_cache.stop(address)

    wait_until(lambda: not (process / "exe").exists(), "the watching process to end")


def test_it_imports_nothing_from_the_working_directory(start, tmp_path, monkeypatch):
    for name in ("pickle", "yaml"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", [path for path in sys.path if path])

    assert cluster_cache.ask(start(), questions.pods_under_the_lock) == 0
