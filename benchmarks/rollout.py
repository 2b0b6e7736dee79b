"""Times our playbooks, with their defaults, against the baseline playbook and release 0.1.0, on the same nodes.

Run it as root from the checkout: python -m benchmarks.rollout
"""

import argparse
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import yaml

from benchmarks.ratios import judge, medians, seconds_of
from benchmarks.release import EARLIER, NO_WORSE, NOW, environment_of
from tests.lab import parts, workloads
from tests.lab.errors import LabError
from tests.lab.evidence import STATIC, fingerprint
from tests.lab.node import Node
from tests.lab.playbooks import Result
from tests.lab.site import Site
from tests.lab.waiting import wait_until

BASELINE = Path(__file__).with_name("baseline.yml")
FILES = ("/var/lib/kubelet/config.yaml", "/etc/default/kubelet")
RESET = """
systemctl stop kubelet
rm -rf /etc/kubernetes/kubelet.conf.d /var/lib/nodeops-cpu-manager /var/lib/kubelet/cpu_manager_state
systemctl start kubelet
"""
APPS = ("web", "api", "queue")


class Rivals:
    """Each timed change starts from nodes under the policy `none`, with their pods spread evenly."""

    def __init__(self, site: Site, replicas: int = 0) -> None:
        self.site, self.replicas = site, replicas
        self.originals = {node.name: {path: node.read(path) for path in FILES} for node in site.nodes}
        site.set_vars(cpu_manager_hosts="workers")

    def ours(self, release: str, max_unavailable: str = "1") -> float:
        self._reset()
        return self._converting(lambda: self._rollout(release, max_unavailable))

    def ours_again(self, release: str, max_unavailable: str) -> float:
        def look() -> object:
            return [fingerprint(node) for node in self.site.nodes], self.site.writes()

        before = look()
        seconds = seconds_of(lambda: self._rollout(release, max_unavailable))
        if look() != before:
            raise LabError("The second run restarted a kubelet or wrote to the cluster.")
        return seconds

    def theirs(self, serial: str = "1") -> float:
        self._reset()
        variables = {
            "baseline_serial": serial,
            "baseline_kubeconfig": self.site.kubeconfig,
            "baseline_node_names": {node.name: node.node_name for node in self.site.nodes},
        }
        environment = {"ANSIBLE_COLLECTIONS_PATH": str(parts.collection("kubernetes.core", "ansible==14.5.0"))}
        return self._converting(lambda: self.site.playbook(BASELINE, vars=variables, env=environment))

    def _rollout(self, release: str, max_unavailable: str) -> Result:
        variables = {**STATIC, "cpu_manager_max_unavailable": max_unavailable}
        return self.site.playbook("rollout", vars=variables, env=environment_of(release))

    def _converting(self, run: Callable[[], Result]) -> float:
        seconds = seconds_of(run)
        for node in self.site.nodes:
            _wait_for_policy(node, "static")
        return seconds

    def _reset(self) -> None:
        def reset(node: Node) -> None:
            for path, text in self.originals[node.name].items():
                node.write(path, text)
            node.run(RESET)
            _wait_for_policy(node, "none")
            node.wait_ready()

        self.site.kubectl("delete", "deployments", "--all", "--cascade=foreground")
        with ThreadPoolExecutor(10) as pool:
            list(pool.map(reset, self.site.nodes))
        for app in APPS if self.replicas else ():
            # Loose enough for the baseline, which fails at the first eviction that a budget refuses.
            budget = workloads.budget(app, max_unavailable="70%")
            self.site.apply(workloads.deployment(app, self.replicas, cpu="200m"), budget, wait=True)


def _wait_for_policy(node: Node, policy: str) -> None:
    def has_it() -> bool:
        return f'"policyName":"{policy}"' in node.run("cat /var/lib/kubelet/cpu_manager_state", check=False).stdout

    wait_until(has_it, f"the policy {policy} on {node.name}", 300)


def one_node(rounds: int, guest: bool) -> bool:
    with Site("bench", alone=True) as site:
        # With a second Node in the cluster, ours cordons and drains as the baseline does.
        site.add_nodes({"name": "w1", "guest": guest, "topology": "1x2x2"})
        site.apply({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "bench-spare"}})
        rivals = Rivals(site)
        runs = {release: partial(rivals.ours, release) for release in (NOW, EARLIER)}
        times = medians({**runs, "baseline": rivals.theirs}, rounds)
    kind = "guest" if guest else "sandbox"
    met = [
        judge(f"One empty {kind}, against the baseline", times[NOW] / times["baseline"], 0.75 if guest else None),
        judge(f"One empty {kind}, against {EARLIER}", times[NOW] / times[EARLIER], NO_WORSE),
    ]
    return all(met)


def ten_workers(rounds: int) -> bool:
    with Site("bench", alone=True) as site:
        site.add_nodes(*(f"w{number}" for number in range(10)), topology="1x4x2")
        rivals = Rivals(site, replicas=10)
        runs = {
            NOW: lambda: rivals.ours(NOW, "30%"),
            "again": lambda: rivals.ours_again(NOW, "30%"),
            EARLIER: lambda: rivals.ours(EARLIER, "30%"),
            f"{EARLIER} again": lambda: rivals.ours_again(EARLIER, "30%"),
            "serial 1": rivals.theirs,
            "serial 30%": lambda: rivals.theirs("30%"),
        }
        times = medians(runs, rounds)
    met = [
        judge("10 workers at 30%, against serial 1", times[NOW] / times["serial 1"], 0.5),
        judge("10 workers at 30%, against serial 30%", times[NOW] / times["serial 30%"]),
        judge(f"10 workers at 30%, against {EARLIER}", times[NOW] / times[EARLIER], NO_WORSE),
        judge("Second run, against serial 1", times["again"] / times["serial 1"], 0.1),
        judge(f"Second run, against {EARLIER}", times["again"] / times[f"{EARLIER} again"], NO_WORSE),
    ]
    return all(met)


def audit(rounds: int) -> bool:
    with Site("bench", alone=True) as site:
        nodes = site.add_nodes(*(f"w{number}" for number in range(10)), topology="1x4x2")
        # The machine has no room for 50 kubelets, so each is in the inventory five times.
        hosts = {f"{node.name}-{copy}": node.host_vars() for copy in range(5) for node in nodes}
        group = {"hosts": hosts, "vars": {"ansible_user": "ops", "ansible_become": True}}
        (site.inventory / "hosts.yml").write_text(yaml.safe_dump({"workers": group}))
        setup = [{"hosts": "workers", "gather_facts": False, "tasks": [{"ansible.builtin.setup": {}}]}]

        def ours(release: str) -> float:
            variables = {"cpu_manager_hosts": "workers"}
            return seconds_of(lambda: site.playbook("audit", vars=variables, env=environment_of(release)))

        runs = {release: partial(ours, release) for release in (NOW, EARLIER)}
        times = medians({**runs, "setup": lambda: seconds_of(lambda: site.playbook(setup))}, rounds)
    met = [
        judge("Audit of 50 hosts, against setup", times[NOW] / times["setup"], 1),
        judge(f"Audit of 50 hosts, against {EARLIER}", times[NOW] / times[EARLIER], NO_WORSE),
    ]
    return all(met)


MEASURES = {
    "sandbox": lambda rounds: one_node(rounds, guest=False),
    "guest": lambda rounds: one_node(rounds, guest=True),
    "workers": ten_workers,
    "audit": audit,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=list(MEASURES))
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    met = [MEASURES[name](options.rounds) for name in options.only or MEASURES]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
