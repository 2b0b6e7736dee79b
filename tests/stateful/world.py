"""What the state machine needs of a world. Nothing here, in the events or in the oracle imports the product."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol

STATE = "/var/lib/kubelet/cpu_manager_state"
MARK = "cpu-manager.nodeops/in-progress"
LOCK = "cpu-manager-rollout-lock"
KILLED = -9
PASSING_HOOK, FAILING_HOOK = (str(Path(__file__).parent / f"hooks/{name}.yml") for name in ("passes", "fails"))


class Kill(BaseException):
    """Raised from `on_pause`, it has the world kill the controller."""


class Settings(NamedTuple):
    policy: str
    reserved_cpus: str

    @classmethod
    def of(cls, config):
        return cls(config.get("cpuManagerPolicy") or "none", str(config.get("reservedSystemCPUs") or ""))


@dataclass(frozen=True)
class NodeView:
    process: object  # differs after each start; None while no kubelet answers
    running: Settings | None
    ready: bool
    cordoned: bool
    marked: bool
    agent_ready: bool
    web_pods: int
    files: Mapping[str, str] = field(repr=False)  # all that configure the kubelet


@dataclass(frozen=True)
class View:
    nodes: Mapping[str, NodeView]
    web_ready: int
    lock: str | None  # the id of the run that holds it


@dataclass(frozen=True)
class Command:
    playbook: str  # or "node", for that role in a play with `serial: 1`
    hosts: Sequence[str]
    variables: Mapping[str, object]  # without their prefix
    check: bool = False


class World(Protocol):
    """Nodes with the DaemonSet `agent`, and the Deployment `web` with as many pods as there are nodes."""

    names: Sequence[str]

    def run(self, command: Command, on_pause: Callable[[str], None], pause_in: str | None) -> tuple[int, dict | None]:
        """The exit code and the report on disk.

        `on_pause` gets the name of each task before it begins. It also gets `pause_in`, a point inside a task,
        when the first host is there.
        """

    def view(self) -> View: ...

    def next_start(self, name: str) -> Settings | None:
        """What the kubelet runs after a restart, or None if it does not start. One that was stopped stays so."""

    def config_file(self, name: str) -> str: ...

    def write(self, name: str, path: str, text: str) -> None: ...

    def stop_kubelet(self, name: str) -> None: ...

    def start_kubelet(self, name: str) -> None: ...

    def reboot(self, name: str) -> None: ...

    def set_cordon(self, name: str, cordoned: bool) -> None: ...

    def set_web_broken(self, broken: bool) -> None:
        """Its new pods do not become Ready."""

    def set_agent_broken(self, broken: bool) -> None:
        """Its pods are not Ready under the static policy."""

    def api_lost(self) -> AbstractContextManager: ...

    def disk_full(self, name: str) -> AbstractContextManager: ...

    def settle(self) -> None:
        """Gives kubelets and pods the time to become what they will."""
