"""What `tools/record_release.py` wrote down. Never edit those files."""

import json
from pathlib import Path

DIRECTORY = Path(__file__).parent / "releases"
RELEASES = sorted(path.name for path in DIRECTORY.iterdir())


def recording(release, name):
    return json.loads((DIRECTORY / release / f"{name}.json").read_text())
