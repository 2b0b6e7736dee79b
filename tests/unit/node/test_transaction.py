"""Transactions without a service, which change only files, in temporary directories."""

import json
import os
import shutil
from pathlib import Path

import pytest
from ansible_collections.nodeops.cpu_manager.plugins.module_utils._node import files, launcher, transaction
from ansible_collections.nodeops.cpu_manager.plugins.module_utils._node.errors import NodeError
from ansible_collections.nodeops.cpu_manager.plugins.module_utils._node.journal import KEPT_RECORDS, Journal

STORED = Path(__file__).parent / "journal-v1"
OLD = {"flags": "old flags", "obsolete": "old unit", "state": "old state"}
WRITES = {"conf.d/ours": "new drop-in", "flags": "new flags", "obsolete": None}
NEW = {"conf.d/ours": "new drop-in", "flags": "new flags"}


class Killed(BaseException):
    """Passes every handler, as a SIGKILL does."""


class Node:
    def __init__(self, directory):
        self.root = directory / "node"
        self.root.mkdir(parents=True)
        for name, text in OLD.items():
            (self.root / name).write_text(text)
            (self.root / name).chmod(0o644)
        self.journal = Journal(str(directory / "journal"))
        self.count = 0

    def content(self):
        return {str(path.relative_to(self.root)): path.read_text() for path in self.root.rglob("*") if path.is_file()}

    def request(self, writes=WRITES, purpose="change", inputs=None):
        self.count += 1
        return {
            **dict.fromkeys(("service", "reload", "watch")),
            "action": "apply",
            "id": f"t{self.count}",
            "purpose": purpose,
            "inputs": inputs or {},
            "writes": [{"path": str(self.root / name), "text": text} for name, text in writes.items()],
            "switches": [],
            "states": [{"path": str(self.root / "state"), "reset": True}],
            "leave_stopped": True,
        }

    def apply(self, *arguments, **options):
        request = self.request(*arguments, **options)
        fields = {key: request[key] for key in ("purpose", "service", "reload", "watch")}
        Path(self.journal.begin(request["id"], **fields).path("request.json")).write_text(json.dumps(request))
        return self.run("apply")

    def run(self, mode):
        transaction.main(self.journal.directory, f"t{self.count}", mode)
        return self.journal.find(f"t{self.count}").data

    def last_change(self):
        record = self.journal.last_change()
        return record and record.data["id"]


@pytest.fixture
def node(tmp_path):
    return Node(tmp_path)


@pytest.fixture(autouse=True)
def no_sync(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)  # for speed; a guest's power cut tests the syncing


@pytest.fixture
def upset(monkeypatch):
    """Makes one later rename or removal raise, before it happens: the one of that number, or the first of that name."""
    armed = {}

    def wrap(call):
        def wrapped(*paths, **options):
            if armed:
                armed["seen"] += 1
                if armed["at"] in (armed["seen"], os.path.basename(paths[0])):
                    error = armed["error"]
                    armed.clear()
                    raise error
            return call(*paths, **options)

        return wrapped

    monkeypatch.setattr(os, "rename", wrap(os.rename))
    monkeypatch.setattr(os, "unlink", wrap(os.unlink))

    def arm(at, error=Killed):
        armed.update(at=at, error=error, seen=0)
        return armed

    return arm


def kill(upset, at, action):
    upset(at)
    with pytest.raises(Killed):
        action()


def killed_at_each_call(tmp_path, upset, prepare=lambda node: None, action=Node.apply):
    """Yields a node for each rename or removal of the action, killed just before it."""
    for number in range(1, 100):
        node = Node(tmp_path / str(number))
        prepare(node)
        armed = upset(number)
        try:
            action(node)
        except Killed:
            record = node.journal.find(f"t{node.count}")
            if record and not record.finished:
                yield node
        else:
            armed.clear()
            assert number > 5
            return


def test_a_change_keeps_backups_for_root_alone_and_leaves_nothing_else(node):
    record = node.apply()
    assert (record["phase"], node.content()) == ("committed", NEW)
    assert Path(record["reset"][0]["backup"]).read_text() == "old state"
    kept = list(Path(node.journal.find("t1").directory).iterdir())
    assert sorted(path.read_text() for path in kept if path.name != "record.json") == sorted(OLD.values())
    assert {path.stat().st_mode & 0o777 for path in kept} == {0o600}


def test_an_input_that_has_changed_aborts(node):
    record = node.apply(inputs={str(node.root / "flags"): files.digest(b"as planned")})
    assert (record["phase"], node.content(), node.last_change()) == ("aborted", OLD, None)
    assert "changed after the plan was made" in record["error"]


def test_killed_at_any_instant_the_old_state_never_meets_new_files_and_going_back_is_exact(tmp_path, upset):
    for node in killed_at_each_call(tmp_path, upset):
        visible = {name: text for name, text in node.content().items() if ".nodeops-" not in name}
        assert visible == OLD or "state" not in visible
        assert visible["flags"] == "old flags" or "conf.d/ours" in visible

        assert node.run("roll_back")["phase"] in ("aborted", "rolled_back")
        assert node.content() == OLD
        assert {(node.root / name).stat().st_mode & 0o777 for name in OLD} == {0o644}


def test_the_way_back_can_be_killed_at_any_instant_too(tmp_path, upset):
    def written(node):
        kill(upset, "request.json", node.apply)

    for node in killed_at_each_call(tmp_path, upset, written, lambda node: node.run("roll_back")):
        assert node.run("roll_back")["phase"] == "rolled_back"
        assert node.content() == OLD


def test_the_next_transaction_finishes_one_that_was_killed_at_any_instant(tmp_path, upset):
    for node in killed_at_each_call(tmp_path, upset):
        record = node.apply()
        assert node.content() == NEW
        assert not any(each.left_half_done for each in node.journal.records())
        backups = {Path(entry["path"]).name: entry["before"] for entry in record["files"]}
        assert backups == {"ours": None, "flags": files.digest(b"old flags"), "obsolete": files.digest(b"old unit")}


def test_however_the_next_one_is_killed_the_first_files_stay_within_reach(tmp_path, upset):
    def interrupted(node):
        kill(upset, "obsolete", node.apply)

    for node in killed_at_each_call(tmp_path, upset, interrupted, lambda node: node.apply({"flags": "newer flags"})):
        if node.run("roll_back")["phase"] == "aborted":
            assert node.journal.find("t1").left_half_done
        else:
            assert node.content() == OLD


def test_a_failed_write_goes_back(node, upset):
    upset(".flags.nodeops-new", OSError(16, "Device or resource busy"))
    record = node.apply()
    assert (record["phase"], node.content(), node.last_change()) == ("rolled_back", OLD, None)
    assert "flags: Device or resource busy" in record["error"]
    assert not (node.root / "conf.d").exists()


def test_a_state_that_cannot_be_written_is_met_before_anything_changes(node, monkeypatch):
    monkeypatch.setattr(os, "access", lambda path, mode: not path.endswith("/state"))
    assert (node.apply()["phase"], node.content()) == ("aborted", OLD)


def test_going_back_keeps_someone_elses_edit_and_gives_it_no_state(node, upset):
    kill(upset, "obsolete", node.apply)
    (node.root / "flags").write_text("theirs")
    node.run("roll_back")
    assert node.content() == {"flags": "theirs", "obsolete": "old unit"}


def test_the_backups_of_a_failed_way_back_are_handed_on(node, upset):
    kill(upset, "obsolete", node.apply)
    upset(".flags.nodeops-old", OSError(30, "Read-only file system"))
    assert node.run("roll_back")["phase"] == "rollback_failed"
    backups = {Path(entry["path"]).name: entry["before"] for entry in node.apply({})["files"]}
    assert backups["flags"] == files.digest(b"old flags")


@pytest.mark.parametrize("purpose", ["repair", "rollback"])
def test_a_change_that_was_cut_off_is_the_one_to_undo(node, upset, purpose):
    node.apply({"other": "an earlier change"})
    kill(upset, "obsolete", node.apply)
    assert node.last_change() == "t2"
    node.apply({}, purpose)
    assert node.last_change() == "t2"


def test_it_is_not_once_its_successor_has_gone_back(node, upset):
    node.apply({"other": "an earlier change"})
    kill(upset, "obsolete", node.apply)
    upset("obsolete", OSError(5, "Input/output error"))
    assert node.apply()["phase"] == "rolled_back"
    assert node.last_change() == "t1"


def test_records_are_bounded_and_the_last_change_outlives_them(node):
    node.apply()
    for _ in range(KEPT_RECORDS + 3):
        node.apply({}, "reset")
    assert (len(node.journal.records()), node.last_change()) == (KEPT_RECORDS + 1, "t1")


@pytest.fixture
def no_runner(monkeypatch):
    def full(runner):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(launcher, "_copy_code", full)


def test_a_launch_that_fails_is_an_outcome_and_leaves_no_record(node, no_runner):
    record = launcher._carry_out(node.journal, node.request())
    assert (record["phase"], node.content(), node.journal.records()) == ("aborted", OLD, [])
    assert "No space left" in record["error"]


def test_a_killed_transaction_goes_back_even_if_no_runner_can_start(node, upset, no_runner):
    kill(upset, "obsolete", node.apply)
    node.journal.find("t1").update(boot_id="an earlier boot")
    record = launcher._carry_out(node.journal, {"action": "apply", "id": "t1"})
    assert (record["phase"], node.content()) == ("rolled_back", OLD)


def test_a_second_transaction_is_refused_while_one_runs(node):
    node.journal.begin("running", purpose="change")
    with pytest.raises(NodeError, match="in progress"):
        launcher._carry_out(node.journal, node.request())


@pytest.fixture
def stored(node):
    """A journal of format 1 as it was first written: a committed change, then one that was cut off. Never edit it."""
    shutil.copytree(STORED, node.journal.directory)
    for path in Path(node.journal.directory).rglob("record.json"):
        path.write_text(path.read_text().replace("/NODE", str(node.root)))
    (node.root / "flags").write_text("third flags")
    (node.root / "state").unlink()
    return node


def test_a_stored_journal_is_read_and_its_interrupted_change_taken_over(stored):
    first, second = stored.journal.records()
    assert (first.finished, second.finished, second.running) == (True, False, False)
    assert first.kept(first.data["files"][0]["before"]) == b"first flags"

    record = stored.apply({})

    assert (record["sequence"], stored.journal.find(second.data["id"]).data["phase"]) == (3, "superseded")
    assert stored.journal.last_change().kept(record["files"][0]["before"]) == b"second flags"


@pytest.mark.parametrize(
    ("text", "told"),
    [('{"version": 2}', "newer release"), ('{"version": 1}', "damaged"), ("[]", "damaged"), ("", "damaged")],
)
def test_an_unreadable_record_is_refused_with_its_place(stored, text, told):
    directory = stored.journal.records()[0].directory
    Path(directory, "record.json").write_text(text)
    with pytest.raises(NodeError, match=f"{directory}.* {told}"):
        stored.journal.records()
