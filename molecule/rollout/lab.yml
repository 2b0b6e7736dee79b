---
node_defaults: {topology: 1x4x2}
nodes:
  - name: w1
    python: "3.13"
    files:
      /etc/default/kubelet: |
        # Ours, and not to be shown.
        CLOUD_TOKEN=planted-token-5f1e2d
        KUBELET_EXTRA_ARGS=--max-pods=90
  - {name: w2, kubelet: 1.29.4}
  - {name: w3, layout: kubespray}
workloads:
  - deployment: {name: web, replicas: 4, cpu: 200m}
  - budget: {name: web, min_available: 3}
vars: {cpu_manager_hosts: workers, cpu_manager_stable_seconds: 2, cpu_manager_watch_seconds: 0}
