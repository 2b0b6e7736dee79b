"""The way back to the original files, by the real node code and planner."""

import shutil

import pytest
from ansible_collections.nodeops.cpu_manager.plugins.module_utils._node.journal import KEPT_RECORDS
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._change.plan import Wanted, plan_change
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._change.undo import plan_undo
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._common.errors import CpuManagerError

from .local_node import HEADER, running_node

NOTE = "# A colleague's note.\n"
few_or_pruned = pytest.mark.parametrize("changes", [2, KEPT_RECORDS + 3])


@pytest.fixture
def node(tmp_path, monkeypatch):
    with running_node(tmp_path, monkeypatch) as node:
        node.runs = 0
        yield node


def transact(node, plan, scope=None, new_run=True):
    node.runs += new_run
    session = node.session()
    session.run = {"id": f"run-{node.runs}", "started": node.runs, "rollback": scope}
    change = session.study(plan, with_backups=bool(scope), rollback=scope or "each")
    if change.alters_node:
        assert session.transact(change, "rollback" if scope else "change").committed
    return change


def change(node, times=1, **options):
    for _ in range(times):
        wanted = Wanted({"cpuManagerReconcilePeriod": f"{len(node.calls) + 11}s"})
        transact(node, lambda reading, wanted=wanted: plan_change(reading, wanted), **options)


def roll_back(node, scope):
    return transact(node, plan_undo, scope)


def files(node):
    return node.config.read_bytes(), node.unit.read_bytes()


def records(node):
    return node.code("journal").Journal().records()


@few_or_pruned
def test_the_original_comes_back_however_many_changes_came_after(node, changes):
    original = files(node)
    change(node, changes)
    roll_back(node, "each")
    change(node)
    assert len(records(node)) <= KEPT_RECORDS and files(node) != original

    assert roll_back(node, "original").alters_node and files(node) == original
    assert not any(roll_back(node, scope).alters_node for scope in ("each", "last", "original"))


@few_or_pruned
@pytest.mark.parametrize("when", ["between", "after"])
def test_someone_else_s_edit_is_not_lost(node, changes, when):
    change(node, 1 if when == "between" else changes)
    node.config.write_text(node.config.read_text() + NOTE)
    change(node, changes if when == "between" else 0)
    with pytest.raises(CpuManagerError, match=f"config.yaml was edited {when} our change") as refusal:
        roll_back(node, "original")
    assert refusal.value.code.name == "edited_since" and NOTE in node.config.read_text()


def test_an_edit_while_nothing_of_ours_was_in_the_file_is_part_of_the_original(node):
    change(node)
    roll_back(node, "each")
    node.config.write_text(HEADER + NOTE)
    change(node, 2)
    roll_back(node, "original")
    assert node.config.read_text() == HEADER + NOTE


def test_a_journal_that_was_pruned_without_a_summary_says_what_is_gone(node):
    change(node, 4)
    for record in records(node)[:2]:
        shutil.rmtree(record.directory)
    with pytest.raises(CpuManagerError, match="lost its transactions number 1 to 2 "):
        roll_back(node, "original")
    assert roll_back(node, "each").alters_node


def test_pruning_that_was_cut_off_loses_nothing(node, monkeypatch):
    original = files(node)
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "rmtree", lambda path, ignore_errors: None)
        change(node, KEPT_RECORDS + 2)
    change(node)
    roll_back(node, "original")
    assert files(node) == original


def test_last_undoes_all_that_one_run_did_on_the_node(node):
    change(node)
    after_the_first_run = files(node)
    change(node)
    change(node, new_run=False)
    roll_back(node, "last")
    assert files(node) == after_the_first_run
