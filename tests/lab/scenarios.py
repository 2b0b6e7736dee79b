"""Runs molecule scenarios, each in a site built from the `lab.yml` beside its `molecule.yml`."""

import shlex
import subprocess
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import yaml

from . import controllers, parts, places, tickets, workloads
from .errors import LabError
from .site import Site

SCENARIOS = places.CHECKOUT / "molecule"
LOGS = places.CHECKOUT / ".build/scenarios"
FETCHERS = {"controllers": controllers.bin_dir, "pythons": parts.python, "kubelets": parts.kubelet}


@dataclass(frozen=True)
class Scenario:
    """A `lab.yml`."""

    name: str
    nodes: list = field(default_factory=list)
    node_defaults: dict = field(default_factory=dict)
    workloads: list = field(default_factory=list)
    vars: dict = field(default_factory=dict)
    roles: list = field(default_factory=list)
    needs: dict = field(default_factory=dict)  # tests run in the lab's network, where nothing can be fetched
    alone: bool = False
    guest: bool = False
    slow: bool = False  # left to `make test-faults`
    kubernetes: str | None = None  # the version of a control plane that is the site's own

    @classmethod
    def load(cls, name: str) -> "Scenario":
        path = SCENARIOS / name / "lab.yml"
        try:
            return cls(name, **(yaml.safe_load(path.read_text()) or {}))
        except (OSError, TypeError, yaml.YAMLError) as error:
            raise LabError(f"Cannot use {path}: {error}") from None

    def site(self) -> Site:
        return Site(self.name, self.alone, self.guest, self.kubernetes)

    def furnish(self, site: Site) -> None:
        for kind, versions in self.needs.items():
            for version in versions:
                FETCHERS[kind](version)
        site.set_vars(**self.vars)
        site.grant(*self.roles)
        site.add_nodes(*self.nodes, **self.node_defaults)
        site.apply(map(_workload, self.workloads), wait=True)


def _workload(entry: dict) -> dict:
    """A Kubernetes object, or the name of a builder with its arguments."""
    if "kind" in entry:
        return entry
    ((builder, arguments),) = entry.items()
    return workloads.BUILDERS[builder](**arguments)


def every(guest: bool) -> list[Scenario]:
    scenarios = [Scenario.load(path.parent.name) for path in sorted(SCENARIOS.glob("*/lab.yml"))]
    return [scenario for scenario in scenarios if scenario.guest == guest and not scenario.slow]


def run_all(scenarios: Sequence[Scenario], jobs: int, pytest_arguments: Sequence[str]) -> bool:
    """Whether all passed. The output of a single scenario is shown as it comes, that of several if they fail."""
    live = len(scenarios) == 1
    # Those that need the lab alone come last, so that they do not keep the others from pairing up.
    ordered = sorted(scenarios, key=lambda scenario: scenario.alone or scenario.guest)
    LOGS.mkdir(parents=True, exist_ok=True)
    if live:
        return _run(ordered[0], pytest_arguments, live)
    with tickets.visit():
        pool = ThreadPoolExecutor(jobs)
        try:
            passed = list(pool.map(lambda scenario: _run(scenario, pytest_arguments, live), ordered))
        finally:
            pool.shutdown(cancel_futures=True)
    failed = [scenario.name for scenario, outcome in zip(ordered, passed, strict=True) if not outcome]
    print(f"{sum(passed)} of {len(passed)} scenarios passed." + (f" Failed: {', '.join(failed)}" if failed else ""))
    return not failed


def _run(scenario: Scenario, pytest_arguments: Sequence[str], live: bool) -> bool:
    log = LOGS / f"{scenario.name}.log"
    began = time.monotonic()
    try:
        with scenario.site() as site, log.open("w") as output:
            began = time.monotonic()
            scenario.furnish(site)
            with _molecule(scenario, site, pytest_arguments) as molecule:
                for line in molecule.stdout:
                    print(line, end="", file=output, flush=True)
                    if live:
                        print(line, end="", flush=True)
        passed = molecule.returncode == 0
        if not passed and not live:
            sys.stdout.write(log.read_text())
    except LabError as error:
        passed = False
        print(f"{scenario.name}: {error}")
    print(f"{'passed' if passed else 'FAILED'}  {scenario.name}  {time.monotonic() - began:.0f} s", flush=True)
    return passed


def _molecule(scenario: Scenario, site: Site, pytest_arguments: Sequence[str]) -> subprocess.Popen:
    environment = {
        **site.environment(),
        "MOLECULE_GLOB": f"molecule/{scenario.name}/molecule.yml",
        "MOLECULE_EPHEMERAL_DIRECTORY": str(site.directory / "molecule"),
        "ANSIBLE_HOME": str(site.directory / "ansible-home"),
        "PYTEST_ADDOPTS": shlex.join(["-ra", f"--basetemp={site.directory}/pytest", *pytest_arguments]),
        "PYTHONUNBUFFERED": "1",
        "NO_COLOR": "1",
    }
    with site.network():
        return subprocess.Popen(
            ["molecule", "--base-config", ".config/molecule/config.yml", "test", "--scenario-name", scenario.name],
            cwd=places.CHECKOUT,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
