"""A platform: an owner of the kubelet's settings outside the node, such as an API object or cluster.yml."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from .._common.findings import Code, Finding
from .context import Context
from .host import Host
from .variables import Variables

RESUMED = Code("resumed", "info", "An interrupted run had begun on the node; this run finishes it.")


def resumed() -> Finding:
    return RESUMED.finding("An interrupted run had begun on this node.", "None needed.")


@dataclass(frozen=True)
class Platform(ABC):
    """A flavor names its platform in `Flavor.platform`, and its package lists the class in `PLATFORMS`.

    A subclass's fields are its state. Each hook runs in another process, so one that has new state calls `keep`.
    """

    name: ClassVar[str]
    rolls_nodes: ClassVar[bool] = False  # it drains and changes the nodes itself, at its own pace

    @classmethod
    def target_variable(cls, variables: Variables) -> str | None:
        """The variable, if it is given, that names this platform's nodes in place of inventory hosts."""
        return None

    @abstractmethod
    def plan(self, context: Context) -> bool:
        """Once, after the hosts are matched to Nodes and before anything is changed.

        It may refuse, or plan hosts anew. True means that the platform does the rollout: there are no waves, and
        `run.platform_hosts` take part in `prepare`, `roll_out` and `inspect`.
        """

    # Where the platform does the rollout

    def prepare(self, context: Context, host: Host) -> None:  # noqa: B027
        """On each host."""

    def roll_out(self, context: Context) -> None:  # noqa: B027
        """Once."""

    def inspect(self, context: Context, host: Host) -> None:  # noqa: B027
        """On each host, also after a halt."""

    # Where we do the rollout

    def before_cordon(self, context: Context, host: Host) -> None:  # noqa: B027
        """For each host of a wave, after the wave's checks."""

    def after_apply(self, context: Context, host: Host) -> None:  # noqa: B027
        """On each host whose transaction has succeeded or was not needed."""

    # In either case

    def conclude(self, context: Context) -> None:  # noqa: B027
        """Once before the report, also after a halt and in check mode."""

    def audit(self, context: Context, hosts: Sequence[Host]) -> None:  # noqa: B027
        """Once in `audit`, even if there is no API to ask. `hosts` is empty under `target_variable`."""

    def keep(self, context: Context) -> None:
        context.update_run(platform=self)
