"""A K3s agent as its installer leaves it. The program is a stand-in, which the layout `rke2` shares."""

import json
from pathlib import Path

import yaml

from .. import runtime
from ..files import Files
from . import CA_FILE, Kubelet

STAND_INS = Path(__file__).parent.parent / "stand_ins/distributions"
HOME = "/usr/lib/stand-in"
UNIT = """\
[Unit]
Description=Lightweight Kubernetes
After=containerd.service

[Service]
EnvironmentFile=-/etc/default/%N
EnvironmentFile=-/etc/sysconfig/%N
EnvironmentFile=-/etc/systemd/system/k3s-agent.service.env
KillMode=process
TimeoutStartSec=0
Restart=always
RestartSec=5s
ExecStart=/usr/local/bin/k3s \\
    agent \\
{arguments}
[Install]
WantedBy=multi-user.target
"""
EVICTION = {"imagefs.available": "5%", "nodefs.available": "5%"}


def install(files: Files, kubelet: Kubelet) -> None:
    """The test's flags go on the unit's command line."""
    install_program(files, kubelet, "k3s", "+k3s1", "/var/lib/rancher/k3s/data/current/bin/k3s-agent")
    arguments = "".join(f"\t'--kubelet-arg' \\\n\t'{flag}' \\\n" for flag in kubelet.extra_flags)
    files.service("k3s-agent", UNIT.format(arguments=arguments), "/etc/systemd/system")
    files.write("/etc/systemd/system/k3s-agent.service.env", "K3S_URL='https://server.invalid:6443'\n", 0o600)


def install_program(files: Files, kubelet: Kubelet, program: str, suffix: str, kubelet_path: str) -> None:
    agent = f"/var/lib/rancher/{program}/agent"
    files.copy(STAND_INS / "k3s.py", f"/usr/local/bin/{program}", 0o755)
    for source in Path(yaml.__file__).parent.glob("*.py"):  # the node's Python may lack it
        files.copy(source, f"{HOME}/yaml/{source.name}")
    files.link(kubelet_path, kubelet.binary)
    files.write(f"{agent}/kubelet.kubeconfig", kubelet.kubeconfig, 0o600)
    files.directory(f"{agent}/pod-manifests")

    flags = dict(flag.removeprefix("--").split("=", 1) for flag in kubelet.runtime_flags)
    flags.update({"kubeconfig": f"{agent}/kubelet.kubeconfig", "hostname-override": kubelet.node_name})
    defaults = None
    if runtime.minor(kubelet.version) >= 32:
        own = {"cpuManagerReconcilePeriod": "10s", "evictionHard": EVICTION, "staticPodPath": f"{agent}/pod-manifests"}
        defaults = {**kubelet.config, **own}
    else:
        flags.update(_as_flags(agent))
    facts = {"version": f"v{kubelet.version}{suffix}", "kubelet": kubelet_path, "flags": flags, "defaults": defaults}
    files.write(f"{HOME}/{program}.json", json.dumps(facts))


def _as_flags(agent: str) -> dict[str, str]:
    """Before 1.32 there is no file. A sandbox also needs the gate KubeletInUserNamespace, from a `kubelet-arg`."""
    return {
        "anonymous-auth": "false",
        "authentication-token-webhook": "true",
        "authorization-mode": "Webhook",
        "client-ca-file": CA_FILE,
        "eviction-hard": ",".join(f"{signal}<{amount}" for signal, amount in EVICTION.items()),
        "pod-manifest-path": f"{agent}/pod-manifests",
        "fail-swap-on": "false",
        "cgroups-per-qos": "false",
        "enforce-node-allocatable": "",
        "oom-score-adj": "999",
        "max-open-files": "1000",
        "make-iptables-util-chains": "false",
    }
