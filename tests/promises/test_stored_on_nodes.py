"""Today's planner and node code, on the journals, backups and watcher orders that a release left on a node."""

import json
from pathlib import Path

import pytest

from tests.promises import internals
from tests.promises.recorded_node import outcome

STATE = "/var/lib/kubelet/cpu_manager_state"
ORDER = "/var/lib/nodeops-cpu-manager/watcher/order.json"


@pytest.fixture(params=["files", "smt", "rke1"])
def journal(request, recorded):
    return recorded(f"journal_{request.param}")


def without_state(seen):
    """No kubelet runs here to write a new one."""
    return {**seen, "files": {path: text for path, text in seen["files"].items() if path != STATE}}


def test_a_finished_change_is_rolled_back_with_its_state(journal, unpack):
    node = unpack(journal, "finished")

    internals.rollback(node)

    assert node.outcome() == outcome(journal["before"])


def test_a_change_that_was_cut_off_is_rolled_back(journal, unpack):
    node = unpack(journal, "cut_off")

    internals.rollback(node)

    assert without_state(node.outcome()) == without_state(outcome(journal["before"]))
    assert node.files().get(STATE) in (None, journal["before"]["files"][STATE])
    assert internals.phases(node)[-2:] == ["superseded", "committed"]


@pytest.mark.parametrize("moment", ["finished", "cut_off"])
def test_the_original_comes_back(journal, recorded, unpack, moment):
    node = unpack(journal, moment)

    internals.rollback(node, "original")

    expected = without_state(outcome(journal["before"]))
    if ours := [path for path in expected["files"] if "nodeops" in path]:  # this recording begins on a changed node
        untouched = recorded("journal_files")["before"]["files"]
        expected["files"] = {
            path: untouched.get(path, text) for path, text in expected["files"].items() if path not in ours
        }
    assert without_state(node.outcome()) == expected


def test_a_change_that_was_cut_off_is_put_back_by_the_node_alone(journal, unpack):
    node = unpack(journal, "cut_off")

    internals.recover(node)

    assert node.outcome() == outcome(journal["before"])
    assert internals.phases(node)[-1] == "rolled_back"


def test_a_change_that_was_cut_off_is_resumed_and_then_rolled_back_whole(journal, unpack):
    node = unpack(journal, "cut_off")

    internals.rollout(node, journal["variables"])

    assert internals.phases(node)[-2:] == ["superseded", "committed"]
    resumed, finished = node.outcome(), without_state(outcome(journal["finished"]))
    # A later release may word the files that it writes differently.
    assert {**resumed, "files": resumed["files"].keys()} == {**finished, "files": finished["files"].keys()}

    Path(node.inside(STATE)).write_text(journal["finished"]["files"][STATE])  # as the new kubelet would
    internals.rollback(node)

    assert node.outcome() == outcome(journal["before"])


def test_an_armed_watcher_order_is_carried_out(recorded, unpack):
    rancher = recorded("rancher")
    node = unpack(rancher, "cut_off")
    assert internals.watcher_phase() == "armed"

    node.docker.containers = rancher["finished"]["containers"]  # Rancher has replaced the container
    internals.run_watcher(now=json.loads(rancher["cut_off"]["files"][ORDER])["expires_at"] - 1)

    assert internals.watcher_phase() == "fired" and STATE not in node.files()
    assert [Path(path).read_text() for path in internals.watcher_backups()] == [rancher["before"]["files"][STATE]]


def test_a_watcher_that_has_fired_is_not_armed_again_and_hands_over_its_backup(recorded, unpack):
    rancher = recorded("rancher")
    node = unpack(rancher, "finished")

    internals.arm_watcher(node.inside(json.loads(rancher["cut_off"]["files"][ORDER])))

    assert internals.watcher_phase() == "fired"
    assert [Path(path).read_text() for path in internals.watcher_backups()] == [rancher["before"]["files"][STATE]]
