"""The files that a node starts life with."""

import shutil
from collections.abc import Mapping
from pathlib import Path

import yaml


class Files:
    """A tree on the host that becomes a node's own, owned by the node's root. Paths are the node's."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def path(self, path: str) -> Path:
        location = self.root / path.lstrip("/")
        location.parent.mkdir(parents=True, exist_ok=True)
        return location

    def write(self, path: str, content: str | Mapping, mode: int = 0o644) -> None:
        """Write text, or a mapping as YAML."""
        location = self.path(path)
        location.write_text(content if isinstance(content, str) else yaml.safe_dump(dict(content), sort_keys=False))
        location.chmod(mode)

    def copy(self, source: Path, path: str, mode: int = 0o644) -> None:
        shutil.copyfile(source, self.path(path))
        self.path(path).chmod(mode)

    def link(self, path: str, target: str | Path) -> None:
        self.path(path).unlink(missing_ok=True)
        self.path(path).symlink_to(target)

    def directory(self, path: str, mode: int = 0o755) -> None:
        self.path(path).mkdir(exist_ok=True)
        self.path(path).chmod(mode)

    def service(self, name: str, text: str, directory: str = "/usr/lib/systemd/system") -> None:
        """Write a unit, and enable it."""
        self.write(f"{directory}/{name}.service", text)
        self.link(f"/etc/systemd/system/multi-user.target.wants/{name}.service", f"{directory}/{name}.service")
