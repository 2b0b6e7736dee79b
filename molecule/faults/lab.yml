---
node_defaults: {topology: 1x2x1, layout_options: {restart_seconds: 1}, flags: [--max-pods=90]}
# The canary takes the first wave, so that the others share the second.
nodes: [canary, n1, n2, n3, n4, n5, n6, n7, n8, {name: spare, groups: [others]}]
workloads:
  - deployment: {name: web, replicas: 2, prefer: n1}
  - budget: {name: web, min_available: 1}
vars: {cpu_manager_stable_seconds: 1, cpu_manager_watch_seconds: 0, cpu_manager_max_unavailable: 100%}
