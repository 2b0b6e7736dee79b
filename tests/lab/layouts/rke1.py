"""The kubelet as RKE1 leaves it: a Docker container with every argument in its entrypoint, and no unit."""

import base64
import json
import posixpath
from collections.abc import Mapping, Sequence
from pathlib import Path

from .. import docker, parts, places
from ..files import Files
from . import Kubelet

STAND_IN_SOURCE = Path(__file__).parents[1] / "stand_ins/rke/node.py"
STAND_IN = "/usr/local/bin/rke-stand-in"
KUBECONFIG = "/etc/kubernetes/ssl/kubecfg-kube-node.yaml"
CA_FILE = "/etc/kubernetes/ssl/kube-ca.pem"

REGISTRY_PASSWORD = "planted-in-registry-5e1f"
REGISTRY_LOGINS = base64.b64encode(
    json.dumps({"auths": {"registry.example": {"username": "ci", "password": REGISTRY_PASSWORD}}}).encode()
).decode()
UNIT = f"""\
[Service]
ExecStart={STAND_IN} boot

[Install]
WantedBy=multi-user.target
"""
FLAG_OF_FIELD = {
    "cgroupsPerQOS": "cgroups-per-qos",
    "enforceNodeAllocatable": "enforce-node-allocatable",
    "failSwapOn": "fail-swap-on",
    "featureGates": "feature-gates",
    "imageGCHighThresholdPercent": "image-gc-high-threshold",
    "makeIPTablesUtilChains": "make-iptables-util-chains",
    "maxOpenFiles": "max-open-files",
    "oomScoreAdj": "oom-score-adj",
}


def packages() -> list[Path]:
    return [docker.engine()]


def install(
    files: Files,
    kubelet: Kubelet,
    prefix_path: str = "/",
    extra_args: Mapping[str, str] | None = None,
    extra_env: Sequence[str] = (),
    rancher: str | None = None,
    external_aws: bool = False,
) -> None:
    """`rancher` is "worker" or "controlplane" on a node of a cluster that Rancher manages.

    `external_aws` is that cloud provider with `useInstanceMetadataHostname`, as far as the node's name goes.
    """
    root_directory = posixpath.join(prefix_path, "var/lib/kubelet")
    kubernetes = posixpath.join(prefix_path, "etc/kubernetes")
    files.write(posixpath.join(prefix_path, KUBECONFIG[1:]), kubelet.kubeconfig, 0o600)
    files.copy(places.CLUSTER / "ca.crt", posixpath.join(prefix_path, CA_FILE[1:]))
    defaults = {
        **{flag: _text(kubelet.config[field]) for field, flag in FLAG_OF_FIELD.items() if field in kubelet.config},
        **dict(flag.removeprefix("--").split("=", 1) for flag in [*kubelet.runtime_flags, *kubelet.extra_flags]),
        "client-ca-file": CA_FILE,
        "eviction-hard": "memory.available<100Mi",
        "hostname-override": kubelet.node_name,
        "kubeconfig": KUBECONFIG,
        "root-dir": root_directory,
    }
    if external_aws:
        files.write("/etc/rke-stand-in/tools/instance-name", defaults.pop("hostname-override"))
    same_path = ("/proc", "/sys", "/dev/kmsg", "/run", "/var/log", "/var/lib/containerd", "/etc/machine-id")
    host = {
        "image": f"rancher/hyperkube:v{kubelet.version}-rancher1",
        "root_file_system": str(docker.root_file_system(kubelet.binary)),
        "defaults": defaults,
        "binds": [
            f"{kubernetes}:/etc/kubernetes",
            f"{root_directory}:{root_directory}:rshared",
            *(f"{path}:{path}" for path in same_path),
            f"{parts.CACHE}:{parts.CACHE}",
        ],
        "env": [
            f"RKE_KUBELET_DOCKER_CONFIG={REGISTRY_LOGINS}",
            f"RKE_KUBELET_DOCKER_FILE={root_directory}/config.json",
        ],
        "first_service": {"extra_args": dict(extra_args or {}), "extra_env": list(extra_env)},
        "rancher": rancher,
    }
    docker.install(files)
    files.write("/etc/rke-stand-in/host.json", json.dumps(host), 0o600)
    files.copy(STAND_IN_SOURCE.with_name("entrypoint.sh"), "/etc/rke-stand-in/tools/entrypoint.sh", 0o755)
    files.copy(STAND_IN_SOURCE, STAND_IN, 0o755)
    files.service("rke-stand-in", UNIT)


def _text(value: object) -> str:
    if isinstance(value, dict):
        return ",".join(f"{key}={_text(item)}" for key, item in value.items())
    return ",".join(value) if isinstance(value, list) else str(value).lower()
