import contextlib
import itertools
import struct
from unittest import mock

import pytest
from ansible_collections.nodeops.cpu_manager.plugins.module_utils._node import (
    docker,
    kubelet_container,
    processes,
    transaction,
    watch,
    watcher,
)
from ansible_collections.nodeops.cpu_manager.plugins.module_utils._node.errors import NodeError
from ansible_collections.nodeops.cpu_manager.plugins.module_utils._node.journal import Journal

CREATED = 1_700_000_000


def test_flags_are_picked_out_however_they_are_written():
    words = ["kubelet", "--reserved_cpus", "0", "--reserved-cpus-too=1", "--reserved-cpus=a=b", "reserved-cpus"]
    assert kubelet_container.split_arguments(words, ["reserved-cpus"]) == (
        ["--reserved-cpus=0", "--reserved-cpus=a=b"],
        ["kubelet", "--reserved-cpus-too=1", "reserved-cpus"],
    )


def test_a_log_loses_its_frames():
    stream = b"".join(struct.pack(">BxxxI", 2, len(line)) + line for line in (b"one\n", b"x" * 300, b""))
    assert docker.without_frames(stream) == b"one\n" + b"x" * 300


@pytest.mark.parametrize(
    ("name", "image", "state", "expected"),
    [
        ("/k8s_agent_cattle-node-agent-x_cattle-system_1_0", "sha256:ab", "exited", True),
        ("/eager_wing", "rancher/rancher-agent:v2.9.3", "running", True),
        ("/eager_wing", "rancher/rancher-agent:v2.9.3", "exited", False),
        ("/k8s_cluster-register_cattle-cluster-agent-x_cattle-system_1_0", "rancher/rancher-agent", "running", False),
    ],
)
def test_an_imported_cluster_has_no_node_agent(name, image, state, expected):
    assert kubelet_container.is_node_agent({"Names": [name], "Image": image, "State": state}) is expected


@pytest.mark.parametrize(
    ("reset", "sha256", "modified", "restarts", "expected"),
    [
        (True, "judged", CREATED, 0, True),
        (False, "judged", CREATED, 0, False),
        (False, "other", CREATED, 0, True),
        (True, "other", CREATED + 1, 0, False),  # the new kubelet's own
        (True, "other", CREATED + 1, 1, True),
    ],
)
def test_which_state_the_watcher_moves(reset, sha256, modified, restarts, expected):
    container = {"Created": "2023-11-14T22:13:20.123456789Z", "RestartCount": restarts}
    assert watcher.must_go({"reset": reset, "sha256": "judged"}, sha256, modified, container) is expected


def test_a_watcher_is_not_armed_again_for_what_an_earlier_one_has_done():
    order = {"names": ["reserved-cpus"], "flags": ["--reserved-cpus=0"]}
    changed, unchanged = ({"Config": {"Entrypoint": ["kubelet", *flags]}} for flags in (order["flags"], []))
    assert watcher.is_carried_out(order, {"phase": "fired"}, changed)
    assert not watcher.is_carried_out(order, {"phase": "fired"}, unchanged)
    assert not watcher.is_carried_out(order, {"phase": "armed"}, changed)
    assert not watcher.is_carried_out(order, None, changed)


@pytest.fixture
def job(tmp_path, monkeypatch):
    monkeypatch.setattr(watcher, "HOME", str(tmp_path))
    monkeypatch.setattr(watcher, "Journal", lambda: Journal(str(tmp_path)))
    monkeypatch.setattr(watcher, "_JOB", mock.Mock())
    return watcher._JOB


@pytest.mark.parametrize(("expires_at", "phase"), [(0, "expired"), (2**40, "fired")])
def test_an_expired_watcher_leaves_the_state_and_removes_itself(tmp_path, monkeypatch, job, expires_at, phase):
    state = tmp_path / "kubelet" / "cpu_manager_state"
    state.parent.mkdir()
    state.write_text("old")
    changed = {"Config": {"Entrypoint": ["--reserved-cpus=0"]}, "Created": "2023-11-14T22:13:20Z", "RestartCount": 1}
    monkeypatch.setattr(docker, "inspect", lambda name: changed)
    order = {
        "names": ["reserved-cpus"],
        "flags": ["--reserved-cpus=0"],
        "states": [{"path": str(state), "reset": True}],
    }
    watcher._save(order, phase="armed", expires_at=expires_at, reset=[])

    watcher.main()

    assert watcher._load()["phase"] == phase
    assert state.exists() is (phase == "expired")
    job.uninstall.assert_called_once()


def test_an_order_of_a_later_release_is_refused(tmp_path, job):
    (tmp_path / "order.json").write_text('{"version": 2}')
    with pytest.raises(NodeError, match="order.json"):
        watcher.main()


def test_a_pruned_sidekick_aborts_the_transaction_before_the_stop(tmp_path, monkeypatch):
    container = {
        "Id": "c" * 64,
        "Image": "sha256:ab",
        "Config": {"Image": "hyperkube", "Entrypoint": ["kubelet"], "Labels": {kubelet_container._LABEL: "kubelet"}},
        "HostConfig": {"VolumesFrom": ["service-sidekick"]},
    }
    known = {"/containers/kubelet/json": container, "/images/hyperkube/json": {"Id": "sha256:ab"}}
    monkeypatch.setattr(docker, "get", {**known, "/containers/json?all=1": []}.get)
    monkeypatch.setattr(docker, "call", mock.Mock(side_effect=NodeError("Docker was told to act.", "")))
    switch = {"kind": "container", "names": ["reserved-cpus"], "before": [], "after": ["--reserved-cpus=0"]}
    journal = Journal(str(tmp_path))
    record = journal.begin("1", purpose="change", service={"kind": "docker"}, reload=None, watch={})

    transaction.Transaction(journal, record).apply({"inputs": {}, "writes": [], "states": [], "switches": [switch]})

    assert record.data["phase"] == "aborted" and "service-sidekick is gone" in record.data["error"]
    docker.call.assert_not_called()


@pytest.mark.parametrize(
    ("on_host", "own", "flag", "starts"),
    [
        ([1, 5], [2, CREATED + 1], "", True),  # the host's is from before prefix_path was set
        (None, None, "", False),
        (None, [2, CREATED - 1], "", False),  # an earlier start of the same container made it
        (None, None, "--feature-gates=DevicePlugins=false", True),
    ],
)
def test_under_a_prefix_path_the_socket_inside_the_container_counts(monkeypatch, on_host, own, flag, starts):
    monkeypatch.setattr(watch, "socket_stamp", lambda pid=None: own if pid == 7 else on_host)
    monkeypatch.setattr(processes, "kubelets", lambda: [{"identity": [7, 1]}])
    monkeypatch.setattr(processes, "is_alive", lambda identity: True)
    monkeypatch.setattr(processes, "describe", lambda pid: {"argv": ["kubelet", flag], "started": CREATED})
    monkeypatch.setattr(watch, "time", mock.Mock(time=itertools.count().__next__))
    how = {"start_timeout": 9, "stable_seconds": 1, "state_path": None}

    with contextlib.nullcontext() if starts else pytest.raises(NodeError, match="had not started its CPU manager"):
        assert watch.wait_until_stable(kubelet_container.DockerService({}), how, on_host) == [7, 1]
