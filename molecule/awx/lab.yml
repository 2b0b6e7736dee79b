---
node_defaults:
  topology: 1x2x2
  files:
    /etc/default/kubelet: |
      CLOUD_TOKEN=planted-token-9c41b7
      KUBELET_EXTRA_ARGS=
nodes: [w1, {name: w2, groups: [workers, realtime]}]
workloads:
  - deployment: {name: web, replicas: 2}
  - budget: {name: web, min_available: 1}
vars: {cpu_manager_stable_seconds: 1, cpu_manager_watch_seconds: 0}
