"""Running a program without a shell, under a time limit."""

from __future__ import absolute_import, division, print_function

import os
import subprocess
import threading

# sudo often leaves these out of PATH.
_SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
NOT_FOUND = 127


class Outcome(object):
    def __init__(self, status, output, errors):
        # type: (int, str, str) -> None
        self.status = status
        self.output = output
        self.errors = errors

    def last_line(self):
        # type: () -> str
        lines = (self.errors.strip() or self.output.strip()).splitlines()
        return lines[-1] if lines else "exit status %d" % self.status


def run(argv, timeout=30):
    # type: (list[str], float) -> Outcome
    search_path = ":".join(part for part in (os.environ.get("PATH"), _SYSTEM_PATH) if part)
    try:
        with open(os.devnull, "rb") as nothing:
            process = subprocess.Popen(
                argv,
                stdin=nothing,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                close_fds=True,
                env=dict(os.environ, LC_ALL="C", PATH=search_path),
            )
    except OSError as error:
        return Outcome(NOT_FOUND, "", "%s: %s" % (argv[0], error.strerror))
    timer = threading.Timer(timeout, process.kill)
    timer.start()
    try:
        output, errors = process.communicate()
    finally:
        timer.cancel()
    return Outcome(process.returncode, output.decode("utf-8", "replace"), errors.decode("utf-8", "replace"))
