---
node_defaults: {topology: 1x4x2}
nodes:
  - name: w1
    flags: [--cpu-manager-policy, none, --kube-reserved=memory=100Mi]
  - {name: w2, layout: plain}
workloads:
  - deployment: {name: web, replicas: 2}
vars: {cpu_manager_stable_seconds: 1, cpu_manager_watch_seconds: 0}
