"""The one polling loop: quick at first, bounded, and patient with an API server that restarts."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TypeVar

from .._common.clock import SYSTEM_CLOCK, Clock
from .._common.findings import Finding
from .client import ApiError

Result = TypeVar("Result")

FIRST_PAUSE = 0.1
LONGEST_PAUSE = 2.0
# An API server that has just started refuses requests until it has loaded tokens and roles.
WARM_UP = 15


@dataclass(frozen=True)
class Tick:
    """What a wait calls with its status at every poll, and the clock that it goes by."""

    on_poll: Callable[[str], None]
    clock: Clock = SYSTEM_CLOCK

    def __call__(self, status: str) -> None:
        self.on_poll(status)


silent = Tick(lambda status: None)


def throttled(show: Callable[[str], None], seconds: float = 10) -> Tick:
    """A tick that passes on one line in every `seconds`, and none for a shorter wait."""
    due = SYSTEM_CLOCK.monotonic() + seconds

    def on_poll(status: str) -> None:
        nonlocal due
        if SYSTEM_CLOCK.monotonic() >= due:
            due = SYSTEM_CLOCK.monotonic() + seconds
            show(status)

    return Tick(on_poll)


@contextmanager
def ticking(tick: Tick, status: str, seconds: float = 1) -> Iterator[None]:
    """Ticks beside long work that does not poll. What a tick raises is raised when that work is done."""
    done = threading.Event()

    def keep_ticking() -> None:
        while not done.wait(seconds):
            tick(status)

    with ThreadPoolExecutor(1) as beside:
        ticks = beside.submit(keep_ticking)
        try:
            yield
        finally:
            done.set()
    ticks.result()


def poll(look: Callable[[], str | None], timeout: float, tick: Tick) -> bool:
    """Call `look` until it returns None instead of a status line. False means that time ran out.

    It is called at least once. If the API server is still away at the deadline, that error is raised.
    """
    started = tick.clock.monotonic()
    last_outage = None
    while True:
        least_pause = 0.0
        try:
            status = look()
        except ApiError as error:
            now = tick.clock.monotonic()
            warming_up = error.status in (401, 403) and last_outage is not None and now - last_outage < WARM_UP
            if not (error.transient or warming_up) or now - started >= timeout:
                raise
            last_outage = now if error.transient else last_outage
            least_pause = error.retry_after or 0
            status = f"waiting for the API server: {error.detail}"
        if status is None:
            return True
        tick(status)
        elapsed = tick.clock.monotonic() - started
        if elapsed >= timeout:
            return False
        pause = min(FIRST_PAUSE + elapsed / 20, LONGEST_PAUSE)
        tick.clock.sleep(min(max(pause, least_pause), timeout - elapsed))


def patiently(call: Callable[[], Result], timeout: float, tick: Tick = silent) -> Result:
    """The result of `call`, which must be safe to repeat, as soon as the API server answers."""
    results: list[Result] = []
    poll(lambda: results.append(call()), timeout, tick)
    return results[0]


def after(timeout: float, finding: Finding) -> Finding:
    return replace(finding, message=f"After {timeout:g} s: {finding.message}")
