---
nodes:
  - {name: small, topology: 1x4x2}
  - name: old
    topology: 2x2x2
    kubelet: 1.22.4
    config: {kubeReserved: {memory: 300Mi}}
  - name: large
    topology: 2x18x1
    numa_memory: {0: 8589934592, 1: 8589934592}
    config: {evictionHard: {memory.available: 5%}}
workloads:
  - deployment: {name: web, replicas: 2, cpu: 100m}
vars:
  cpu_manager_hosts: workers
  cpu_manager_max_unavailable: 2
  cpu_manager_stable_seconds: 1
  cpu_manager_watch_seconds: 0
