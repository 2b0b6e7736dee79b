"""The types that mypy checks on the controller, held against what the node code really takes and sends."""

import json
from types import SimpleNamespace

import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._change.plan import Wanted, plan_change
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._change.undo import plan_undo
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._host import smt
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._node import calls, protocol
from typeguard import CollectionCheckStrategy, TypeCheckError, check_type

from tests.unit import snapshots

STATIC = Wanted({"cpuManagerPolicy": "static", "reservedSystemCPUs": "0"})
CONTAINER = {
    "Id": "c" * 64,
    "Config": {
        "Image": "hyperkube:v1.31.4",
        "Entrypoint": ["kubelet"],
        "Cmd": None,
        "Labels": {"io.rancher.rke.container.name": "kubelet"},
    },
    "Mounts": [{"Source": "/var/lib/kubelet", "Destination": "/var/lib/kubelet"}],
    "State": {"Running": True},
    "RestartCount": 0,
    "Created": "2100-01-01T00:00:00.0Z",
}


def check(value, kind):
    """Missing keys, extra keys and wrong types all fail, at any depth."""
    check_type(value, kind, collection_check_strategy=CollectionCheckStrategy.ALL_ITEMS)


@pytest.fixture
def with_docker(local, monkeypatch):
    answers = {"is_running": True, "inspect": CONTAINER, "containers": [], "standard_error": "", "get": None}
    for name, answer in answers.items():
        monkeypatch.setattr(local.code("docker"), name, lambda *arguments, answer=answer: answer)
    return local


def test_snapshots_and_transactions_of_every_outcome(local):
    session = local.session()
    change = session.study(lambda reading: plan_change(reading, STATIC))
    committed = session.transact(change, "change")
    aborted = session.transact(change, "change")
    session.study(plan_undo, with_backups=True)
    undone = session.undo(committed, "It failed later.", "Look.")
    assert session.move_aside([str(local.state)])

    assert [each.record["phase"] for each in (committed, aborted, undone)] == ["committed", "aborted", "rolled_back"]
    for handler, request, answer in local.calls:
        if handler == "snapshot":
            check(request, protocol.SnapshotRequest)
            check(answer, protocol.RawSnapshot)
        else:
            check(request.pop("snapshot"), protocol.SnapshotRequest | None)
            check(request, protocol.ApplyRequest | protocol.UndoRequest)
            check(answer, protocol.TransactionAnswer)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda raw: raw.pop("boot_id"),
        lambda raw: raw["hardware"].update(more=1),
        lambda raw: raw["kubelets"][0].update(argv="kubelet"),
    ],
)
def test_the_check_can_fail(local, spoil):
    raw = local.session().look(lambda snapshot: snapshot.raw)
    spoil(raw)
    with pytest.raises(TypeCheckError):
        check(raw, protocol.RawSnapshot)


def test_the_kubelets_container(with_docker):
    found = with_docker.session().look(lambda snapshot: snapshot.raw["kubelet_container"])
    check(found, protocol.KubeletContainer)
    assert set(found) == set(protocol.KubeletContainer.__annotations__) - {"error", "remedy"}


def test_a_pods_container(local, monkeypatch):
    containers, container_id = local.code("containers"), "a" * 64
    local.write(f"links/web_shop_app-{container_id}.log", "")
    monkeypatch.setattr(containers, "_LOG_LINKS", str(local.root / "links"))
    monkeypatch.setattr(containers, "read_kernel_value", lambda path: f"0::/{container_id}")
    (found,) = local.session().look(lambda snapshot: snapshot.raw["containers"])
    check(found, protocol.Container)


def test_one_file(local):
    path = str(local.config)
    found = calls.read_file(local, path)
    check(found, protocol.FileAnswer)
    check(calls.write_file(local, path, "new", found["sha256"], backup=True, permissions={}), protocol.WriteAnswer)
    assert local.config.read_text() == "new"


def test_the_watcher(with_docker, monkeypatch):
    node, watcher = with_docker, with_docker.code("watcher")

    def start():
        node.run_beside(watcher.main)

    monkeypatch.setattr(watcher, "_JOB", SimpleNamespace(install=lambda: None, uninstall=lambda: None, start=start))
    states = [{"path": str(node.state), "reset": True, "sha256": None}]
    order = protocol.WatcherOrder(id="run", names=["cpu-manager-policy"], flags=[], states=states, seconds=30)
    calls.arm_watcher(node, order)
    check(node.session().look(lambda snapshot: snapshot.raw), protocol.RawSnapshot)
    report = calls.collect_watcher(node, {"state_path": None, "start_timeout": 30, "stable_seconds": 0}, True)
    calls.disarm_watcher(node)

    check(report, protocol.WatcherReport)
    assert [entry["path"] for entry in report["reset"]] == [str(node.state)]


def test_the_smt_switch_in_a_journal_of_0_1_0_is_taken_back(local):
    journal = local.code("journal").Journal()
    old = {"kind": "smt", "before": "on", "after": "off"}
    journal.begin("t1", purpose="change", phase="committed", switches=[old])
    described = json.loads(json.dumps(local.session().look(lambda snapshot: snapshot.journal, with_backups=True)))
    check(described, protocol.Journal)

    node = snapshots.node(journal=described)
    change = plan_undo(node.edited(smt.SETTING.switch(node.snapshot, smt.CONTROL, "off")))

    (switch,) = change.switches
    assert (switch["path"], switch["after"], len(change.after.topology.online)) == (smt.CONTROL, "on", 8)
