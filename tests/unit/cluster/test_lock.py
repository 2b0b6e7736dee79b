import json
import os
import subprocess
from dataclasses import replace

from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.lock import Holder, LockRecord
from hypothesis import given, strategies

ME = Holder.for_process("run-1", os.getpid())


def test_records_survive_json():
    assert Holder.from_dict(json.loads(json.dumps(ME.as_dict()))) == ME
    record = LockRecord(ME, 100, 400)
    assert LockRecord.from_json(record.to_json()) == record
    assert LockRecord.from_json(record.to_json().replace('"version": 1', '"version": 2')) is None


def test_a_live_holder_is_stale_only_after_its_expiry():
    assert [LockRecord(ME, 100, 400).is_stale(now) for now in (399, 400)] == [False, True]


def test_death_is_known_only_on_the_same_machine():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
        holder = Holder.for_process("run-2", process.pid)
        assert not holder.is_known_dead()
    assert holder.is_known_dead()
    for field in ("machine", "boot_id", "pid_namespace"):
        assert not replace(holder, **{field: "elsewhere"}).is_known_dead()


def test_a_reused_pid_is_another_process():
    assert replace(ME, process_start="1").is_known_dead()


@given(strategies.sampled_from(["holder", "expires"]), strategies.none() | strategies.integers() | strategies.text())
def test_a_damaged_record_reads_as_none(key, value):
    stored = json.loads(LockRecord(ME, 100, 400).to_json())
    assert LockRecord.from_json(json.dumps({**stored, key: value})) is None
