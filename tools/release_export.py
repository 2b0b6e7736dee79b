"""An earlier release of the collection, out of git's history."""

import io
import subprocess
import tarfile
from pathlib import Path

ROOT = Path(__file__).parent.parent
COLLECTION = "ansible_collections/nodeops/cpu_manager"


def export(commit: str, collections_path: Path) -> Path:
    """Unpack the commit so that `collections_path` can be ANSIBLE_COLLECTIONS_PATH. Returns the top of its tree."""
    archive = subprocess.run(["git", "-C", ROOT, "archive", commit], capture_output=True)
    if archive.returncode != 0:
        raise RuntimeError(
            f"git cannot export {commit}: {archive.stderr.decode().strip()}. "
            "In a shallow clone, run `git fetch --unshallow`."
        )
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as tar:
        tar.extractall(collections_path / COLLECTION)
    return collections_path / COLLECTION
