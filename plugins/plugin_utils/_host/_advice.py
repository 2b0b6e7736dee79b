"""What an isolated node needs beyond what we set: kernel arguments, room for the host, and pods that keep away."""

from __future__ import annotations

import re
from collections.abc import Iterator

from .._common.errors import CpuManagerError
from .._common.findings import Code, Finding
from .._kubelet.cpuset import format_cpuset, parse_cpuset
from .._kubelet.fields import go_boolean
from .._node.isolation import listed_cpus
from .._node.reading import Reading

ARGUMENTS_DISAGREE = Code("kernel_arguments_disagree", "info", "A kernel argument names other CPUs than the kubelet.")
ARGUMENTS_SUGGESTED = Code("kernel_arguments_suggested", "info", "Kernel arguments would make the CPUs quieter still.")
RESERVED_SHARED = Code("reserved_cpus_shared", "warning", "Pods without CPUs of their own may use the reserved CPUs.")

_ARGUMENT = re.compile(r'(?<!\S)(isolcpus|nohz[-_]full|rcu[-_]nocbs|irqaffinity)="?([^\s"]*)')
_STRICT = "strict-cpu-reservation"


def advice_on_isolating(node: Reading) -> Iterator[Finding]:
    yield from kernel_argument_findings(node, isolating=True)
    options = node.settings.get("cpuManagerPolicyOptions") or {}
    is_static = node.settings.get("cpuManagerPolicy") == "static"
    if not (is_static and isinstance(options, dict) and go_boolean(str(options.get(_STRICT)))):
        needs = [*["the static policy"] * (not is_static), *["kubelet 1.33"] * (node.effective.minor < 33)]
        yield RESERVED_SHARED.finding(
            "Pods without CPUs of their own may still run on the reserved CPUs, and now compete with the host there.",
            f"The policy option {_STRICT} keeps them off{'; it needs ' * bool(needs)}{' and '.join(needs)}."
            " Leave them enough other CPUs.",
        )


def kernel_argument_findings(node: Reading, isolating: bool = False) -> Iterator[Finding]:
    """We never write the bootloader."""
    reserved, online = listed_cpus(node), node.topology.online
    if not reserved or not reserved < online:
        return
    line = node.snapshot.kernel_value("/proc/cmdline").partition(" -- ")[0]
    given = {name.replace("-", "_"): value for name, value in _ARGUMENT.findall(line)}
    others = format_cpuset(online - reserved)
    suited = (
        f"isolcpus=managed_irq,{others} nohz_full={others} rcu_nocbs={others} irqaffinity={format_cpuset(reserved)}"
    )
    remedy = f"These would suit: {suited}. Set them in the task file of the `reboot` playbook."
    if wrong := [f"{name}={value} {why}" for name, value in given.items() if (why := _fault(name, value, node))]:
        yield ARGUMENTS_DISAGREE.finding(
            f"The kubelet reserves CPUs {format_cpuset(reserved)}, but {'; '.join(wrong)}.",
            remedy,
            severity="warning" if isolating else None,
        )
    elif isolating and len(given) < 4:
        message = "The scheduler's tick, RCU callbacks and managed interrupts leave a CPU only by kernel arguments."
        yield ARGUMENTS_SUGGESTED.finding(message, f"Optional. {remedy}")


def _fault(name: str, value: str, node: Reading) -> str | None:
    reserved, online = listed_cpus(node), node.topology.online
    words = value.split(",")
    flags = [word for word in words if re.fullmatch(r"[a-z_]+", word) and word != "all"]
    numbers = ",".join(word for word in words if word not in flags)
    try:
        cpus = parse_cpuset(numbers.replace("all", "0-N").replace("N", str(max(online)))) & online
    except CpuManagerError:
        return "has a form that we do not read"
    if name == "irqaffinity":
        return f"allows CPUs {format_cpuset(cpus - reserved)}" if cpus - reserved else None
    if name == "isolcpus" and cpus and (not flags or "domain" in flags):
        return "turns load balancing off on CPUs that the kubelet gives to any pod"
    if cpus & reserved and name != "rcu_nocbs":  # offloading a reserved CPU's callbacks does no harm
        return f"takes the reserved CPUs {format_cpuset(cpus & reserved)}"
    return f"leaves out CPUs {format_cpuset(online - reserved - cpus)}" if online - reserved - cpus else None
