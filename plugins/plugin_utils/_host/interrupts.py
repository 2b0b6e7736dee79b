"""Interrupts: those that can move, the default for new ones, and irqbalance, which would move them back."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from .._common.errors import CpuManagerError
from .._common.findings import Code, Finding
from .._common.wording import counted, some
from .._kubelet.cpuset import format_cpuset, parse_cpuset
from .._node.isolation import devices_of, interrupts_on
from .._node.reading import Reading
from .._node.snapshot import Snapshot
from ._boot_job import BootJob
from ._confinement import UNITS, Confinement, mask_of, probe_of

UNMOVABLE = Code("interrupts_unmovable", "info", "The kernel keeps some interrupts on the unreserved CPUs.")

_DEFAULT = "/proc/irq/default_smp_affinity"
_EACH = "/proc/irq/*/smp_affinity_list"
_JOB = BootJob("interrupts")
_BAN = f"{UNITS}/irqbalance.service.d/nodeops-cpu-manager.env"
_DROP_IN = f"{UNITS}/irqbalance.service.d/zz-nodeops-cpu-manager.conf"
_MASK, _LIST = "IRQBALANCE_BANNED_CPUS", "IRQBALANCE_BANNED_CPULIST"
_BANNED_AHEAD = 1024  # so that CPUs which a resize adds are banned too; irqbalance knows 4096

# The shell's own echo does not tell why a write failed.
_COMMANDS = """\
echo {mask} >{default} || exit
for path in {each}; do
  echo {cpus} 2>/dev/null >$path && continue
  case $(echo {cpus} | LC_ALL=C tee $path 2>&1 >/dev/null) in
    *"No space"*) echo "No interrupt vector is left for $path." >&2 ;;
    ?*) grep -H . $path ;;
  esac
done >$notes/unmovable
"""


class Interrupts(Confinement):
    name, part, lever = "isolate.interrupts", "interrupts", "/proc/irq"
    probe = probe_of(_BAN, _DROP_IN, *_JOB.files)

    def texts(self, node: Reading, cpus: frozenset[int]) -> dict[str, str]:
        banned = node.topology.online.union(range(_BANNED_AHEAD)) - cpus
        commands = _COMMANDS.format(mask=mask_of(cpus), cpus=format_cpuset(cpus), default=_DEFAULT, each=_EACH)
        return {
            # Before 1.8 irqbalance knows only the mask. Later ones prefer it too, but mean to drop it.
            _BAN: f"{_MASK}={mask_of(banned)}\n{_LIST}={format_cpuset(banned)}\n",
            # A file, since the unit's own EnvironmentFile= would outrank any Environment= of ours.
            _DROP_IN: f"[Service]\nEnvironmentFile=-{_BAN}\n",
            **_JOB.texts(node, f"{_DEFAULT} {_EACH}", commands),
        }

    def obstacle(self, node: Reading) -> str | None:
        seen = node.snapshot.isolation
        return None if _DEFAULT in seen["masks"].keys() - seen["read_only"] else f"{_DEFAULT} cannot be written"

    def strays(self, snapshot: Snapshot, others: frozenset[int]) -> Iterator[str]:
        seen = snapshot.isolation
        if default := others.intersection(seen["masks"].get(_DEFAULT, ())):
            yield f"new interrupts may go to CPUs {format_cpuset(default)}"
        if movable := [each for each in interrupts_on(seen, others) if not each["refused"]]:
            yield f"{counted(len(movable), 'interrupt')} may be handled elsewhere ({some(devices_of(movable))})"
        if any(not others <= _banned_by(environment) for environment in seen["irqbalance"]):
            yield "irqbalance runs without our ban on the other CPUs"

    def leftovers(self, snapshot: Snapshot) -> list[Finding]:
        declared = self.declared(snapshot)
        left = interrupts_on(snapshot.isolation, snapshot.machine.topology.online - declared) if declared else []
        if not (refused := [each for each in left if each["refused"]]):
            return []
        return [
            UNMOVABLE.finding(
                f"The kernel does not move {counted(len(refused), 'interrupt')}: {some(devices_of(refused), 10)}.",
                "None needed: a managed queue mostly interrupts the CPU that uses it.",
            )
        ]


def _banned_by(environment: Mapping[str, str]) -> frozenset[int]:
    try:
        if mask := environment.get(_MASK):
            bits = int(mask.replace(",", ""), 16)
            return frozenset(cpu for cpu in range(bits.bit_length()) if bits >> cpu & 1)
        return parse_cpuset(environment.get(_LIST, ""))
    except (ValueError, CpuManagerError):
        return frozenset()  # it is not ours


SETTING = Interrupts()
