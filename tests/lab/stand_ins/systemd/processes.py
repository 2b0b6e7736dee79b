"""Starting and reaping processes, and keeping what they print."""

import asyncio
import contextlib
import os
import signal
import time
from pathlib import Path

JOURNAL = Path("/var/log/journal-stand-in")
CANNOT_EXECUTE = 203

_exits: dict[int, asyncio.Future] = {}


def log(unit: str, text: str, source: str = "systemd[1]") -> None:
    with contextlib.suppress(OSError), (JOURNAL / unit).open("a") as journal:  # a full disk loses lines
        journal.writelines(f"{time.time():.6f}\t{source}\t{line}\n" for line in text.splitlines() if line.strip())


class Process:
    """A command in a session of its own, which stands in for the unit's control group."""

    def __init__(self, unit: str, arguments: list[str], environment: dict[str, str], directory: str) -> None:
        reader, writer = os.pipe()
        self.pid = os.fork()
        if self.pid == 0:
            try:
                os.setsid()
                signal.set_wakeup_fd(-1)
                os.dup2(writer, 1)
                os.dup2(writer, 2)
                os.chdir(directory)
                os.execvpe(arguments[0], arguments, environment)
            except OSError as error:
                log(unit, f"{unit}: Failed at step EXEC spawning {arguments[0]}: {error.strerror}")
            finally:
                os._exit(CANNOT_EXECUTE)
        os.close(writer)
        os.set_blocking(reader, False)
        self._unit, self._reader, self._partial = unit, reader, b""
        self._source = f"{os.path.basename(arguments[0])}[{self.pid}]"
        loop = asyncio.get_running_loop()
        self._exit = _exits[self.pid] = loop.create_future()
        loop.add_reader(reader, self._read)

    async def wait(self) -> int:
        """The exit status, or minus the signal."""
        status = await asyncio.shield(self._exit)
        self._read()
        return status

    def kill(self, number: int, group: bool) -> None:
        with contextlib.suppress(ProcessLookupError):
            if group:
                os.killpg(self.pid, number)
            elif not self._exit.done():
                os.kill(self.pid, number)

    def _read(self) -> None:
        if self._reader is None:
            return
        try:
            data = os.read(self._reader, 65536)
        except BlockingIOError:
            return
        if not data:
            asyncio.get_running_loop().remove_reader(self._reader)
            os.close(self._reader)
            self._reader = None
        lines, _, self._partial = (self._partial + (data or b"\n")).rpartition(b"\n")
        log(self._unit, lines.decode(errors="replace"), self._source)


def reap() -> None:
    """Collect every child that has ended, orphans too, as PID 1 must."""
    with contextlib.suppress(ChildProcessError):
        while True:
            pid, status = os.waitpid(-1, os.WNOHANG)
            if pid == 0:
                return
            if pid in _exits:
                _exits.pop(pid).set_result(os.waitstatus_to_exitcode(status))
