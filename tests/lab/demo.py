"""`make demo`: three busy workers go from the policy `none` to `static`, and two pods are explained."""

import subprocess
import sys

from . import workloads
from .errors import LabError
from .site import Site

ROLLOUT = [
    *("ansible-playbook", "nodeops.cpu_manager.rollout", "-e", "cpu_manager_hosts=workers"),
    *("-e", "cpu_manager_policy=static", "-e", "cpu_manager_reserved_cpus=0"),
]
EXPLAIN = ["ansible-playbook", "nodeops.cpu_manager.explain", "-e"]


def say(text: str) -> None:
    print(f"\n=== {text}", flush=True)


def play(site: Site, command: list[str]) -> str:
    print(f"$ {' '.join(command)}", flush=True)
    lines = []
    with site.network():
        process = subprocess.Popen(
            command, env=site.environment(), stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
    for line in map(bytes.decode, process.stdout or ()):
        print(line, end="", flush=True)
        lines.append(line)
    if process.wait() != 0:
        raise LabError(f"{command[1]} failed.")
    return "".join(lines)


def explain_two_pods(site: Site) -> None:
    proxy = {**workloads.pod_spec(cpu="100m")["containers"][0], "name": "proxy", "restartPolicy": "Always"}
    site.apply(
        workloads.pod("db", cpu=2, guaranteed=True),
        workloads.pod("cache", cpu=2, guaranteed=True, initContainers=[proxy]),
        wait=True,
    )
    told = play(site, [*EXPLAIN, f"cpu_manager_pods={site.namespace}/db,{site.namespace}/cache"])
    if "1 not pinned, 1 pinned" not in told:
        raise LabError("One pod should be pinned, and the other not.")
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
        play(site, ROLLOUT)
        say("The same command again")
        if play(site, ROLLOUT).count("changed=0") < len(site.nodes):
            raise LabError("The second run changed something.")
        say("Starting two pods of 2 CPUs, one of them with a sidecar. Are they pinned?")
        explain_two_pods(site)


if __name__ == "__main__":
    try:
        main()
    except LabError as error:
        sys.exit(f"demo: {error}")
