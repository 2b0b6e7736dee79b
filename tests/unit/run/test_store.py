import multiprocessing

import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._fleet.host import Host
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._fleet.stages import TRANSITIONS, StageError
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._fleet.store import FileStore

FORK = multiprocessing.get_context("fork")


def test_forked_tasks_share_the_store_and_lose_no_update():
    store = FileStore()

    def task(number):
        store.save(f"host/é{number}", "x" * 100_000)
        for _ in range(50):
            store.update("count", lambda count: (count or 0) + 1)

    tasks = [FORK.Process(target=task, args=(number,)) for number in range(4)]
    for each in tasks:
        each.start()
    for each in tasks:
        each.join()
    assert store.load("count") == 200 and len(store.keys()) == 5 and store.load("host/é3") == "x" * 100_000


def test_an_entry_that_a_killed_task_left_half_written_does_not_count(monkeypatch):
    store, put = FileStore(), FileStore._put
    store.save("key", "whole")

    def die_halfway(self, data, offset):
        put(self, data[: len(data) // 2], offset)
        raise SystemExit

    with monkeypatch.context() as patched, pytest.raises(SystemExit):
        patched.setattr(FileStore, "_put", die_halfway)
        store.save("key", "torn" * 100)
    assert store.load("key") == "whole"
    store.save("other", 1)
    assert (store.load("key"), store.load("other")) == ("whole", 1)


def test_a_host_moves_only_along_the_table():
    host = Host("w1")
    host.advance("surveyed")
    with pytest.raises(StageError, match="surveyed -> done"):
        host.advance("done")
    with pytest.raises(AttributeError):
        host.stage = "done"
    assert {stage for following in TRANSITIONS.values() for stage in following} == set(TRANSITIONS) - {"new"}
