"""Records a release for the tests in tests/promises: its public surface, and what it stores.

python -m tools.record_release COMMIT [PART...]
"""

import argparse
import json
import tempfile
from pathlib import Path

import yaml

from . import public_surface, stored_formats
from .release_export import ROOT, export

PARTS = (*stored_formats.RECORDERS, "surface")


def record(commit: str, parts: list[str], collections_path: Path) -> None:
    tree = export(commit, collections_path)
    directory = ROOT / "tests/promises/releases" / yaml.safe_load((tree / "galaxy.yml").read_text())["version"]
    directory.mkdir(parents=True, exist_ok=True)
    for part in parts:
        if part == "surface":
            recordings = [("surface", public_surface.list_surface(collections_path))]
        else:
            recordings = stored_formats.RECORDERS[part](collections_path)
        for name, content in recordings:
            (directory / f"{name}.json").write_text(json.dumps(content, indent=1, sort_keys=True) + "\n")
            print(f"Recorded {directory / name}.json", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("commit")
    parser.add_argument("parts", nargs="*", help=f"some of {', '.join(PARTS)}; all but the last need the lab")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"{', '.join(sorted(unknown))} is not one of {', '.join(PARTS)}")
    with tempfile.TemporaryDirectory() as temporary:
        record(arguments.commit, arguments.parts or list(PARTS), Path(temporary))
