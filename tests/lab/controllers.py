"""Other releases of Ansible, each in a virtual environment that is built on first use."""

from pathlib import Path

from . import parts
from .errors import LabError

# The last for Python 3.10.
_TESTING = ("pytest==9.2.0", "hypothesis==6.168.5", "typeguard==4.4.4", "PySocks==1.7.1")
_FOR_PYTHON_2 = ("cryptography==3.3.2", "Jinja2==2.11.3", "MarkupSafe==1.1.1", "PyYAML==5.4.1")
_VIRTUALENV = "virtualenv==20.21.1"  # the last that can make an environment for Python 2.7

# By name: the Python, and what is installed for it.
CONTROLLERS = {
    "2.6": ("2.7", ("ansible==2.6.20", *_FOR_PYTHON_2)),
    "2.9": ("2.7", ("ansible==2.9.13", *_FOR_PYTHON_2)),
    "2.16": ("3.10", ("ansible-core==2.16.20", "kubernetes==31.0.0", "PyYAML==6.0.5", *_TESTING)),
    "2.19": ("3.12", ("ansible-core==2.19.15", "kubernetes==34.1.0", "PyYAML==6.0.5", *_TESTING)),
    "newest": ("3.13", ("ansible-core==2.22.0", "kubernetes==37.0.3", "PyYAML==6.0.5", *_TESTING)),
}


def bin_dir(name: str) -> Path:
    """The directory of that controller's `ansible-playbook` and `python`, as `Site.playbook` takes it."""
    if name not in CONTROLLERS:
        raise LabError(f"There is no controller {name!r}. Choose from {', '.join(CONTROLLERS)}.")
    version, requirements = CONTROLLERS[name]

    def build(directory: Path) -> None:
        _create_environment(version, directory)
        _install(directory, *requirements)

    return parts.cached(f"controller-{requirements[0].replace('==', '-')}", build) / "bin"


def _create_environment(version: str, directory: Path) -> None:
    what, python = f"a virtual environment for Python {version}", parts.python(version)
    if version != "2.7":
        parts.fetch(what, [python, "-m", "venv", directory])
        return

    def build(tool: Path) -> None:
        _create_environment("3.10", tool)
        _install(tool, _VIRTUALENV)

    tool = parts.cached(_VIRTUALENV.replace("==", "-"), build)
    options = ["--no-periodic-update", f"--app-data={tool}/data", f"--python={python}"]
    parts.fetch(what, [tool / "bin/virtualenv", *options, directory])
    # The interpreter is copied, and looks for its library beside the copy.
    (directory / "lib/libpython2.7.so.1.0").symlink_to(python.parents[1] / "lib/libpython2.7.so.1.0")


def _install(environment: Path, *requirements: str) -> None:
    parts.fetch(", ".join(requirements), [environment / "bin/python", "-m", "pip", "install", "--quiet", *requirements])
