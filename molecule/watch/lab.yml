---
# With a control plane of its own, since a test restarts the API server.
kubernetes: 1.34.3
node_defaults: {topology: 1x2x2}
nodes:
  - w1
  - {name: w2, labels: {database: "yes"}}
  - w3
workloads:
  - deployment: {name: database, replicas: 2, cpu: 1100m, nodeSelector: {database: "yes"}}
  - budget: {name: database, min_available: 1}
vars: {cpu_manager_hosts: "w1,w2", cpu_manager_stable_seconds: 1, cpu_manager_watch_seconds: 0}
