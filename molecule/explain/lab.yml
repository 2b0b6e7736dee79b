---
# A sandbox's processes really run on the host's lowest CPUs, so those are reserved here.
nodes:
  - {name: plain, topology: 1x4x2}
  - name: static
    topology: 1x12x2
    config: {cpuManagerPolicy: static, reservedSystemCPUs: "0-1,12-13"}
  - name: cores
    topology: 1x4x2
    numa_memory: {0: 4294967296}
    config: &whole_cores
      cpuManagerPolicy: static
      cpuManagerPolicyOptions: {full-pcpus-only: "true"}
      reservedSystemCPUs: 0-1
      memoryManagerPolicy: Static
      reservedMemory: [{numaNode: 0, limits: {memory: 100Mi}}]
  - name: numa
    topology: 2x4x2
    numa_memory: {0: 2147483648, 1: 2147483648}
    config:
      <<: *whole_cores
      reservedSystemCPUs: 0-1,8-9
      topologyManagerPolicy: single-numa-node
