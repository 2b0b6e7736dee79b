"""The collection as a user gets it: built into an archive, or cloned, and installed outside the checkout."""

import os
import shutil
import subprocess
from pathlib import Path

from tests.lab.places import CHECKOUT


def run(*command: str | Path, cwd: Path = CHECKOUT, collections: Path | None = None) -> str:
    """What it printed. Ansible sees no collections but those in `collections`, so not the checkout."""
    environment = {**os.environ, "ANSIBLE_COLLECTIONS_PATH": str(collections or os.devnull)}
    done = subprocess.run(command, cwd=cwd, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, f"{command} exited with {done.returncode}:\n{done.stdout}{done.stderr}"
    return done.stdout


def copy_of_checkout(directory: Path) -> Path:
    """As it is now, committed or not."""
    copy = shutil.copytree(CHECKOUT, directory / "cpu_manager", ignore=shutil.ignore_patterns(".*", "__pycache__"))
    shutil.copy(CHECKOUT / ".ansible-lint", copy)
    return copy


def build(directory: Path, source: Path = CHECKOUT) -> Path:
    run("ansible-galaxy", "collection", "build", "--output-path", directory, cwd=source)
    (archive,) = directory.glob("nodeops-cpu_manager-*.tar.gz")
    return archive


def git_url(directory: Path) -> str:
    """Of a new repository that holds the checkout."""
    repository = copy_of_checkout(directory)
    git = ("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgSign=false")
    for arguments in (("init", "--initial-branch=main"), ("add", "--all"), ("commit", "--message=Test")):
        run(*git, *arguments, cwd=repository)
    return f"git+file://{repository},main"


def install(source: str | Path, collections: Path) -> Path:
    """Returns `collections`, for ANSIBLE_COLLECTIONS_PATH."""
    run("ansible-galaxy", "collection", "install", "--no-deps", source, collections=collections)
    return collections


def collection_in(collections: Path) -> Path:
    return collections / "ansible_collections/nodeops/cpu_manager"
