"""A node of OpenShift 3.10 or 3.11, with stand-ins for the node wrapper, hyperkube, the container and the sync pod.

The kubelet is real, but newer: the stand-in for hyperkube claims the release's version. Use `tests.lab.openshift3`.
"""

import shlex
from pathlib import Path

import yaml

from ..files import Files
from . import CA_FILE, Kubelet

SOURCE = Path(__file__).parents[1] / "stand_ins/openshift3"
STAND_IN = "/usr/lib/openshift-stand-in"
SYNC_UNIT = "sync-pod-stand-in"

NODE_UNIT = """\
[Unit]
Description=OpenShift Node
After=containerd.service

[Service]
EnvironmentFile=/etc/sysconfig/{service}
ExecStart={command}
Restart=always
RestartSec=2s
StartLimitInterval=0

[Install]
WantedBy=multi-user.target
"""
SYNC = """\
[Service]
ExecStart=/usr/bin/python3 -B {directory}/sync.py {node} {release}
Restart=always
RestartSec=1
StartLimitInterval=0

[Install]
WantedBy=multi-user.target
"""
SYSCONFIG = """\
OPTIONS=
DEBUG_LOGLEVEL=2
# Proxy settings follow.
HTTPS_PROXY=http://user:planted-secret-7c1d@proxy.invalid:3128
NO_PROXY=*
IMAGE_VERSION=v{release}
BOOTSTRAP_CONFIG_NAME={group}
"""
HYPERKUBE = """\
#!/bin/sh
[ "$1" = --version ] && exec echo Kubernetes v1.{minor}.0+stand-in
shift
exec {directory}/kubelet "$@"
"""
# The unit's main process is not the kubelet, and the host has no hyperkube.
CONTAINER = "#!/bin/sh\n/usr/local/bin/openshift-node &\nwait $!\n"


def install(
    files: Files,
    kubelet: Kubelet,
    group: str,
    node_config: str,
    release: str = "3.10",
    service: str = "atomic-openshift-node",
    containerised: bool = False,
    hostname_override: bool = False,
) -> None:
    for source in SOURCE.glob("*.py"):
        files.copy(source, f"{STAND_IN}/{source.name}")
    for source in Path(yaml.__file__).parent.glob("*.py"):
        files.copy(source, f"{STAND_IN}/yaml/{source.name}")
    files.link(f"{STAND_IN}/kubelet", kubelet.binary)
    hyperkube = f"{STAND_IN}/hyperkube" if containerised else "/usr/bin/hyperkube"
    files.write(hyperkube, HYPERKUBE.format(minor=release.split(".")[1], directory=STAND_IN), 0o755)
    wrapper = shlex.join(["/usr/bin/python3", f"{STAND_IN}/node.py", hyperkube, *_lab_flags(kubelet)])
    files.write("/usr/local/bin/openshift-node", f"#!/bin/sh\nexec {wrapper}\n", 0o755)

    command = "/usr/local/bin/openshift-node"
    if containerised:
        files.write(f"{STAND_IN}/runc", CONTAINER, 0o755)
        command = f"{STAND_IN}/runc run {service}"
    files.service(service, NODE_UNIT.format(service=service, command=command), "/etc/systemd/system")
    files.service(SYNC_UNIT, SYNC.format(directory=STAND_IN, node=kubelet.node_name, release=release))
    files.write(f"/etc/sysconfig/{service}", SYSCONFIG.format(release=release, group=group))
    if hostname_override:
        files.write("/etc/sysconfig/KUBELET_HOSTNAME_OVERRIDE", f"{kubelet.node_name}\n")
        node_config += f"nodeName: {kubelet.node_name}\n"
    files.write("/etc/origin/node/node-config.yaml", node_config, 0o600)
    files.write("/etc/origin/node/node.kubeconfig", kubelet.kubeconfig, 0o600)
    files.directory("/etc/origin/node/pods")


def _lab_flags(kubelet: Kubelet) -> list[str]:
    """What other layouts put in the kubelet's configuration file."""
    return [
        f"--client-ca-file={CA_FILE}",
        "--eviction-hard=memory.available<100Mi",
        "--image-gc-high-threshold=100",
        "--cgroups-per-qos=false",
        "--enforce-node-allocatable=",
        "--fail-swap-on=false",
        "--oom-score-adj=999",
        "--max-open-files=1000",
        "--make-iptables-util-chains=false",
        *kubelet.runtime_flags,
        *kubelet.extra_flags,
    ]
