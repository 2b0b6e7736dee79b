#!/usr/bin/python3 -BSE
"""A stand-in for the programs `rke2` and `k3s`, as far as they configure and run a kubelet. The kubelet is real.

As `rke2` it keeps a child running. As `k3s` it becomes the kubelet under another name, so that there is no kubelet
process and a failure ends the service. It follows:

    k3s-io/k3s at f64660401      pkg/configfilearg/parser.go: `readConfigFile`
    k3s-io/k3s at 0aa32d565      pkg/util/args.go: `GetArgs`, without `name+=` and `name-=`
    k3s-io/k3s, from 1.32        pkg/daemons/agent/agent.go: `extractConfigArgs`, without `config-dir`
    rancher/rke2 at 3f6c90bf2    pkg/podexecutor/staticpod.go: `Kubelet`
"""

import ctypes
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

PROGRAM = Path(sys.argv[0]).name
HOME = Path("/usr/lib/stand-in")
AGENT = Path(f"/var/lib/rancher/{PROGRAM}/agent")
RESPAWN_SECONDS = 5
PR_SET_PDEATHSIG = 1


def log(level: str, message: str) -> None:
    print(f'time="{time.strftime("%FT%TZ")}" level={level} msg={json.dumps(message)}', flush=True)


def kubelet_args() -> list[str]:
    sys.path.append(str(HOME))
    import yaml

    main = Path(f"/etc/rancher/{PROGRAM}/config.yaml")
    drop_ins = sorted(path for path in Path(f"{main}.d").glob("*") if path.suffix.lower() in (".yaml", ".yml"))
    items: list[str] = []
    for path in filter(Path.exists, [main, *drop_ins]):
        for key, value in (yaml.safe_load(path.read_text()) or {}).items():
            if key == "kubelet-arg":
                items = []
            if key in ("kubelet-arg", "kubelet-arg+"):
                items += value if isinstance(value, list) else [value]
    return items + [value for option, value in zip(sys.argv, sys.argv[1:], strict=False) if option == "--kubelet-arg"]


def final_flags(facts: dict) -> list[str]:
    given: dict[str, list[str]] = {}
    for item in kubelet_args():
        name, equals, value = item.removeprefix("--").partition("=")
        given.setdefault(name, []).append(value if equals else "true")
    built_in = {name: [value] for name, value in facts["flags"].items()}
    if facts["defaults"]:
        directory = AGENT / "etc/kubelet.conf.d"
        directory.mkdir(parents=True, exist_ok=True)
        (directory / f"00-{PROGRAM}-defaults.conf").write_text(json.dumps(facts["defaults"], indent=2))
        if "config" in given:
            shutil.copyfile(given.pop("config")[-1], directory / "10-cli-config.conf")
        built_in["config-dir"] = [str(directory)]
    return [f"--{name}={value}" for name, values in sorted({**built_in, **given}.items()) for value in values]


def keep_running(command: list[str]) -> None:
    def end_with_parent() -> None:
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)

    (AGENT / "logs").mkdir(exist_ok=True)
    while True:
        with (AGENT / "logs/kubelet.log").open("a") as output:
            status = subprocess.call(command, stdout=output, stderr=output, preexec_fn=end_with_parent)
        log("error", f"Kubelet exited: exit status {status}")
        time.sleep(RESPAWN_SECONDS)


def main() -> None:
    facts = json.loads((HOME / f"{PROGRAM}.json").read_text())
    if sys.argv[1:] == ["--version"]:
        print(f"{PROGRAM} version {facts['version']} (stand-in)\ngo version go1.23.3")
        return
    flags = final_flags(facts)
    log("info", f"Running kubelet {' '.join(flags)}")
    if PROGRAM == "rke2":
        keep_running([facts["kubelet"], *flags])
    os.execv(facts["kubelet"], [facts["kubelet"], *flags])


main()
