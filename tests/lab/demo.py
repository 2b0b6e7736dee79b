"""`make demo`: three busy workers go from the policy `none` to `static`."""

import subprocess
import sys

from . import workloads
from .errors import LabError
from .site import Site

ROLLOUT = [
    *("ansible-playbook", "nodeops.cpu_manager.rollout", "-e", "cpu_manager_hosts=workers"),
    *("-e", "cpu_manager_policy=static", "-e", "cpu_manager_reserved_cpus=0"),
]


def say(text: str) -> None:
    print(f"\n=== {text}", flush=True)


def roll_out(site: Site) -> str:
    print(f"$ {' '.join(ROLLOUT)}", flush=True)
    lines = []
    with site.network():
        process = subprocess.Popen(
            ROLLOUT, env=site.environment(), stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
    for line in map(bytes.decode, process.stdout or ()):
        print(line, end="", flush=True)
        lines.append(line)
    if process.wait() != 0:
        raise LabError("The rollout failed.")
    return "".join(lines)


def show_pinning(site: Site) -> None:
    site.apply(workloads.deployment("pinned", cpu=2, guaranteed=True), wait=True)
    (pod,) = site.pods("pinned")
    node = site.node(pod["spec"]["nodeName"])
    state = node.cpu_manager_state()
    (cpus,) = state["entries"][pod["metadata"]["uid"]].values()
    print(f"On {node.name} the kubelet gave the pod CPUs {cpus} for itself; all others share {state['defaultCpuSet']}.")
    print("A sandbox has no cgroups, so this is the kubelet's assignment. `make test-guest` shows the kernel pin it.")


def main() -> None:
    say("Starting a control plane and three workers, with a Deployment under a disruption budget")
    with Site("demo") as site:
        site.grant("cpu-manager-kubelet-config")
        site.add_nodes("w1", "w2", "w3", topology="1x4x2")
        site.set_vars(cpu_manager_report_dir=".build/demo")
        site.apply(workloads.deployment("web", 6, cpu="500m"), workloads.budget("web", min_available=5), wait=True)
        print(site.kubectl("get", "nodes,pods", "-o", "wide"))
        say("Rolling out the static policy")
        roll_out(site)
        say("Starting a Guaranteed pod of 2 CPUs")
        show_pinning(site)
        say("The same command again")
        if roll_out(site).count("changed=0") < len(site.nodes):
            raise LabError("The second run changed something.")
        say("Cleaning up")


if __name__ == "__main__":
    try:
        main()
    except LabError as error:
        sys.exit(f"demo: {error}")
