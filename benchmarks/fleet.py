"""The controller's time and memory for 500 hosts in `rollout --check`, against 50 and against release 0.1.0.

Every host answers with the recorded snapshot of one real node, and has a Node object without a kubelet.
Run it as root from the checkout: python -m benchmarks.fleet
"""

import argparse
import contextlib
import copy
import sys
import time
from pathlib import Path
from statistics import median

import yaml

from benchmarks.ratios import judge, seconds_of
from benchmarks.release import EARLIER, NO_WORSE, NOW, environment_of
from tests.lab.errors import LabError
from tests.lab.evidence import STATIC, report_of, statuses
from tests.lab.playbooks import Result
from tests.lab.site import Site

SMALL, LARGE = 50, 500
MOST = 12
RECORDER = '#!/bin/sh\nssh "$@" | tee -a {log}\n'


def record(site: Site, release: str) -> Path:
    log, recorder = site.directory / f"ssh-{release}.log", site.directory / "recorder"
    recorder.write_text(RECORDER.format(log=log))
    recorder.chmod(0o755)
    environment = {"ANSIBLE_SSH_EXECUTABLE": str(recorder), **environment_of(release)}
    variables = {**STATIC, "cpu_manager_hosts": "real"}
    seconds_of(lambda: site.playbook("rollout", "--check", vars=variables, env=environment))
    (answer,) = (line for line in log.read_text().splitlines() if line.startswith("{"))
    log.write_text(answer)
    return log


def add_copies(site: Site, numbers: range) -> None:
    status = site.node("real").object()["status"]
    for name in (f"host-{number}" for number in numbers):
        own = {**copy.deepcopy(status), "addresses": []}
        own["nodeInfo"].update(bootID=name, machineID=name)
        site.apply({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}})
        site.api.request("PATCH", f"/api/v1/nodes/{name}/status", {"status": own}, "merge-patch+json")
        site.patch("node", name, {"spec": {"taints": None}})


def memory_of_tree(pid: int) -> int:
    """In KiB. Pages that forked workers share count once."""
    with contextlib.suppress(OSError, StopIteration):
        lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
        own = next(int(line.split()[1]) for line in lines if line.startswith("Pss:"))
        children = [
            child for path in Path(f"/proc/{pid}/task").glob("*/children") for child in path.read_text().split()
        ]
        return own + sum(memory_of_tree(int(child)) for child in children)
    return 0


def measure(site: Site, hosts: int, release: str, answer: Path) -> tuple[float, float]:
    """Seconds, and the peak in MiB."""
    settings = {"ansible_connection": "recorded", "ansible_python_interpreter": "python3", "ansible_become": False}
    group = {"hosts": dict.fromkeys(f"host-{number}" for number in range(hosts)), "vars": settings}
    (site.inventory / "hosts.yml").write_text(yaml.safe_dump({"workers": group}))
    environment = {
        "ANSIBLE_CONNECTION_PLUGINS": str(Path(__file__).with_name("connection_plugins")),
        "ANSIBLE_PIPELINING": "1",
        "RECORDED_ANSWER": str(answer),
        **environment_of(release),
    }
    variables = {**STATIC, "cpu_manager_hosts": "workers", "cpu_manager_max_unavailable": "10%"}
    started, peak = time.monotonic(), 0
    run = site.start_playbook("rollout", "--check", vars=variables, env=environment)
    while run.process.poll() is None:
        peak = max(peak, memory_of_tree(run.process.pid))
        time.sleep(0.2)
    seconds = time.monotonic() - started
    if list(statuses(report_of(Result(run.process.returncode, run.output))).values()) != ["planned"] * hosts:
        raise LabError(f"Not every host was planned:\n{run.output[-3000:]}")
    print(f"  {hosts} hosts, {release}: {seconds:.1f} s, {peak / 1024:.0f} MiB", flush=True)
    return seconds, peak / 1024


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    with Site("fleet", alone=True) as site:
        site.add_nodes("real", topology="2x8x2")
        answers = {release: record(site, release) for release in (NOW, EARLIER)}
        site.stop_controllers()

        def medians(hosts: int, *releases: str) -> list[list[float]]:
            samples = [[measure(site, hosts, each, answers[each]) for each in releases] for _ in range(rounds)]
            return [list(map(median, zip(*own, strict=True))) for own in zip(*samples, strict=True)]

        add_copies(site, range(SMALL))
        (small,) = medians(SMALL, NOW)
        add_copies(site, range(SMALL, LARGE))
        large, earlier = medians(LARGE, NOW, EARLIER)
    met = [
        judge("Time, 500 hosts against 50", large[0] / small[0], MOST),
        judge("Memory, 500 hosts against 50", large[1] / small[1], MOST),
        judge(f"Time, 500 hosts against {EARLIER}", large[0] / earlier[0], 0.6),
        judge(f"Memory, 500 hosts against {EARLIER}", large[1] / earlier[1], NO_WORSE),
    ]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
