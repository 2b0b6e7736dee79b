"""What one ansible-playbook process knows about its run. Nothing here is needed to resume.

Each task runs in a forked process. Facts could carry this between them, but it holds the text of files with secrets,
and Ansible would template and print it. So it lies in a file that has no name: the tasks inherit its descriptor, and
it is gone with the last of them, however they end.
"""

from __future__ import annotations

import fcntl
import multiprocessing
import os
import pickle
import struct
import tempfile
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any, TypeVar

Value = TypeVar("Value")

_END = struct.Struct("Q")  # where the last whole entry ends; written after it, so a killed task leaves none half done
_ENTRY = struct.Struct("IQ")  # the lengths of the key and the value


class Store(ABC):
    """Values go in and come out as copies, as they must between processes."""

    def load(self, key: str) -> Any:
        content = self._read(key)
        return None if content is None else pickle.loads(content)

    def save(self, key: str, value: Any) -> None:
        with self._locked():
            self._write(key, pickle.dumps(value))

    def update(self, key: str, change: Callable[[Any], Value]) -> Value:
        """For a value that tasks side by side may change. `change` gets None the first time."""
        with self._locked():
            value = change(self.load(key))
            self._write(key, pickle.dumps(value))
        return value

    def clear(self) -> None:
        for key in self.keys():
            self.save(key, None)

    @abstractmethod
    def keys(self) -> list[str]: ...

    @abstractmethod
    def _read(self, key: str) -> bytes | None: ...

    @abstractmethod
    def _write(self, key: str, content: bytes) -> None: ...

    @abstractmethod
    def _locked(self) -> AbstractContextManager[Any]: ...


class FileStore(Store):
    """Entries are only appended, and the last one for a key counts."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - it lives as long as the process
        weakref.finalize(self, self._file.close)
        self._places: dict[str, tuple[int, int]] = {}
        self._end = _END.size
        self._threads = threading.RLock()
        self._put(_END.pack(self._end), 0)

    def keys(self) -> list[str]:
        self._catch_up()
        return list(self._places)

    def _read(self, key: str) -> bytes | None:
        self._catch_up()
        return os.pread(self._file.fileno(), *self._places[key]) if key in self._places else None

    def _write(self, key: str, content: bytes) -> None:
        self._catch_up()
        entry = _ENTRY.pack(len(key.encode()), len(content)) + key.encode() + content
        self._put(entry, self._end)
        self._put(_END.pack(self._end + len(entry)), 0)

    def _put(self, data: bytes, offset: int) -> None:
        while data:  # a full disk shows first as a short write
            written = os.pwrite(self._file.fileno(), data, offset)
            data, offset = data[written:], offset + written

    def _catch_up(self) -> None:
        descriptor = self._file.fileno()
        with self._threads:
            (end,) = _END.unpack(os.pread(descriptor, _END.size, 0))
            while self._end < end:
                key_length, length = _ENTRY.unpack(os.pread(descriptor, _ENTRY.size, self._end))
                start = self._end + _ENTRY.size + key_length
                self._places[os.pread(descriptor, key_length, start - key_length).decode()] = length, start
                self._end = start + length

    @contextmanager
    def _locked(self) -> Iterator[None]:
        # Not flock: forked processes would share that lock with the descriptor.
        with self._threads:
            fcntl.lockf(self._file, fcntl.LOCK_EX)
            try:
                yield
            finally:
                fcntl.lockf(self._file, fcntl.LOCK_UN)


@cache
def shared_store() -> Store:
    """The first call must come before Ansible forks, as it does when a strategy loads one of our step actions."""
    if multiprocessing.parent_process() is not None:
        raise RuntimeError("A task was started without the run's store. Use the strategy `linear` or `free`.")
    return FileStore()
