import os
import subprocess

import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.client import concurrently
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.lock import FleetLock, Holder
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.waiting import ticking
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._common.errors import CpuManagerError

from tests.lab.waiting import wait_until


@pytest.fixture
def lock(site, api):
    def lock_for(run_id, pid=None, ttl=300):
        return FleetLock(api, site.namespace, Holder.for_process(run_id, pid or os.getpid()), ttl)

    return lock_for


def test_one_of_many_contenders_wins_and_is_named_to_the_rest(lock):
    def attempt(run_id):
        try:
            return lock(run_id).acquire()
        except CpuManagerError as error:
            return error.message

    refusals = list(filter(None, concurrently(attempt, "abcdefgh")))

    winner = lock("reader").current().holder.run_id
    assert len(refusals) == 7 and all(f"run {winner})" in text and "expires at" in text for text in refusals)
    assert not lock("loser").release() and lock(winner).release()
    assert lock("reader").current() is None


def test_an_expired_lock_is_taken_and_its_holder_told(lock, api):
    lock("slow", ttl=1).acquire()
    wait_until(lambda: lock("next").current().is_stale(api.now()))
    assert lock("next").acquire().holder.run_id == "slow"
    with pytest.raises(CpuManagerError, match=r"run next\) has taken it over"):
        lock("slow").renew()


def test_the_lock_outlasts_work_that_never_waits(lock, api):
    planner = lock("planner", ttl=4)
    planner.acquire()
    first_expiry = planner.current().expires_at
    with ticking(lambda status: planner.renew(), "planning", 0.2):
        while api.now() <= first_expiry:
            pass
        with pytest.raises(CpuManagerError, match="Another rollout is running"):
            lock("next").acquire()
    assert planner.release()


def test_renewals_extend_and_never_shorten(lock, api):
    lock("long").acquire()
    concurrently(lambda ttl: lock("long").renew(ttl), [3600, None, 600, None])
    assert lock("long").current().expires_at > api.now() + 3000
    assert lock("impatient").acquire(take_over=True).holder.run_id == "long"


def test_a_dead_holder_is_replaced_at_once(lock):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
        lock("killed", process.pid).acquire()
        with pytest.raises(CpuManagerError, match="Another rollout is running"):
            lock("resumed").acquire()
    assert lock("resumed").acquire().holder.run_id == "killed"
