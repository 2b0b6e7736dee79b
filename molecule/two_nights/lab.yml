---
node_defaults: {topology: 1x4x2}
nodes: [w1, w2, {name: w3, layout: kubespray}, w4]
workloads:
  - deployment: {name: web, replicas: 4, cpu: 100m}
  - budget: {name: web, min_available: 2}
vars: {cpu_manager_hosts: workers, cpu_manager_stable_seconds: 1, cpu_manager_watch_seconds: 0}
