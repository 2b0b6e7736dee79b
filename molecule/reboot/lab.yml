---
node_defaults:
  topology: 1x2x2
  config: {cpuManagerPolicy: static, reservedSystemCPUs: "3"}
nodes: [w1, w2, w3]
workloads:
  - deployment: {name: web, replicas: 2, cpu: 100m}
  - budget: {name: web, min_available: 1}
vars: {cpu_manager_hosts: workers, cpu_manager_stable_seconds: 1, cpu_manager_watch_seconds: 0}
