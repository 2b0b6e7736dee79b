---
# Each node is named after what the tests do to it.
node_defaults: {topology: 1x2x1}
nodes:
  - corrupt
  - cut-off
  - empty
  - fatal
  - foreign
  - healthy
  - name: memory
    config:
      memoryManagerPolicy: Static
      kubeReserved: {memory: 100Mi}
      reservedMemory: [{numaNode: 0, limits: {memory: 200Mi}}]
  - {name: more-cpus, config: {cpuManagerPolicy: static, reservedSystemCPUs: "0"}}
  - {name: to-none, config: {cpuManagerPolicy: static, reservedSystemCPUs: "0"}}
  - {name: to-static, kubelet: 1.29.4, python: "3.13"}
vars: {cpu_manager_hosts: workers, cpu_manager_stable_seconds: 1, cpu_manager_watch_seconds: 0}
needs: {controllers: ["2.16"]}
