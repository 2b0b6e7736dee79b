"""A stand-in for OpenShift 3's node wrapper: it turns node-config.yaml into flags and becomes `hyperkube kubelet`.

Its arguments are hyperkube's path and the flags that the lab needs.
It follows roles/openshift_node/files/openshift-node of openshift-ansible release-3.11 (9ad1cd9f2).
"""

import os
import sys
from pathlib import Path

import yaml

DIRECTORY = Path("/etc/origin/node")


def flags_of(config: dict) -> list[str]:
    flags = [f"--root-dir={config['volumeDirectory']}", f"--kubeconfig={DIRECTORY / config['masterKubeConfig']}"]
    flags += ["--healthz-port=0", "--read-only-port=0"]
    if config.get("nodeName"):
        flags.append(f"--hostname-override={config['nodeName']}")
    for name, values in config.get("kubeletArguments", {}).items():
        if not isinstance(values, list) or not all(isinstance(value, str) for value in values):
            sys.exit(f"error: kubeletArguments.{name} is not a list of strings")
        flags += [f"--{name}={value}" for value in values]
    return flags


def main(hyperkube: str, *lab_flags: str) -> None:
    path = DIRECTORY / "node-config.yaml"
    if not path.exists():
        path = DIRECTORY / "bootstrap-node-config.yaml"
    os.execv(hyperkube, [hyperkube, "kubelet", *lab_flags, *flags_of(yaml.safe_load(path.read_text()))])


if __name__ == "__main__":
    main(*sys.argv[1:])
