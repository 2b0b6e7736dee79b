"""Runs of `ansible-playbook`, and what came of them."""

import contextlib
import os
import re
import signal
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from .errors import LabError
from .waiting import wait_until

RECAP_LINE = re.compile(r"^(\S+)\s+: (ok=\d+.*)$", re.MULTILINE)


@dataclass(frozen=True)
class Result:
    rc: int
    output: str = field(repr=False)  # standard output and error together

    @property
    def recap(self) -> dict[str, dict[str, int]]:
        """By host: `ok`, `changed`, `unreachable`, `failed`, `skipped`, `rescued` and `ignored`."""
        lines = RECAP_LINE.findall(self.output.rpartition("PLAY RECAP")[2])
        return {host: {name: int(n) for name, n in re.findall(r"(\w+)=(\d+)", counts)} for host, counts in lines}

    @property
    def changed(self) -> int:
        """Over all hosts."""
        if not self.recap:
            raise LabError(f"The run has no recap:\n{self.output}")
        return sum(counts["changed"] for counts in self.recap.values())


class Run:
    """A playbook that is running. Its output is printed when it ends, so pytest shows it with a failure."""

    def __init__(self, command: list[str], environment: dict[str, str], log: Path) -> None:
        self._command, self._log = command, log
        with log.open("w") as output:
            self.process = subprocess.Popen(
                command, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
            )

    @property
    def output(self) -> str:
        return self._log.read_text(errors="replace")

    def wait_for(self, text: str, timeout: float = 300) -> None:
        wait_until(lambda: self.process.poll() is not None or text in self.output, repr(text), timeout, 0.05)
        if text not in self.output:
            raise LabError(f"The playbook ended without printing {text!r}:\n{self.output}")

    def wait(self, timeout: float = 900) -> Result:
        try:
            self.process.wait(timeout)
        except BaseException:
            self.kill()
            raise
        print(f"$ {' '.join(self._command)}\n{self.output}")
        return Result(self.process.returncode, self.output)

    def kill(self) -> Result:
        """As if the controller lost power. Ansible's workers have sessions of their own, so the tree is walked."""
        for pid in _freeze(self.process.pid) if self.process.poll() is None else ():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        return self.wait()


def _freeze(pid: int) -> list[int]:
    """Stop a process and its descendants, so that none starts another, and list them."""
    found = [pid]
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, signal.SIGSTOP)
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            if int(stat.read_text().rpartition(")")[2].split()[1]) == pid:
                found += _freeze(int(stat.parent.name))
    return found
