"""Runs a long job and a short one in turns on one core, so that a change in the machine's speed meets both."""

import multiprocessing
import os
import signal
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Generic, TypeVar

T = TypeVar("T")


def in_turns(long: Callable[[], T], short: Callable[[], T], turn_seconds: float) -> tuple[T, list[T]]:
    """Repeats `short` until `long` has ended, and at least once. Jobs must time themselves in CPU seconds."""
    core = min(os.sched_getaffinity(0))
    once, again = _Job(long, core), _Job(short, core)
    try:
        while not (once.results and again.results):
            if not once.results:
                once.run_for(turn_seconds)
            again.run_for(turn_seconds)
    finally:
        once.end()
        again.end()
    return once.results[0], again.results


class _Job(Generic[T]):
    """A process that repeats a function, and is stopped between its turns."""

    def __init__(self, function: Callable[[], T], core: int) -> None:
        self.results: list[T] = []
        self._pipe, theirs = multiprocessing.Pipe(duplex=False)
        self._process = multiprocessing.get_context("fork").Process(target=_repeat, args=(function, core, theirs))
        self._process.start()
        theirs.close()
        self._signal(signal.SIGSTOP)

    def run_for(self, seconds: float) -> None:
        self._signal(signal.SIGCONT)
        self._process.join(seconds)
        if self._process.exitcode is not None:
            raise SystemExit("A timed job failed. Its error is above.")
        self._signal(signal.SIGSTOP)
        while self._pipe.poll():
            self.results.append(self._pipe.recv())

    def end(self) -> None:
        self._process.kill()
        self._process.join()
        self._pipe.close()

    def _signal(self, number: int) -> None:
        assert self._process.pid
        os.kill(self._process.pid, number)


def _repeat(function: Callable[[], T], core: int, pipe: Connection) -> None:
    os.sched_setaffinity(0, {core})
    while True:
        pipe.send(function())
