---
# Two kinds of hardware in two zones. The control-plane node comes first by name and in the inventory.
node_defaults: {topology: 1x2x2}
nodes:
  - {name: a0, labels: {node-role.kubernetes.io/control-plane: "", topology.kubernetes.io/zone: a}}
  - {name: a1, labels: {topology.kubernetes.io/zone: a}}
  - {name: a2, labels: {topology.kubernetes.io/zone: a}}
  - {name: a3, labels: {topology.kubernetes.io/zone: a}}
  - {name: b1, labels: {topology.kubernetes.io/zone: b}}
  - {name: b2, labels: {topology.kubernetes.io/zone: b}, topology: 1x4x1}
workloads:
  - deployment: {name: web, replicas: 4, cpu: 100m}
  - budget: {name: web, min_available: 3}
vars: {cpu_manager_hosts: workers, cpu_manager_stable_seconds: 1, cpu_manager_watch_seconds: 0}
