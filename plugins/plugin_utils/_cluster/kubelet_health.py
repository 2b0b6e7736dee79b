"""Proof that a restarted kubelet works. Ready alone is none: it stays true through a crash loop."""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from .._common.checks import CheckResult
from .._common.wording import some
from .._kubelet.quantity import millicores
from .._kubelet.settings import configz_differences
from .client import ApiClient, ApiError, ApiUnreachable, Json, concurrently
from .nodes import boot_id_of, heartbeat, is_ready, node_path, read_node, same_id
from .objects import condition, status_of, timestamp
from .waiting import Tick, poll

# Answers of the node proxy that waiting will not change: no permission, or the kubelet's debugging handlers are off.
CLOSED = (401, 403, 404, 405)
STEADY_SECONDS = 2


@dataclass(frozen=True)
class Expectation:
    """`restarted_at`: when the old kubelet had exited, in epoch seconds on the node's clock."""

    restarted_at: float | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    allocatable_millicores: int | None = None
    boot_id: str | None = None
    seen_stable_for: float = 0  # seconds for which the node has watched the new process keep running


def ask_kubelet(api: ApiClient, name: str, path: str) -> Json | ApiError:
    """The kubelet's own answer through the API server, or why there is none."""
    try:
        return api.get(f"{node_path(name)}/proxy/{path}")
    except ApiUnreachable:
        # A kubelet behind a firewall makes the request time out although the API server is there.
        api.get(node_path(name))
        return ApiError("the kubelet does not answer the API server", "", 504)
    except ApiError as error:
        return error


def live_settings(api: ApiClient, name: str) -> Json | None:
    """The running kubelet's whole configuration, or None if it cannot be asked."""
    answer = ask_kubelet(api, name, "configz")
    return None if isinstance(answer, ApiError) else answer.get("kubeletconfig")


def check_ready(node: Json, expected: Expectation) -> CheckResult:
    beat = heartbeat(node)
    if expected.boot_id and not same_id(expected.boot_id, boot_id_of(node)):
        return CheckResult(
            "ready", "failed", f"the Node has the boot id {boot_id_of(node)}, and the host {expected.boot_id}"
        )
    if not is_ready(node) or beat is None:
        told = (condition(node, "Ready").get("message") or "no status was posted").rstrip(".")
        return CheckResult("ready", "failed", f"the Node is not Ready: {told}")
    if expected.restarted_at is None:
        return CheckResult(
            "ready", "passed", f"Ready, last heartbeat at {timestamp(beat)}; no restart time to compare with"
        )
    times = f"heartbeat at {timestamp(beat)}, restart at {timestamp(expected.restarted_at)}"
    if beat < int(expected.restarted_at):
        return CheckResult("ready", "failed", f"the Node's Ready is left over from before the restart ({times})")
    return CheckResult("ready", "passed", f"Ready since the restart ({times})")


def check_configuration(answer: Json | ApiError, expected: Expectation) -> CheckResult:
    if isinstance(answer, ApiError):
        detail = f"/configz cannot be read: {answer.detail}"
        return CheckResult("configuration", "not_checked" if answer.status in CLOSED else "failed", detail)
    differences = configz_differences(expected.settings, answer.get("kubeletconfig") or {})
    if differences:
        return CheckResult("configuration", "failed", "in the running kubelet " + "; ".join(differences))
    return CheckResult(
        "configuration", "passed", f"the running kubelet has the expected {', '.join(expected.settings)}"
    )


def check_allocatable(node: Json, expected: Expectation) -> CheckResult:
    if expected.allocatable_millicores is None:
        return CheckResult("allocatable", "not_checked", "no expected value was given")
    found = millicores((status_of(node).get("allocatable") or {}).get("cpu", "0"))
    if found != expected.allocatable_millicores:
        return CheckResult(
            "allocatable", "failed", f"allocatable CPU is {found}m, expected {expected.allocatable_millicores}m"
        )
    return CheckResult("allocatable", "passed", f"allocatable CPU is {found}m")


class _KubeletWatch:
    def __init__(self, api: ApiClient, name: str, expected: Expectation) -> None:
        self.api = api
        self.name = name
        self.expected = expected
        self.checks: list[CheckResult] = []
        self.answering_since: float | None = None

    def look(self) -> None:
        node = read_node(self.api, self.name)
        ready = check_ready(node, self.expected)
        restarted_at = self.expected.restarted_at
        tied = ready.result == "passed" and restarted_at is not None and heartbeat(node) == int(restarted_at)
        configuration = CheckResult("configuration", "not_checked", "no expected settings were given")
        if self.expected.settings or tied:
            answer = ask_kubelet(self.api, self.name, "configz")
            if self.expected.settings:
                configuration = check_configuration(answer, self.expected)
            if tied and self.expected.seen_stable_for < STEADY_SECONDS and not self._steady(answer):
                detail = "the heartbeat is from the second of the restart, and the kubelet has not answered steadily"
                ready = CheckResult("ready", "failed", detail)
        self.checks = [ready, configuration, check_allocatable(node, self.expected)]

    def _steady(self, answer: Json | ApiError) -> bool:
        """Heartbeats count whole seconds, and the next may be five minutes off. A looping kubelet rarely answers."""
        if isinstance(answer, ApiError):
            self.answering_since = None
            return answer.status in CLOSED
        self.answering_since = self.answering_since or time.monotonic()
        return time.monotonic() - self.answering_since >= STEADY_SECONDS

    @property
    def problem(self) -> str | None:
        return next((check.detail for check in self.checks if check.result == "failed"), None)


def verify_kubelets(
    api: ApiClient, expectations: Mapping[str, Expectation], timeout: float, tick: Tick
) -> dict[str, list[CheckResult]]:
    """Wait until no check fails on any node. When time runs out, the failed checks are returned, not raised."""
    watches = [_KubeletWatch(api, name, expected) for name, expected in expectations.items()]

    def look() -> str | None:
        concurrently(_KubeletWatch.look, [watch for watch in watches if watch.problem or not watch.checks])
        failing = [watch for watch in watches if watch.problem]
        if not failing:
            return None
        return f"waiting for the kubelet on {some([watch.name for watch in failing])}: {failing[0].problem}"

    poll(look, timeout, tick)
    return {watch.name: watch.checks for watch in watches}


def verify_kubelet(
    api: ApiClient, name: str, expectation: Expectation, timeout: float, tick: Tick
) -> list[CheckResult]:
    return verify_kubelets(api, {name: expectation}, timeout, tick)[name]
