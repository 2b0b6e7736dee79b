"""The edit of a PerformanceProfile that gives its pool some settings, or why there is none."""

from __future__ import annotations

import json
from collections.abc import Iterator

from ..._change.diagnosis import differences
from ..._cluster.client import Json
from ..._cluster.nodes import name_of
from ..._cluster.objects import annotations_of
from ..._common.errors import CpuManagerError
from ..._common.findings import Code, Finding
from ..._kubelet.cpuset import format_cpuset, parse_cpuset
from ..._kubelet.fields import MAP_FIELDS, Settings, go_boolean
from ..._kubelet.settings import merge_settings, needed_changes
from ..._node.flavor import OWNED_ELSEWHERE
from .annotations import Write, last_change_of
from .machine_config import isolated_in, settings_in, spec_of
from .pool import Pool, degraded_lines, selects
from .profile import ISOLATED, PROFILE, RESERVED, SNIPPET, TOPOLOGY, Profile

CANNOT_EXPRESS = Code("profile_cannot_express", "error", "A PerformanceProfile has no way to give a setting.")
NOT_APPLIED = Code("profile_not_applied", "error", "The node tuning operator is not applying a PerformanceProfile.")
SIDE_EFFECTS = Code("profile_side_effects", "warning", "The edit of a PerformanceProfile changes more than was asked.")

_PAUSE = "performance.openshift.io/pause-reconcile"
_DYNAMIC_RESOURCES = "performance.openshift.io/dra-resource-management"
_NOT_FROM_SNIPPET = ("cpuManagerPolicy", "cpuManagerReconcilePeriod", "reservedSystemCPUs", "topologyManagerPolicy")
_LIMITS = {
    "cpuManagerPolicy": ("fixes it at static", "Leave it out. Only deleting the profile ends the policy."),
    "cpuManagerReconcilePeriod": ("fixes it at 5s", "Leave it out."),
    "memoryManagerPolicy": (
        "forces Static under the topology policies restricted and single-numa-node",
        "Leave it out, or ask for the topologyManagerPolicy best-effort too.",
    ),
    "reservedMemory": (
        "fills it in under the topology policies restricted and single-numa-node",
        "Give it a value, or ask for the topologyManagerPolicy best-effort too.",
    ),
    "cpuManagerPolicyOptions": (
        "turns full-pcpus-only on under single-numa-node unless it is given",
        "Set full-pcpus-only to false instead of removing it.",
    ),
    "kubeReserved": ("fills in memory=500Mi unless it is given", "Give the memory a value instead of removing it."),
}


def profile_writes(pool: Pool, profile: Profile, settings: Settings) -> list[Write]:
    _require_own(pool, profile)
    require_applied(profile)
    before = profile.parts
    if not under_way(pool, profile):
        _require_in_step(profile)
    after = _edited(profile, settings)
    if profile.isolated(after) != profile.isolated(before) and not under_way(pool, profile):
        _require_kernel_arguments_follow(pool, profile)
    _require_ovs_kept_apart(pool, profile, after)
    return [] if after == before else [Write(PROFILE, profile.name, before, after)]


def under_way(pool: Pool, profile: Profile) -> Write | None:
    """The edit that an unfinished run makes or undoes, which the operator may not have taken up yet."""
    recorded = last_change_of(pool.raw) if pool.progress else []
    return next((write for write in recorded if (write.kind, write.name) == (PROFILE, profile.name)), None)


def as_kubelet_config(profile: Profile, before: Json | None, after: Json | None) -> Write:
    """What the node tuning operator writes when the profile's parts go from `before` to `after`."""
    spec = spec_of(profile.kubelet_config)
    specs = ({**spec, "kubeletConfig": profile.generated(parts or profile.parts)} for parts in (before, after))
    return Write("KubeletConfig", name_of(profile.kubelet_config), *specs)


def require_applied(profile: Profile) -> None:
    annotations = annotations_of(profile.raw)
    if annotations.get(_PAUSE) == "true":
        message = f"{profile} is paused, so the node tuning operator would ignore an edit."
        raise CpuManagerError(message, f"Remove its annotation {_PAUSE}.", NOT_APPLIED)
    if go_boolean(annotations.get(_DYNAMIC_RESOURCES)):
        raise CpuManagerError(
            f"{profile} leaves CPUs to dynamic resource allocation, and turns the kubelet's managers off.",
            f"To use them, remove its annotation {_DYNAMIC_RESOURCES}.",
            CANNOT_EXPRESS,
        )


def side_effects(profile: Profile, before: Json, after: Json, asked: Settings) -> Settings:
    """What the operator changes of its own accord between those parts, as a patch."""
    was, will_be = (settings_in(profile.generated(parts)) for parts in (before, after))
    wanted: Settings = {**dict.fromkeys(was), **will_be}
    for name in MAP_FIELDS.intersection(was):
        wanted[name] = {**dict.fromkeys(was[name]), **will_be.get(name, {})}
    return needed_changes(merge_settings(was, asked), wanted)


def profile_cautions(profile: Profile, write: Write, asked: Settings) -> Iterator[Finding]:
    before, after = write.before or {}, write.after or {}
    if effects := side_effects(profile, before, after, asked):
        told = "; ".join(f"{name} to {_told(value)}" for name, value in effects.items())
        yield SIDE_EFFECTS.finding(
            f"With this edit of {profile}, the node tuning operator also changes {told}.",
            "None needed, if that is wanted. The plan and the checks include it.",
        )
    if before[ISOLATED] != after[ISOLATED]:
        yield SIDE_EFFECTS.finding(
            f"{ISOLATED} of {profile} goes from {before[ISOLATED]} to {after[ISOLATED]}. TuneD retunes all nodes of "
            "the pool for that at once, before their drains and even if the pool is paused.",
            "Choose a time at which pinned pods can bear more latency until their node's reboot.",
        )


def _told(value: object) -> str:
    return "its default" if value is None else value if isinstance(value, str) else json.dumps(value)


def _edited(profile: Profile, settings: Settings) -> Json:
    parts = profile.parts

    def missing() -> Settings:
        return needed_changes(profile.generated(parts), settings)

    def for_snippet() -> Settings:
        return {name: value for name, value in missing().items() if name not in _NOT_FROM_SNIPPET}

    needed = missing()
    if "reservedSystemCPUs" in needed:
        parts.update(_cpu_lists(profile, parse_cpuset(needed["reservedSystemCPUs"] or "")))
    # First, since it may spare the operator a sum that it cannot make.
    if needed.get("reservedMemory"):
        parts[SNIPPET] = _snippet_with(profile, parts, {"reservedMemory": needed["reservedMemory"]})
    if "topologyManagerPolicy" in needed:
        parts[TOPOLOGY] = needed["topologyManagerPolicy"] or "none"
    for __ in range(2):  # a new reservation moves the operator's reservedMemory, which may have been asked to stay
        parts[SNIPPET] = _snippet_with(profile, parts, for_snippet())
    # What is removed from systemReserved falls back to a default, with a profile or without.
    if refused := [name for name in missing() if name != "systemReserved"]:
        why = "; ".join(f"{name}, since it {_LIMITS[name][0]}" for name in refused)
        remedy = " ".join(f"For {name}: {_LIMITS[name][1]}" for name in refused)
        raise CpuManagerError(f"{profile} owns the pool's settings, and cannot give {why}.", remedy, CANNOT_EXPRESS)
    return parts


def _snippet_with(profile: Profile, parts: Json, patch: Settings) -> str | None:
    text: str | None = parts[SNIPPET]
    snippet = profile.snippet(parts)
    merged = merge_settings(snippet, patch)
    if merged == snippet:
        return text
    return json.dumps(merged, indent=2 if "\n" in (text or "").strip() else None) if merged else None


def _cpu_lists(profile: Profile, wanted: frozenset[int]) -> Json:
    """CPUs move between the two lists. The other lists stay, and the operator's webhook lets none overlap."""

    def refusal(why: str, remedy: str) -> CpuManagerError:
        message = f"{profile} cannot give reservedSystemCPUs={format_cpuset(wanted) or 'none'}: {why}."
        return CpuManagerError(message, remedy, CANNOT_EXPRESS)

    reserved = wanted - profile.also_reserved
    isolated = (profile.cpus("reserved") | profile.cpus("isolated")) - reserved
    if not reserved:
        remedy = "A quantity cannot replace it. List CPUs in cpu_manager_reserved_cpus (the module's `settings`)."
        raise refusal(f"{RESERVED} would be empty", remedy)
    if not isolated:
        raise refusal(f"{ISOLATED} would be empty", "Reserve fewer CPUs.")
    if left_out := format_cpuset(profile.also_reserved - wanted):
        raise refusal(f"its spec.cpu.shared or spec.cpu.ovsDpdk reserves {left_out} too", f"Add {left_out}.")
    for name in ("offlined", "shared"):
        if taken := format_cpuset(reserved & profile.cpus(name)):
            raise refusal(f"its spec.cpu.{name} has {taken}", "Choose other CPUs, or take them out of that list first.")
    return {RESERVED: format_cpuset(reserved), ISOLATED: format_cpuset(isolated)}


def _require_own(pool: Pool, profile: Profile) -> None:
    served = [name_of(each) for each in pool.pools if selects(profile.kubelet_config, each)]
    if served != [pool.name]:
        inherits = len(served) == 1
        raise CpuManagerError(
            f"The pool {pool.name} has its settings from {profile}, which is for {' and '.join(served) or 'no pool'}.",
            f"Give {pool.name} a profile of its own{f', or target the pool {served[0]}' if inherits else ''}.",
            OWNED_ELSEWHERE,
        )
    if owners := [f"{each['kind']}/{each['name']}" for each in profile.raw["metadata"].get("ownerReferences") or ()]:
        message = f"{', '.join(owners)} owns {profile}, and would undo an edit."
        raise CpuManagerError(message, "Make the change there.", OWNED_ELSEWHERE)


def _require_in_step(profile: Profile) -> None:
    """This also stops us under a release whose operator does not make what we expect."""
    ours, theirs = (
        {**settings_in(each), "systemReserved": each.get("systemReserved") or {}}
        for each in (profile.generated(profile.parts), profile.applied)
    )
    if drift := differences(ours, theirs, "by the profile", f"in KubeletConfig/{name_of(profile.kubelet_config)}"):
        raise _not_applied(profile, drift)


def _require_kernel_arguments_follow(pool: Pool, profile: Profile) -> None:
    """They are the sign that the operator has taken up new CPU lists."""
    if not pool.nodes:
        raise CpuManagerError(
            f"The pool {pool.name} has no node on which TuneD could work out the kernel arguments for new CPU lists.",
            f"Add a node first, or set {RESERVED} and {ISOLATED} in {profile} yourself.",
            NOT_APPLIED,
        )
    if (listed := profile.isolated(profile.parts)) not in isolated_in(pool.rendered):
        raise _not_applied(profile, f"the pool's kernel arguments lack rcu_nocbs={listed}")


def _not_applied(profile: Profile, sign: str) -> CpuManagerError:
    return CpuManagerError(
        f"The node tuning operator has not applied {profile} as it stands: {sign}. "
        f"{' | '.join(degraded_lines(profile.raw))}".strip(),
        f"Run again in a minute. If it lasts, see `oc describe performanceprofile {profile.name}`, and edit it there.",
        NOT_APPLIED,
    )


def _require_ovs_kept_apart(pool: Pool, profile: Profile, parts: Json) -> None:
    options = profile.generated(parts).get("cpuManagerPolicyOptions") or {}
    if profile.cpus("ovsDpdk") and not pool.workload_partitioning and options.get("strict-cpu-reservation") != "true":
        raise CpuManagerError(
            f"{profile} has spec.cpu.ovsDpdk, for which the operator needs strict-cpu-reservation.",
            "Keep strict-cpu-reservation=true in cpuManagerPolicyOptions.",
            CANNOT_EXPRESS,
        )
