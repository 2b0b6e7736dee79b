#!/usr/bin/python3 -BSE
"""Stand-in for what `rke` and Rancher's node agent do to the kubelet container of one node.

`boot` makes the first container, and on a worker under Rancher goes on as the agent's loop. `up`, `differences` and
`publish` read `services.kubelet` as JSON on standard input.

It follows rancher/rke v1.6.3: cluster/plan.go (BuildKubeletProcess), docker/docker.go (IsContainerUpgradable) and
services/services.go (runSidekick). The agent's loop was not compared with Rancher's source.
"""

import json
import random
import socket
import subprocess
import sys
import time
from pathlib import Path

HOME = Path("/etc/rke-stand-in")
HOST = json.loads((HOME / "host.json").read_text())
PUBLISHED = HOME / "published.json"  # the node plan that Rancher serves
LABEL = "io.rancher.rke.container.name=kubelet"
AGENT_IMAGE = "rancher/rancher-agent:v2.9.3"
AGENT_SECONDS = 2  # the real one waits 120, or 35 in an upgrade
SANDBOX = ["--network=host", "--pid=host", "--uts=host", "--privileged"]


def docker(*arguments: str, check: bool = True) -> subprocess.CompletedProcess:
    done = subprocess.run(["docker", "--host=unix:///run/docker.sock", *arguments], capture_output=True, text=True)
    if check and done.returncode != 0:
        raise RuntimeError(f"docker {arguments[0]}: {done.stderr}")
    return done


def inspect(name: str) -> dict:
    return json.loads(docker("inspect", name).stdout)[0]


def plan(service: dict) -> dict:
    single = {**HOST["defaults"], **(service.get("extra_args") or {})}
    flags = [f"--{name}={value}" for name, value in random.sample(list(single.items()), len(single))]
    flags += [
        f"--{name}={value}" for name, values in (service.get("extra_args_array") or {}).items() for value in values
    ]
    return {
        "Image": [HOST["image"]],
        "Entrypoint": ["/opt/rke-tools/entrypoint.sh", "kubelet", *flags],
        "Cmd": [],
        "Env": [*(service.get("extra_env") or []), *HOST["env"]],
        "Binds": HOST["binds"],
        "SecurityOpt": ["label=disable"],
    }


def differences(container: dict, wanted: dict) -> list[str]:
    """RKE's test: the image's name, and the rest as sets."""
    found = {**container["HostConfig"], **container["Config"], "Image": [container["Config"]["Image"]]}
    expected = {**wanted, "Env": [*wanted["Env"], *inspect(HOST["image"])["Config"]["Env"]]}
    return [name for name, values in expected.items() if set(found[name] or ()) != set(values)]


def create(wanted: dict) -> None:
    # The client cannot give an entrypoint of several words, so this goes to the engine itself.
    config = {
        **{name: wanted[name] for name in ("Entrypoint", "Env")},
        "Image": HOST["image"],
        "Labels": dict([LABEL.split("=")]),
        "HostConfig": {
            **{name: wanted[name] for name in ("Binds", "SecurityOpt")},
            **dict.fromkeys(("NetworkMode", "PidMode", "UTSMode"), "host"),
            "Privileged": True,
            "RestartPolicy": {"Name": "always"},
            "VolumesFrom": ["service-sidekick"],
        },
    }
    body = json.dumps(config)
    head = f"Host: docker\r\nConnection: close\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
    with socket.socket(socket.AF_UNIX) as engine:
        engine.connect("/run/docker.sock")
        engine.sendall(f"POST /containers/create?name=kubelet HTTP/1.1\r\n{head}\r\n\r\n{body}".encode())
        answer = engine.makefile().read()
    if answer.split()[1] != "201":
        raise RuntimeError(answer)
    docker("start", "kubelet")


def create_sidekick() -> None:
    """It only lends its volume and is never started, so a prune removes it."""
    if docker("inspect", "service-sidekick", check=False).returncode != 0:
        docker("create", "--name=service-sidekick", f"--volume={HOME}/tools:/opt/rke-tools", HOST["image"], "sh")


def up(service: dict) -> None:
    """Like RKE, it knows nothing of the state file and has no way back."""
    create_sidekick()
    container, wanted = inspect("kubelet"), plan(service)
    if not container["State"]["Running"]:
        docker("start", "kubelet")
    elif differences(container, wanted):
        docker("stop", "kubelet")
        docker("rename", "kubelet", "old-kubelet")
        create(wanted)
        docker("rm", "old-kubelet")


def reconcile(service: dict) -> None:
    """The agent goes by the label, removes what differs and duplicates, and starts what is stopped."""
    wanted, kept = plan(service), None
    for container in map(inspect, docker("ps", "--all", "--quiet", f"--filter=label={LABEL}").stdout.split()):
        if kept or differences(container, wanted):
            docker("rm", "--force", container["Id"])
        else:
            kept = container
    if kept is None:
        create(wanted)
    elif kept["State"]["Status"] != "running":
        docker("start", kept["Id"], check=False)


def publish(service: dict) -> None:
    PUBLISHED.with_suffix(".new").write_text(json.dumps(service))
    PUBLISHED.with_suffix(".new").rename(PUBLISHED)


def provision() -> None:
    docker("import", "--change=ENV PATH=/usr/local/bin:/bin", HOST["root_file_system"], HOST["image"])
    create_sidekick()
    if HOST["rancher"]:
        docker("tag", HOST["image"], AGENT_IMAGE)
        name = "k8s_agent_cattle-node-agent-x7k2p_cattle-system_0"
        docker("run", "--detach", f"--name={name}", "--restart=always", *SANDBOX, AGENT_IMAGE, "sleep", "2147483647")
    create(plan(HOST["first_service"]))
    publish(HOST["first_service"])


def boot() -> None:
    while docker("version", check=False).returncode != 0:
        time.sleep(0.3)
    if not PUBLISHED.exists():
        provision()
    while HOST["rancher"] == "worker":
        time.sleep(AGENT_SECONDS)
        try:
            reconcile(json.loads(PUBLISHED.read_text()))
        except RuntimeError as error:
            print(error, flush=True)


COMMANDS = {
    "up": up,
    "publish": publish,
    "differences": lambda service: print(json.dumps(differences(inspect("kubelet"), plan(service)))),
}

if sys.argv[1] == "boot":
    boot()
else:
    COMMANDS[sys.argv[1]](json.load(sys.stdin))
