"""Watching the operator go through a pool, node by node."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from ..._cluster.budgets import budgets_for, covering, describe
from ..._cluster.client import ApiClient, ApiError, Json
from ..._cluster.drain import DRAIN_TIMEOUT, must_leave, tolerates_cordon
from ..._cluster.nodes import is_cordoned, is_ready, name_of
from ..._cluster.objects import full_name
from ..._cluster.pods import is_terminating, node_of, pods_on, stays_on_node
from ..._cluster.waiting import LONGEST_PAUSE, Tick, poll
from ..._common.errors import CpuManagerError, Refused
from ..._common.findings import Code, Finding
from ..._common.wording import some
from .down_nodes import why_unavailable
from .machine_config import path_of
from .pool import Pool, degraded_lines, failure_on, is_done, is_paused, is_updated, machine_state, members, target_of

POOL_DEGRADED = Code("pool_degraded", "error", "The operator has failed on a node of the pool.")
POOL_STALLED = Code("pool_stalled", "error", "The operator has finished no node in the time allowed.")
POOL_DIVERTED = Code(
    "pool_diverted", "error", "Someone paused the pool, or gave it another change, during our rollout."
)


@dataclass(frozen=True)
class Timeouts:
    """Seconds for the next node, for one drain, and for a failure that was there at the start to clear."""

    node: float
    drain: float
    old_failure: float


class PoolWatch:
    def __init__(
        self, api: ApiClient, pool: Pool, target: str, timeouts: Timeouts, tick: Tick, passed_over: Collection[str] = ()
    ) -> None:
        """The nodes in `passed_over` are not waited for while they stay down."""
        self.down = {name_of(node): why_unavailable(node) or "" for node in pool.nodes if name_of(node) in passed_over}
        self.api = api
        self.pool = pool
        self.target = target
        self.timeouts = timeouts
        self.tick = tick
        self.raw = pool.raw
        self.nodes: Sequence[Json] = pool.nodes
        self._reported: set[str] = set()
        self._arrived: list[str] = []
        self._cordoned_since: dict[str, float] = {}
        self._old_failures = {name_of(node): failure_on(node) for node in pool.nodes}
        self._old_failures_due = self.tick.clock.monotonic() + timeouts.old_failure

    @property
    def remaining(self) -> list[str]:
        """The nodes that the operator had not finished at the last look."""
        return [name_of(node) for node in self.nodes if not is_done(node, self.target)]

    def finished_nodes(self) -> Iterator[list[str]]:
        """Yields nodes as the operator finishes them, and ends when the whole pool says so too."""
        while True:
            if not self._wait():
                raise Refused([self._stalled()])
            if not self._arrived:
                return
            self._reported.update(self._arrived)
            yield self._arrived

    def _wait(self) -> bool:
        deadline = self.tick.clock.monotonic() + self.timeouts.node
        while True:
            try:
                return poll(self._look, max(0, deadline - self.tick.clock.monotonic()), self.tick)
            except ApiError as error:
                # After a single node's reboot, tokens are refused until the OAuth server is back too.
                if not (self.pool.single_node and error.status in (401, 403)) or self.tick.clock.monotonic() > deadline:
                    raise
                self.tick.clock.sleep(LONGEST_PAUSE)

    def _look(self) -> str | None:
        pools = {name_of(each): each for each in self.api.items(path_of("MachineConfigPool"))}
        if self.pool.name not in pools:
            raise self._diverted("was deleted")
        self.raw = pools[self.pool.name]
        nodes = members(self.raw, pools.values(), self.api.items("/api/v1/nodes"))
        self.down = {
            name_of(node): why for node in nodes if name_of(node) in self.down and (why := why_unavailable(node))
        }
        self.nodes = [node for node in nodes if name_of(node) not in self.down]
        if target_of(self.raw) != self.target:
            raise self._diverted(f"now has the target {target_of(self.raw)}, not our {self.target}")
        if trouble := [*self._failures(), *self._stuck_drains()]:
            raise Refused(trouble)

        back = [node for node in self.nodes if is_done(node, self.target) and is_ready(node) and not is_cordoned(node)]
        self._arrived = [name for name in map(name_of, back) if name not in self._reported]
        waiting = [node for node in self.nodes if name_of(node) not in self._reported]
        if self._arrived or (not waiting and (self.down or is_updated(self.raw))):
            return None
        busy = [node for node in waiting if machine_state(node, "desiredConfig") == self.target]
        if is_paused(self.raw) and waiting and not busy:
            raise self._diverted("was paused by someone else")
        count = f"pool {self.pool.name}: {len(self.nodes) - len(waiting)} of {len(self.nodes)} nodes done"
        return f"{count}; {some([_state(node) for node in busy])}" if busy else count

    def _failures(self) -> Iterator[Finding]:
        for node in self.nodes:
            name, failure = name_of(node), failure_on(node)
            is_old = failure == self._old_failures.get(name) and self.tick.clock.monotonic() < self._old_failures_due
            if failure and not is_old:
                yield POOL_DEGRADED.finding(
                    f"The operator reports {name} as {failure}.",
                    "Read the log of the node's machine-config-daemon in openshift-machine-config-operator.",
                    name,
                )

    def _stuck_drains(self) -> Iterator[Finding]:
        now = self.tick.clock.monotonic()
        draining = [name_of(node) for node in self.nodes if is_cordoned(node) and not is_done(node, self.target)]
        self._cordoned_since = {name: self._cordoned_since.get(name, now) for name in draining}
        for name, since in self._cordoned_since.items():
            if now - since > self.timeouts.drain and not self.pool.single_node:
                pods = [pod for pod in pods_on(self.api, name) if _holds_the_drain(pod)]
                budgets = budgets_for(self.api, pods)
                yield from (stuck_pod(pod, budgets, self.timeouts.drain) for pod in pods)

    def _stalled(self) -> Finding:
        waiting = [node for node in self.nodes if name_of(node) not in self._reported]
        waiting.sort(key=lambda node: machine_state(node, "desiredConfig") != self.target)
        seen = some([_state(node) for node in waiting]) or "every node is done, but the pool is not Updated"
        return POOL_STALLED.finding(
            f"The pool {self.pool.name} has finished no node in {self.timeouts.node:g} s: {seen}. "
            f"{' | '.join(degraded_lines(self.raw))}".strip(),
            "Look at that node's console and kubelet. If it is only slow, raise cpu_manager_platform_timeout.",
        )

    def _diverted(self, what: str) -> CpuManagerError:
        return CpuManagerError(f"The pool {self.pool.name} {what}.", "Find out who did that, and why.", POOL_DIVERTED)


def _holds_the_drain(pod: Json) -> bool:
    """Unlike ours, the operator's drain waits for the object to go, also when only finalizers remain of a pod."""
    is_awaited = must_leave(pod) or (is_terminating(pod) and not stays_on_node(pod))
    return is_awaited and not tolerates_cordon(pod)


def stuck_pod(pod: Json, budgets: Collection[Json], waited: float) -> Finding:
    over_it = covering(budgets, pod)
    if is_terminating(pod):
        finalizers = ", ".join(pod["metadata"].get("finalizers") or ())
        cause = "it is still terminating" + (f", with the finalizers {finalizers}" if finalizers else "")
    elif over_it:
        cause = f"it is under the budget {describe(over_it[0])}"
    else:
        cause = "the operator has not evicted it"
    return DRAIN_TIMEOUT.finding(
        f"Pod {full_name(pod)} is still on {node_of(pod)} after {waited:g} s of the operator's drain: {cause}.",
        "Remove that cause, or raise cpu_manager_drain_timeout.",
        node_of(pod),
    )


def _state(node: Json) -> str:
    flags = [text for text, holds in (("cordoned", is_cordoned(node)), ("not Ready", not is_ready(node))) if holds]
    told = ", ".join([machine_state(node, "state") or "unknown", *flags])
    return f"{name_of(node)} ({told}, on {machine_state(node, 'currentConfig')})"
