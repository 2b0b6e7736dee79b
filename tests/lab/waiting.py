import time
from collections.abc import Callable
from typing import TypeVar

from .errors import LabError

Value = TypeVar("Value")


def wait_until(condition: Callable[[], Value], what: str = "", timeout: float = 120, interval: float = 0.2) -> Value:
    """Return the first true value of `condition`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise LabError(f"Waited {timeout:g} s in vain for {what or condition}.")
        time.sleep(interval)
    return value
