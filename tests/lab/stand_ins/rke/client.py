"""Stand-in for the `rke` program, as far as kubelets go, and a look at the containers that it leaves.

node.py names the source that it follows.
"""

import json
from collections.abc import Iterable
from pathlib import Path

import yaml

from ...layouts.rke1 import STAND_IN
from ...node import Node


def kubelet_service(cluster_file: Path) -> dict:
    """RKE decodes each argument into a string."""
    return yaml.load(cluster_file.read_text(), yaml.BaseLoader)["services"]["kubelet"]


def up(nodes: Iterable[Node], service: dict) -> None:
    for node in nodes:
        node.run([STAND_IN, "up"], input=json.dumps(service))


def differences(node: Node, service: dict) -> list[str]:
    """The parts of the kubelet container for which RKE would make it anew."""
    return json.loads(node.run([STAND_IN, "differences"], input=json.dumps(service)).stdout)


def kubelet_containers(node: Node) -> list[dict]:
    """All with RKE's label for the kubelet, stopped ones too."""
    listing = "docker ps --all --quiet --filter label=io.rancher.rke.container.name=kubelet"
    return json.loads(node.run(f"docker inspect $({listing})", check=False).stdout or "[]")


def container(node: Node) -> dict:
    return json.loads(node.run("docker inspect kubelet").stdout)[0]


def log(node: Node) -> str:
    return node.run("docker logs kubelet 2>&1").stdout


def state_path(node: Node) -> str:
    return f"{node.spec.layout_options.get('prefix_path', '').rstrip('/')}/var/lib/kubelet/cpu_manager_state"


def is_healthy(node: Node) -> bool:
    """Has the latest start of the container got past the CPU manager?"""
    started = "$(docker inspect --format '{{.State.StartedAt}}' kubelet)"
    return "Starting Kubelet Plugin Manager" in node.run(f"docker logs --since {started} kubelet 2>&1", False).stdout
