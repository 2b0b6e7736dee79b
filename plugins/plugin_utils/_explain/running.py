"""A pod that a kubelet has admitted: the model, the state file and each container's real cpuset, side by side."""

from __future__ import annotations

from collections.abc import Iterator

from .._cluster.client import Json
from .._cluster.objects import annotations_of, condition, status_of
from .._common.findings import Code, Finding
from .._common.wording import counted
from .._kubelet.admission import Pod, read_pod
from .._kubelet.admission.kubelet import POD_POOL
from .._kubelet.cpuset import format_cpuset, parse_cpuset
from .._node.cpusets import STALE_CPUSET
from .._node.reading import Reading
from .._report.pinning import ContainerReport
from .causes import causes_of, reasons_of
from .nodes import NodeView
from .surroundings import disturbances, kernel_limits, surroundings_of

CPUSET_MISMATCH = Code("cpuset_mismatch", "warning", "A container's real cpuset is not what the state file gives it.")
STATE_MISMATCH = Code("state_mismatch", "warning", "The state file does not give a container what the model expects.")
INIT_CPUS_KEPT = Code("init_cpus_kept", "info", "A pod keeps CPUs that only an init container used.")
RESIZE_INFEASIBLE = Code("resize_infeasible", "warning", "The kubelet refuses to resize a pod in place.")

# OpenShift's runtime keeps these pods on the reserved CPUs, whatever the state file says.
_MANAGEMENT = "target.workload.openshift.io/management"


def containers_by_model(manifest: Json, view: NodeView, has_pool: bool = False) -> list[ContainerReport]:
    """Where the model says that CPUs are due, `pinned` stays open: only the node can confirm it."""
    pod = read_pod(manifest, "")
    reasons = reasons_of(pod, view, has_pool)
    return [
        {
            "name": name,
            "kind": kind,
            "pinned": False if (code := reasons[name]) else None,
            "why_not": code.name if code else None,
            "due_cpus": 0 if code else dict(amounts)["cpu"] // 1000,
            "assigned_cpus": None,
            "real_cpus": None,
            "surroundings": None,
        }
        for name, kind, amounts in pod.containers
    ]


def examine(manifest: Json, view: NodeView) -> tuple[list[ContainerReport], list[Finding]]:
    pod, state = read_pod(manifest, ""), view.cpu_state
    has_pool = state is not None and pod.key in state.pod_entries
    containers = containers_by_model(manifest, view, has_pool)
    findings: list[Finding] = []
    if view.reading:
        for container in containers:
            findings += _compare(container, manifest, pod, view, view.reading)
        findings += _kept_by_init(containers)
    reasons = {container["why_not"] for container in containers if container["kind"] != "init"}
    causes = [cause for cause in causes_of(manifest, view, has_pool) if cause.code in reasons]
    return containers, [*causes, *findings, *_resize(manifest)]


def _compare(container: ContainerReport, manifest: Json, pod: Pod, view: NodeView, reading: Reading) -> list[Finding]:
    """Fills in what the node says of the container."""
    name, status = container["name"], _status(manifest, container["name"])
    assigned, real = _assigned(view, pod.key, name, status), _real(reading, pod.key, name)
    container["assigned_cpus"] = format_cpuset(assigned) if assigned else None
    container["real_cpus"] = format_cpuset(real) if real else None
    is_running = "running" in (status.get("state") or {})
    if container["kind"] == "init" and not is_running:
        return []

    findings = []
    if container["why_not"] != POD_POOL.name and (assigned or is_running):
        if len(assigned) != container["due_cpus"]:
            findings.append(_state_mismatch(container))
        if assigned or container["due_cpus"]:
            container["pinned"], container["why_not"] = bool(assigned), None if assigned else STATE_MISMATCH.name
    if real and _MANAGEMENT not in annotations_of(manifest) and (wrong := _wrong_cpuset(view, name, assigned, real)):
        findings.append(wrong)
        if container["pinned"]:
            container["pinned"], container["why_not"] = False, wrong.code
    if assigned and container["why_not"] != POD_POOL.name:
        container["surroundings"] = around = surroundings_of(view, reading, pod.key, name, assigned)
        findings += disturbances(view, reading, name, assigned, around)
    return [*findings, *kernel_limits(reading, pod.key, name, real or assigned or _shared_pool(view))]


def _status(manifest: Json, name: str) -> Json:
    status = status_of(manifest)
    statuses = [*(status.get("initContainerStatuses") or ()), *(status.get("containerStatuses") or ())]
    return next((each for each in statuses if each.get("name") == name), {})


def _assigned(view: NodeView, key: str, name: str, status: Json) -> frozenset[int]:
    state = view.cpu_state
    if state and state.by_container_id:
        key = name = (status.get("containerID") or "").rpartition("/")[2]
    return state.entries.get(key, {}).get(name, frozenset()) if state else frozenset()


def _real(reading: Reading, key: str, name: str) -> frozenset[int]:
    found = (each for each in reading.snapshot.raw["containers"] if (each["pod_uid"], each["container"]) == (key, name))
    return next((parse_cpuset(each["cpus"]) for each in found), frozenset())


def _shared_pool(view: NodeView) -> frozenset[int]:
    state = view.cpu_state
    return state.default_cpus if state and state.default_cpus else view.rules.topology.online


def _state_mismatch(container: ContainerReport) -> Finding:
    has = f"CPUs {container['assigned_cpus']}" if container["assigned_cpus"] else "none"
    due = counted(container["due_cpus"] or 0, "exclusive CPU")
    return STATE_MISMATCH.finding(
        f"By the kubelet's rules {container['name']} is due {due}, and the state file gives it {has}.",
        "Delete the pod, so that it is admitted anew. The `audit` playbook checks the state file itself.",
    )


def _wrong_cpuset(view: NodeView, name: str, assigned: frozenset[int], real: frozenset[int]) -> Finding | None:
    expected = assigned or _shared_pool(view)
    if real == expected:
        return None
    if view.rules.reserved_cpus is None:
        message = f"{name} keeps to CPUs {format_cpuset(real)}, although the policy is none."
        return STALE_CPUSET.finding(message, "Delete the pod, so that it is created anew on all CPUs.")
    gives = "gives it" if assigned else "puts it in the shared pool,"
    return CPUSET_MISMATCH.finding(
        f"The cgroup of {name} has CPUs {format_cpuset(real)}, and the state file {gives} {format_cpuset(expected)}.",
        "If this outlasts the kubelet's reconcile period, 10 s by default, something else has written the cpuset."
        " Stop that, and delete the pod: the kubelet does not undo such an edit.",
    )


def _kept_by_init(containers: list[ContainerReport]) -> Iterator[Finding]:
    held = {each["name"]: parse_cpuset(each["assigned_cpus"] or "") for each in containers}
    in_use = frozenset().union(*(held[each["name"]] for each in containers if each["kind"] != "init" or each["pinned"]))
    for each in containers:
        if each["kind"] == "init" and (kept := held[each["name"]] - in_use):
            yield INIT_CPUS_KEPT.finding(
                f"CPUs {format_cpuset(kept)} stay with the init container {each['name']}, and nothing uses them.",
                f"Let {each['name']} ask for no more whole CPUs than the other containers, or for a fraction.",
            )


def _resize(manifest: Json) -> Iterator[Finding]:
    pending = condition(manifest, "PodResizePending")
    if "Infeasible" in (pending.get("reason"), status_of(manifest).get("resize")):
        said = f" It says: {pending['message'].rstrip('.')}." if pending.get("message") else ""
        yield RESIZE_INFEASIBLE.finding(
            f"The kubelet refuses the pod's resize, so the pod keeps what it had.{said}",
            "Change the resources in the pod's workload, or create the pod anew.",
        )
