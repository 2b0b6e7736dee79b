---
kubernetes: 1.21.2
node_defaults: {topology: 1x4x2, kubelet: 1.21.2}
nodes: [w1, w2]
workloads:
  - deployment: {name: web, replicas: 3, cpu: 1, guaranteed: true}
  - budget: {name: web, min_available: 2}
  - daemon_set: {name: agent}
vars: {cpu_manager_hosts: workers, cpu_manager_stable_seconds: 2, cpu_manager_watch_seconds: 0}
