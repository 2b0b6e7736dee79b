"""The playbook that people write today, and the collection that it needs."""

import sys
import zipfile
from pathlib import Path

from tests.lab import parts

PLAYBOOK = Path(__file__).with_name("baseline.yml")
PACKAGE = "ansible==14.5.0"  # carries kubernetes.core, so Galaxy need not be reachable
_PYTHON = "3.13"  # one that the package is offered for; kubernetes.core itself runs on ours
_COLLECTION = "ansible_collections/kubernetes/core/"


def collections() -> Path:
    """For ANSIBLE_COLLECTIONS_PATH."""

    def build(directory: Path) -> None:
        options = ["--quiet", "--no-deps", "--only-binary=:all:", f"--python-version={_PYTHON}", f"--dest={directory}"]
        parts.fetch(PACKAGE, [sys.executable, "-m", "pip", "download", *options, PACKAGE])
        (wheel,) = directory.glob("*.whl")
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(directory, [name for name in archive.namelist() if name.startswith(_COLLECTION)])
        wheel.unlink()

    return parts.cached(f"kubernetes-core-of-{PACKAGE.replace('==', '-')}", build)
