"""The programs that the lab runs, fetched on first use into a cache. Nothing is installed on the host."""

import fcntl
import os
import shutil
import subprocess
import sys
import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path

from .errors import LabError

CACHE = Path(os.environ.get("LAB_CACHE", "/var/tmp/nodeops-lab")).resolve()

KUBERNETES = "1.34.3"
ETCD = "3.4.16"
PYTHONS = {"2.7": "2.7.15", "3.6": "3.6.15", "3.10": "3.10.18", "3.12": "3.12.11", "3.13": "3.13.5"}

# Debian keeps only the newest build of a package, so these are pinned by the release of the host.
NODE_PACKAGES = (
    "busybox-static",
    "containerd",
    "containernetworking-plugins",
    "libwrap0",
    "openssh-server",
    "runc",
    "sudo",
)
HOST_TOOLS = {
    "apt-get": "apt",
    "dpkg-deb": "dpkg",
    "ip": "iproute2",
    "mount": "mount",
    "nsenter": "util-linux",
    "pgrep": "procps",
    "setsid": "util-linux",
    "ssh": "openssh-client",
    "ssh-keygen": "openssh-client",
    "unshare": "util-linux",
}

# rattler's threads can crash the interpreter as it shuts down, so it gets a process of its own that skips that.
CONDA_INSTALL = """
import asyncio, os, pathlib, sys
import rattler

async def install(prefix, downloads, *specs):
    gateway = rattler.Gateway(cache_dir=pathlib.Path(downloads, "repodata"))
    records = await rattler.solve(
        ["conda-forge"], specs, gateway=gateway, virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, prefix, cache_dir=pathlib.Path(downloads, "packages"), show_progress=False)

asyncio.run(install(*sys.argv[1:]))
os._exit(0)
"""


def check_host() -> None:
    """Raise one error that lists all that this machine lacks."""
    problems = []
    if os.geteuid() != 0:
        problems.append("root, to create namespaces (nodes run under unprivileged ids): use sudo")
    packages = sorted({package for tool, package in HOST_TOOLS.items() if not shutil.which(tool)})
    if not Path("/usr/bin/python3").exists():
        packages.append("python3")
    if packages:
        problems.append(f"a Debian 12 host with these packages: apt-get install {' '.join(packages)}")
    limit = Path("/proc/sys/user/max_user_namespaces")
    if not limit.exists() or int(limit.read_text()) == 0:
        problems.append("a kernel that allows user namespaces (user.max_user_namespaces)")
    if problems:
        raise LabError("The lab needs " + "; and ".join(problems) + ".")


def cached(name: str, build: Callable[[Path], None]) -> Path:
    """The cache directory `name`, which `build` fills once, however many callers ask at the same time."""
    directory = CACHE / name
    done = directory / ".complete"
    if CACHE.exists() and CACHE.stat().st_uid not in (0, os.geteuid()):
        raise LabError(f"The lab runs programs from {CACHE}, which another user owns. Set LAB_CACHE to another place.")
    if done.exists():
        return directory
    locks = CACHE / "locks"
    locks.mkdir(parents=True, exist_ok=True)
    CACHE.chmod(0o755)
    with (locks / name).open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not done.exists():
            print(f"lab: preparing {name}", file=sys.stderr, flush=True)
            shutil.rmtree(directory, ignore_errors=True)
            directory.mkdir()
            build(directory)
            subprocess.run(["chmod", "-R", "a+rX", directory], check=True)
            done.touch()
    return directory


def fetch(what: str, command: Iterable[str | Path], cwd: Path | None = None) -> str:
    """Run a download or build step, and explain a failure."""
    result = subprocess.run(list(command), cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if result.returncode != 0:
        reason = "\n".join((result.stderr or result.stdout).strip().splitlines()[-8:])
        raise LabError(f"Cannot get {what}:\n{reason}")
    return result.stdout


def collection(name: str, package: str) -> Path:
    """For ANSIBLE_COLLECTIONS_PATH: one collection out of a release of `ansible`, so Galaxy need not be reachable."""
    inside = f"ansible_collections/{name.replace('.', '/')}/"

    def build(directory: Path) -> None:
        # The package asks for a newer Python than its collections need.
        options = ["--quiet", "--no-deps", "--only-binary=:all:", "--python-version=3.13", f"--dest={directory}"]
        fetch(package, [sys.executable, "-m", "pip", "download", *options, package])
        (wheel,) = directory.glob("*.whl")
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(directory, [member for member in archive.namelist() if member.startswith(inside)])
        wheel.unlink()

    return cached(f"{name}-of-{package.replace('==', '-')}", build)


def conda(package: str, version: str) -> Path:
    """The prefix that holds one conda-forge package."""
    spec = f"{package}=={version}"

    def install(prefix: Path) -> None:
        fetch(f"{spec} from conda-forge", [sys.executable, "-c", CONDA_INSTALL, prefix, CACHE / "downloads", spec])

    return cached(f"{package}-{version}", install)


def debian(name: str, packages: Iterable[str], *, dependencies: bool = False) -> Path:
    """A directory into which Debian packages are unpacked, optionally with the dependencies that the host lacks."""
    packages = list(packages)

    def unpack(root: Path) -> None:
        what = f"the Debian packages {', '.join(packages)}"
        archives = root / ".archives"
        for directory in ("partial", "lists/partial"):
            (archives / directory).mkdir(parents=True)
        apt = ["apt-get", "-qq", f"-oDir::State::Lists={archives}/lists", f"-oDir::Cache={archives}"]
        apt += [f"-oDir::Cache::Archives={archives}", "-oDebug::NoLocking=1"]
        fetch(what, [*apt, "update"])
        if dependencies:
            fetch(what, [*apt, "install", "--download-only", "--no-install-recommends", "--yes", *packages])
        fetch(what, [*apt, "download", *packages], cwd=archives)
        for archive in archives.glob("*.deb"):
            fetch(what, ["dpkg-deb", "--extract", archive, root])
        shutil.rmtree(archives)
        # Outside a node these would be setuid to the host's real root.
        subprocess.run(["chmod", "-R", "ug-s", root], check=True)

    return cached(name, unpack)


def kubelet(version: str = KUBERNETES) -> Path:
    if tuple(map(int, version.split(".")[:2])) < (1, 21):
        raise LabError(f"Kubelet {version} looks for cloud credentials whatever it is told. Use 1.21 or newer.")
    return conda("kubernetes-node", version) / "bin/kubelet"


def control_plane(program: str, version: str = KUBERNETES) -> Path:
    """`kube-apiserver`, `kube-scheduler` or `kube-controller-manager`."""
    return conda("kubernetes-server", version) / "bin" / program


def kubeadm(version: str = KUBERNETES) -> Path:
    return conda("kubernetes-node", version) / "bin/kubeadm"


def kubectl() -> Path:
    return conda("kubernetes-client", KUBERNETES) / "bin/kubectl"


def etcd() -> Path:
    return conda("etcd", ETCD) / "bin/etcd"


def python(version: str) -> Path:
    """An interpreter that every user, and so every node, can run."""
    if version not in PYTHONS:
        raise LabError(f"The lab has no Python {version}. Choose from {', '.join(PYTHONS)}.")
    return conda("python", PYTHONS[version]) / "bin/python"


def node_root() -> Path:
    """containerd, runc, CNI plugins, busybox, sshd and sudo, laid out as under `/`."""
    return debian("node-packages", NODE_PACKAGES)
