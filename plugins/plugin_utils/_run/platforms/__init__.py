"""Platforms whose settings have an owner outside the node, such as an API object or cluster.yml.

A flavor names its module in `Flavor.platform`. The module may have any of these functions, each taking the `Step`:

- `plan(step, pending) -> bool`: once, after the hosts are matched to Nodes and before anything is changed. It may
  refuse, or replace a host's `change`. True means that the platform does the rollout: there are no waves, and
  `run.platform_hosts` take part in the next four.
- `prepare(step)`: on each of `run.platform_hosts`.
- `roll_out(step)`: once.
- `inspect(step)`: on each of `run.platform_hosts`, also after a halt.
- `conclude(step)`: once before the report, also after a halt and in check mode.
- `audit(step)`: once, for a target that has no inventory hosts.
- `compare(step, hosts)`: once in `audit`, with the platform's inventory hosts, even if there is no API to ask.

Where we do the rollout ourselves:

- `before_wave(step, hosts)`: once for each wave, after its checks and before its cordon.
- `after_apply(step, hosts)`: on each host whose transaction has succeeded or was not needed; not in `repair`.
"""

from __future__ import annotations

import importlib
from typing import Any

from ..step import Step
from ..store import Host

_MODULES = {name: f"..._distributions.{name}.platform" for name in ("openshift3", "openshift4", "rke1")}
_MODULES["rancher"] = "..._distributions.rke1.rancher_platform"


def call(step: Step, hook: str, *arguments: Any) -> Any:
    if step.run.platform is None:
        return None
    function = getattr(importlib.import_module(_MODULES[step.run.platform], __package__), hook, None)
    return function(step, *arguments) if function else None


def call_for(step: Step, hook: str, hosts: list[Host]) -> None:
    """Goes by the hosts' flavor: in someone else's play no run is kept that knows the platform."""
    for platform in {host.planned.before.flavor.platform for host in hosts} - {None}:
        if function := getattr(importlib.import_module(_MODULES[str(platform)], __package__), hook, None):
            function(step, [host for host in hosts if host.planned.before.flavor.platform == platform])


def compare(step: Step, hosts: list[Host]) -> None:
    by_platform: dict[str, list[Host]] = {}
    for host in hosts:
        if host.reading and host.reading.flavor.platform:
            by_platform.setdefault(host.reading.flavor.platform, []).append(host)
    for platform, members in by_platform.items():
        if function := getattr(importlib.import_module(_MODULES[str(platform)], __package__), "compare", None):
            function(step, members)


def prepare(step: Step) -> None:
    if not step.halted:
        call(step, "prepare")


def roll_out(step: Step) -> None:
    if not step.halted:
        call(step, "roll_out")


def inspect(step: Step) -> None:
    call(step, "inspect")
