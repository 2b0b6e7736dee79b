"""Stand-in for the kernel's SMT control in a sandbox, where that is a plain file.

It shows the CPUs that the control asks for. The kernel does so at the write; this runs as the kubelet starts.
"""

import json
import shutil
from pathlib import Path

SYSTEM = Path("/sys/devices/system")

views = json.loads(Path(__file__).with_name("views.json").read_text())
view = views[(SYSTEM / "cpu/smt/control").read_text().strip()]

for directory in SYSTEM.glob("cpu/cpu[0-9]*/topology"):
    shutil.rmtree(directory)
for name, value in view["files"].items():
    (SYSTEM / name).parent.mkdir(exist_ok=True)
    (SYSTEM / name).write_text(f"{value}\n")
Path("/proc/cpuinfo").write_text(view["cpuinfo"])
