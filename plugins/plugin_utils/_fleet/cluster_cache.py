"""A process beside the run that watches a large cluster, so that the check before a wave need not list it again.

Each task is a process of its own, and an API server forgets changes in less time than a wave takes. So this one
outlives the task that starts it. It only saves time: without its answer, a step lists the cluster itself.
"""

from __future__ import annotations

import gc
import os
import select
import shutil
import socket
import tempfile
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Client, Connection
from typing import Any, NoReturn, TypeVar

from .._cluster.client import ApiClient, ApiError
from .._cluster.watched import REFRESH_SECONDS
from .._planning import Cluster
from .._planning.watched_cluster import WatchedCluster

Answer = TypeVar("Answer")

LEAST_PODS = 3000  # fewer are listed in about the time that catching up takes


def start(api: ApiClient, controller_pid: int) -> str:
    """Returns its address. It ends at `stop`, or with the controller."""
    directory = tempfile.mkdtemp(prefix="cpu-manager-")  # only our user can enter it
    address = os.path.join(directory, "cache")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address)
        listener.listen()
        if os.fork() == 0:
            _live_on(listener, address, api, controller_pid)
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


def _live_on(listener: socket.socket, address: str, api: ApiClient, controller_pid: int) -> NoReturn:
    try:
        os.setsid()
        # Ansible and AWX wait for the pipes that a task has inherited. Closing them would free their numbers for
        # new files, which the task's objects could then close.
        null = os.open(os.devnull, os.O_RDWR)
        for descriptor in set(map(int, os.listdir("/dev/fd"))) - {null, listener.fileno()}:
            os.dup2(null, descriptor)
        _serve(listener, api, lambda: os.path.exists(address) and _is_alive(controller_pid))
    finally:
        stop(address)
        os._exit(0)


def _serve(listener: socket.socket, api: ApiClient, is_wanted: Callable[[], bool]) -> None:
    cluster, idle_seconds = None, 0
    while is_wanted():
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
