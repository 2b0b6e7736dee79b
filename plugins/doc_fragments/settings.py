"""The kubelet settings that a module writes."""


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  settings:
    description:
      - Fields of the KubeletConfiguration. They are turned into flags where the kubelet is given flags.
      - They are C(cpuManagerPolicy), C(cpuManagerPolicyOptions), C(cpuManagerReconcilePeriod), C(reservedSystemCPUs),
        C(kubeReserved), C(systemReserved), C(topologyManagerPolicy), C(topologyManagerScope),
        C(topologyManagerPolicyOptions), C(memoryManagerPolicy), C(reservedMemory) and C(featureGates).
      - A field left out stays as it is, maps merge per key, and V(null) removes a field or key at its source.
      - The policy V(none) also removes the policy options, with which the kubelet would not start.
    type: dict
    required: true
"""
