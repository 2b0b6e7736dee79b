"""In place of a package repository and a registry: archives of programs and images, which a node can read."""

import tarfile
from functools import partial
from pathlib import Path

from . import images, parts

OLD, NEW = "1.33.4", "1.34.3"
REPOSITORY = "lab.invalid"
CONTROL_PLANE = ("kube-apiserver", "kube-controller-manager", "kube-scheduler")
LOADER = "lib64/ld-linux-x86-64.so.2"  # conda-forge's builds name it, though they load no library


def drives() -> dict[str, Path]:
    return {
        f"{content}-{version}": parts.cached(f"kubeadm-{version}", partial(_build, version)) / f"{content}.tar"
        for version in (OLD, NEW)
        for content in ("programs", "images")
    }


def _build(version: str, directory: Path) -> None:
    with tarfile.open(directory / "programs.tar", "w") as tar:
        for program in (parts.kubeadm(version), parts.kubelet(version)):
            tar.add(program, program.name)
    images.save(directory / "images.tar", (_image(name, version) for name in CONTROL_PLANE))


def _image(name: str, version: str) -> images.Image:
    files = {f"bin/{name}": parts.control_plane(name, version), LOADER: Path("/", LOADER)}
    return images.Image(f"{REPOSITORY}/{name}:v{version}", files)
