---
alone: true
nodes:
  - {name: sno, topology: 1x2x2}
workloads:
  - deployment: {name: app, cpu: 1, guaranteed: true}
  - budget: {name: app, min_available: 1}
vars: {cpu_manager_hosts: workers, cpu_manager_stable_seconds: 1, cpu_manager_watch_seconds: 0}
