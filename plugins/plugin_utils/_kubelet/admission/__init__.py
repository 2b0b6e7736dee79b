"""What a kubelet does with each pod that arrives: admit it or not, and which CPUs each container gets.

There are two layers. `Managers` is the CPU, memory and topology managers of one node, and is made for simulations:

    rules = rules_of(effective, machine)       # or Rules(topology, reserved_cpus, ...); hashable
    node = Managers(rules)                     # or Managers(rules, cpu_state, memory_state), after a restart
    needs = needs_of(spec, status)             # hashable; None for a pod that can get nothing exclusive
    outcome = node.admit(key, needs)           # `key` is any hashable; the pod's UID, to find it in a state file
    outcome.reason                             # None, or the kubelet's reason to reject the pod
    outcome.doubt                              # None, or why `reason` or `cpus` is only a guess
    node.remove(key); node.copy(); node.room; node.cpus_wanted(needs); node.misaligned(needs)

Nodes with equal rules share a cache of outcomes, so a repeated situation costs one look-up.

`Kubelet` puts the rest of admission around that (`OutOfcpu` and its kin), and explains each container:

    verdict = Kubelet(node, allocatable).offer(read_pod(manifest, name))
"""

from .kubelet import ContainerVerdict, Kubelet, PodVerdict, allocatable_of
from .managers import Managers
from .outcome import NOT_ENOUGH, SMT_ALIGNMENT, TOPOLOGY_AFFINITY, Doubt, Outcome
from .pods import Container, Needs, Pod, needs_of, read_pod
from .rules import Rules, rules_of

__all__ = [
    "NOT_ENOUGH",
    "SMT_ALIGNMENT",
    "TOPOLOGY_AFFINITY",
    "Container",
    "ContainerVerdict",
    "Doubt",
    "Kubelet",
    "Managers",
    "Needs",
    "Outcome",
    "Pod",
    "PodVerdict",
    "Rules",
    "allocatable_of",
    "needs_of",
    "read_pod",
    "rules_of",
]
