"""The tests are one story on one cluster. Runs on a pool have no inventory."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.lab.stand_ins.openshift4 import crds
from tests.lab.stand_ins.openshift4.operator import Operator, pool_selector


@pytest.fixture(scope="session")
def operator(site):
    spec = {"machineConfigPoolSelector": pool_selector("worker"), "kubeletConfig": {"maxPods": 77}}
    with Operator(site, crds.new("KubeletConfig", "max-pods", spec)) as running:
        yield running


@dataclass
class Outcome:
    rc: int
    changed: int
    report: dict

    def said(self, code: str) -> str:
        return " ".join(f"{f['message']} {f['remedy']}" for f in self.report["findings"] if f["code"] == code)

    @property
    def statuses(self) -> list[str]:
        return [node["status"] for node in self.report["nodes"]]


class Runs:
    def __init__(self, site, directory):
        self.site, self.directory = site, directory

    def start(self, playbook, pool, *arguments, **variables):
        empty = self.directory / "inventory.yml"
        empty.write_text("all: {}\n")
        variables = {
            "pool": pool,
            "kubeconfig": self.site.rollout_kubeconfig,
            "lock_namespace": self.site.namespace,
            "allow_reboot": True,
            "watch_seconds": 0,
            "platform_timeout": 180,  # a pool that hangs must not hold the lab for an hour
            **variables,
        }
        return self.site.start_playbook(playbook, "-i", str(empty), *arguments, vars=self._named(variables))

    def on_pool(self, playbook, pool, *arguments, **variables):
        return self.finish(self.start(playbook, pool, *arguments, **variables))

    def over_ssh(self, playbook, hosts, **variables):
        return self.finish(self.site.start_playbook(playbook, vars=self._named({"hosts": hosts, **variables})))

    def finish(self, run):
        result = run.wait()
        report = re.findall(r"Report: \S+ and (\S+\.json)", result.output)[-1]
        return Outcome(result.rc, result.changed, json.loads(Path(report).read_text()))

    def _named(self, variables):
        return {f"cpu_manager_{name}": value for name, value in {"report_dir": self.directory, **variables}.items()}


@pytest.fixture
def runs(site, operator, tmp_path):
    return Runs(site, tmp_path)
