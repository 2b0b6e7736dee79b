"""The real node code, when something else happens on the node between or during our transactions."""

import json
import os

import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._change import diagnosis
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._change.plan import Wanted, change_from, plan_change
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._change.repair import plan_repair
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._change.undo import plan_undo
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._node.flavor import Edit

from tests.unit.node.local_node import HEADER

NEW_KEYS = ("sources", "read_at_start", "settings", "stopped_units")


def reserving(cpus):
    return Wanted({"reservedSystemCPUs": cpus})


def planned(node, wanted):
    return node.session().study(lambda reading: plan_change(reading, wanted))


def apply(node, wanted, **how):
    return node.session().transact(planned(node, wanted), "change", **how)


def edit_keeping_the_time(path, old, new):
    path.write_text(path.read_text().replace(old, new))
    os.utime(path, (1, 1))


def as_0_1_0_wrote_it(node):
    for path in node.root.glob("journal/transactions/*/record.json"):
        path.write_text(json.dumps({k: v for k, v in json.loads(path.read_text()).items() if k not in NEW_KEYS}))


@pytest.fixture(params=[lambda node: None, as_0_1_0_wrote_it], ids=["new journal", "journal of 0.1.0"])
def age_journal(request):
    return request.param


def test_a_file_that_changed_with_an_old_time_is_not_running(local, age_journal):
    apply(local, reserving("1"))
    age_journal(local)
    edit_keeping_the_time(local.config, '"1"', '"2"')
    change = planned(local, reserving("2"))
    assert change.restart_required and not change.writes


def test_a_file_that_was_only_touched_is_running(local, age_journal):
    apply(local, reserving("1"))
    age_journal(local)
    os.utime(local.config, (2**32, 2**32))
    change = planned(local, reserving("1"))
    assert not change.restart_required and not change.running_unknown


def test_our_hashes_say_nothing_about_a_later_process(local):
    apply(local, reserving("1"))
    local.stop_kubelet()
    edit_keeping_the_time(local.config, '"1"', '"2"')
    local.start_kubelet()
    change = planned(local, reserving("2"))
    assert not change.restart_required and change.running_unknown


def test_our_own_edit_under_a_running_kubelet_is_known_to_need_a_restart(local, age_journal):
    apply(local, reserving("1"), restart=False)
    age_journal(local)
    assert planned(local, reserving("1")).restart_required
    apply(local, reserving("1"))
    assert not planned(local, reserving("1")).restart_required


@pytest.mark.parametrize("event", ["added", "removed"])
def test_a_drop_in_that_comes_or_goes_is_a_change(local, event):
    first = local.write("conf.d/10.conf", HEADER)
    local.unit.write_text(f"{local.unit.read_text().rstrip()} --config-dir={first.parent}\n")
    apply(local, reserving("1"))
    assert not planned(local, reserving("1")).restart_required
    first.unlink() if event == "removed" else os.utime(local.write("conf.d/20.conf", HEADER), (1, 1))
    assert planned(local, reserving("1")).restart_required


def test_a_repair_that_changed_settings_is_rolled_back_and_then_no_drift(local):
    session, wanted = local.session(), reserving("1")
    local.stop_kubelet()
    assert session.transact(session.study(lambda now: plan_repair(now, wanted, wanted)), "repair").committed

    outcome = session.transact(session.study(plan_undo, with_backups=True), "rollback")

    assert local.config.read_text() == HEADER and not diagnosis.health(outcome.reading)


def test_a_repair_that_only_reset_the_state_hides_no_change(local):
    session = local.session()
    change = apply(local, reserving("1"))
    local.stop_kubelet()
    local.state.write_text("{")
    outcome = session.transact(session.study(lambda now: plan_repair(now, Wanted())), "repair")
    assert outcome.reading.snapshot.journal["last_change"]["id"] == change.record["id"]


def test_logs_of_an_earlier_boot_are_not_read(local, monkeypatch):
    monkeypatch.setattr(local, "journalctl", lambda *arguments: "" if "-b" in arguments else "panic: long ago")
    local.stop_kubelet()
    assert local.session().study(lambda reading: reading.own_error) is None

    log = local.write("kubelet.log", "panic: long ago")
    read = local.code("snapshot")._log_of_this_boot
    assert read(str(log))
    os.utime(log, (1, 1))
    assert not read(str(log))


@pytest.mark.parametrize("meanwhile", ["nothing", "a flag names it", "a file is put there"])
def test_the_automatic_undo_minds_the_directory_that_it_made(local, meanwhile):
    session, directory = local.session(), local.root / "conf.d"
    unit = f"{local.unit.read_text().rstrip()} --config-dir={directory}\n"
    edit = Edit({f"{directory}/ours.conf": HEADER, str(local.unit): unit})
    outcome = session.transact(session.study(lambda reading: change_from(reading, edit, {})), "change")
    if meanwhile == "a flag names it":
        flags = local.write("theirs.env", f"ARGS=--config-dir={directory}\n")
        local.write(f"{local.unit}.d/theirs.conf", f"[Service]\nEnvironmentFile={flags}\n")
    elif meanwhile == "a file is put there":
        local.write(directory / "theirs.conf", HEADER)

    undone = session.undo(outcome, "It failed later.", "Look.")

    assert (undone.record["phase"], directory.exists()) == ("rolled_back", meanwhile != "nothing")
    assert ("does not read" in undone.failure().message) is (meanwhile == "a file is put there")


@pytest.mark.parametrize(("state", "put_back"), [("{cut off", False), (None, True)], ids=["corrupt", "sound"])
def test_the_way_back_restores_no_state_that_the_old_kubelet_would_refuse(local, monkeypatch, state, put_back):
    if state:
        local.write(local.state, state)
    before, found, start = local.state.read_text(), [], local.start_kubelet
    outcome = apply(local, reserving("1"))
    monkeypatch.setattr(local, "start_kubelet", lambda: (found.extend(local.state.parent.glob("cpu*")), start()))

    undone = local.session().undo(outcome, "It failed later.", "Look.")

    assert undone.record["phase"] == "rolled_back" and found == [local.state] * put_back
    (entry, *_) = undone.record["states"]
    assert (local.root / "journal/transactions" / undone.record["id"] / entry["before"]).read_text() == before


@pytest.fixture
def needed(local):
    """`agent` requires the kubelet, `sidecar` is part of `agent`, and `idle` is bound to it but was not running."""
    local.properties.update(RequiredBy="agent.service", BoundBy="idle.service")
    local.others.update({"agent.service": {"ConsistsOf": "sidecar.service"}, "sidecar.service": {}, "idle.service": {}})
    local.active.update(RUNNING)
    return local


RUNNING = {"agent.service", "sidecar.service"}


def test_units_that_stop_with_the_kubelet_start_with_it_there_and_back(needed):
    outcome = apply(needed, reserving("1"))
    assert (needed.active, outcome.warnings()) == (RUNNING, [])
    needed.session().undo(outcome, "It failed later.", "Look.")
    assert needed.active == RUNNING


def test_they_stay_stopped_as_long_as_the_kubelet_does(needed):
    assert not apply(needed, reserving("1"), leave_stopped=True).warnings()
    assert not needed.active
    apply(needed, reserving("1"))
    assert needed.active == RUNNING


@pytest.mark.parametrize("phase", ["stopping", "writing", "starting"])
@pytest.mark.parametrize("then", ["recovery", "the next run"])
def test_they_are_remembered_across_a_cut_off(needed, phase, then):
    outcome = apply(needed, reserving("1"), leave_stopped=True)
    journal = needed.code("journal").Journal()
    journal.find(outcome.record["id"]).update(phase=phase, owner=None)
    if phase == "starting":
        needed.start_kubelet()

    if then == "recovery":
        needed.code("transaction").main(journal.directory, outcome.record["id"], "roll_back")
    else:
        apply(needed, reserving("1"))

    assert needed.active == RUNNING


def test_one_that_cannot_be_started_is_told(needed):
    needed.others["sidecar.service"]["LoadState"] = "masked"
    outcome = apply(needed, reserving("1"))
    (warning,) = outcome.warnings()
    assert outcome.committed and needed.active == {"agent.service"} and "sidecar.service" in warning.message
