"""Whatever goes wrong in a step becomes a finding, so that the run still ends with its report."""

from __future__ import annotations

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .._common.errors import CpuManagerError
from .._common.findings import Code, Finding, errors_in
from .._fleet.context import Context
from .._fleet.stages import StageError

INTERNAL_ERROR = Code("internal_error", "error", "A step broke in a way that we did not foresee.")
TASK_TIMEOUT = Code("task_timeout", "error", "Ansible's own time limit for a task has ended one of our steps.")
UNFINISHED = Code("wave_unfinished", "error", "A host dropped out of the play in the middle of its wave.")


class TaskTimedOut(BaseException):
    """Not an Exception, so that no retry loop swallows it."""


@contextmanager
def recording_failure(context: Context) -> Iterator[None]:
    try:
        yield
    except (Exception, TaskTimedOut) as error:
        context.fail(findings_for(error))


def findings_for(error: BaseException) -> list[Finding]:
    """With at least one error among them."""
    if isinstance(error, TaskTimedOut):
        remedy = "Raise or remove ANSIBLE_TASK_TIMEOUT: our waits have timeouts of their own. Then run again."
        return [TASK_TIMEOUT.finding("Ansible's task timeout ran out in the middle of a step.", remedy)]
    if isinstance(error, CpuManagerError) and errors_in(error.findings()):
        return error.findings()
    # The text of an exception that is not ours may quote a file or a token.
    detail = f" ({error})" if isinstance(error, StageError | CpuManagerError) else ""
    frames = traceback.extract_tb(error.__traceback__)[-3:]
    places = " < ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in reversed(frames))
    message = f"A step broke with {type(error).__name__}{detail} at {places}."
    return [INTERNAL_ERROR.finding(message, "Run the same command again to resume, and report this as a bug.")]
