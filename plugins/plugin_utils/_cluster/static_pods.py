"""Are a node's static pods really running? Their mirrors can say so long after it stopped being true."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from .._common.checks import CheckResult
from .._common.errors import Refused
from .._common.findings import Code
from .._common.wording import some
from .client import ApiClient, ApiError, Json
from .kubelet_api import CLOSED, ask_kubelet
from .objects import annotations_of, full_name, labels_of, status_of
from .pods import is_mirror, is_terminating, phase_of, pods_on, state_of
from .waiting import Tick, poll

STATIC_POD_DOWN = Code("static_pod_not_running", "error", "A static pod was not running when the wait for it ended.")


def is_static(pod: Json) -> bool:
    return annotations_of(pod).get("kubernetes.io/config.source") in ("file", "http")


def unsettled_static_pods(
    node: str, own: Sequence[Json], mirrors: Sequence[Json], expected: Iterable[str], running: Sequence[Json] = ()
) -> dict[str, str]:
    """What is seen of each static pod that is not running.

    `own` is the kubelet's view. Old kubelets give no status there; for them `running` is the runtime's list.
    """
    by_name = {full_name(pod): pod for pod in own}
    problems = {}
    for manifest in expected:
        namespace, __, name = manifest.rpartition("/")
        wanted = f"{namespace}/{name}-{node.lower()}"
        if not any(known == wanted or (not namespace and known.endswith(wanted)) for known in by_name):
            problems[wanted.lstrip("/")] = "its manifest is on the node, but the kubelet has no such pod"
    for name, pod in by_name.items():
        if problem := _not_running(pod, running):
            problems[name] = problem
    for mirror in mirrors:
        if phase_of(mirror) == "Failed":
            problems[full_name(mirror)] = f"its mirror pod is Failed ({state_of(mirror)})"
        elif full_name(mirror) not in by_name:
            problems[full_name(mirror)] = "it has a mirror pod, but the kubelet has no such pod"
    return problems


def _not_running(pod: Json, running: Sequence[Json]) -> str | None:
    if phase_of(pod) == "Succeeded":
        return None
    statuses = status_of(pod).get("containerStatuses")
    if statuses:
        up = {each["name"] for each in statuses if each.get("ready") and "running" in (each.get("state") or {})}
    else:
        same = [each for each in running if each["metadata"].get("uid") == pod["metadata"].get("uid")]
        up = {container["name"] for each in same for container in each["spec"].get("containers") or ()}
    if phase_of(pod) != "Failed" and all(container["name"] in up for container in pod["spec"]["containers"]):
        return None
    revision = labels_of(pod).get("revision")
    return f"it is {state_of(pod)}" + (f", at revision {revision}" if revision else "")


class _StaticPodWatch:
    def __init__(self, api: ApiClient, name: str, expected: Sequence[str]) -> None:
        self.api = api
        self.name = name
        self.expected = expected
        self.problems: dict[str, str] = {}
        self.check = CheckResult("static_pods", "passed", "the node has no static pods")

    def look(self) -> str | None:
        mirrors = [pod for pod in pods_on(self.api, self.name) if is_mirror(pod) and not is_terminating(pod)]
        answer = ask_kubelet(self.api, self.name, "pods")
        if not isinstance(answer, ApiError):
            self._judge([pod for pod in answer.get("items") or () if is_static(pod)], mirrors)
        elif answer.status in CLOSED or not (mirrors or self.expected):
            self.problems = unsettled_static_pods(self.name, mirrors, mirrors, self.expected)
            detail = f"only mirror pods were seen, because the kubelet's /pods cannot be read: {answer.detail}"
            self.check = CheckResult("static_pods", "not_checked", detail)
        else:
            names = [full_name(mirror) for mirror in mirrors] or self.expected
            self.problems = dict.fromkeys(names, f"the kubelet cannot be asked ({answer.detail})")
        return f"waiting for static pods on {self.name}: {some(list(self.problems))}" if self.problems else None

    def _judge(self, own: list[Json], mirrors: list[Json]) -> None:
        running: list[Json] = []
        if not all(status_of(pod).get("containerStatuses") for pod in own):
            answer = ask_kubelet(self.api, self.name, "runningpods/")
            running = [] if isinstance(answer, ApiError) else answer.get("items") or []
        self.problems = unsettled_static_pods(self.name, own, mirrors, self.expected, running)
        detail = f"running: {', '.join(sorted(map(full_name, own)))}" if own else "the node has no static pods"
        self.check = CheckResult("static_pods", "passed", detail)


def wait_for_static_pods(
    api: ApiClient, name: str, timeout: float, tick: Tick, expected: Sequence[str] = ()
) -> CheckResult:
    """Raises `Refused` when time runs out. `expected` has each manifest's `metadata.name`, or "namespace/name"."""
    watch = _StaticPodWatch(api, name, expected)
    if poll(watch.look, timeout, tick):
        return watch.check
    raise Refused(
        STATIC_POD_DOWN.finding(
            f"Static pod {pod} on {name} is not running after {timeout:g} s: {seen}.",
            "The cause is not known. Read the kubelet's log and `crictl ps -a` on the node.",
            name,
        )
        for pod, seen in watch.problems.items()
    )
