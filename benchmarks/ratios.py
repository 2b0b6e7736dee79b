"""Times rivals in turn, and prints their medians and ratios."""

import contextlib
import io
import time
from collections.abc import Callable, Mapping
from statistics import median

from tests.lab.errors import LabError
from tests.lab.playbooks import Result


def seconds_of(run: Callable[[], Result]) -> float:
    """Of a playbook that must succeed."""
    started = time.monotonic()
    with contextlib.redirect_stdout(io.StringIO()):
        result = run()
    if result.rc != 0:
        raise LabError(f"A timed run failed:\n{result.output}")
    return time.monotonic() - started


def medians(rivals: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, float]:
    """Each round runs every rival once, so that a change in the machine's speed meets them all."""
    samples = [{name: rival() for name, rival in rivals.items()} for _ in range(rounds)]
    found = {name: median(sample[name] for sample in samples) for name in rivals}
    for name, middle in found.items():
        print(f"  {name}: {middle:.1f} s ({', '.join(f'{sample[name]:.1f}' for sample in samples)})", flush=True)
    return found


def judge(title: str, ratio: float, most: float | None = None) -> bool:
    """Whether the target is met; true if there is none."""
    met = most is None or ratio <= most
    print(f"{title}: {ratio:.2f}" + (f" (at most {most}){'' if met else '  MISSED'}" if most else ""), flush=True)
    return met
