"""Asks a real kubelet whether it starts, in a sandbox with no API server and no network. Needs no running lab."""

import fcntl
import json
import re
import shlex
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Mapping
from pathlib import Path

from . import parts, runtime
from .errors import LabError
from .files import Files
from .places import CHECKOUT
from .topology import Topology

CONFIG = "/etc/kubernetes/kubelet.yaml"
DROP_INS = "/etc/kubernetes/kubelet.conf.d"
STATE = "/var/lib/kubelet/cpu_manager_state"
MEMORY_STATE = "/var/lib/kubelet/memory_manager_state"
HEADER = {"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration"}
STANDALONE = {"authentication": {"webhook": {"enabled": False}}, "authorization": {"mode": "AlwaysAllow"}}

STARTED = "Starting Kubelet Plugin Manager"
EXITED = "lab: the kubelet exited"
SCRIPT = """
containerd >/var/log/containerd.log 2>&1 &
until grep -qs 'successfully booted' /var/log/containerd.log; do sleep 0.02; done
{kubelet}
echo {exited}
exec sleep infinity
"""
FATAL = re.compile(r'^(F\d{4} |panic: |Error: )|"command failed"|"Failed to (start|run|load|validate|parse) ')
LOG_PREFIX = re.compile(r"^[IWEF]\d{4} [^\]]*\] ")
RESERVED = re.compile(r'Reserved CPUs not available for exclusive assignment.* reserved="?([\d,-]*)')


def try_start(case: Mapping, timeout: float = 120) -> dict:
    """Start a kubelet once, and return `starts`, `error`, `reserved_cpus`, `state_after` and `memory_state_after`.

    `case` holds `kubelet_version`, `cpus`, `config`, `flags` and `state`, and optionally `drop_ins` (file name to
    mapping or text), `memory_state` and `numa_memory` (NUMA id to bytes). What does not apply comes back as None.
    """
    parts.check_host()
    with tempfile.TemporaryDirectory(prefix="start-probe-") as name, open(f"{name}/lifeline", "w") as lifeline:
        fcntl.flock(lifeline, fcntl.LOCK_EX)
        directory = Path(name)
        _prepare(directory, case)
        command = [sys.executable, "-m", "tests.lab.sandbox", directory]
        with subprocess.Popen(
            command, cwd=CHECKOUT, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        ) as machine:
            timer = threading.Timer(timeout, machine.terminate)
            timer.start()
            try:
                return _observe(machine, directory)
            finally:
                timer.cancel()
                machine.terminate()


def _prepare(directory: Path, case: Mapping) -> None:
    version = case["kubelet_version"]
    files = Files(directory / "files")
    runtime.configure_containerd(files)
    files.write("/etc/passwd", "root:x:0:0::/root:/bin/sh\n")
    files.write("/etc/hosts", "127.0.0.1 localhost probe\n")
    files.write("/etc/machine-id", uuid.uuid4().hex)

    # The sandbox's gate goes in as a flag: flags merge gates one by one, while a drop-in may replace them all.
    base = runtime.sandbox_kubelet_config(version)
    gates = [f"--feature-gates={gate}=true" for gate in base.pop("featureGates", ())]
    files.write(CONFIG, json.dumps({**HEADER, **STANDALONE, **base, **(case.get("config") or {})}))
    kubelet = [str(parts.kubelet(version)), f"--config={CONFIG}", "-v=2", *gates, *runtime.runtime_flags(version)]
    if case.get("drop_ins"):
        for name, content in case["drop_ins"].items():
            files.write(f"{DROP_INS}/{name}", content if isinstance(content, str) else {**HEADER, **content})
        kubelet.append(f"--config-dir={DROP_INS}")
        if runtime.minor(version) < 30:
            kubelet = ["env", "KUBELET_CONFIG_DROPIN_DIR_ALPHA=on", *kubelet]
    for path, key in ((STATE, "state"), (MEMORY_STATE, "memory_state")):
        if case.get(key) is not None:
            files.write(path, case[key], 0o600)

    script = SCRIPT.format(kubelet=shlex.join([*kubelet, *(case.get("flags") or ())]), exited=EXITED)
    machine = {
        "hostname": "probe",
        "command": ["/bin/sh", "-c", script],
        "kernel_view": Topology.of(case["cpus"], case.get("numa_memory")).kernel_view(),
        "packages": [str(parts.node_root())],
        "cache": str(parts.CACHE),
        "lifeline": str(directory / "lifeline"),
    }
    (directory / "machine.json").write_text(json.dumps(machine))


def _observe(machine: subprocess.Popen, directory: Path) -> dict:
    log = []
    for line in machine.stdout:
        if STARTED in line or line.strip() == EXITED:
            break
        log.append(line.rstrip())
    else:
        raise LabError("The kubelet neither started nor exited. Its last lines:\n" + "\n".join(log[-15:]))

    starts = STARTED in line
    reserved = RESERVED.search("\n".join(log))

    def read(path: str) -> str | None:
        file = Path(f"/proc/{machine.pid}/root{directory}/disk{path}")
        return file.read_text() if file.exists() else None

    # Just after it starts, the kubelet drops the entries of pods that it does not have, which here is all of them.
    deadline = time.monotonic() + 3
    while starts and '"entries"' in f"{read(STATE)}{read(MEMORY_STATE)}" and time.monotonic() < deadline:
        time.sleep(0.05)

    return {
        "starts": starts,
        "error": None if starts else _error(log),
        "reserved_cpus": reserved[1] if starts and reserved else None,
        "state_after": read(STATE),
        "memory_state_after": read(MEMORY_STATE),
    }


def _error(log: list[str]) -> str:
    lines = [line for line in log if FATAL.search(line)] or [line for line in log if line]
    return LOG_PREFIX.sub("", lines[-1])
