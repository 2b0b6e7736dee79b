"""Runs `ansible-test sanity` on the built collection, with no more network than a package index.

python -m tools.sanity [ANSIBLE-TEST'S OPTIONS]
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from importlib.metadata import distribution
from pathlib import Path

from tests.packaging import installs
from tools.release_export import ROOT

HOME = ROOT / ".build/sanity"  # ansible-test keeps its environments there
# ansible-test would download this script. It takes one from its cache instead, and ours asks the pip at hand.
BOOTSTRAP = """\
import subprocess, sys
wanted = [word for word in sys.argv[1:] if not word.startswith("--")]
sys.exit(subprocess.call([{python!r}, "-m", "pip", "--python", sys.executable, "install", "--quiet", *wanted]))
"""


def main(options: list[str]) -> int:
    source = distribution("ansible-core").locate_file("ansible_test/_internal/python_requirements.py").read_text()
    cache = HOME / ".ansible/test/cache"
    cache.mkdir(parents=True, exist_ok=True)
    for version in re.findall(r"\bpip='([\d.]+)'", source):
        (cache / f"get_pip_{version.replace('.', '_')}.py").write_text(BOOTSTRAP.format(python=sys.executable))
    with tempfile.TemporaryDirectory() as directory:
        collection = installs.collection_in(installs.install(installs.build(Path(directory)), Path(directory, "path")))
        shutil.copytree(ROOT / "tests/sanity", collection / "tests/sanity", dirs_exist_ok=True)
        python = "{}.{}".format(*sys.version_info)
        command = ["ansible-test", "sanity", "--local", "--python", python, "--color", "no", *options]
        return subprocess.call(command, cwd=collection, env={**os.environ, "HOME": str(HOME)})


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
