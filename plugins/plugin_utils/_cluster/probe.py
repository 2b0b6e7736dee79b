"""A short-lived Guaranteed pod that reports which CPUs the kernel lets it use."""

from __future__ import annotations

import contextlib
import hashlib
import re
from collections.abc import Collection

from .._common.checks import CheckResult
from .._common.errors import CpuManagerError
from .._common.findings import Code
from .._kubelet.cpuset import format_cpuset, parse_cpuset
from .._kubelet.quantity import millicores
from .client import AGENT, ApiClient, ApiError, Json
from .nodes import read_node
from .objects import namespaced, status_of
from .pods import is_finished, phase_of, state_of, waiting_states
from .waiting import Tick, patiently, poll, silent

PROBE_REFUSED = Code("probe_not_allowed", "error", "The API server would refuse the probe pod that was asked for.")

NAME_PREFIX = "cpu-manager-probe-"
CLEAN_UP_SECONDS = 30

# Shell built-ins only, so that any image with `sh` will do. The answer is the termination message, which needs no
# access to logs. The pause covers kubelets that set the cpuset just after the start.
_SCRIPT = """
sleep 1
{
  while read -r key value; do
    case $key in Cpus_allowed_list:) echo "allowed=$value" ;; esac
  done < /proc/self/status
  for file in /sys/fs/cgroup/cpuset.cpus.effective /sys/fs/cgroup/cpuset/cpuset.cpus; do
    if [ -r $file ]; then echo cgroup=yes; fi
  done
} > /dev/termination-log
"""
_CANNOT_RUN = (
    "ErrImagePull",
    "ImagePullBackOff",
    "ErrImageNeverPull",
    "InvalidImageName",
    "CreateContainerConfigError",
)


def is_probe_name(full_name: str) -> bool:
    return full_name.partition("/")[2].startswith(NAME_PREFIX)


def probe_manifest(node: str, image: str, cpus: int, timeout: float) -> Json:
    resources = {"cpu": str(cpus), "memory": "64Mi"}
    container = {
        "name": "probe",
        "image": image,
        "imagePullPolicy": "IfNotPresent",
        "command": ["sh", "-c", _SCRIPT],
        "resources": {"requests": resources, "limits": resources},
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            # One name for each node, so that a run removes what a killed one left.
            "name": NAME_PREFIX + hashlib.sha256(node.encode()).hexdigest()[:12],
            "labels": {"app.kubernetes.io/managed-by": AGENT},
        },
        "spec": {
            "nodeName": node,
            "restartPolicy": "Never",
            "activeDeadlineSeconds": int(timeout) + 1,
            "terminationGracePeriodSeconds": 1,
            "automountServiceAccountToken": False,
            "tolerations": [{"operator": "Exists"}],
            "securityContext": {"runAsNonRoot": True, "runAsUser": 65534, "seccompProfile": {"type": "RuntimeDefault"}},
            "containers": [container],
        },
    }


def judge_probe(pod: Json, cpus: int, node_cpus: int, reserved: Collection[int] = ()) -> CheckResult:
    status = status_of(pod)
    if status.get("reason") == "UnexpectedAdmissionError":
        return CheckResult("probe", "failed", f"the kubelet rejected the probe pod: {state_of(pod)}")
    container: Json = (status.get("containerStatuses") or [{}])[0]
    ended = container.get("state", {}).get("terminated") or {}
    output = ended.get("message") or ""
    answer = re.search(r"^allowed=(\d[\d,-]*)$", output, re.MULTILINE)
    if phase_of(pod) != "Succeeded" or not answer:
        seen = (
            f"it ended with code {ended.get('exitCode')} and no answer; the image needs `sh`"
            if ended
            else state_of(pod)
        )
        return CheckResult("probe", "not_checked", f"the probe pod did not report: {seen}")
    allowed = parse_cpuset(answer.group(1))
    seen = f"the probe pod asked for {cpus} CPU and may use {format_cpuset(allowed)}"
    if "cgroup=yes" not in output:
        return CheckResult("probe", "not_checked", f"{seen}, but it sees no cpuset cgroup, so nothing can pin it")
    if len(allowed) != cpus or len(allowed) >= node_cpus:
        return CheckResult("probe", "failed", f"{seen}, which are not exclusive")
    if allowed & set(reserved):
        return CheckResult("probe", "failed", f"{seen}, of which {format_cpuset(allowed & set(reserved))} is reserved")
    return CheckResult("probe", "passed", seen)


def run_probe(
    api: ApiClient,
    name: str,
    image: str,
    timeout: float,
    tick: Tick,
    namespace: str = "default",
    cpus: int = 1,
    reserved: Collection[int] = (),
) -> CheckResult:
    """Works on a cordoned node. Under `full-pcpus-only`, `cpus` must be a multiple of the threads in a core."""
    manifest = probe_manifest(name, image, cpus, timeout)
    path = namespaced(namespace, "pods", manifest["metadata"]["name"])
    node = patiently(lambda: read_node(api, name), timeout, tick)
    pod: Json = {}

    def look() -> str | None:
        nonlocal pod
        pod = api.find(path) or api.create(namespaced(namespace, "pods"), manifest)
        if is_finished(pod) or any(state.get("reason") in _CANNOT_RUN for state in waiting_states(pod)):
            return None
        return f"waiting for the probe pod on {name}: {state_of(pod)}"

    try:
        _remove(api, path, tick)
        poll(look, timeout, tick)
    except ApiError as error:
        if error.transient:
            raise
        return CheckResult("probe", "failed", f"the probe pod cannot be created in {namespace}: {error.detail}")
    finally:
        # The tick may be what failed, and must not stop the removal.
        with contextlib.suppress(ApiError):
            _remove(api, path, silent)
    return judge_probe(pod, cpus, millicores(status_of(node)["capacity"]["cpu"]) // 1000, reserved)


def require_probe_allowed(api: ApiClient, node: str, image: str, namespace: str) -> None:
    """Dry runs, which meet the same permissions, quotas and admission rules as the probe will."""
    manifest = probe_manifest(node, image, 1, CLEAN_UP_SECONDS)
    path = namespaced(namespace, "pods", manifest["metadata"]["name"])
    try:
        if api.find(path) is None:
            api.create(namespaced(namespace, "pods"), manifest, dryRun="All")
        api.delete(path, {"dryRun": ["All"]})
    except ApiError as error:
        if error.transient:
            raise
        raise CpuManagerError(
            f"The probe pod cannot run in the namespace {namespace}: {error.detail}.",
            "Bind the role cpu-manager-probe of examples/rbac.yml there, choose another cpu_manager_probe_namespace, "
            "or run the playbook without cpu_manager_probe_image.",
            PROBE_REFUSED,
        ) from None


def _remove(api: ApiClient, path: str, tick: Tick) -> None:
    def look() -> str | None:
        return "removing the probe pod" if api.delete(path) and api.find(path) else None

    if not poll(look, CLEAN_UP_SECONDS, tick):
        api.delete(path, {"gracePeriodSeconds": 0})
