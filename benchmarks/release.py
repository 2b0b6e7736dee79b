"""Release 0.1.0 beside the checkout, so that one run can time both."""

import functools
import json
import subprocess
import sys
import tempfile
from typing import Any

from tests.lab import places
from tools.release_export import export

EARLIER, NOW = "0.1.0", "now"
_COMMIT = "7a72b1c"
NO_WORSE = 1.0


@functools.cache
def _exported() -> tempfile.TemporaryDirectory:
    directory = tempfile.TemporaryDirectory(prefix="release-")
    export(_COMMIT, places.CHECKOUT / directory.name)
    return directory


def collections_of(release: str) -> str:
    return _exported().name if release == EARLIER else str(places.CHECKOUT / ".build/collections")


def environment_of(release: str) -> dict[str, str]:
    return {"ANSIBLE_COLLECTIONS_PATH": collections_of(release)}


def in_process_of(release: str, function: str, *arguments: Any) -> Any:
    """Calls a function of `planner_runs` with that release's planner, in a process of its own."""
    command = [
        sys.executable,
        "-m",
        "benchmarks.planner_runs",
        collections_of(release),
        function,
        json.dumps(arguments),
    ]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True, cwd=places.CHECKOUT).stdout)
