"""Do containers really run on the CPUs that the state file gives them?"""

from __future__ import annotations

from .._common.checks import CheckResult
from .._common.findings import Code, Finding
from .._kubelet.cpuset import format_cpuset, parse_cpuset
from .protocol import Container, PinnedContainer
from .reading import Reading

STALE_CPUSET = Code("stale_cpuset", "warning", "A container keeps the CPUs that an earlier policy gave it.")

CHECK = "pinned cpusets"


def expected_cpusets(reading: Reading) -> list[PinnedContainer]:
    state = reading.cpu_state
    return [
        {"pod_uid": pod_uid, "container": container, "cpus": sorted(cpus)}
        for pod_uid, containers in (state.entries if state else {}).items()
        for container, cpus in containers.items()
    ]


def _containers(reading: Reading) -> dict[tuple[str, str], Container]:
    return {(found["pod_uid"], found["container"]): found for found in reading.snapshot.raw["containers"]}


def exclusive(reading: Reading) -> list[dict[str, str]]:
    names = reading.snapshot.raw["pod_names"]
    return [
        {
            "pod": names.get(pin["pod_uid"], pin["pod_uid"]),
            "container": pin["container"],
            "cpus": format_cpuset(pin["cpus"]),
        }
        for pin in expected_cpusets(reading)
    ]


def check_pins(reading: Reading) -> CheckResult | None:
    """None if nothing is pinned. Entries of containers that have ended are normal, and passed over."""
    pins = expected_cpusets(reading)
    if not pins:
        return None
    containers = _containers(reading)
    running = [(pin, containers[key]) for pin in pins if (key := (pin["pod_uid"], pin["container"])) in containers]
    wrong = [
        f"{real['pod']} ({real['container']}) runs on {real['cpus']}, but the state says {format_cpuset(pin['cpus'])}"
        for pin, real in running
        if real["cpus"] and parse_cpuset(real["cpus"]) != frozenset(pin["cpus"])
    ]
    if wrong:
        return CheckResult(CHECK, "failed", "; ".join(wrong))
    if not containers or not all(real["cpus"] for __, real in running):
        return CheckResult(CHECK, "not_checked", "the containers' cpusets cannot be read on this node")
    if not running:
        return CheckResult(CHECK, "not_checked", "no pinned container is running")
    return CheckResult(
        CHECK, "passed", "; ".join(f"{real['pod']} ({real['container']}) on {real['cpus']}" for __, real in running)
    )


def stale_cpusets(reading: Reading) -> list[Finding]:
    """Under `none` nothing moves a container, so each keeps its last cpuset until it is created anew."""
    state = reading.cpu_state
    if state is None or state.policy != "none":
        return []
    stale = [
        f"{found['pod']} ({found['container']}) on {found['cpus']}"
        for found in _containers(reading).values()
        if found["cpus"] and parse_cpuset(found["cpus"]) != reading.topology.online
    ]
    if not stale:
        return []
    message = f"These containers stay pinned although the policy is none: {'; '.join(stale)}."
    return [STALE_CPUSET.finding(message, "Delete their pods, so that they are created anew on all CPUs.")]
