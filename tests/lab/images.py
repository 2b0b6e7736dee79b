"""Container images made of files on the host, since none can be pulled."""

import hashlib
import io
import json
import posixpath
import subprocess
import tarfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Image:
    name: str
    files: Mapping[str, Path]  # by their path in the image, which is relative
    links: Mapping[str, str] = field(default_factory=dict)
    command: Sequence[str] = ()


def save(archive: Path, images: Iterable[Image]) -> None:
    """Write them in the format of `docker save`, each with one layer."""
    architecture = subprocess.run(["dpkg", "--print-architecture"], capture_output=True, text=True, check=True)
    manifest = []
    with tarfile.open(archive, "w") as tar:
        for number, image in enumerate(images):
            layer = _layer(image)
            config = {
                "architecture": architecture.stdout.strip(),
                "os": "linux",
                "config": {"Cmd": list(image.command), "Env": ["PATH=/bin"]},
                "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
            }
            _add(tar, f"{number}.tar", layer)
            _add(tar, f"{number}.json", json.dumps(config).encode())
            manifest.append({"Config": f"{number}.json", "RepoTags": [image.name], "Layers": [f"{number}.tar"]})
        _add(tar, "manifest.json", json.dumps(manifest).encode())


def _layer(image: Image) -> bytes:
    layer = io.BytesIO()
    with tarfile.open(fileobj=layer, mode="w") as tar:
        for name in sorted({"etc", "tmp", *map(posixpath.dirname, image.files)}):
            _add(tar, name, type=tarfile.DIRTYPE)
        for name, source in image.files.items():
            _add(tar, name, source.read_bytes())
        for name, target in image.links.items():
            _add(tar, name, type=tarfile.SYMTYPE, linkname=target)
    return layer.getvalue()


def _add(tar: tarfile.TarFile, name: str, content: bytes = b"", **attributes: object) -> None:
    member = tarfile.TarInfo(name)
    member.mode, member.size = 0o755, len(content)
    for key, value in attributes.items():
        setattr(member, key, value)
    tar.addfile(member, io.BytesIO(content))
