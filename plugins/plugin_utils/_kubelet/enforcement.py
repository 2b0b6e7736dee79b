"""What `enforceNodeAllocatable` demands of the cgroup settings."""

from __future__ import annotations

from collections.abc import Iterator

from .._common.findings import Code, Finding
from .._common.wording import shown
from .effective import Effective

ENFORCEMENT_INVALID = Code(
    "enforcement_invalid", "error", "enforceNodeAllocatable has a wrong entry, or one whose cgroup is not set."
)

_FIELD = "enforceNodeAllocatable"
_CGROUP_OF = {"kube-reserved": "kubeReservedCgroup", "system-reserved": "systemReservedCgroup"}
_CPU_ONLY = "-compressible"


def enforcement_findings(effective: Effective) -> Iterator[Finding]:
    entries = [entry or "" for entry in effective.config.get(_FIELD, ["pods"])]
    usable: list[str] = []
    problems = []
    for entry in entries:
        if problem := _problem(entry, entries, usable, effective):
            problems.append(problem)
        elif entry not in usable:
            usable.append(entry)
    if not problems:
        return
    source = effective.sources.get(_FIELD)
    if source == "flag":
        remedy = f"Edit the kubelet's arguments by hand and write --enforce-node-allocatable={','.join(usable)}"
    else:
        # From 1.32 a drop-in directory turns the empty list into [pods].
        usable = usable or (["none"] if effective.minor >= 32 else [])
        remedy = f"Edit {source or 'the configuration file'} by hand and write `{_FIELD}: [{', '.join(usable)}]`"
    for problem in dict.fromkeys(problems):
        yield ENFORCEMENT_INVALID.finding(
            f"{effective.where(_FIELD)} {problem}, which stops the kubelet.", f"{remedy}."
        )


def _problem(entry: str, entries: list[str], earlier: list[str], effective: Effective) -> str | None:
    minor = effective.minor
    reservation = entry.removesuffix(_CPU_ONLY) if minor >= 32 else entry
    if entry not in ("pods", "none") and reservation not in _CGROUP_OF:
        return f"has the unknown entry {shown(entry)}"
    if entry == "none" and len(entries) > 1:
        return "has none beside other entries"
    if entry in earlier and minor >= 31:
        return f"has {entry} twice"
    if entry != reservation and reservation in entries:
        return f"has both {reservation} and {entry}"
    if reservation in _CGROUP_OF and not effective.config.get(_CGROUP_OF[reservation]):
        return f"has {entry} while {_CGROUP_OF[reservation]} is not set"
    if effective.config.get("cgroupsPerQOS") is False and not (entry == "none" and minor >= 31):
        return f"has {entry} while {effective.where('cgroupsPerQOS')} is false"
    return None
