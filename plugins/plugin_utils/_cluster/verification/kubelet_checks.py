"""Checks of a restarted kubelet through the API. Ready alone proves nothing: it stays true through a crash loop."""

from __future__ import annotations

import re

from ..._common.checks import CheckResult
from ..._kubelet.quantity import millicores
from ..._kubelet.settings import configz_differences
from ..client import ApiError, Json
from ..kubelet_api import CLOSED, NO_ANSWER, ask_kubelet
from ..nodes import boot_id_of, heartbeat, is_ready, read_node, same_id
from ..objects import condition, status_of, timestamp
from .runner import Expectation, Subject, Verification

_STEADY_SECONDS = 2
_STEADY_ANSWERS = 8


def ready(verification: Verification, subject: Subject) -> CheckResult:
    node, expected = read_node(verification.api, subject.node), subject.expected
    result = judge_ready(node, expected)
    # Heartbeats count whole seconds, and the next may be five minutes off.
    same_second = expected.restarted_at is not None and heartbeat(node) == int(expected.restarted_at)
    in_doubt = same_second and expected.seen_stable_for < _STEADY_SECONDS and "ready" not in subject.results
    if in_doubt and not result.failed and not _answers_steadily(verification, subject.node):
        detail = "the heartbeat is from the second of the restart, and the kubelet has not answered steadily"
        return CheckResult("ready", "failed", detail)
    return result


def configuration(verification: Verification, subject: Subject) -> CheckResult:
    if not subject.expected.settings:
        return CheckResult("configuration", "not_checked", "no expected settings were given")
    return judge_configuration(ask_kubelet(verification.api, subject.node, "configz"), subject.expected)


def allocatable(verification: Verification, subject: Subject) -> CheckResult:
    return judge_allocatable(read_node(verification.api, subject.node), subject.expected)


def runtime(verification: Verification, subject: Subject) -> CheckResult:
    """The Node and its pods stay Ready for half a minute after the kubelet or its runtime has stopped."""
    answer = ask_kubelet(verification.api, subject.node, "runningpods/")
    if not isinstance(answer, ApiError):
        return CheckResult("runtime", "passed", "the kubelet answers, and reaches its container runtime")
    if answer.status in (*CLOSED, NO_ANSWER):
        return CheckResult("runtime", "not_checked", f"/runningpods cannot be read: {answer.detail}")
    return CheckResult("runtime", "failed", f"the kubelet or its container runtime does not answer: {answer.detail}")


def _posts_no_heartbeat(node: Json) -> bool:
    """Once restarted, kubelets 1.32.0 to 1.32.2 post their status only when something in it changes."""
    version = (status_of(node).get("nodeInfo") or {}).get("kubeletVersion") or ""
    return re.match(r"v1\.32\.[012]\b", version) is not None


def _answers_steadily(verification: Verification, name: str) -> bool:
    """A kubelet in a crash loop rarely answers."""
    for __ in range(_STEADY_ANSWERS):
        answer = ask_kubelet(verification.api, name, "configz")
        if isinstance(answer, ApiError):
            return answer.status in CLOSED
        verification.tick.clock.sleep(_STEADY_SECONDS / _STEADY_ANSWERS)
    return True


def judge_ready(node: Json, expected: Expectation) -> CheckResult:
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
    if beat < int(expected.restarted_at) and _posts_no_heartbeat(node):
        if expected.seen_started:
            return CheckResult("ready", "passed", "Ready, and the node itself has seen the kubelet start")
        return CheckResult("ready", "not_checked", f"this kubelet version posts no heartbeat after a restart ({times})")
    if beat < int(expected.restarted_at):
        return CheckResult("ready", "failed", f"the Node's Ready is left over from before the restart ({times})")
    return CheckResult("ready", "passed", f"Ready since the restart ({times})")


def judge_configuration(answer: Json | ApiError, expected: Expectation) -> CheckResult:
    if isinstance(answer, ApiError):
        detail = f"/configz cannot be read: {answer.detail}"
        return CheckResult("configuration", "not_checked" if answer.status in CLOSED else "failed", detail)
    differences = configz_differences(expected.settings, answer.get("kubeletconfig") or {})
    if differences:
        return CheckResult("configuration", "failed", "in the running kubelet " + "; ".join(differences))
    return CheckResult(
        "configuration", "passed", f"the running kubelet has the expected {', '.join(expected.settings)}"
    )


def judge_allocatable(node: Json, expected: Expectation) -> CheckResult:
    if expected.allocatable_millicores is None:
        return CheckResult("allocatable", "not_checked", "no expected value was given")
    found = millicores((status_of(node).get("allocatable") or {}).get("cpu", "0"))
    if found != expected.allocatable_millicores:
        return CheckResult(
            "allocatable", "failed", f"allocatable CPU is {found}m, expected {expected.allocatable_millicores}m"
        )
    return CheckResult("allocatable", "passed", f"allocatable CPU is {found}m")
