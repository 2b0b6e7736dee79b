"""A process beside the run that watches a large cluster, so that the check before a wave need not list it again.

Each task is a process of its own, and an API server forgets changes in less time than a wave takes. So this one
outlives the task that starts it. It only saves time: without its answer, a step lists the cluster itself.
"""

from __future__ import annotations

import gc
import os
import pickle
import select
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Client, Connection
from pathlib import Path
from typing import Any, TypeVar

from .._cluster.client import ApiClient, ApiError
from .._cluster.endpoint import Endpoint
from .._cluster.watched import REFRESH_SECONDS
from .._planning import Cluster
from .._planning.watched_cluster import WatchedCluster

Answer = TypeVar("Answer")

LEAST_PODS = 3000  # fewer are listed in about the time that catching up takes

# A list, a catch-up or an answer that takes longer than these allow is taken to be stuck.
_LEAST_PATIENCE = 120  # seconds
_FEWEST_PODS_A_SECOND = 250

# A new interpreter, and no fork of the task: a thread that has been joined may still hold a lock of OpenSSL, and in a
# fork nobody would ever release it. This fork comes before any thread, and leaves the task no child to wait for.
_PROGRAM = """
import os, sys
sys.path[:] = sys.argv[1:]
if os.fork() == 0:
    import pickle
    pickle.load(sys.stdin.buffer)()
"""


def start(api: ApiClient, controller_pid: int, pods: int) -> str:
    """Returns its address. It ends at `stop`, with the controller, or when it is stuck."""
    directory = tempfile.mkdtemp(prefix="cpu-manager-")  # only our user can enter it
    address = os.path.join(directory, "cache")
    patience = _LEAST_PATIENCE + pods // _FEWEST_PODS_A_SECOND
    collections = Path(__file__).parents[__name__.count(".")]
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address)
        listener.listen()
        subprocess.run(
            [sys.executable, "-c", _PROGRAM, str(collections), *sys.path],
            input=pickle.dumps(partial(_live_on, listener.fileno(), address, api.log_in, controller_pid, patience)),
            stdout=subprocess.DEVNULL,  # Ansible and AWX would wait for their pipes to close
            stderr=subprocess.DEVNULL,
            pass_fds=[listener.fileno()],
            start_new_session=True,
            check=False,  # `ask` then gets no answer
        )
    return address


def stop(address: str) -> None:
    shutil.rmtree(os.path.dirname(address), ignore_errors=True)


def ask(address: str, question: Callable[[Cluster], Answer]) -> Answer | None:
    """The answer for the cluster as it is now; None if there is none to be had. The question is pickled."""
    try:
        with Client(address) as connection:
            connection.send(question)
            return connection.recv()
    except (OSError, EOFError):
        return None


def _live_on(descriptor: int, address: str, log_in: Callable[[], Endpoint], controller_pid: int, patience: int) -> None:
    def goes_on() -> bool:
        signal.alarm(patience)  # ends us if we never come here again, and with us the wait of a step
        return os.path.exists(address) and _is_alive(controller_pid)

    try:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        if goes_on():
            _serve(socket.socket(fileno=descriptor), ApiClient(log_in), goes_on)
    finally:
        stop(address)
        os._exit(0)  # freeing a large cluster object by object would take seconds


def _serve(listener: socket.socket, api: ApiClient, goes_on: Callable[[], bool]) -> None:
    cluster, idle_seconds = None, 0
    while goes_on():
        try:
            if cluster is None:
                cluster = WatchedCluster(api)
                cluster.now()
                gc.freeze()  # or the collector would walk all pods again and again
            if select.select([listener], [], [], 1)[0]:
                with Connection(listener.accept()[0].detach()) as connection:
                    _answer(connection, cluster)
            elif (idle_seconds := idle_seconds + 1) % REFRESH_SECONDS == 0:
                cluster.refresh()
        except ApiError as error:
            if not error.transient:
                raise
            cluster = None
            if select.select([listener], [], [], REFRESH_SECONDS)[0]:
                listener.accept()[0].close()  # the step meets the outage itself, and reports it


def _answer(connection: Connection, cluster: WatchedCluster) -> None:
    question: Callable[[Cluster], Any] = connection.recv()
    answer = question(cluster.now())
    with suppress(BrokenPipeError):  # its task has timed out
        connection.send(answer)


def _is_alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True
