"""Services, logins and init, confined by their cgroups. systemd's CPUAffinity would leak into containers."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from .._common.findings import Code, Finding
from .._common.wording import counted, some
from .._kubelet.cpuset import format_cpuset
from .._kubelet.fields import go_boolean
from .._kubelet.flags import last_value
from .._node.isolation import threads_on
from .._node.neighbours import cpus_of
from .._node.reading import Reading
from .._node.snapshot import Snapshot
from ._confinement import UNITS, Confinement, probe_of

OUTSIDE = Code("isolation_incomplete", "warning", "Processes of the host live outside the cgroups that we confine.")

# Named to be read last. `systemctl set-property` would not last for init.scope.
_DROP_INS = {
    unit: f"{UNITS}/{unit}.d/zz-nodeops-cpu-manager.conf" for unit in ("system.slice", "user.slice", "init.scope")
}
_FOR_IRQBALANCE = f"{UNITS}/irqbalance.service.d/nodeops-cpu-manager-one-cpu.conf"
_BELOW_THEM = re.compile(r"/*(system|user)(\.slice)?([/-]|$)")


class Services(Confinement):
    name, part, lever = "isolate.services", "services", "/sys/fs/cgroup"
    probe = probe_of(_FOR_IRQBALANCE, *_DROP_INS.values())
    optional_files = (_FOR_IRQBALANCE,)

    def texts(self, node: Reading, cpus: frozenset[int]) -> dict[str, str]:
        lines = f"AllowedCPUs=\nAllowedCPUs={format_cpuset(cpus)}\n"  # without the first, lists add up
        drop_ins = {path: f"[{unit.rpartition('.')[2].title()}]\n{lines}" for unit, path in _DROP_INS.items()}
        return {**_keeping_irqbalance(node.snapshot), **drop_ins} if len(cpus) == 1 else drop_ins

    def obstacle(self, node: Reading) -> str | None:
        seen = node.snapshot.isolation
        if "cpuset" not in seen["controllers"]:
            return "that needs cgroup v2 with the cpuset controller"
        if not seen["has_allowed_cpus"]:
            return "that needs AllowedCPUs, which systemd has from version 244, and cgroups that root can write"
        if seen["architecture"].startswith("s390"):
            return "on s390x the kubelet counts only the CPUs that it may use, so the node's capacity would shrink"
        if _BELOW_THEM.match(root := str(_kubelet_value(node, "cgroup-root", "cgroupRoot") or "")):
            return f"with the kubelet's cgroupRoot at {root}, the pods would be confined too"
        if go_boolean(str(_kubelet_value(node, "cgroups-per-qos", "cgroupsPerQOS"))) is False:
            return "with the kubelet's cgroupsPerQOS off, the pods live among the services and would be confined too"
        if places := _DROP_INS.keys() & seen["pod_cgroups"]:
            return f"pods live under {min(places)} and would be confined too; check the runtime's cgroup driver"
        return None

    def strays(self, snapshot: Snapshot, others: frozenset[int]) -> Iterator[str]:
        seen = snapshot.isolation
        # A cgroup without the controller has no list, and every CPU.
        free = [unit for unit, cpus in seen["cgroups"].items() if not cpus or cpus_of(cpus) & others]
        yield from (f"{unit} has CPUs {seen['cgroups'][unit] or 'without a limit'}" for unit in free)
        inside = [each for each in threads_on(seen, others) if each["kind"] != "kernel" and each["cgroup"] in _DROP_INS]
        if inside:
            count, names = sum(each["count"] for each in inside), list(dict.fromkeys(each["name"] for each in inside))
            yield f"{counted(count, 'thread')} may run elsewhere ({some(names)})"
        yield from (f"pods are confined too, under {place}" for place in seen["pod_cgroups"] if place in _DROP_INS)

    def leftovers(self, snapshot: Snapshot) -> list[Finding]:
        if not (declared := self.declared(snapshot)):
            return []
        threads = threads_on(snapshot.isolation, snapshot.machine.topology.online - declared)
        outside = [each for each in threads if each["kind"] != "kernel" and each["cgroup"] not in _DROP_INS]
        if not outside:
            return []
        names = list(dict.fromkeys(f"{each['name']} (in /{each['cgroup']})" for each in outside))
        return [
            OUTSIDE.finding(
                f"These may still run on any CPU: {some(names, 5)}.",
                f"Unless pods live there too, give that slice a drop-in with AllowedCPUs={format_cpuset(declared)}.",
            )
        ]


def _keeping_irqbalance(snapshot: Snapshot) -> dict[str, str]:
    """Its unit asks for more than one CPU, and systemd counts only those that it may use itself."""
    lines = re.findall(r"^Condition\w+=.*?(?=\s*$)", snapshot.isolation["irqbalance_unit"], re.MULTILINE)
    others = [line for line in lines if not line.startswith("ConditionCPUs=")]
    text = "".join(f"{line}\n" for line in ("[Unit]", "ConditionCPUs=", *others))  # an empty one clears them all
    return {} if others == lines else {_FOR_IRQBALANCE: text}


def _kubelet_value(node: Reading, flag: str, field: str) -> Any:
    documents = [node.inputs.config, *(document for __, document in node.inputs.drop_ins)]
    in_files = [document[field] for document in documents if document and field in document]
    return last_value(node.inputs.flags, flag) or (in_files[-1] if in_files else None)


SETTING = Services()
