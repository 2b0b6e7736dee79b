import threading

import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.client import ApiError, ApiUnreachable
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.waiting import (
    Tick,
    patiently,
    poll,
    silent,
    ticking,
)

from tests.sequencing.memory_cluster import MemoryClock


def answers(*outcomes):
    remaining = list(outcomes)

    def call():
        outcome = remaining.pop(0)
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    return call


def test_a_wait_rides_out_a_restarting_server():
    lines = []
    call = answers(ApiUnreachable("gone", ""), ApiError("warming up", "", 403), "back")
    assert patiently(call, 60, Tick(lines.append)) == "back"
    assert lines == ["waiting for the API server: gone", "waiting for the API server: warming up"]


@pytest.mark.parametrize(("error", "timeout"), [(ApiError("denied", "", 403), 60), (ApiUnreachable("gone", ""), 0)])
def test_a_lasting_error_ends_the_wait(error, timeout):
    with pytest.raises(ApiError):
        poll(answers(error, None), timeout, silent)


@pytest.mark.parametrize("error", [ApiError("the lock is lost", ""), SystemExit(1)])
def test_what_a_tick_raises_beside_the_work_is_raised_after_it(error):
    ticked = threading.Event()

    def tick(status):
        ticked.set()
        raise error

    with pytest.raises(type(error)), ticking(tick, "planning", 0):
        assert ticked.wait(60)


def test_work_that_fails_keeps_its_error_and_leaves_no_thread():
    before = threading.enumerate()
    with pytest.raises(KeyError), ticking(lambda status: None, "planning", 3600):
        raise KeyError
    assert threading.enumerate() == before


def test_a_wait_pauses_for_as_long_as_the_server_asks():
    clock, throttled = MemoryClock(), ApiError("slow down", "", 429)
    throttled.retry_after, began = 7, clock.now
    assert patiently(answers(throttled, "served"), 60, Tick(print, clock)) == "served"
    assert clock.now - began == 7
