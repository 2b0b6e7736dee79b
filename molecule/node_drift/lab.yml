---
node_defaults: {topology: 1x2x2}
nodes: [w1]
vars: {cpu_manager_hosts: workers, cpu_manager_stable_seconds: 1, cpu_manager_watch_seconds: 0}
